//! Records which store holds each tier, so that a change of backend never hides memories.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use memoryd_backends::BackendSpec;
use memoryd_engine::{OfflineStore, StoreSetup};
use memoryd_protocol::Tier;
use memoryd_seal::MasterKeys;
use serde::{Deserialize, Serialize};

use crate::files::replace_file;
use crate::settings::{Settings, parse_backend};

const FORMAT: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct TierLocation {
    /// The backend's name or URL, without its password.
    backend: String,
    /// The store's id. It is `None` if the store is not durable, or is not known.
    store: Option<String>,
}

/// A copy of a tier in a store that does not serve it: either the target or the source of a `migrate`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct InactiveCopy {
    tier: Tier,
    store: String,
    /// The fingerprints of the source and of the copy. They are set once the copy is complete.
    fingerprints: Option<[String; 2]>,
    /// Whether a daemon has run on the source since.
    may_be_outdated: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct PlacementFile {
    format: u32,
    tiers: BTreeMap<Tier, TierLocation>,
    #[serde(rename = "spares")]
    inactive_copies: Vec<InactiveCopy>,
}

pub struct Placement {
    path: PathBuf,
    saved: PlacementFile,
}

pub fn open_offline(spec: &BackendSpec, settings: &Settings, keys: &MasterKeys) -> Result<OfflineStore> {
    let store = OfflineStore::open(spec.open(&settings.data)?, keys, settings.engine.compression);
    store.with_context(|| format!("cannot open the store in {}", spec.place(&settings.data)))
}

fn fingerprint(store: &OfflineStore, tier: Tier) -> Result<String> {
    Ok(format!("{:032x}", store.contents(tier)?.fingerprint))
}

impl InactiveCopy {
    /// Whether the copy is unchanged since `migrate` finished it. A copy without fingerprints counts as
    /// unchanged.
    fn is_unmodified(&self, store: &OfflineStore) -> Result<bool> {
        self.fingerprints.as_ref().map_or(Ok(true), |[_, own]| Ok(*own == fingerprint(store, self.tier)?))
    }
}

