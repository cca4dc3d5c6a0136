//! Checks that a file's vectors have one model and size in each collection.

use std::collections::HashMap;

use memoryd_formats::Position;
use memoryd_protocol::{Code, Content, Error, Fields, Id, Incoming, Name, Place, Result, Tier};

/// For each collection, the first memory with a vector, cut down to that vector.
#[derive(Default)]
pub struct FirstVectors(HashMap<(Tier, Name), (Position, Incoming)>);

fn dimensions(content: &Content) -> usize {
    content.vector.as_ref().map_or(0, |vector| vector.components().len())
}

impl FirstVectors {
    pub fn check(&mut self, position: Position, Fields { place, content, .. }: &Fields) -> Result<()> {
        if content.vector.is_none() {
            return Ok(());
        }
        let (first_place, first) = self.0.entry((place.tier(), place.collection())).or_insert_with(|| {
            let content = Content {
                vector: content.vector.clone(),
                model: content.model.clone(),
                ..Content::default()
            };
            let fields = Fields { place: Place { key: None, ..place.clone() }, content, ..Fields::default() };
            // An id marks the entry as exported, so the rules for discoveries do not apply to it.
            (position, Incoming { id: Some(Id::default()), fields, ..Incoming::default() })
        });
        let (first, rule) = (&first.fields.content, "and a collection holds one model and size");
        if first.model != content.model {
            let problem = format!("`model` differs from that of {first_place}, {rule}");
            return Err(Error::new(Code::EmbeddingSpaceMismatch, problem));
        }
        let (expected, found) = (dimensions(first), dimensions(content));
        if expected != found {
            let problem =
                format!("`vector` has {found} dimensions where {first_place} has {expected}, {rule}");
            return Err(Error::new(Code::DimensionMismatch, problem));
        }
        Ok(())
    }

    /// Returns a memory for each collection, by which the daemon can check that the vectors fit those it has.
    pub fn samples(&self) -> impl Iterator<Item = &(Position, Incoming)> {
        self.0.values()
    }
}
