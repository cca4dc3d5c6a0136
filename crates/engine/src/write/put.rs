//! `put`: a new memory, a replacement by key, or a duplicate.

use memoryd_index::Row;
use memoryd_protocol::{Content, Edge, Fields, Id, Memory, Millis, Name, Put, Result, SUPERSEDES, Stored};

use super::check_version;
use super::links::add_edge;
use crate::lifetime;
use crate::record::{Record, content_digest};
use crate::transaction::Transaction;
use crate::vault::Parts;

impl Transaction<'_> {
    pub(super) fn put_fields(&mut self, put: Put, agent: &Option<Name>) -> Result<Stored> {
        self.policy.rules.vet(put.fields.place.tier(), &put.fields.content)?;
        let old = self.holder_of_key(&put.fields);
        check_version(put.if_version, old.as_ref())?;
        let twin = self.twin_of(&put.fields);
        let mut memory = match &twin {
            Some(twin) => self.renewed(twin, &put.fields)?,
            None => self.successor(old.as_ref(), put.fields, agent.clone()),
        };
        for id in put.supersedes.iter().flatten() {
            let outdated = self.named("supersedes", id)?;
            if outdated.id != memory.id {
                self.set_superseded(&outdated, true)?;
                add_edge(&mut memory, Edge { r#type: SUPERSEDES.into(), to: outdated.id })?;
            }
        }
        let stored = Stored { id: memory.id, version: memory.version, duplicate: twin.is_some() };
        self.write(Record::new(memory, self.stamp, self.now, twin.or(old).as_ref())).map(|()| stored)
    }

    pub(super) fn holder_of_key(&mut self, fields: &Fields) -> Option<Row> {
        self.visible(self.by_key(&fields.place.full_key()?))
    }

    /// The memory of which these fields would be a duplicate.
    pub(crate) fn twin_of(&self, Fields { place, content, .. }: &Fields) -> Option<Row> {
        let digest =
            place.key.is_none().then(|| content_digest(place.tier(), &place.collection(), content))??;
        self.rows(|table| table.by_content(&digest))
            .find(|row| row.is_visible(self.now) && !row.is_superseded)
            .cloned()
    }

    /// The twin as it is, but for the later deadline and any pin.
    fn renewed(&self, twin: &Row, fields: &Fields) -> Result<Memory> {
        let mut memory = self.read(twin.id, Parts::ALL)?.memory;
        let content = &mut memory.content;
        // No deadline is the latest of all.
        let deadlines = content.expires_at.zip(lifetime::requested_expiry(fields, self.now));
        content.expires_at = deadlines.map(|(old, new)| old.max(new));
        if fields.content.pinned == Some(true) {
            content.pinned = Some(true);
        }
        Ok(memory)
    }

    /// The memory that `fields` make, in place of `old` if there is one.
    pub(crate) fn successor(&self, old: Option<&Row>, fields: Fields, agent: Option<Name>) -> Memory {
        let (id, created_at, version): (Id, Millis, u64) =
            old.map_or_else(|| (self.new_id(), self.now, 1), |old| (old.id, old.created_at, old.version + 1));
        let (tier, expires_at) = (fields.place.tier(), lifetime::requested_expiry(&fields, self.now));
        Memory {
            id,
            tier,
            collection: fields.place.collection(),
            key: fields.place.key,
            session: fields.place.session,
            kind: fields.kind.unwrap_or(tier.default_kind()),
            agent,
            observed_at: fields.observed_at.unwrap_or(created_at),
            created_at,
            updated_at: self.now,
            version,
            novelty: None,
            superseded: None,
            links: old.map(|old| old.links().to_vec()).filter(|links| !links.is_empty()),
            content: Content { expires_at, ..fields.content },
        }
    }
}
