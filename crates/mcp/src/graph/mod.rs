//! The nine tools of the reference knowledge-graph server, with its arguments and replies.

mod store;

use anyhow::{Context, Result};
use memoryd_client::protocol::Name;
use memoryd_formats::graph::{Entity, Relation};
use rmcp::handler::server::common::schema_for_output as schema;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, ContentBlock, ServerConfig};
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use self::store::{Graph, Store};
use crate::daemon::Daemon;

#[derive(Deserialize, JsonSchema)]
struct Entities {
    entities: Vec<Entity>,
}

#[derive(Deserialize, JsonSchema)]
struct Relations {
    relations: Vec<Relation>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
struct Addition {
    /// An entity that exists.
    entity_name: String,
    /// The facts to add to it.
    contents: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Additions {
    observations: Vec<Addition>,
}

#[derive(JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
struct Added {
    entity_name: String,
    added_observations: Vec<String>,
}

#[derive(JsonSchema, Serialize)]
struct AllAdded {
    results: Vec<Added>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct EntityNames {
    entity_names: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
struct Deletion {
    entity_name: String,
    /// Each exactly as it is stored.
    observations: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Deletions {
    deletions: Vec<Deletion>,
}

#[derive(JsonSchema, Serialize)]
struct Done {
    success: bool,
    message: String,
}

#[derive(Deserialize, JsonSchema)]
struct Query {
    /// A text to look for, in any letter case.
    query: String,
}

#[derive(Deserialize, JsonSchema)]
struct Names {
    names: Vec<String>,
}

type Reply = Result<CallToolResult, String>;

fn reply(outcome: Result<(String, Value)>) -> Reply {
    let (text, structured) = outcome.map_err(|error| format!("{error:#}"))?;
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    (result.structured_content, result.is_error) = (Some(structured), None);
    Ok(result)
}

fn listed(name: &str, items: Result<impl Serialize>) -> Reply {
    reply(items.map(|items| (format!("{:#}", json!(items)), json!({name: items}))))
}

fn deleted(what: &str, outcome: Result<()>) -> Reply {
    let message = format!("{what} deleted successfully");
    reply(outcome.map(|()| (message.clone(), json!(Done { success: true, message }))))
}

fn shown(graph: Result<Graph>) -> Reply {
    reply(graph.map(|graph| (format!("{:#}", json!(graph)), json!(graph))))
}

pub struct Server {
    store: Store,
    /// A model often makes several calls at once, and means them in order.
    turn: Mutex<()>,
}

impl Server {
    pub fn new(daemon: Daemon, collection: Name) -> Self {
        Self { store: Store { daemon, collection }, turn: Mutex::default() }
    }
}

#[tool_router]
impl Server {
    /// Add entities to the knowledge graph. One whose name is taken is left out.
    #[tool(
        output_schema = schema::<Entities>(),
        annotations(read_only_hint = false, destructive_hint = false, idempotent_hint = false, open_world_hint = false)
    )]
    async fn create_entities(&self, Parameters(given): Parameters<Entities>) -> Reply {
        let (_turn, entities) = (self.turn.lock().await, &given.entities);
        let created = self.store.change(|mut change| async move {
            let mut created = Vec::new();
            for entity in entities {
                created.extend(change.create_entity(entity).await?.then_some(entity));
            }
            Ok((change, created))
        });
        listed("entities", created.await)
    }

    /// Add relations between entities, named in the active voice. One that exists is left out.
    #[tool(
        output_schema = schema::<Relations>(),
        annotations(read_only_hint = false, destructive_hint = false, idempotent_hint = false, open_world_hint = false)
    )]
    async fn create_relations(&self, Parameters(given): Parameters<Relations>) -> Reply {
        let (_turn, relations) = (self.turn.lock().await, &given.relations);
        let created = self.store.change(|mut change| async move {
            let mut created = Vec::new();
            for relation in relations {
                created.extend(change.create_relation(relation).await?.then_some(relation));
            }
            Ok((change, created))
        });
        listed("relations", created.await)
    }

