//! Sends a stream of memories to the daemon, in batches of a bounded size.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Result, anyhow};
use memoryd_client::{Client, Error};
use memoryd_formats::Position;
use memoryd_protocol::{Import, Incoming, Info, Tier, UserId};

use super::report::Report;

/// A batch is sent once it has this many memories, or `BATCH_BYTES` bytes.
const BATCH_MEMORIES: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;

/// Where a memory came from, for the message if the daemon refuses it.
pub struct Origin {
    pub file: Rc<str>,
    pub position: Option<Position>,
}

/// One request can write for one user, to one backend.
#[derive(Default, PartialEq)]
struct Target {
    user: Option<UserId>,
    backend: Option<String>,
}

pub struct Batches {
    client: Client,
    backends: HashMap<Tier, String>,
    revives: bool,
    target: Target,
    memories: Vec<(Origin, Incoming)>,
    bytes: usize,
}

impl Batches {
    /// With `revives`, the memories that the user has forgotten are stored again.
    pub async fn new(client: &Client, revives: bool) -> Result<Self> {
        let tiers = client.info(&Info {}).await?.tiers;
        let backends = tiers.into_iter().map(|it| (it.tier, it.url.unwrap_or(it.backend))).collect();
        Ok(Self {
            client: client.clone(),
            backends,
            revives,
            target: Target::default(),
            memories: Vec::new(),
            bytes: 0,
        })
    }

    /// The memory belongs to the command's user, unless `user` names another.
    pub async fn add(
        &mut self,
        origin: Origin,
        user: Option<UserId>,
        memory: Incoming,
        report: &mut Report,
    ) -> Result<()> {
        let target = Target { user, backend: self.backends.get(&memory.fields.place.tier()).cloned() };
        if self.memories.len() >= BATCH_MEMORIES || self.bytes >= BATCH_BYTES || target != self.target {
            self.send(true, report).await?;
        }
        self.target = target;
        self.bytes += memory.fields.content.size();
        self.memories.push((origin, memory));
        Ok(())
    }

    pub async fn finish(mut self, report: &mut Report) -> Result<()> {
        self.send(false, report).await
    }

    async fn send(&mut self, more: bool, report: &mut Report) -> Result<()> {
        if self.memories.is_empty() {
            return Ok(());
        }
        let client = self.target.user.clone().map_or(self.client.clone(), |user| self.client.for_user(user));
        let (origins, memories): (Vec<_>, _) = self.memories.drain(..).unzip();
        self.bytes = 0;
        let request =
            Import { memories, more: Some(more), revive: self.revives.then_some(true), ..Import::default() };
        let counts = client.import(&request).await.map_err(|error| {
            let index = if let Error::Refused(refusal) = &error { refusal.index } else { None };
            match index.and_then(|index| origins.get(index as usize)) {
                Some(Origin { file, position: Some(position) }) => {
                    anyhow!(error).context(format!("{file}: {position}"))
                }
                Some(Origin { file, .. }) => anyhow!(error).context(file.to_string()),
                None => error.into(),
            }
        })?;
        report.add_imported(&counts);
        Ok(())
    }
}
