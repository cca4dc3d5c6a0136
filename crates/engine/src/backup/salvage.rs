//! Makes a backup of whatever still opens in a damaged store.

use std::io::Write;

use memoryd_backup::{Kind, Origin, Writer};
use memoryd_protocol::{Decode, Error, Id, Millis, Result, UserId, reply};
use memoryd_seal::{Keys, MasterKeys, Prefix};
use memoryd_store::SalvageSource;

use super::packer::Packer;
use crate::agenda::Agenda;
use crate::failure::{corrupt, from_store};
use crate::record::{Record, VectorRecord};
use crate::vault::{self, Shelf, numbered};

reply! {
    #[derive(Default)]
    pub struct Salvaged {
        pub memories: u64,
        /// Those that are known to be lost. Damage can hide others.
        pub unreadable: u64,
        pub losses: Vec<String>,
    }
}

struct Wreck<'a> {
    remains: &'a dyn SalvageSource,
    prefix: &'a Prefix,
    keys: &'a Keys,
}

impl Wreck<'_> {
    fn open<T: Decode>(&self, key: &[u8]) -> Option<T> {
        vault::open(self.keys, key, &self.remains.get(key)?).ok()
    }

    fn memory(&self, id: Id) -> Option<(Record, Option<VectorRecord>)> {
        let [fields, value, vectors] = Shelf::OF_MEMORIES.map(|shelf| shelf.key(self.prefix, id));
        let mut record: Record = self.open(&fields)?;
        let plain =
            self.remains.get(&vectors).and_then(|sealed| vault::unseal(self.keys, &vectors, &sealed).ok());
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

pub fn salvage(
    remains: &dyn SalvageSource,
    keys: &MasterKeys,
    now: Millis,
    mut to: impl Write,
) -> Result<Salvaged> {
    let (keyring, _) = keys
        .unwrap(&remains.keyring().map_err(from_store)?)
        .map_err(|error| corrupt(format_args!("its keyring does not open: {error}")))?;
    let origin = Origin { store: super::identity(&keyring), revision: remains.revision(), taken_at: now };
    let mut packer = Packer::new(Writer::new(Kind::Backup, keys.current(), origin));
    let mut drain = |packer: &mut Packer| {
        let written = to.write_all(&packer.writer.take(usize::MAX));
        written.map_err(|error| Error::unavailable(format!("the backup cannot be written: {error}")))
    };
    let mut salvaged = Salvaged { losses: remains.losses(), ..Salvaged::default() };
    for (number, (prefix, keys)) in (1..).zip(keyring.users()) {
        let wreck = Wreck { remains, prefix, keys };
        let (user, detected_up_to): (UserId, _) = match wreck.open(&vault::agenda_key(prefix)) {
            Some(Agenda { user, detected_up_to, .. }) => (user, detected_up_to),
            None => {
                salvaged
                    .losses
                    .push(format!("a user's name is lost; their memories are under salvaged-{number}"));
                (format!("salvaged-{number}").parse()?, None)
            }
        };
        if let Some(preferences) = wreck.open(&Shelf::Preferences.key(prefix, numbered(0))) {
            packer.add_preferences(&user, &preferences, detected_up_to)?;
        }
        let shelf = Shelf::Fields.of(prefix);
        for key in
            std::iter::successors(remains.next_key(&shelf, None), |key| remains.next_key(&shelf, Some(key)))
        {
            match vault::parse_key(&key).and_then(|(.., id)| wreck.memory(id)) {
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
