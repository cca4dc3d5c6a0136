//! Which store has held each tier, so that a change of backend never hides memories.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use memoryd_backends::Choice;
use memoryd_engine::{OfflineStore, StoreSetup};
use memoryd_protocol::Tier;
use memoryd_seal::MasterKeys;
use serde::{Deserialize, Serialize};

use crate::files::create_parent;
use crate::settings::{Settings, parse_backend};

const FORMAT: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Place {
    /// Without its password.
    backend: String,
    /// `None` where the store may vanish, or is not known.
    store: Option<String>,
}

/// A tier in a store that does not serve it: one that `migrate` has written to, or has left behind.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Spare {
    tier: Tier,
    store: String,
    /// Once a copy is whole: the fingerprints of its source and of itself.
    fingerprints: Option<[String; 2]>,
    /// Whether a daemon has run on the source since.
    may_be_outdated: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Saved {
    format: u32,
    tiers: BTreeMap<Tier, Place>,
    spares: Vec<Spare>,
}

pub struct Placement {
    path: PathBuf,
    saved: Saved,
}

pub fn open_offline(choice: &Choice, settings: &Settings, keys: &MasterKeys) -> Result<OfflineStore> {
    let depot = OfflineStore::open(choice.open(&settings.data)?, keys, settings.engine.compression);
    depot.with_context(|| format!("cannot open the store in {}", choice.place(&settings.data)))
}

fn fingerprint(depot: &OfflineStore, tier: Tier) -> Result<String> {
    Ok(format!("{:032x}", depot.contents(tier)?.fingerprint))
}

impl Spare {
    /// Whether nobody else has written to it since.
    fn is_untouched(&self, depot: &OfflineStore) -> Result<bool> {
        self.fingerprints.as_ref().map_or(Ok(true), |[_, own]| Ok(*own == fingerprint(depot, self.tier)?))
    }
}

