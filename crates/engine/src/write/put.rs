//! `put`: a new memory, a replacement by key, or a duplicate.

use memoryd_index::Row;
use memoryd_protocol::{Content, Digest, Fields, Id, Memory, Millis, Name, Put, Result, Stored};

use super::check_version;
use crate::lifetime;
use crate::record::content_digest;
use crate::transaction::Transaction;
use crate::vault::Parts;

impl Transaction<'_> {
    pub(super) fn put_fields(&mut self, put: Put, agent: &Option<Name>) -> Result<Stored> {
        let old = self.holder_of_key(&put.fields);
        check_version(put.if_version, old.as_ref())?;
        if let Some(twin) = self.twin_of(&put.fields) {
            return self.renew(&twin, &put.fields);
        }
        let memory = self.successor(old.as_ref(), put.fields, agent.clone());
        let stored = Stored { id: memory.id, version: memory.version, duplicate: false };
        self.write(memory, old.and_then(|old| old.books.source)).map(|()| stored)
    }

    pub(super) fn holder_of_key(&mut self, fields: &Fields) -> Option<Row> {
        self.visible(self.by_key(&fields.place.full_key()?))
    }

    /// The memory of which these fields would be a duplicate.
    pub(super) fn twin_of(&self, Fields { place, content, .. }: &Fields) -> Option<Row> {
        let digest: Digest =
            place.key.is_none().then(|| content_digest(place.tier(), &place.collection(), content))??;
        self.visible_by_content(&digest)
    }

    /// The twin stays as it is, but for the later deadline and any pin. Its retention starts again.
    fn renew(&mut self, twin: &Row, fields: &Fields) -> Result<Stored> {
        let mut memory = self.read(twin.id, Parts::ALL)?;
        let content = &mut memory.content;
        // No deadline is the latest of all.
        let deadlines = content.expires_at.zip(lifetime::requested_expiry(fields, self.now));
        content.expires_at = deadlines.map(|(old, new)| old.max(new));
        if fields.content.pinned == Some(true) {
            content.pinned = Some(true);
        }
        self.write(memory, twin.books.source)?;
        Ok(Stored { id: twin.id, version: twin.version, duplicate: true })
    }

    /// The memory that `fields` make, in place of `old` if there is one.
    pub(super) fn successor(&self, old: Option<&Row>, fields: Fields, agent: Option<Name>) -> Memory {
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
            content: Content { expires_at, ..fields.content },
        }
    }
}
