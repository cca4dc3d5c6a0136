//! `session`, `collection`, `discovery` and `index`.

use std::path::Path;

use anyhow::{Context as _, Result};
use memoryd_formats::jsonl;
use memoryd_protocol::{
    ConfigureCollection, ConfigureDiscovery, CreateIndex, Decode, DescribeSession, DropIndex, EndSession,
    IndexType, ListIndexes, ListSessions, PruneSession, SessionInfo,
};

use super::context::Context;
use crate::{cli, output, time};

fn read_json<T: Decode>(name: &str, path: &Path) -> Result<T> {
    let read = || {
        let text = std::io::read_to_string(memoryd_formats::decoded(std::fs::File::open(path)?))?;
        jsonl::decode_field(name, &memoryd_formats::parse_json(&text)?)
    };
    read().with_context(|| path.display().to_string())
}

fn span(session: &SessionInfo) -> String {
    [session.first_activity, session.last_activity].map(|at| time::local(at, "%Y-%m-%d %H:%M")).join(" to ")
}

pub async fn session(context: &Context, command: cli::Session) -> Result<()> {
    let client = context.client().await?;
    match command {
        cli::Session::List { limit } => context.show(
            &client.session_list(&ListSessions { limit, ..ListSessions::default() }).await?,
            |list| {
                if list.cursor.is_some() {
                    output::note("there are more; raise --limit");
                }
                let row = |it: &SessionInfo| format!("{}, {}", span(it), output::memories(it.memories));
                Ok(output::table(list.sessions.iter().map(|it| (&*it.session, row(it)))))
            },
        ),
        cli::Session::Info { session } => context.show(
            &client.session_info(&DescribeSession { consistent: None, session: session.into() }).await?,
            |it| {
                let agents = it.agents.iter().map(|agent| &**agent).collect::<Vec<_>>().join(", ");
                let rows = [("session", it.session.to_string()), ("active", span(it)), ("agents", agents)];
                Ok(output::table(rows.into_iter().chain([("memories", output::fields(&it.counts)?)])))
            },
        ),
        cli::Session::Prune { session, keep_last } => {
            let pruned = client
                .session_prune(&PruneSession { session: session.into(), keep_last, request_key: None })
                .await?;
            context.show(&pruned, |pruned| Ok(format!("Pruned {}", output::memories(pruned.deleted))))
        }
        cli::Session::End { session } => {
            let ended =
                client.session_end(&EndSession { session: session.into(), request_key: None }).await?;
            context.show(&ended, |ended| {
                Ok(format!("Cleared {} from the working tier", output::memories(ended.cleared)))
            })
        }
    }
}

pub async fn collection(context: &Context, command: cli::Collection) -> Result<()> {
    let cli::Collection::Configure {
        collection,
        tier,
        max_items,
        max_bytes,
        max_age,
        evict,
        searchable,
        reset,
    } = command;
    let (collection, reset) = (Some(collection.into()), Some(reset));
    let configure = ConfigureCollection {
        tier,
        collection,
        max_items,
        max_bytes,
        max_age_ms: max_age,
        evict,
        searchable,
        reset,
        request_key: None,
    };
    context.show(&context.client().await?.collection_configure(&configure).await?, output::fields)
}

pub async fn discovery(context: &Context, command: cli::Discovery) -> Result<()> {
    let cli::Discovery::Configure {
        min_confidence,
        category,
        schemas,
        reference_collection,
        detect,
        no_detect,
        reset,
    } = command;
    let configure = ConfigureDiscovery {
        min_confidence,
        categories: cli::names(&category),
        schemas: schemas.map(|path| read_json("schemas", &path)).transpose()?,
        reference_collection: reference_collection.map(Into::into),
        detect: detect.map(|path| read_json("detect", &path)).transpose()?.or(no_detect.then(Vec::new)),
        reset: Some(reset),
        request_key: None,
    };
    context.show(&context.client().await?.discovery_configure(&configure).await?, output::fields)
}

pub async fn index(context: &Context, command: cli::Index) -> Result<()> {
    let client = context.client().await?;
    let indexes = match command {
        cli::Index::Create { path, text } => {
            client
                .index_create(&CreateIndex {
                    path: path.into(),
                    r#type: text.then_some(IndexType::Text),
                    request_key: None,
                })
                .await?
        }
        cli::Index::List => client.index_list(&ListIndexes {}).await?,
        cli::Index::Drop { path } => {
            client.index_drop(&DropIndex { path: path.into(), r#type: None, request_key: None }).await?
        }
    };
    context.show(&indexes, |list| match &list.indexes[..] {
        [] => Ok("No indexes".into()),
        indexes => Ok(output::table(indexes.iter().map(|index| (&*index.path, index.r#type.to_string())))),
    })
}