impl Placement {
    pub fn read(settings: &Settings) -> Result<Self> {
        let path = settings.data.join("tiers.json");
        let saved = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                // The file is not needed while sled has every tier.
                let has_sled = parse_backend("sled")?.stored_keyring(&settings.data)?.is_some();
                let in_sled =
                    Tier::ALL.iter().map(|&tier| (tier, Place { backend: "sled".into(), store: None }));
                Saved { format: FORMAT, tiers: in_sled.filter(|_| has_sled).collect(), spares: Vec::new() }
            }
            read => {
                let saved =
                    serde_json::from_slice(&read?).ok().filter(|saved: &Saved| saved.format == FORMAT);
                saved.with_context(|| {
                    format!("{} is unreadable, or is a newer memoryd's; it can be removed", path.display())
                })?
            }
        };
        Ok(Self { path, saved })
    }

    fn save(&self) -> Result<()> {
        let folder = create_parent(&self.path)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec_pretty(&self.saved)?)?;
        draft.as_file().sync_all()?;
        draft.persist(&self.path)?;
        Ok(std::fs::File::open(folder)?.sync_all()?)
    }

    /// Where the tier was when a daemon last ran. The settings give its password, if they still name it.
    pub fn backend_of(&self, tier: Tier, settings: &Settings) -> Result<Choice> {
        let last = self.saved.tiers.get(&tier).map(|place| &place.backend);
        let is_it = |(choice, tiers): &&(Choice, Vec<Tier>)| {
            last.map_or(tiers.contains(&tier), |last| choice.to_string() == *last)
        };
        match settings.backends.iter().find(is_it) {
            Some((choice, _)) => Ok(choice.clone()),
            None => parse_backend(last.map_or("", String::as_str)),
        }
    }

    /// The backends on this machine that held a tier, and that the settings no longer name.
    pub fn local_ones_left(&self, settings: &Settings) -> Vec<Choice> {
        let earlier = Tier::ALL.iter().filter_map(|&tier| self.backend_of(tier, settings).ok());
        earlier
            .filter(|it| !it.is_server() && !settings.backends.iter().any(|(used, _)| used == it))
            .collect()
    }

    fn take_spare(&mut self, tier: Tier, store: &str) -> Option<Spare> {
        self.saved.spares.extract_if(.., |spare| spare.tier == tier && spare.store == store).last()
    }

    fn add_spare(&mut self, tier: Tier, store: String, fingerprints: Option<[String; 2]>) {
        self.take_spare(tier, &store);
        self.saved.spares.push(Spare { tier, store, fingerprints, may_be_outdated: false });
    }

    /// Refuses a source that is not where the tiers are.
    pub fn note_source(&mut self, source: &OfflineStore, name: &Choice, tiers: &[Tier]) -> Result<()> {
        for &tier in tiers {
            let place =
                self.saved.tiers.entry(tier).or_insert(Place { backend: name.to_string(), store: None });
            let is_there =
                place.store.as_ref().map_or(place.backend == name.to_string(), |id| *id == source.id());
            ensure!(is_there, "the {tier} tier was last in {}, and {name} is another store", place.backend);
            place.store = Some(source.id());
        }
        Ok(())
    }

    /// Refuses a target that has memories of its own in those tiers.
    pub fn begin_copy(
        &mut self,
        target: &OfflineStore,
        name: &Choice,
        tiers: &[Tier],
        settings: &Settings,
    ) -> Result<()> {
        for &tier in tiers {
            let is_spare =
                self.take_spare(tier, &target.id()).map_or(Ok(false), |spare| spare.is_untouched(target))?;
            ensure!(
                is_spare || target.contents(tier)?.is_empty(),
                "{} has a {tier} tier of its own, which this would overwrite; to merge the two, use `backup` and `restore`",
                name.place(&settings.data)
            );
            self.add_spare(tier, target.id(), None);
        }
        self.save()
    }

    pub fn finish_copy(
        &mut self,
        source: &OfflineStore,
        target: &OfflineStore,
        tiers: &[Tier],
    ) -> Result<()> {
        for &tier in tiers {
            self.add_spare(tier, target.id(), Some([fingerprint(source, tier)?, fingerprint(target, tier)?]));
        }
        self.save()
    }

    /// Refuses to serve `tier` from `new` if that would hide what its last store holds.
    fn check_move(
        &mut self,
        tier: Tier,
        new: &OfflineStore,
        open: &[(&Choice, OfflineStore)],
        settings: &Settings,
        keys: &MasterKeys,
    ) -> Result<()> {
        let (Some(last), spare) = (self.saved.tiers.get(&tier).cloned(), self.take_spare(tier, &new.id()))
        else {
            return Ok(());
        };
        let choice = self.backend_of(tier, settings)?;
        let in_use = open
            .iter()
            .find(|(used, depot)| last.store.as_ref().map_or(**used == choice, |id| *id == depot.id()));
        if in_use.is_some_and(|(_, depot)| depot.id() == new.id()) {
            return Ok(());
        }
        let (place, file) = (choice.place(&settings.data), self.path.display().to_string());
        let leave = format!("to go on without them, remove the tier from {file}");
        let is_named = open.iter().any(|(used, _)| **used == choice);
        ensure!(
            in_use.is_some() || !is_named,
            "the store that held the {tier} memories is no longer in {place}; restore it, or {leave}"
        );

        let mut source =
            spare.as_ref().and_then(|spare| spare.fingerprints.clone()).map(|[source, _]| source);
        if source.is_none() || spare.as_ref().is_some_and(|spare| spare.may_be_outdated) {
            let advice = format!(
                "change it back, or run `memoryd migrate --tier {tier} --to` with the new one; {leave}"
            );
            let reopen = || {
                choice
                    .stored_keyring(&settings.data)?
                    .map(|_| open_offline(&choice, settings, keys))
                    .transpose()
            };
            let reopened = if in_use.is_none() { reopen() } else { Ok(None) };
            let reopened = reopened.with_context(|| {
                format!("the {tier} tier has another backend, and {place} may hold its memories; {advice}")
            })?;
            let old = in_use.map(|(_, depot)| depot).or(reopened.as_ref());
            let holding = old.map(|old| old.contents(tier)).transpose()?.unwrap_or_default();
            source = source.filter(|source| *source == format!("{:032x}", holding.fingerprint));
            // An outdated copy would bring back what has been deleted since.
            if source.is_none()
                && (!holding.is_empty() || (spare.is_some() && !new.contents(tier)?.is_empty()))
            {
                bail!("the {tier} tier has another backend, which would hide what {place} holds; {advice}");
            }
        }
        // Others may go on using a server's store, so what is left there is not ours to overwrite.
        let old = match in_use {
            Some((_, depot)) => Some(depot.id()),
            None => last.store.filter(|_| !choice.is_server()),
        };
        old.filter(|_| source.is_some()).into_iter().for_each(|old| self.add_spare(tier, old, None));
        Ok(())
    }

    /// Opens the stores that the settings name, unless serving from them would hide memories. It saves nothing.
    pub fn check_stores<'a>(
        &mut self,
        settings: &'a Settings,
        keys: &MasterKeys,
    ) -> Result<Vec<(&'a Choice, OfflineStore)>> {
        let mut open = Vec::<(&Choice, OfflineStore)>::new();
        for (choice, tiers) in &settings.backends {
            let depot = open_offline(choice, settings, keys)?;
            if let Some((same, _)) = open.iter().find(|(_, other)| other.id() == depot.id()) {
                bail!("{same} and {choice} are the same store; name it in one way");
            }
            if !settings.engine.allow_volatile {
                depot.check_durability(tiers)?;
            }
            open.push((choice, depot));
        }
        let mut places = BTreeMap::new();
        for ((choice, depot), (_, tiers)) in open.iter().zip(&settings.backends) {
            let store = depot.check_durability(Tier::ALL).is_ok().then(|| depot.id());
            for &tier in tiers {
                self.check_move(tier, depot, &open, settings, keys)?;
                places.insert(tier, Place { backend: choice.to_string(), store: store.clone() });
            }
        }
        self.saved.tiers = places;
        Ok(open)
    }

    /// The same, and notes that they are now the ones in use.
    pub fn open_stores(mut self, settings: &Settings, keys: &MasterKeys) -> Result<Vec<StoreSetup>> {
        let before = self.saved.clone();
        let open = self.check_stores(settings, keys)?;
        self.saved.spares.iter_mut().for_each(|spare| spare.may_be_outdated = true);
        let is_all_sled = self.saved.tiers.values().all(|place| place.backend == "sled");
        if self.saved != before && (self.path.exists() || (settings.is_lasting() && !is_all_sled)) {
            self.save()?;
        }

        // A store that stays in use must not keep what no `forget` would reach.
        for (_, depot) in &open {
            for spare in self.saved.spares.clone().into_iter().filter(|spare| spare.store == depot.id()) {
                if spare.is_untouched(depot)? {
                    depot.drop_tiers(&[spare.tier])?;
                }
                self.take_spare(spare.tier, &spare.store);
                self.save()?;
            }
        }
        let setup = |((_, depot), (_, tiers)): ((_, OfflineStore), &(_, Vec<_>))| StoreSetup {
            backend: depot.into_backend(),
            tiers: tiers.clone(),
        };
        Ok(open.into_iter().zip(&settings.backends).map(setup).collect())
    }
}
