//! Makes a backup of whatever still opens in a damaged store.

use std::io::Write;

use memoryd_backup::{Kind, Origin, Writer};
use memoryd_protocol::{Decode, Error, Id, Millis, Result, UserId, reply};
use memoryd_seal::{Keys, MasterKeys, Prefix};
use memoryd_store::SalvageSource;

use super::packer::{Packer, store_identity};
use crate::codec;
use crate::error::{corrupt, from_store};
use crate::layout::{RecordKind, numbered, parse_key, pending_work_key, user_prefixes};
use crate::pending_work::PendingWork;
use crate::record::{Record, VectorRecord};

reply! {
    #[derive(Default)]
    pub struct Salvaged {
        pub memories: u64,
        /// The number of memories that are known to be lost. Damage can hide further losses.
        pub unreadable: u64,
        pub losses: Vec<String>,
    }
}

struct DamagedRecords<'a> {
    source: &'a dyn SalvageSource,
    prefix: &'a Prefix,
    keys: &'a Keys,
}

impl DamagedRecords<'_> {
    fn open<T: Decode>(&self, key: &[u8]) -> Option<T> {
        codec::open(self.keys, key, &self.source.get(key)?).ok()
    }

    fn memory(&self, id: Id) -> Option<(Record, Option<VectorRecord>)> {
        let [fields, value, vectors] = RecordKind::OF_MEMORIES.map(|kind| kind.key(self.prefix, id));
        let mut record: Record = self.open(&fields)?;
        let plain =
            self.source.get(&vectors).and_then(|sealed| codec::unseal(self.keys, &vectors, &sealed).ok());
        let vectors: Option<VectorRecord> = plain.and_then(|plain| rmp_serde::from_slice(&plain).ok());
        if record.has_large_value {
            record.memory.content.value = Some(self.open(&value)?);
        }
        if record.dimensions > 0 {
            record.memory.content.vector = Some(vectors.as_ref()?.own_vector().ok()??);
        }
        Some((record, vectors))
    }
}

fn losses_of(source: &dyn SalvageSource) -> Vec<String> {
    let mut losses = Vec::new();
    if source.has_lost_records() {
        losses.push("a part of the store is unreadable, and it is unknown which memories it held".into());
    }
    if let commits @ 1.. = source.lost_commits() {
        losses.push(format!(
            "{commits} commits are lost or damaged, so memories that they deleted or replaced may be back"
        ));
    }
    losses
}

/// Writes a backup of every readable memory to `to`, and reports what is lost.
pub fn salvage(
    source: &dyn SalvageSource,
    keys: &MasterKeys,
    now: Millis,
    mut to: impl Write,
) -> Result<Salvaged> {
    let (keyring, _) = keys
        .unwrap(&source.keyring().map_err(from_store)?)
        .map_err(|error| corrupt(format_args!("its keyring does not open: {error}")))?;
    let origin = Origin { store: store_identity(&keyring), revision: source.revision(), taken_at: now };
    let mut packer = Packer::new(Writer::new(Kind::Backup, keys.current(), origin));
    let mut drain = |packer: &mut Packer| {
        let written = to.write_all(&packer.writer.take(usize::MAX));
        written.map_err(|error| Error::unavailable(format!("the backup cannot be written: {error}")))
    };
    let mut salvaged = Salvaged { losses: losses_of(source), ..Salvaged::default() };
    for (number, prefix) in (1..).zip(&user_prefixes(|start, after| Ok(source.next_key(start, after)))?) {
        let damaged = DamagedRecords { source, prefix, keys: &keyring.user(prefix) };
        let (user, detected_up_to): (UserId, _) = match damaged.open(&pending_work_key(prefix)) {
            Some(PendingWork { user, detected_up_to, .. }) => (user, detected_up_to),
            None => {
                salvaged
                    .losses
                    .push(format!("a user's name is lost; their memories are under salvaged-{number}"));
                (format!("salvaged-{number}").parse()?, None)
            }
        };
        if let Some(preferences) = damaged.open(&RecordKind::Preferences.key(prefix, numbered(0))) {
            packer.add_preferences(&user, &preferences, detected_up_to)?;
        }
        let start = RecordKind::Fields.key_prefix(prefix);
        for key in
            std::iter::successors(source.next_key(&start, None), |key| source.next_key(&start, Some(key)))
        {
            match parse_key(&key).and_then(|(.., id)| damaged.memory(id)) {
                Some((record, vectors)) => {
                    packer.add_memory(&user, record, vectors);
                    salvaged.memories += 1;
                }
                None => salvaged.unreadable += 1,
            }
            drain(&mut packer)?;
        }
    }
    packer.end();
    drain(&mut packer).map(|()| salvaged)
}
