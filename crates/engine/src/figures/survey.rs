//! Reads a user's records to count and measure them, and keeps the result until they change.
//!
//! Keeping sizes as running totals would cost every write, for figures that are seldom asked for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use memoryd_protocol::{Code, Digest, Id, Millis, Result, UserId, frame};
use memoryd_seal::RECORD_OVERHEAD_BYTES;
use parking_lot::Mutex;

use super::Census;
use crate::Engine;
use crate::engine::Core;
use crate::failure::{blocking, from_store};
use crate::record::Record;
use crate::vault::{Shelf, Vault};
use crate::writer::stopping;

/// A request waits this long, and the survey goes on without it.
const PATIENCE: Duration = Duration::from_secs(2);
/// A user with more than this is left alone for so many times as long as their last survey took.
const QUICK_BYTES: u64 = 4 << 20;
const REST_FACTOR: u32 = 50;

#[derive(Clone, Default)]
pub(super) struct Survey {
    pub census: Census,
    pub stored_bytes: u64,
    pub saved_bytes: u64,
    /// When the next of its memories is hidden.
    holds_until: Option<Millis>,
}

impl Survey {
    pub fn add(&mut self, other: &Self) {
        self.census.add(&other.census);
        self.stored_bytes += other.stored_bytes;
        self.saved_bytes += other.saved_bytes;
    }

    /// Gives the record's plain bytes. One that is damaged is for `verify` to name.
    fn measure(&mut self, vault: &Vault<'_>, shelf: Shelf, id: Id, sealed: &[u8]) -> Option<Vec<u8>> {
        self.stored_bytes += sealed.len() as u64;
        let plain = vault.unseal(shelf, id, sealed).ok()?;
        self.saved_bytes += (plain.len() + RECORD_OVERHEAD_BYTES).saturating_sub(sealed.len()) as u64;
        Some(plain)
    }
}

/// For each store, the last change and the compression and retention that the records follow.
type Basis = Vec<Option<(u64, Option<Digest>, Digest)>>;

struct Kept {
    survey: Survey,
    basis: Basis,
    rests_until: Instant,
}

#[derive(Default)]
pub struct Surveys {
    /// One for each user who has been surveyed and still has records.
    kept: Mutex<HashMap<UserId, Kept>>,
    disk_bytes: Mutex<Option<u64>>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Surveys {
    pub(super) fn last_of(&self, user: &UserId) -> Survey {
        self.kept.lock().get(user).map(|kept| kept.survey.clone()).unwrap_or_default()
    }

    pub(super) fn disk_bytes(&self) -> Option<u64> {
        *self.disk_bytes.lock()
    }
}

impl Core {
    fn basis_of(&self, user: &UserId) -> Basis {
        let (agendas, retention) =
            (self.stores.iter().map(|it| it.agenda(user)), self.tuning().retention_digest);
        agendas.map(|agenda| agenda.map(|it| (it.last_change, it.compression, retention))).collect()
    }

    fn survey_if_due(&self, user: &UserId) -> Result<()> {
        let (basis, started, now) = (self.basis_of(user), Instant::now(), self.clock.now());
        let is_good = |kept: &Kept| {
            let is_current = kept.basis == basis && kept.survey.holds_until.is_none_or(|until| now < until);
            is_current || (kept.survey.stored_bytes > QUICK_BYTES && started < kept.rests_until)
        };
        if basis.iter().all(Option::is_none) || self.surveys.kept.lock().get(user).is_some_and(is_good) {
            return Ok(());
        }
        let survey = self.survey(user, now)?;
        let rests_until = started + started.elapsed() * REST_FACTOR;
        self.surveys.kept.lock().insert(user.clone(), Kept { survey, basis, rests_until });
        Ok(())
    }

    fn survey(&self, user: &UserId, now: Millis) -> Result<Survey> {
        let (mut survey, policy) = (Survey::default(), self.read_policy(user)?);
        let go_on = || if self.stopping.is_cancelled() { Err(stopping(())) } else { Ok(()) };
        for vault in self.stores.iter().filter_map(|store| store.vault(user)) {
            let has_backlog = vault.store.agenda(user).is_some_and(|agenda| agenda.has_backlog);
            let mut unembedded = HashSet::default();
            vault.each_sealed(Shelf::Fields, |id, sealed| {
                let plain = survey.measure(&vault, Shelf::Fields, id, sealed);
                let row =
                    plain.and_then(|it| frame::from_bytes::<Record>(&it).ok()).map(|it| it.row(&policy));
                if let Some(row) = row.filter(|row| row.is_visible(now)) {
                    survey.census.count(row.tier, row.kind);
                    survey.holds_until = survey.holds_until.into_iter().chain(row.books.hidden_at).min();
                    unembedded.extend(row.books.embeds.filter(|_| has_backlog).map(|_| id));
                }
                go_on()
            })?;
            vault.each_sealed(Shelf::LargeValue, |id, sealed| {
                survey.measure(&vault, Shelf::LargeValue, id, sealed);
                go_on()
            })?;
            if !unembedded.is_empty() {
                vault.each_sealed(Shelf::Vectors, |id, _| {
                    unembedded.remove(&id);
                    go_on()
                })?;
            }
            survey.census.unembedded += unembedded.len() as u64;
        }
        Ok(survey)
    }

    fn survey_all(&self, users: &[UserId], with_disk: bool) -> Result<()> {
        self.surveys.kept.lock().retain(|user, _| self.stores.iter().any(|it| it.vault(user).is_some()));
        if with_disk {
            let sizes = self.stores.iter().map(|store| store.backend.stored_bytes().map_err(from_store));
            let total = sizes.sum::<Result<u64>>()?;
            *self.surveys.disk_bytes.lock() = Some(total);
        }
        users.iter().try_for_each(|user| match self.survey_if_due(user) {
            // One user's damage must not keep the others from being counted.
            Err(error) if error.code == Code::Corrupt => Ok(()),
            other => other,
        })
    }
}

impl Engine {
    /// Says whether it came to its end in time.
    pub(super) async fn survey(&self, users: Vec<UserId>, with_disk: bool) -> bool {
        let core = Arc::clone(&self.core);
        let survey = async {
            let turn = Arc::clone(&core.surveys.turn).lock_owned().await;
            blocking(move || core.survey_all(&users, with_disk).inspect(|()| drop(turn))).await
        };
        tokio::time::timeout(PATIENCE, survey).await.is_ok_and(|surveyed| surveyed.is_ok())
    }
}