impl Placement {
    pub fn read(settings: &Settings) -> Result<Self> {
        let path = settings.data.join("tiers.json");
        let saved = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                // The file is not needed while sled has every tier.
                let has_sled = parse_backend("sled")?.stored_keyring(&settings.data)?.is_some();
                let in_sled = Tier::ALL
                    .iter()
                    .map(|&tier| (tier, TierLocation { backend: "sled".into(), store: None }));
                PlacementFile {
                    format: FORMAT,
                    tiers: in_sled.filter(|_| has_sled).collect(),
                    inactive_copies: Vec::new(),
                }
            }
            read => {
                let saved = serde_json::from_slice(&read?)
                    .ok()
                    .filter(|saved: &PlacementFile| saved.format == FORMAT);
                saved.with_context(|| {
                    format!(
                        "{} is unreadable, or was written by a newer memoryd; it can be removed",
                        path.display()
                    )
                })?
            }
        };
        Ok(Self { path, saved })
    }

    fn save(&self) -> Result<()> {
        replace_file(&self.path, &serde_json::to_vec_pretty(&self.saved)?)
    }

    /// Returns the backend that held `tier` when a daemon last ran. It has its password only if the settings
    /// still name it.
    pub fn backend_of(&self, tier: Tier, settings: &Settings) -> Result<BackendSpec> {
        let last = self.saved.tiers.get(&tier).map(|place| &place.backend);
        let is_match = |(spec, tiers): &&(BackendSpec, Vec<Tier>)| {
            last.map_or(tiers.contains(&tier), |last| spec.to_string() == *last)
        };
        match settings.backends.iter().find(is_match) {
            Some((spec, _)) => Ok(spec.clone()),
            None => parse_backend(last.map_or("", String::as_str)),
        }
    }

    /// Returns the local backends that held a tier, and that the settings no longer name.
    pub fn previous_local_backends(&self, settings: &Settings) -> Vec<BackendSpec> {
        let earlier = Tier::ALL.iter().filter_map(|&tier| self.backend_of(tier, settings).ok());
        earlier
            .filter(|it| !it.is_server() && !settings.backends.iter().any(|(used, _)| used == it))
            .collect()
    }

    fn take_copy(&mut self, tier: Tier, store: &str) -> Option<InactiveCopy> {
        self.saved.inactive_copies.extract_if(.., |copy| copy.tier == tier && copy.store == store).last()
    }

    fn add_copy(&mut self, tier: Tier, store: String, fingerprints: Option<[String; 2]>) {
        self.take_copy(tier, &store);
        self.saved.inactive_copies.push(InactiveCopy { tier, store, fingerprints, may_be_outdated: false });
    }

    /// Records the source of a migration. Fails if that store does not hold the tiers.
    pub fn record_source(&mut self, source: &OfflineStore, name: &BackendSpec, tiers: &[Tier]) -> Result<()> {
        for &tier in tiers {
            let place = self
                .saved
                .tiers
                .entry(tier)
                .or_insert(TierLocation { backend: name.to_string(), store: None });
            let is_there =
                place.store.as_ref().map_or(place.backend == name.to_string(), |id| *id == source.id());
            ensure!(is_there, "the {tier} tier was last in {}, and {name} is another store", place.backend);
            place.store = Some(source.id());
        }
        Ok(())
    }

    /// Records the start of a copy. Fails if the target has memories of its own in those tiers.
    pub fn begin_copy(
        &mut self,
        target: &OfflineStore,
        name: &BackendSpec,
        tiers: &[Tier],
        settings: &Settings,
    ) -> Result<()> {
        for &tier in tiers {
            let is_our_copy =
                self.take_copy(tier, &target.id()).map_or(Ok(false), |copy| copy.is_unmodified(target))?;
            ensure!(
                is_our_copy || target.contents(tier)?.is_empty(),
                "{} has a {tier} tier of its own, which this would overwrite; to merge the two, use `backup` and `restore`",
                name.place(&settings.data)
            );
            self.add_copy(tier, target.id(), None);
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
            self.add_copy(tier, target.id(), Some([fingerprint(source, tier)?, fingerprint(target, tier)?]));
        }
        self.save()
    }

    /// Refuses to serve `tier` from `new` if that would hide what its last store holds.
    fn check_move(
        &mut self,
        tier: Tier,
        new: &OfflineStore,
        open: &[(&BackendSpec, OfflineStore)],
        settings: &Settings,
        keys: &MasterKeys,
    ) -> Result<()> {
        let (Some(last), copy) = (self.saved.tiers.get(&tier).cloned(), self.take_copy(tier, &new.id()))
        else {
            return Ok(());
        };
        let spec = self.backend_of(tier, settings)?;
        let in_use = open
            .iter()
            .find(|(used, store)| last.store.as_ref().map_or(**used == spec, |id| *id == store.id()));
        if in_use.is_some_and(|(_, store)| store.id() == new.id()) {
            return Ok(());
        }
        let (place, file) = (spec.place(&settings.data), self.path.display().to_string());
        let leave = format!("to go on without them, remove the tier from {file}");
        let is_named = open.iter().any(|(used, _)| **used == spec);
        ensure!(
            in_use.is_some() || !is_named,
            "the store that held the {tier} memories is no longer in {place}; restore it, or {leave}"
        );

        let mut source = copy.as_ref().and_then(|copy| copy.fingerprints.clone()).map(|[source, _]| source);
        if source.is_none() || copy.as_ref().is_some_and(|copy| copy.may_be_outdated) {
            let advice = format!(
                "change it back, or run `memoryd migrate --tier {tier} --to` with the new one; {leave}"
            );
            let reopen = || {
                spec.stored_keyring(&settings.data)?.map(|_| open_offline(&spec, settings, keys)).transpose()
            };
            let reopened = if in_use.is_none() { reopen() } else { Ok(None) };
            let reopened = reopened.with_context(|| {
                format!("the {tier} tier has another backend, and {place} may hold its memories; {advice}")
            })?;
            let old = in_use.map(|(_, store)| store).or(reopened.as_ref());
            let contents = old.map(|old| old.contents(tier)).transpose()?.unwrap_or_default();
            source = source.filter(|source| *source == format!("{:032x}", contents.fingerprint));
            // An outdated copy would bring back what has been deleted since.
            if source.is_none()
                && (!contents.is_empty() || (copy.is_some() && !new.contents(tier)?.is_empty()))
            {
                bail!("the {tier} tier has another backend, which would hide what {place} holds; {advice}");
            }
        }
        // Other daemons may still use a server's store, so this one must not overwrite what is left there.
        let old = match in_use {
            Some((_, store)) => Some(store.id()),
            None => last.store.filter(|_| !spec.is_server()),
        };
        if let Some(old) = old
            && source.is_some()
        {
            self.add_copy(tier, old, None);
        }
        Ok(())
    }

    /// Opens the stores that the settings name, unless serving from them would hide memories. It saves nothing.
    pub fn check_stores<'a>(
        &mut self,
        settings: &'a Settings,
        keys: &MasterKeys,
    ) -> Result<Vec<(&'a BackendSpec, OfflineStore)>> {
        let mut open = Vec::<(&BackendSpec, OfflineStore)>::new();
        for (spec, tiers) in &settings.backends {
            let store = open_offline(spec, settings, keys)?;
            if let Some((same, _)) = open.iter().find(|(_, other)| other.id() == store.id()) {
                bail!("{same} and {spec} are the same store; name it in one way");
            }
            if !settings.engine.allow_volatile {
                store.check_durability(tiers)?;
            }
            open.push((spec, store));
        }
        let mut places = BTreeMap::new();
        for ((spec, store), (_, tiers)) in open.iter().zip(&settings.backends) {
            let store_id = store.check_durability(Tier::ALL).is_ok().then(|| store.id());
            for &tier in tiers {
                self.check_move(tier, store, &open, settings, keys)?;
                places.insert(tier, TierLocation { backend: spec.to_string(), store: store_id.clone() });
            }
        }
        self.saved.tiers = places;
        Ok(open)
    }

    /// Opens the stores as [`Self::check_stores`] does, and records that they are now in use.
    pub fn open_stores(mut self, settings: &Settings, keys: &MasterKeys) -> Result<Vec<StoreSetup>> {
        let before = self.saved.clone();
        let open = self.check_stores(settings, keys)?;
        for copy in &mut self.saved.inactive_copies {
            copy.may_be_outdated = true;
        }
        let is_all_sled = self.saved.tiers.values().all(|place| place.backend == "sled");
        if self.saved != before && (self.path.exists() || (settings.is_persistent() && !is_all_sled)) {
            self.save()?;
        }

        // A store that stays in use must drop its inactive copies, because `forget` would not delete from them.
        for (_, store) in &open {
            for copy in self.saved.inactive_copies.clone().into_iter().filter(|copy| copy.store == store.id())
            {
                if copy.is_unmodified(store)? {
                    store.drop_tiers(&[copy.tier])?;
                }
                self.take_copy(copy.tier, &copy.store);
                self.save()?;
            }
        }
        let setup = |((_, store), (_, tiers)): ((_, OfflineStore), &(_, Vec<_>))| StoreSetup {
            backend: store.into_backend(),
            tiers: tiers.clone(),
        };
        Ok(open.into_iter().zip(&settings.backends).map(setup).collect())
    }
}
