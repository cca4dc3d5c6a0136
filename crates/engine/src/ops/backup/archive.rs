//! What an archive does beyond a backup: it saves the links that lead to its memories, and deletes the memories
//! once it has been read back.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use memoryd_backup::{Chunk, SavedLink};
use memoryd_db::{Db, Removal, Transaction};
use memoryd_index::Row;
use memoryd_protocol::{Edge, Id, Memory, Millis, Name, Result, Tier, UserId};
use memoryd_records::Packer;
use memoryd_seal::MasterKeys;

use super::chunk_reader::ChunkReader;

const STEP_MEMORIES: usize = 1000;
const CHUNK_LINKS: usize = 1000;

/// A memory is old if it was observed before `before` and not edited since. Pins and reminders are never old.
pub fn is_old(memory: &Memory, before: Millis) -> bool {
    memory.observed_at < before
        && (memory.version == 1 || memory.updated_at < before)
        && memory.content.pinned != Some(true)
        && memory.content.due_at.is_none()
}

/// Identifies the version of a memory that a backup holds.
#[derive(Clone, Copy)]
pub struct BackedUp {
    pub tier: Tier,
    pub version: u64,
    pub written_at: Millis,
    pub revision: u64,
}

/// The links of every memory that an archive has come across, by the position of its user and its id.
#[derive(Default)]
pub struct SeenLinks(BTreeMap<(usize, Id), Vec<Edge>>);

impl SeenLinks {
    /// Notes a memory's current links. `None` means that it has been deleted.
    pub fn note(&mut self, user: usize, id: Id, memory: Option<&Memory>) {
        match memory.map(Memory::edges) {
            Some(edges @ [_, ..]) => self.0.insert((user, id), edges.to_vec()),
            _ => self.0.remove(&(user, id)),
        };
    }

    /// Adds the links that lead to the memories taken. That includes links between two of them, because one
    /// may yet be edited and stay.
    pub fn pack(&self, users: &[(UserId, HashMap<Id, BackedUp>)], packer: &mut Packer) {
        packer.end_round();
        for (position, (user, taken)) in users.iter().enumerate() {
            let own = self.0.range((position, Id::default())..(position + 1, Id::default()));
            let links: Vec<_> = own
                .flat_map(|(&(_, from), edges)| {
                    edges.iter().map(move |edge| SavedLink { from, edge: edge.clone() })
                })
                .filter(|link| taken.contains_key(&link.edge.to))
                .collect();
            for links in links.chunks(CHUNK_LINKS) {
                packer.writer.add(&Chunk {
                    user: Some(user.clone()),
                    links: Some(links.to_vec()),
                    ..Chunk::default()
                });
            }
        }
    }
}

/// The links that an archive has of one user, each as its source, its type and its target.
type SavedLinks = HashSet<(Id, Name, Id)>;

/// Checks an archive as it is read back, and then deletes its memories.
pub struct ReadBack {
    chunks: ChunkReader,
    users: Vec<(UserId, HashMap<Id, BackedUp>)>,
    links: HashMap<UserId, SavedLinks>,
}

impl ReadBack {
    pub fn new(keys: MasterKeys, fingerprint: [u8; 16], users: Vec<(UserId, HashMap<Id, BackedUp>)>) -> Self {
        Self { chunks: ChunkReader::new(keys, Some(fingerprint)), users, links: HashMap::default() }
    }

    fn note_links(&mut self, chunk: Chunk) {
        let Some(user) = chunk.user else { return };
        let memories = chunk.memories.iter().flatten().map(|saved| &saved.memory.0);
        let outgoing = memories.flat_map(|memory| memory.edges().iter().map(|edge| (memory.id, edge)));
        let incoming = chunk.links.iter().flatten().map(|link| (link.from, &link.edge));
        let links = outgoing.chain(incoming).map(|(from, edge)| (from, edge.r#type.clone(), edge.to));
        self.links.entry(user).or_default().extend(links);
    }

    /// Returns the number of deleted memories once the last bytes have arrived.
    pub async fn write(&mut self, db: &Db, mut bytes: Vec<u8>, is_end: bool) -> Result<Option<u64>> {
        while let Some(chunk) = self.chunks.next(&mut bytes).await? {
            self.note_links(chunk);
        }
        if !is_end {
            return Ok(None);
        }
        self.chunks.finish()?;
        let mut deleted = 0;
        for (user, taken) in
            std::mem::take(&mut self.users).into_iter().filter(|(_, taken)| !taken.is_empty())
        {
            let links = Arc::new(self.links.remove(&user).unwrap_or_default());
            let user = db.user(&user).await?;
            let mut taken = Vec::from_iter(taken);
            let store_of = |(_, taken): &(Id, BackedUp)| db.stores().position_of(taken.tier);
            taken.sort_unstable_by_key(|it| (store_of(it), it.0));
            let steps =
                taken.chunk_by(|a, b| store_of(a) == store_of(b)).flat_map(|it| it.chunks(STEP_MEMORIES));
            for step in steps.map(<[_]>::to_vec).collect::<Vec<_>>() {
                let links = Arc::clone(&links);
                deleted += db
                    .write(store_of(&step[0]), &user, move |txn| Ok(clear_archived(txn, &step, &links)))
                    .await?;
            }
        }
        Ok(Some(deleted))
    }
}

fn has_unsaved_link(txn: &Transaction<'_>, row: &Row, saved: &SavedLinks) -> bool {
    let is_unsaved = |from: &Row, edge: &Edge| !saved.contains(&(from.id, edge.r#type.clone(), edge.to));
    row.links().iter().any(|edge| is_unsaved(row, edge))
        || txn
            .rows(|table| table.linking_to(row.id))
            .any(|from| from.links().iter().any(|edge| edge.to == row.id && is_unsaved(&from, edge)))
}

/// Deletes archived memories, except those that were written again or linked since the archive was taken.
fn clear_archived(txn: &mut Transaction<'_>, taken: &[(Id, BackedUp)], links: &SavedLinks) -> u64 {
    let mark = txn.mark();
    for (id, BackedUp { version, written_at, .. }) in taken {
        let row =
            txn.by_id(*id).filter(|row| (row.version, row.derived.written_at) == (*version, *written_at));
        if let Some(row) = row.filter(|row| !has_unsaved_link(txn, row, links)) {
            txn.remove(row, Removal::Clear);
        }
    }
    (txn.mark() - mark) as u64
}