    /// Add facts to entities that exist.
    #[tool(
        output_schema = schema::<AllAdded>(),
        annotations(read_only_hint = false, destructive_hint = false, idempotent_hint = false, open_world_hint = false)
    )]
    async fn add_observations(&self, Parameters(given): Parameters<Additions>) -> Reply {
        let (_turn, additions) = (self.turn.lock().await, &given.observations);
        let added = self.store.change(|mut change| async move {
            let mut results = Vec::new();
            for Addition { entity_name: name, contents } in additions {
                let entity = change
                    .entity(name)
                    .await?
                    .with_context(|| format!("Entity with name {name} not found"))?;
                results.push(Added {
                    entity_name: name.clone(),
                    added_observations: entity.observe(contents.clone()),
                });
            }
            Ok((change, results))
        });
        listed("results", added.await)
    }

    /// Remove entities by name, with every relation that touches them.
    #[tool(
        output_schema = schema::<Done>(),
        annotations(read_only_hint = false, destructive_hint = true, idempotent_hint = true, open_world_hint = false)
    )]
    async fn delete_entities(&self, Parameters(given): Parameters<EntityNames>) -> Reply {
        let (_turn, names) = (self.turn.lock().await, &given.entity_names);
        let outcome = self.store.change(|mut change| async move {
            let mut relations = self.store.read().await?.relations;
            relations.retain(|relation| names.contains(&relation.from) || names.contains(&relation.to));
            let keys =
                names.iter().map(|name| Entity::key_of(name)).chain(relations.iter().map(Relation::key));
            keys.for_each(|key| change.delete(key));
            Ok((change, ()))
        });
        deleted("Entities", outcome.await)
    }

    /// Remove facts from entities.
    #[tool(
        output_schema = schema::<Done>(),
        annotations(read_only_hint = false, destructive_hint = true, idempotent_hint = true, open_world_hint = false)
    )]
    async fn delete_observations(&self, Parameters(given): Parameters<Deletions>) -> Reply {
        let (_turn, deletions) = (self.turn.lock().await, &given.deletions);
        let outcome = self.store.change(|mut change| async move {
            for deletion in deletions {
                if let Some(entity) = change.entity(&deletion.entity_name).await? {
                    entity.observations.retain(|it| !deletion.observations.contains(it));
                }
            }
            Ok((change, ()))
        });
        deleted("Observations", outcome.await)
    }

    /// Remove relations.
    #[tool(
        output_schema = schema::<Done>(),
        annotations(read_only_hint = false, destructive_hint = true, idempotent_hint = true, open_world_hint = false)
    )]
    async fn delete_relations(&self, Parameters(given): Parameters<Relations>) -> Reply {
        let (_turn, relations) = (self.turn.lock().await, &given.relations);
        let outcome = self.store.change(|mut change| async move {
            relations.iter().for_each(|relation| change.delete(relation.key()));
            Ok((change, ()))
        });
        deleted("Relations", outcome.await)
    }

    /// Get every entity and relation.
    #[tool(
        output_schema = schema::<Graph>(),
        annotations(read_only_hint = true, destructive_hint = false, idempotent_hint = true, open_world_hint = false)
    )]
    async fn read_graph(&self) -> Reply {
        let _turn = self.turn.lock().await;
        shown(self.store.read().await)
    }

    /// Get the entities whose name, type or facts contain a text, with their relations.
    #[tool(
        output_schema = schema::<Graph>(),
        annotations(read_only_hint = true, destructive_hint = false, idempotent_hint = true, open_world_hint = false)
    )]
    async fn search_nodes(&self, Parameters(given): Parameters<Query>) -> Reply {
        let (_turn, query) = (self.turn.lock().await, given.query.to_lowercase());
        let is_match = |entity: &Entity| {
            let mut texts = [&entity.name, &entity.entity_type].into_iter().chain(&entity.observations);
            texts.any(|text| text.to_lowercase().contains(&query))
        };
        shown(self.store.read().await.map(|graph| graph.around(is_match)))
    }

    /// Get entities by name, with their relations.
    #[tool(
        output_schema = schema::<Graph>(),
        annotations(read_only_hint = true, destructive_hint = false, idempotent_hint = true, open_world_hint = false)
    )]
    async fn open_nodes(&self, Parameters(given): Parameters<Names>) -> Reply {
        let _turn = self.turn.lock().await;
        shown(self.store.read().await.map(|graph| graph.around(|entity| given.names.contains(&entity.name))))
    }
}

#[tool_handler]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        crate::tools::introduction()
    }
}
