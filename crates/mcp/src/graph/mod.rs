//! The nine tools of the reference knowledge-graph server, with its arguments and replies.

mod store;

use std::collections::HashSet;

use anyhow::{Context, Result};
use memoryd_client::protocol::Name;
use memoryd_graph::{Entity, Relation};
use rmcp::handler::server::common::schema_for_output as schema;
use rmcp::handler::server::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ServerConfig};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use self::store::{Graph, Store};
use crate::daemon::Daemon;
use crate::redaction::Redaction;
use crate::router;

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
    /// The name of an existing entity.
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
    /// The facts to remove, each exactly as it is stored.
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

/// The limit on the names that a reply lists as not found.
const MAX_MISSING_NAMES: usize = 20;

type Reply = Result<CallToolResult, String>;

fn reply(outcome: Result<(String, Value)>) -> Reply {
    let (text, structured) = outcome.map_err(|error| format!("{error:#}"))?;
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    (result.structured_content, result.is_error) = (Some(structured), None);
    Ok(result)
}

fn listed(name: &str, items: Result<impl Serialize>, redaction: &Redaction) -> Reply {
    let mut result = reply(items.map(|items| (format!("{:#}", json!(items)), json!({name: items}))))?;
    result.content.extend(redaction.notes().map(ContentBlock::text));
    Ok(result)
}

/// Records which of the items in a deletion exist.
#[derive(Default)]
struct Matches {
    found: usize,
    missing: Vec<String>,
}

impl Matches {
    fn note(&mut self, is_found: bool, name: &str) {
        if is_found {
            self.found += 1;
        } else {
            self.missing.push(format!("\"{name:.100}\""));
        }
    }
}

/// The reference server reports success even when nothing matched, which misleads the model.
fn deleted(what: &str, outcome: Result<Matches>) -> Reply {
    reply(outcome.map(|Matches { found, missing }| {
        let more = missing.len().saturating_sub(MAX_MISSING_NAMES);
        let mut names = missing[..missing.len() - more].join(", ");
        if more > 0 {
            names += &format!(" and {more} more");
        }
        let (success, message) = match (found, missing.is_empty()) {
            (_, true) => (true, format!("{what} deleted successfully")),
            (0, false) => (false, format!("Nothing matched {names}, so nothing was deleted")),
            (_, false) => (true, format!("{what} deleted: {found}. Nothing matched {names}")),
        };
        (message.clone(), json!(Done { success, message }))
    }))
}

fn shown(graph: Result<Graph>) -> Reply {
    reply(graph.map(|graph| (format!("{:#}", json!(graph)), json!(graph))))
}

pub struct Server {
    router: ToolRouter<Self>,
    store: Store,
    /// A model often makes several calls at once, and expects them to run in order.
    in_order: Mutex<()>,
    redacts_secrets: bool,
}

impl Server {
    pub fn new(daemon: Daemon, collection: Name, redacts_secrets: bool) -> Self {
        let router = router::with_plain_schemas(Self::tool_router());
        Self { router, store: Store { daemon, collection }, in_order: Mutex::default(), redacts_secrets }
    }

    fn redact<'a>(&self, mut texts: impl Iterator<Item = &'a mut String>) -> Result<Redaction, String> {
        let mut redaction = Redaction::new(self.redacts_secrets);
        texts.try_for_each(|text| redaction.apply(text)).map_err(|error| error.to_string())?;
        Ok(redaction)
    }
}

