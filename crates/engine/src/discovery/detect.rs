//! Looks through each new turn once, and stores the findings with a link to their turn.

use std::time::{Duration, Instant};

use memoryd_index::{Row, VersionRef};
use memoryd_protocol::{
    Code, Content, DETECTED_IN, Edge, Error, Fields, Id, Memory, Place, Result, Tier, UserId,
};

use super::detector::{Detector, Finding};
use crate::Engine;
use crate::read::Reader;
use crate::record::Record;
use crate::transaction::Transaction;
use crate::vault::Parts;
use crate::write::add_edge;

const STEP_TURNS: usize = 256;
const STEP_TIME: Duration = Duration::from_millis(100);

/// However low `min_confidence` is, what is likelier not a finding is not stored as one.
const LEAST_CONFIDENCE: f64 = 0.5;
const AGENT: &str = "memoryd-detector";

pub async fn step(engine: &Engine, user: &UserId) -> Result<bool> {
    let Some((done, last)) = engine.core.turns_to_detect(user) else { return Ok(false) };
    let user = engine.user(user).await?;
    let (findings, up_to) = engine.read(&user, move |reader| look_through(reader, done, last)).await?;
    let store = engine.transact(engine.core.store_of(Tier::Discovery), &user, move |transaction| {
        for (source, turn, finding) in findings {
            let mark = transaction.mark();
            match transaction.store_finding(source, turn, finding).and_then(|()| transaction.finish()) {
                // A finding is under the same rules as any other discovery, and nobody is there to be told.
                Err(error) if [Code::Rejected, Code::QuotaExceeded, Code::TooLarge].contains(&error.code) => {
                    transaction.roll_back(mark)
                }
                other => other?,
            }
        }
        transaction.note(move |agenda| agenda.detected_up_to = Some(up_to));
        Ok(true)
    });
    store.await
}

type Found = (VersionRef, Memory, Finding);

/// The findings in the turns after `done`, and the id up to which it has looked.
fn look_through(reader: &Reader<'_>, done: Option<Id>, last: Id) -> Result<(Vec<Found>, Id)> {
    let (policy, embedder, now) = (reader.user.policy(), &*reader.core.embedder, reader.core.clock.now());
    let failed = |error: memoryd_embed::Error| Error::unavailable(error.to_string());
    let rules = &policy.preferences.discovery;
    let detector = match policy.detector.get() {
        Some(detector) => detector,
        None => Detector::new(embedder, &rules.detect)
            .map(|made| policy.detector.get_or_init(|| made))
            .map_err(failed)?,
    };
    let is_new_turn = |row: &&Row| row.tier == Tier::Session && Some(row.id) > done && row.id <= last;
    let is_read = |row: &&Row| row.is_visible(now) && !row.books.is_unsearchable && !row.is_superseded;
    let mut turns: Vec<VersionRef> = reader
        .user
        .index
        .read()
        .table()
        .all()
        .filter(is_new_turn)
        .filter(is_read)
        .map(Row::version_ref)
        .collect();
    turns.sort_unstable_by_key(|pick| pick.id);

    let (started, mut found) = (Instant::now(), Vec::new());
    for (count, pick) in (1..).zip(turns) {
        if let Some(record) = reader.record(pick, Parts::default())? {
            let text = record.memory.content.searchable_text().unwrap_or_default();
            let finding = detector
                .detect(embedder, text, rules.min_confidence.max(LEAST_CONFIDENCE))
                .map_err(failed)?;
            found.extend(finding.map(|finding| (record.version_ref(), record.memory, finding)));
        }
        if count >= STEP_TURNS || started.elapsed() > STEP_TIME {
            return Ok((found, pick.id));
        }
    }
    Ok((found, last))
}

impl Transaction<'_> {
    fn store_finding(&mut self, source: VersionRef, turn: Memory, finding: Finding) -> Result<()> {
        // A turn that was deleted or changed while the model worked must not live on in a finding.
        if !self.by_id(source.id).is_some_and(|row| row.version == turn.version && row.is_visible(self.now)) {
            return Ok(());
        }
        let content = Content {
            text: Some(finding.text),
            category: Some(finding.category),
            confidence: Some(finding.confidence),
            author: turn.content.author,
            ..Content::default()
        };
        self.policy.rules.vet(Tier::Discovery, &content)?;
        let place = Place {
            key: None,
            tier: Some(Tier::Discovery),
            session: turn.session,
            collection: Some(turn.collection),
        };
        let fields = Fields { observed_at: Some(turn.observed_at), place, content, ..Fields::default() };
        let edge = Edge { r#type: DETECTED_IN.into(), to: source.id };
        match self.twin_of(&fields) {
            Some(twin) if twin.agent.as_deref() == Some(AGENT) => {
                self.touch(twin.id, None, |record| add_edge(&mut record.memory, edge))?.map(drop)
            }
            // One that was stored by hand does not depend on any turn.
            Some(_) => Ok(()),
            None => {
                let memory =
                    Memory { links: Some(vec![edge]), ..self.successor(None, fields, Some(AGENT.into())) };
                self.write(Record::new(memory, self.stamp, self.now, None))
            }
        }
    }
}
