//! Stores values of any size, split into pieces with one node for each piece.

use std::collections::{BTreeMap, HashMap};

use memoryd_store::{Bytes, Cell, Result};

use super::database::{Database, Step, malformed, row, steps, take};

/// Kùzu allows at most 256 KiB in a property.
const PIECE_BYTES: usize = 128 << 10;

/// The first byte of a key distinguishes the engine's records, the change log and the keyring.
pub const KEYRING: &[u8] = b"k";

pub fn record_key(key: &[u8]) -> Vec<u8> {
    [b"r", key].concat()
}

pub fn change_key(revision: u64) -> Vec<u8> {
    [&b"l"[..], &revision.to_be_bytes()].concat()
}

/// Maps each key to the size of its value.
pub type ValueSizes = BTreeMap<Vec<u8>, usize>;
/// Keys with their new values. A value of `None` deletes.
pub type Edits<'a> = Vec<(Vec<u8>, Option<&'a [u8]>)>;

pub fn update_sizes(sizes: &mut ValueSizes, edits: Edits<'_>) {
    for (key, value) in edits {
        match value {
            Some(value) => sizes.insert(key, value.len()),
            None => sizes.remove(&key),
        };
    }
}

fn piece_count(size: Option<usize>) -> usize {
    size.map_or(0, |size| size.div_ceil(PIECE_BYTES).max(1))
}

fn piece_key(key: &[u8], number: usize) -> String {
    format!("{}:{number}", hex::encode(key))
}

/// The records whose nodes have this label.
pub struct Records(pub String);

impl Records {
    pub fn read_sizes(&self, database: &impl Database) -> Result<ValueSizes> {
        let statement =
            format!("MATCH (r:{}) WHERE r.total >= row.least RETURN r.key AS key, r.total AS total", self.0);
        let entry = |mut row| match (take(&mut row, "key"), take(&mut row, "total")) {
            (Cell::Text(key), Cell::Integer(size)) => {
                Some((hex::decode(key.strip_suffix(":0")?).ok()?, size as usize))
            }
            _ => None,
        };
        let rows = database.read(Step { statement, rows: vec![row([("least", Cell::Integer(0))])] })?;
        rows.into_iter().map(|row| entry(row).ok_or_else(malformed)).collect()
    }

    pub fn read(
        &self,
        database: &impl Database,
        sizes: &ValueSizes,
        keys: &[Vec<u8>],
    ) -> Result<Vec<Option<Bytes>>> {
        let piece_keys = |key: &Vec<u8>| -> Vec<_> {
            (0..piece_count(sizes.get(key).copied())).map(|number| piece_key(key, number)).collect()
        };
        let statement =
            format!("MATCH (r:{} {{key: row.key}}) RETURN r.key AS key, r.piece AS piece", self.0);
        let mut found = HashMap::new();
        for step in
            steps(&statement, keys.iter().flat_map(piece_keys).map(|key| row([("key", Cell::Text(key))])))
        {
            for mut row in database.read(step)? {
                let (Cell::Text(key), Cell::Bytes(piece)) = (take(&mut row, "key"), take(&mut row, "piece"))
                else {
                    return Err(malformed());
                };
                found.insert(key, piece);
            }
        }
        let value = |key: &Vec<u8>| {
            let pieces: Option<Vec<&[u8]>> =
                piece_keys(key).iter().map(|key| Some(&found.get(key)?[..])).collect();
            Ok(Some(pieces.ok_or_else(malformed)?).filter(|it| !it.is_empty()).map(|it| it.concat().into()))
        };
        keys.iter().map(value).collect()
    }

    pub fn steps(&self, sizes: &ValueSizes, edits: &Edits<'_>) -> Vec<Step> {
        let (mut created, mut changed, mut deleted) = (Vec::new(), Vec::new(), Vec::new());
        for (key, value) in edits {
            let (old, new) = (piece_count(sizes.get(key).copied()), piece_count(value.map(<[u8]>::len)));
            let value = value.unwrap_or_default();
            let key_of = |number| ("key", Cell::Text(piece_key(key, number)));
            for number in 0..new {
                let piece = value.chunks(PIECE_BYTES).nth(number).unwrap_or_default().to_vec();
                let total = Cell::Integer(if number == 0 { value.len() as i64 } else { -1 });
                let rows = if number < old { &mut changed } else { &mut created };
                rows.push(row([key_of(number), ("piece", Cell::Bytes(piece)), ("total", total)]));
            }
            deleted.extend((new..old).map(|number| row([key_of(number)])));
        }
        let label = &self.0;
        let find = format!("MATCH (r:{label} {{key: row.key}})");
        let all = [
            steps(
                &format!("CREATE (:{label} {{key: row.key, piece: row.piece, total: row.total}})"),
                created,
            ),
            steps(&format!("{find} SET r.piece = row.piece, r.total = row.total"), changed),
            steps(&format!("{find} DELETE r"), deleted),
        ];
        all.into_iter().flatten().collect()
    }
}
