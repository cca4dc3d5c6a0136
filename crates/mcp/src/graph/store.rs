//! The knowledge graph in the daemon. Each change is one batch, so hosts never overwrite each other.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail};
use memoryd_client::protocol::{
    Address, Batch, Code, Delete, Fields, Get, List, Memory, Name, Put, Selection, Set, Step, Tier, Update,
    frame,
};
use memoryd_graph::{Entity, Relation};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::daemon::{Daemon, code_of, request_key};

const ATTEMPTS: u64 = 50;
const PAGE: u64 = 1000;

#[derive(Default, JsonSchema, Serialize)]
pub struct Graph {
    pub entities: Vec<Entity>,
    pub relations: Vec<Relation>,
}

impl Graph {
    /// Keeps only the wanted entities, and the relations that touch them.
    pub fn around(mut self, is_wanted: impl Fn(&Entity) -> bool) -> Self {
        self.entities.retain(is_wanted);
        let names: HashSet<_> = self.entities.iter().map(|entity| &entity.name).collect();
        self.relations.retain(|relation| names.contains(&relation.from) || names.contains(&relation.to));
        self
    }
}

pub struct Store {
    pub daemon: Daemon,
    pub collection: Name,
}

/// Returns `None` for a memory of another shape, which another agent may have put in the collection.
fn value_of<T: DeserializeOwned>(memory: &Memory) -> Option<T> {
    memory.content.value.as_ref()?.to().ok()
}

/// A pending change. Each entity has the version at which it was read, or 0 if it is new.
pub struct Change<'a> {
    store: &'a Store,
    entities: Vec<(Entity, u64)>,
    steps: Vec<Step>,
}

impl Change<'_> {
    pub async fn entity(&mut self, name: &str) -> Result<Option<&mut Entity>> {
        if !self.entities.iter().any(|(entity, _)| entity.name == name) {
            let stored = self.store.get(Entity::key_of(name)).await?;
            self.entities.extend(stored.and_then(|memory| Some((value_of(&memory)?, memory.version))));
        }
        Ok(self.entities.iter_mut().map(|(entity, _)| entity).find(|entity| entity.name == name))
    }

    /// Returns false if the name existed before this change. Duplicates within one change are merged.
    pub async fn create_entity(&mut self, entity: &Entity) -> Result<bool> {
        if self.store.has(Entity::key_of(&entity.name)).await? {
            return Ok(false);
        }
        match self.entities.iter_mut().find(|(new, _)| new.name == entity.name) {
            Some((new, _)) => drop(new.observe(entity.observations.clone())),
            None => self.entities.push((entity.clone(), 0)),
        }
        Ok(true)
    }

    /// Returns false if the relation existed before this change.
    pub async fn create_relation(&mut self, relation: &Relation) -> Result<bool> {
        let is_new = !self.store.has(relation.key()).await?;
        let put = self.store.write(&relation.fields(), 0)?;
        if is_new && !self.steps.contains(&put) {
            self.steps.push(put);
        }
        Ok(is_new)
    }

    pub fn delete(&mut self, key: String) {
        self.steps.push(Step::Delete(Delete { address: self.store.address(key), ..Delete::default() }));
    }

    async fn commit(mut self) -> Result<()> {
        for (entity, version) in &self.entities {
            self.steps.push(self.store.write(&entity.fields(), *version)?);
        }
        self.store.daemon.call(&Batch { ops: self.steps, request_key: request_key() }).await.map(drop)
    }
}

impl Store {
    fn address(&self, key: String) -> Address {
        let mut address = Address::key(key);
        address.place.collection = Some(self.collection.clone());
        address
    }

    /// An existing memory is updated and not replaced, so it keeps its pin and whatever else a person has set.
    fn write(&self, fields: &Value, version: u64) -> Result<Step> {
        let mut fields: Fields = frame::from_bytes(&frame::to_bytes(fields))?;
        fields.place.collection = Some(self.collection.clone());
        let if_version = Some(version);
        Ok(if version == 0 {
            Step::Put(Put { fields, if_version, ..Put::default() })
        } else {
            let address = Address { id: None, place: std::mem::take(&mut fields.place) };
            Step::Update(Update { address, set: Some(Set(fields)), if_version, ..Update::default() })
        })
    }

    async fn get(&self, key: String) -> Result<Option<Memory>> {
        Ok(self.daemon.call(&Get { address: self.address(key), ..Get::default() }).await?.memory)
    }

    pub async fn has(&self, key: String) -> Result<bool> {
        Ok(self.get(key).await?.is_some())
    }

    /// Reads all entities and relations, in the order of their creation.
    pub async fn read(&self) -> Result<Graph> {
        let (tiers, collections) = (Some(vec![Tier::User]), Some(vec![self.collection.clone()]));
        let selection = Selection { tiers, collections, ..Selection::default() };
        let mut list =
            List { selection, limit: Some(PAGE), fields: Some(vec!["value".into()]), ..List::default() };
        let mut graph = Graph::default();
        loop {
            let page = self.daemon.call(&list).await?;
            graph.entities.extend(page.memories.iter().filter_map(value_of::<Entity>));
            graph.relations.extend(page.memories.iter().filter_map(value_of::<Relation>));
            list.cursor = page.cursor;
            if list.cursor.is_none() {
                return Ok(graph);
            }
        }
    }

    /// Commits the change that `plan` builds, and retries if another host has changed what `plan` read.
    pub async fn change<'a, T, Planned>(&'a self, plan: impl Fn(Change<'a>) -> Planned) -> Result<T>
    where
        Planned: Future<Output = Result<(Change<'a>, T)>>,
    {
        for attempt in 0..ATTEMPTS {
            let (change, outcome) =
                plan(Change { store: self, entities: Vec::new(), steps: Vec::new() }).await?;
            match change.commit().await {
                Err(error) if matches!(code_of(&error), Some(Code::Conflict | Code::NotFound)) => {}
                committed => return committed.map(|()| outcome),
            }
            tokio::time::sleep(Duration::from_millis(rand::random_range(0..=attempt))).await;
        }
        bail!("other hosts kept changing the same entities; try again")
    }
}
