//! Values of any size, as nodes that each hold a piece.

use std::collections::{BTreeMap, HashMap};

use memoryd_store::{Bytes, Cell, Result};

use super::{Database, Step, foreign, row, steps, take};

/// Kùzu takes no more than 256 KiB in a property.
const PIECE_BYTES: usize = 128 << 10;

/// The first byte of a key tells the engine's records from the change log and the keyring.
pub const KEYRING: &[u8] = b"k";

pub fn record_key(key: &[u8]) -> Vec<u8> {
    [b"r", key].concat()
}

pub fn change_key(revision: u64) -> Vec<u8> {
    [&b"l"[..], &revision.to_be_bytes()].concat()
}

/// The size of each value.
pub type Catalogue = BTreeMap<Vec<u8>, usize>;
/// `None` deletes.
pub type Entries<'a> = Vec<(Vec<u8>, Option<&'a [u8]>)>;

pub fn note(catalogue: &mut Catalogue, entries: Entries<'_>) {
    for (key, value) in entries {
        match value {
            Some(value) => catalogue.insert(key, value.len()),
            None => catalogue.remove(&key),
        };
    }
}

fn pieces(size: Option<usize>) -> usize {
    size.map_or(0, |size| size.div_ceil(PIECE_BYTES).max(1))
}

fn piece_key(key: &[u8], number: usize) -> String {
    format!("{}:{number}", hex::encode(key))
}

/// Those with this label.
pub struct Records(pub String);

impl Records {
    pub fn catalogue(&self, database: &impl Database) -> Result<Catalogue> {
        let statement =
            format!("MATCH (r:{}) WHERE r.total >= row.least RETURN r.key AS key, r.total AS total", self.0);
        let entry = |mut row| match (take(&mut row, "key"), take(&mut row, "total")) {
            (Cell::Text(key), Cell::Integer(size)) => {
                Some((hex::decode(key.strip_suffix(":0")?).ok()?, size as usize))
            }
            _ => None,
        };
        let rows = database.read(Step { statement, rows: vec![row([("least", Cell::Integer(0))])] })?;
        rows.into_iter().map(|row| entry(row).ok_or_else(foreign)).collect()
    }

    pub fn read(
        &self,
        database: &impl Database,
        catalogue: &Catalogue,
        keys: &[Vec<u8>],
    ) -> Result<Vec<Option<Bytes>>> {
        let piece_keys = |key: &Vec<u8>| -> Vec<_> {
            (0..pieces(catalogue.get(key).copied())).map(|number| piece_key(key, number)).collect()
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
                    return Err(foreign());
                };
                found.insert(key, piece);
            }
        }
        let value = |key: &Vec<u8>| {
            let pieces: Option<Vec<&[u8]>> =
                piece_keys(key).iter().map(|key| Some(&found.get(key)?[..])).collect();
            Ok(Some(pieces.ok_or_else(foreign)?).filter(|it| !it.is_empty()).map(|it| it.concat().into()))
        };
        keys.iter().map(value).collect()
    }

    pub fn steps(&self, catalogue: &Catalogue, entries: &Entries<'_>) -> Vec<Step> {
        let (mut created, mut changed, mut deleted) = (Vec::new(), Vec::new(), Vec::new());
        for (key, value) in entries {
            let (old, new) = (pieces(catalogue.get(key).copied()), pieces(value.map(<[u8]>::len)));
            let (value, key_of) =
                (value.unwrap_or_default(), |number| ("key", Cell::Text(piece_key(key, number))));
            for number in 0..new {
                let piece = value.chunks(PIECE_BYTES).nth(number).unwrap_or_default().to_vec();
                let total = Cell::Integer(if number == 0 { value.len() as i64 } else { -1 });
                let rows = if number < old { &mut changed } else { &mut created };
                rows.push(row([key_of(number), ("piece", Cell::Bytes(piece)), ("total", total)]));
            }
            deleted.extend((new..old).map(|number| row([key_of(number)])));
        }
        let (label, find) = (&self.0, format!("MATCH (r:{} {{key: row.key}})", self.0));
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
