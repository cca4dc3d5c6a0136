//! `import`: memories from elsewhere keep their ids, versions and times, and are stored only once.

use std::collections::BTreeSet;

use memoryd_index::{Row, Table};
use memoryd_protocol::{Digest, Id, Import, Imported, Incoming, Memory, Name, Result, Tier};

use crate::record::Record;
use crate::transaction::{Removal, Transaction};

impl Transaction<'_> {
    pub(super) fn import(&mut self, import: Import, agent: &Option<Name>) -> Result<Imported> {
        let (mark, mut counts) = (self.mark(), Imported::default());
        let highest_id = import.memories.iter().filter_map(|incoming| incoming.id).max();
        for (index, incoming) in import.memories.into_iter().enumerate() {
            if incoming.fields.content.expires_at.is_some_and(|expires_at| expires_at <= self.now) {
                counts.expired += 1;
            } else if self.admit(incoming, agent).map_err(|error| error.at_index(index))? {
                counts.stored += 1;
            } else {
                counts.skipped += 1;
            }
        }
        if import.more != Some(true) {
            let targets = self.rows(Table::all).flat_map(Row::links).map(|edge| edge.to);
            for missing in targets.filter(|&id| self.by_id(id).is_none()).collect::<BTreeSet<Id>>() {
                self.cut_links_to(missing, false)?;
            }
        }
        self.finish()?;
        if import.dry_run == Some(true) {
            self.roll_back(mark);
        } else {
            // Later memories must sort after these, even if the clock where they were made ran ahead.
            let mut last = self.core.last_id.lock();
            *last = highest_id.unwrap_or_default().max(*last);
        }
        Ok(counts)
    }

    /// False if the store has it already, or has a newer memory under its key.
    fn admit(&mut self, incoming: Incoming, agent: &Option<Name>) -> Result<bool> {
        // A line with no id is known again by its digest, which its memory keeps through later changes.
        let source = incoming.id.is_none().then(|| Digest::of(&incoming));
        let is_known = match (incoming.id, &source) {
            (Some(id), _) => {
                self.by_id(id).is_some_and(|row| row.is_visible(self.now) || !self.is_here(&row))
            }
            (None, source) => {
                source.is_some_and(|source| {
                    self.rows(|table| table.by_source(&source)).any(|row| row.is_visible(self.now))
                }) || self.twin_of(&incoming.fields).is_some()
            }
        };
        if is_known {
            return Ok(false);
        }
        // An export has passed the rules of the store that it came from.
        if incoming.id.is_none() {
            self.policy.rules.vet(incoming.fields.place.tier(), &incoming.fields.content)?;
        }
        let mut old = self.holder_of_key(&incoming.fields);
        if old.as_ref().zip(incoming.updated_at).is_some_and(|(old, updated_at)| old.updated_at >= updated_at)
        {
            return Ok(false);
        }
        if let Some(displaced) = old.take_if(|_| incoming.id.is_some()) {
            self.remove(displaced, Removal::Clear);
        }

        // A line with an id is an export, where a missing agent means that there was none.
        let agent = incoming.agent.or_else(|| agent.clone().filter(|_| incoming.id.is_none()));
        let observed_at = incoming.fields.observed_at;
        let memory = self.successor(old.as_ref(), incoming.fields, agent);
        let created_at = incoming.created_at.unwrap_or(memory.created_at);
        let memory = Memory {
            id: incoming.id.unwrap_or(memory.id),
            // A version never goes back under one id, or a stale `if_version` could pass.
            version: incoming.version.unwrap_or(1).max(memory.version),
            created_at,
            updated_at: incoming.updated_at.unwrap_or(memory.updated_at),
            observed_at: observed_at.unwrap_or(created_at),
            superseded: incoming.superseded.filter(|&is_superseded| is_superseded),
            links: incoming.links.filter(|links| !links.is_empty()).or(memory.links),
            ..memory
        };
        let mut record = Record { source, ..Record::new(memory, self.stamp, self.now, old.as_ref()) };
        if incoming.novelty.is_some() && record.memory.tier == Tier::Discovery {
            (record.memory.novelty, record.unjudged) = (incoming.novelty, None);
        }
        self.write(record).map(|()| true)
    }
}
