//! Examines each new turn once, and stores its findings with a link to the turn.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use memoryd_db::{Db, Reader, Transaction};
use memoryd_embed::Embedder;
use memoryd_index::{Row, Slot, VersionRef};
use memoryd_protocol::{
    Code, Content, DETECTED_IN, Edge, Error, Fields, Id, Memory, Place, Result, Tier, UserId,
};
use memoryd_records::{Parts, Policy, Record};
use parking_lot::Mutex;

use super::detector::{Detector, Finding};
use crate::models::Models;
use crate::ops::write::common::store_memory;
use crate::ops::write::links::add_edge;
use crate::ops::write::put::{build_memory, duplicate_of};

const STEP_TURNS: usize = 256;
const STEP_TIME: Duration = Duration::from_millis(100);

/// A sentence that is more likely not a finding is never stored, however low `min_confidence` is.
const LEAST_CONFIDENCE: f64 = 0.5;
const AGENT: &str = "memoryd-detector";

/// Keeps each loaded user's detector, because building one embeds all of their examples.
///
/// An entry is valid while its policy lives, so the bound on loaded users bounds the cache.
#[derive(Clone, Default)]
pub struct DetectorCache(Arc<Mutex<Vec<PolicyDetector>>>);

type PolicyDetector = (Weak<Policy>, Arc<Detector>);

impl DetectorCache {
    pub fn remove_unused(&self) {
        self.0.lock().retain(|(policy, _)| policy.strong_count() > 0);
    }

    fn get_or_build(
        &self,
        policy: &Arc<Policy>,
        embedder: &dyn Embedder,
    ) -> Result<Arc<Detector>, memoryd_embed::Error> {
        let key = Arc::downgrade(policy);
        if let Some((_, detector)) = self.0.lock().iter().find(|(other, _)| other.ptr_eq(&key)) {
            return Ok(Arc::clone(detector));
        }
        let detector = Arc::new(Detector::new(embedder, &policy.preferences.discovery.detect)?);
        self.0.lock().push((key, Arc::clone(&detector)));
        Ok(detector)
    }
}

pub async fn step(db: &Db, models: &Arc<Models>, detectors: &DetectorCache, user: &UserId) -> Result<bool> {
    let Some((done, last)) = db.stores().turns_to_detect(user) else { return Ok(false) };
    let user = db.user(user).await?;
    let models = Arc::clone(models);
    let detectors = detectors.clone();
    let (findings, up_to) = db
        .read(&user, move |reader| examine_turns(reader, &*models.embedder, &detectors, done, last))
        .await?;
    let store = db.write(db.stores().position_of(Tier::Discovery), &user, move |txn| {
        for (source, turn, finding) in findings {
            let mark = txn.mark();
            match store_finding(txn, source, turn, finding).and_then(|()| txn.finish()) {
                // A finding follows the rules of any other discovery. There is no caller to tell, so it is
                // skipped.
                Err(error) if [Code::Rejected, Code::QuotaExceeded, Code::TooLarge].contains(&error.code) => {
                    txn.roll_back(mark)
                }
                other => other?,
            }
        }
        txn.edit_pending_work(move |pending_work| pending_work.detected_up_to = Some(up_to));
        Ok(true)
    });
    store.await
}

type Detected = (VersionRef, Memory, Finding);

/// Returns the findings in the turns after `done`, and the id of the last turn examined.
fn examine_turns(
    reader: &Reader<'_>,
    embedder: &dyn Embedder,
    detectors: &DetectorCache,
    done: Option<Id>,
    last: Id,
) -> Result<(Vec<Detected>, Id)> {
    let policy = reader.policy();
    let now = reader.now();
    let failed = |error: memoryd_embed::Error| Error::unavailable(error.to_string());
    let rules = &policy.preferences.discovery;
    let detector = detectors.get_or_build(&policy, embedder).map_err(failed)?;
    let index = reader.index();
    let table = index.table();
    let is_new = |&slot: &Slot| Some(table.version_ref(slot).id) > done && table.version_ref(slot).id <= last;
    let is_read = |row: &Row| row.is_visible(now) && !row.derived.is_unsearchable && !row.is_superseded;
    let new_turns = table.rows(table.in_tier(Tier::Session).into_iter().flatten().filter(is_new));
    let mut turns: Vec<VersionRef> = new_turns.filter(is_read).map(|row| row.version_ref()).collect();
    drop(index);
    turns.sort_unstable_by_key(|version_ref| version_ref.id);

    let started = Instant::now();
    let mut found = Vec::new();
    for (count, version_ref) in (1..).zip(turns) {
        if let Some(record) = reader.record(version_ref, Parts::default())? {
            let text = record.memory.content.searchable_text().unwrap_or_default();
            let finding = detector
                .detect(embedder, text, rules.min_confidence.max(LEAST_CONFIDENCE))
                .map_err(failed)?;
            found.extend(finding.map(|finding| (record.version_ref(), record.memory, finding)));
        }
        if count >= STEP_TURNS || started.elapsed() > STEP_TIME {
            return Ok((found, version_ref.id));
        }
    }
    Ok((found, last))
}

fn store_finding(
    txn: &mut Transaction<'_>,
    source: VersionRef,
    turn: Memory,
    finding: Finding,
) -> Result<()> {
    // A turn that was deleted or changed while the model worked must not live on in a finding.
    if !txn.by_id(source.id).is_some_and(|row| row.version == turn.version && row.is_visible(txn.now())) {
        return Ok(());
    }
    let content = Content {
        text: Some(finding.text),
        category: Some(finding.category),
        confidence: Some(finding.confidence),
        author: turn.content.author,
        ..Content::default()
    };
    txn.policy().rules.check(Tier::Discovery, &content)?;
    let place = Place {
        key: None,
        tier: Some(Tier::Discovery),
        session: turn.session,
        collection: Some(turn.collection),
    };
    let fields = Fields { observed_at: Some(turn.observed_at), place, content, ..Fields::default() };
    let edge = Edge { r#type: DETECTED_IN.into(), to: source.id };
    match duplicate_of(txn, &fields) {
        Some(duplicate) if duplicate.agent.as_deref() == Some(AGENT) => {
            txn.touch(duplicate.id, None, |record| add_edge(&mut record.memory, edge))?.map(drop)
        }
        // A discovery that a caller stored must not come to depend on a turn.
        Some(_) => Ok(()),
        None => {
            let memory =
                Memory { links: Some(vec![edge]), ..build_memory(txn, None, fields, Some(AGENT.into())) };
            store_memory(txn, Record::new(memory, txn.revision(), txn.now(), None))
        }
    }
}