#[tool_router]
impl Server {
    /// Add entities to the knowledge graph. An entity whose name already exists is skipped.
    #[tool(
        output_schema = schema::<Entities>(),
        annotations(read_only_hint = false, destructive_hint = false, idempotent_hint = false, open_world_hint = false)
    )]
    async fn create_entities(&self, Parameters(mut given): Parameters<Entities>) -> Reply {
        let _guard = self.in_order.lock().await;
        let texts = given
            .entities
            .iter_mut()
            .flat_map(|it| it.observations.iter_mut().chain([&mut it.name, &mut it.entity_type]));
        let redaction = self.redact(texts)?;
        let entities = &given.entities;
        let created = self.store.change(|mut change| async move {
            let mut created = Vec::new();
            for entity in entities {
                created.extend(change.create_entity(entity).await?.then_some(entity));
            }
            Ok((change, created))
        });
        listed("entities", created.await, &redaction)
    }

    /// Add relations between entities, named in the active voice. A relation that already exists is skipped.
    #[tool(
        output_schema = schema::<Relations>(),
        annotations(read_only_hint = false, destructive_hint = false, idempotent_hint = false, open_world_hint = false)
    )]
    async fn create_relations(&self, Parameters(mut given): Parameters<Relations>) -> Reply {
        let _guard = self.in_order.lock().await;
        let redaction = self.redact(
            given.relations.iter_mut().flat_map(|it| [&mut it.from, &mut it.to, &mut it.relation_type]),
        )?;
        let relations = &given.relations;
        let created = self.store.change(|mut change| async move {
            let mut created = Vec::new();
            for relation in relations {
                created.extend(change.create_relation(relation).await?.then_some(relation));
            }
            Ok((change, created))
        });
        listed("relations", created.await, &redaction)
    }

    /// Add facts to entities that exist.
    #[tool(
        output_schema = schema::<AllAdded>(),
        annotations(read_only_hint = false, destructive_hint = false, idempotent_hint = false, open_world_hint = false)
    )]
    async fn add_observations(&self, Parameters(mut given): Parameters<Additions>) -> Reply {
        let _guard = self.in_order.lock().await;
        let redaction = self.redact(given.observations.iter_mut().flat_map(|it| &mut it.contents))?;
        let additions = &given.observations;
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
        listed("results", added.await, &redaction)
    }

    /// Remove entities by name, with every relation that touches them.
    #[tool(
        output_schema = schema::<Done>(),
        annotations(read_only_hint = false, destructive_hint = true, idempotent_hint = true, open_world_hint = false)
    )]
    async fn delete_entities(&self, Parameters(given): Parameters<EntityNames>) -> Reply {
        let _guard = self.in_order.lock().await;
        let names = &given.entity_names;
        let outcome = self.store.change(|mut change| async move {
            let Graph { entities, relations } = self.store.read().await?;
            let wanted: HashSet<_> = names.iter().collect();
            let mut found: HashSet<_> = entities.iter().map(|entity| &entity.name).collect();
            // A relation can name an entity that was never created.
            for relation in relations.iter().filter(|it| wanted.contains(&it.from) || wanted.contains(&it.to))
            {
                found.extend([&relation.from, &relation.to]);
                change.delete(relation.key());
            }
            let mut matches = Matches::default();
            for name in names {
                matches.note(found.contains(name), name);
                change.delete(Entity::key_of(name));
            }
            Ok((change, matches))
        });
        deleted("Entities", outcome.await)
    }

    /// Remove facts from entities.
    #[tool(
        output_schema = schema::<Done>(),
        annotations(read_only_hint = false, destructive_hint = true, idempotent_hint = true, open_world_hint = false)
    )]
    async fn delete_observations(&self, Parameters(given): Parameters<Deletions>) -> Reply {
        let _guard = self.in_order.lock().await;
        let deletions = &given.deletions;
        let outcome = self.store.change(|mut change| async move {
            let mut matches = Matches::default();
            for Deletion { entity_name, observations } in deletions {
                let Some(entity) = change.entity(entity_name).await? else {
                    matches.note(false, entity_name);
                    continue;
                };
                for observation in observations {
                    matches.note(entity.observations.contains(observation), observation);
                }
                entity.observations.retain(|it| !observations.contains(it));
            }
            Ok((change, matches))
        });
        deleted("Observations", outcome.await)
    }

    /// Remove relations.
    #[tool(
        output_schema = schema::<Done>(),
        annotations(read_only_hint = false, destructive_hint = true, idempotent_hint = true, open_world_hint = false)
    )]
    async fn delete_relations(&self, Parameters(given): Parameters<Relations>) -> Reply {
        let _guard = self.in_order.lock().await;
        let relations = &given.relations;
        let outcome = self.store.change(|mut change| async move {
            let mut matches = Matches::default();
            for relation @ Relation { from, to, relation_type } in relations {
                matches.note(self.store.has(relation.key()).await?, &format!("{from} {relation_type} {to}"));
                change.delete(relation.key());
            }
            Ok((change, matches))
        });
        deleted("Relations", outcome.await)
    }

    /// Get every entity and relation.
    #[tool(
        output_schema = schema::<Graph>(),
        annotations(read_only_hint = true, destructive_hint = false, idempotent_hint = true, open_world_hint = false)
    )]
    async fn read_graph(&self) -> Reply {
        let _guard = self.in_order.lock().await;
        shown(self.store.read().await)
    }

    /// Get the entities whose name, type or facts contain a text, with their relations.
    #[tool(
        output_schema = schema::<Graph>(),
        annotations(read_only_hint = true, destructive_hint = false, idempotent_hint = true, open_world_hint = false)
    )]
    async fn search_nodes(&self, Parameters(given): Parameters<Query>) -> Reply {
        let _guard = self.in_order.lock().await;
        let query = given.query.to_lowercase();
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
        let _guard = self.in_order.lock().await;
        shown(self.store.read().await.map(|graph| graph.around(|entity| given.names.contains(&entity.name))))
    }
}

#[tool_handler(router = self.router)]
impl ServerHandler for Server {
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        router::call(self, &self.router, &self.store.daemon, request, context).await
    }

    fn get_info(&self) -> ServerConfig {
        router::server_config()
    }
}
