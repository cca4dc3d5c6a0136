//! Stores values of any size as documents. A document holds at most 16 MiB, so a large value is split into
//! pieces.

use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Document, doc};
use mongodb::{ClientSession, Collection};

use crate::remote::{Failure, RemoteResult};

const PIECE_BYTES: usize = 8 << 20;
/// A filter is a document too, so its size is limited.
pub const IDS_PER_QUERY: usize = 20_000;

pub fn binary(bytes: &[u8]) -> Binary {
    Binary { subtype: BinarySubtype::Generic, bytes: bytes.into() }
}

pub fn field<T>(found: mongodb::bson::error::Result<T>) -> RemoteResult<T> {
    found.map_err(|_| Failure::Refused("its documents do not have the format that memoryd writes".into()))
}

pub fn is_large(value: &[u8]) -> bool {
    value.len() > PIECE_BYTES
}

/// The collections that hold the values. Ids are text, because MongoDB sorts binary values by length first.
pub struct Documents {
    pub values: Collection<Document>,
    pub pieces: Collection<Document>,
}

impl Documents {
    /// Returns values in the order of their ids. It stops after `limit` values, or once it has `max_bytes`.
    pub async fn find(
        &self,
        session: &mut ClientSession,
        ids: Document,
        limit: usize,
        max_bytes: usize,
    ) -> RemoteResult<Vec<(String, Vec<u8>)>> {
        let mut found = Vec::new();
        let mut bytes = 0;
        let batch_size = limit.min(IDS_PER_QUERY) as u32;
        let find = self.values.find(doc! {"_id": ids}).sort(doc! {"_id": 1}).batch_size(batch_size.max(2));
        let mut cursor = find.limit(limit.min(i32::MAX as usize) as i64).session(&mut *session).await?;
        while found.len() < limit
            && bytes < max_bytes
            && let Some(document) = cursor.next(session).await.transpose()?
        {
            let id = field(document.get_str("_id"))?;
            let mut value = field(document.get_binary_generic("value"))?.clone();
            if document.get_bool("has_more").is_ok_and(|has_more| has_more) {
                let pieces = self.pieces.find(doc! {"of": id}).sort(doc! {"number": 1});
                let mut pieces = pieces.session(&mut *session).await?;
                while let Some(piece) = pieces.next(session).await.transpose()? {
                    value.extend(field(piece.get_binary_generic("value"))?);
                }
            }
            bytes += value.len();
            found.push((id.to_owned(), value));
        }
        Ok(found)
    }

    /// A value of `None` deletes. `has_pieces` is false if the store has never had a large value, which saves
    /// a query.
    pub async fn write(
        &self,
        session: &mut ClientSession,
        entries: &[(String, Option<&[u8]>)],
        has_pieces: bool,
    ) -> mongodb::error::Result<()> {
        for entries in entries.chunks(IDS_PER_QUERY) {
            let ids: Vec<_> = entries.iter().map(|(id, _)| id.as_str()).collect();
            self.values.delete_many(doc! {"_id": {"$in": &ids}}).session(&mut *session).await?;
            if has_pieces {
                self.pieces.delete_many(doc! {"of": {"$in": ids}}).session(&mut *session).await?;
            }
        }
        let mut first_pieces = Vec::new();
        for (id, value) in entries.iter().filter_map(|(id, value)| Some((id, (*value)?))) {
            let mut pieces = value.chunks(PIECE_BYTES);
            let first = binary(pieces.next().unwrap_or_default());
            first_pieces.push(doc! {"_id": id, "value": first, "has_more": is_large(value)});
            for (number, piece) in (1..).zip(pieces) {
                let piece = doc! {"of": id, "number": number, "value": binary(piece)};
                self.pieces.insert_one(piece).session(&mut *session).await?;
            }
        }
        self.values.insert_many(first_pieces).session(session).await.map(drop)
    }
}
