//! Keeps the text, value and key of a knowledge graph's memory in step when a write changes only one of them.

use memoryd_db::{Removal, Transaction};
use memoryd_graph::{Part, Relation};
use memoryd_index::Row;
use memoryd_protocol::{Code, Error, Memory, Result};
use memoryd_records::{Parts, Record};

use super::common::{other_holder_of_key, store_memory};

/// Completes `memory`, which is about to replace `old`. It returns false, and does nothing, unless `old` is part
/// of a graph and `memory` corrects it.
pub fn follow_correction(txn: &mut Transaction<'_>, old: &Row, memory: &mut Memory) -> Result<bool> {
    if memory.key != old.key || !old.key.as_deref().is_some_and(Part::may_have_key) {
        return Ok(false);
    }
    let stored = txn.read(old.id, Parts::value_if(true))?.memory;
    let Some(before) = Part::of(&stored) else { return Ok(false) };
    let (text, value) = (&memory.content.text, &memory.content.value);
    let new_text = text.as_ref().filter(|_| *text != stored.content.text);
    let new_value = value.as_ref().filter(|_| *value != stored.content.value);
    let after = match (new_text, new_value.map(|value| value.to::<Part>())) {
        (Some(text), None) => before.corrected(text)?,
        (Some(text), Some(Ok(part))) if part.corrected(text)? != part => {
            return Err(Error::invalid("`text` and `value` disagree; change one, and the other follows"));
        }
        (_, Some(Ok(part))) => part,
        _ => return Ok(false),
    };
    after.write_to(memory)?;
    memory.content.check()?;
    if let Some(holder) = other_holder_of_key(txn, memory) {
        let problem = format!("the graph already has that entity or relation, as memory {}", holder.id);
        return Err(Error::new(Code::Conflict, problem));
    }
    if let (Part::Entity(before), Part::Entity(after)) = (before, after)
        && before.name != after.name
    {
        rename_in_relations(txn, old, &before.name, &after.name)?;
    }
    Ok(true)
}

fn rename_in_relations(txn: &mut Transaction<'_>, entity: &Row, old: &str, new: &str) -> Result<()> {
    let (scope, now) = (entity.scope(), txn.now());
    let is_part = |row: &Row| row.is_visible(now) && row.key.as_deref().is_some_and(Part::may_have_key);
    let rows: Vec<Row> = txn.rows(|table| table.in_scope(&scope)).filter(is_part).collect();
    for row in rows {
        let mut memory = txn.read(row.id, Parts::ALL)?.memory;
        let Some(Part::Relation(Relation { from, to, relation_type })) = Part::of(&memory) else { continue };
        if from != old && to != old {
            continue;
        }
        let [from, to] = [from, to].map(|name| if name == old { new.to_owned() } else { name });
        Part::Relation(Relation { from, to, relation_type }).write_to(&mut memory)?;
        if other_holder_of_key(txn, &memory).is_some() {
            // The graph already has this relation under the new name.
            txn.remove(row, Removal::Delete);
        } else {
            let memory = Memory { version: memory.version + 1, updated_at: now, ..memory };
            store_memory(txn, Record::new(memory, txn.revision(), now, Some(&row)))?;
        }
    }
    Ok(())
}
