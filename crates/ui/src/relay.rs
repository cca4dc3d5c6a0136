//! Converts the page's JSON to operations. The daemon validates and authorises them as for any client.

use std::path::PathBuf;
use std::time::Duration;

use memoryd_client::Client;
use memoryd_client::protocol::*;
use memoryd_formats::jsonl;
use serde::Serialize;
use serde_json::{Value, json};

use crate::preview::preview;

/// How long the page waits for a change before it asks again.
const WAIT: Duration = Duration::from_secs(20);

/// The page exchanges these fields as JSON text, since JavaScript would round their large numbers.
const AS_TEXT: [&str; 2] = ["value", "meta"];

const OPENING_BYTES: usize = 200;

/// The page gives up on a daemon that has not answered in this time.
const TIMEOUT: Duration = Duration::from_secs(60);

/// How `memoryd ui` was run, so that the commands which the page suggests reach the same daemon and user.
/// All but `user` are quoted for a shell.
#[derive(Serialize)]
pub struct Invocation {
    pub user: String,
    pub variable: Option<String>,
    pub daemon_flags: Vec<String>,
    pub user_flag: Option<String>,
}

pub struct Daemon {
    pub socket: PathBuf,
    pub hello: Hello,
    pub invocation: Invocation,
    /// The collections that the settings open to every project's agents.
    pub agent_collections: Vec<Name>,
    /// Reads the hooks' recent failures, which the daemon does not know of. It may block.
    pub hook_failures: fn() -> Vec<String>,
}

fn failure(error: memoryd_client::Error) -> Error {
    match error {
        memoryd_client::Error::Refused(error) => error,
        memoryd_client::Error::Connect(_) => Error::unavailable("no daemon is running"),
        other => Error::unavailable(other.to_string()),
    }
}

fn parse(json: &[u8]) -> Result<Value> {
    let text = str::from_utf8(json).map_err(|_| Error::invalid("is not JSON: it is not UTF-8"))?;
    memoryd_formats::parse_json(text).map_err(|error| Error::invalid(format!("is not JSON: {error}")))
}

async fn call<O: Operation>(client: &Client, arguments: &Value) -> Result<Value> {
    let reply = client.call::<O>(&jsonl::decode(arguments)?).await.map_err(failure)?;
    serde_json::to_value(reply).map_err(|error| Error::unavailable(error.to_string()))
}

async fn get(client: &Client, arguments: &Value) -> Result<Value> {
    let mut found = call::<Get>(client, arguments).await?;
    for field in AS_TEXT {
        if let Some(data) = found["memory"].get_mut(field) {
            *data = format!("{data:#}").into();
        }
    }
    Ok(found)
}

/// Adds each session's collection and first words, since hosts name their sessions by random ids.
async fn sessions(client: &Client, arguments: &Value) -> Result<Value> {
    let mut page = call::<ListSessions>(client, arguments).await?;
    for info in page["sessions"].as_array_mut().into_iter().flatten() {
        let first = json!({"session": info["session"], "tiers": ["session"], "limit": 1, "fields": ["text"]});
        let turn = &call::<List>(client, &first).await?["memories"][0];
        let opening = turn["text"].as_str().map(|text| &text[..text.floor_char_boundary(OPENING_BYTES)]);
        info["opening"] = opening.into();
        info["collection"] = turn["collection"].clone();
    }
    Ok(page)
}

fn parse_texts(fields: &mut Value) -> Result<()> {
    for field in AS_TEXT {
        if let Some(data) = fields.get_mut(field) {
            *data = parse(data.as_str().unwrap_or_default().as_bytes()).map_err(|it| it.in_field(field))?;
        }
    }
    Ok(())
}

async fn put(client: &Client, mut arguments: Value) -> Result<Value> {
    parse_texts(&mut arguments)?;
    call::<Put>(client, &arguments).await
}

async fn update(client: &Client, mut arguments: Value) -> Result<Value> {
    arguments.get_mut("set").map(parse_texts).transpose()?;
    call::<Update>(client, &arguments).await
}

/// Waits for an event after `position`. The page then reloads its data, so the event is not returned.
async fn changes(client: &Client, arguments: &Value) -> memoryd_client::Result<Value> {
    if let Some(position) = arguments["position"].as_str() {
        let mut events = client.watch(&Watch { position: Some(position.into()), ..Watch::default() }).await?;
        match tokio::time::timeout(WAIT, events.next()).await {
            Ok(event) => drop(event?),
            Err(_) => return Ok(json!({"position": position, "changed": false})),
        }
    }
    Ok(json!({"position": client.watch(&Watch::default()).await?.position, "changed": true}))
}

impl Daemon {
    pub(crate) async fn relay(&self, op: &str, body: &[u8]) -> Result<Value> {
        if op == "invocation" {
            return Ok(json!(self.invocation));
        }
        if op == "hook.failures" {
            let failures = tokio::task::spawn_blocking(self.hook_failures).await;
            return Ok(json!(failures.map_err(|error| Error::unavailable(error.to_string()))?));
        }
        let arguments = parse(body).map_err(|error| error.in_field("args"))?;
        let answered = tokio::time::timeout(TIMEOUT, self.ask(op, arguments)).await;
        answered.map_err(|_| Error::unavailable("the daemon has not answered for a minute"))?
    }

    /// Each request opens its own connection, so it neither waits for another nor suffers from a past
    /// restart.
    async fn ask(&self, op: &str, arguments: Value) -> Result<Value> {
        let client = &Client::connect(&self.socket, self.hello.clone()).await.map_err(failure)?;
        match op {
            Get::NAME => get(client, &arguments).await,
            Update::NAME => update(client, arguments).await,
            Put::NAME => put(client, arguments).await,
            Batch::NAME => call::<Batch>(client, &arguments).await,
            PreviewForget::NAME => call::<PreviewForget>(client, &arguments).await,
            Link::NAME => call::<Link>(client, &arguments).await,
            Unlink::NAME => call::<Unlink>(client, &arguments).await,
            History::NAME => call::<History>(client, &arguments).await,
            FindConflicts::NAME => call::<FindConflicts>(client, &arguments).await,
            List::NAME => call::<List>(client, &arguments).await,
            Count::NAME => call::<Count>(client, &arguments).await,
            Recall::NAME => call::<Recall>(client, &arguments).await,
            Related::NAME => call::<Related>(client, &arguments).await,
            Context::NAME => call::<Context>(client, &arguments).await,
            ListSessions::NAME => sessions(client, &arguments).await,
            Info::NAME => call::<Info>(client, &arguments).await,
            Stats::NAME => call::<Stats>(client, &arguments).await,
            Analytics::NAME => call::<Analytics>(client, &arguments).await,
            ListProjects::NAME => call::<ListProjects>(client, &arguments).await,
            "preview" => {
                let question =
                    serde_json::from_value(arguments).map_err(|it| Error::invalid(it.to_string()))?;
                let previewed = preview(client, &self.agent_collections, question).await;
                previewed.map(|it| json!(it)).map_err(|error| Error::unavailable(error.to_string()))
            }
            "changes" => changes(client, &arguments).await.map_err(failure),
            _ => Err(Error::new(Code::Unsupported, "the viewer has no such operation")),
        }
    }
}
