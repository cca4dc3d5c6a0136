//! `model` switches the embedding model. It changes nothing until the new model has embedded a test text.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use memoryd_embed::{DEFAULT_MODEL, EmbedderConfig, Provider, State};
use memoryd_protocol::Tier;
use serde_json::json;

use super::context::Context;
use super::control::stop_daemon;
use crate::output;
use crate::settings::{Draft, Settings};

const MULTILINGUAL_MODEL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Downloads the model if necessary, and tests it. Returns the megabytes of RAM that loading it takes.
pub fn fetch_and_test(config: EmbedderConfig) -> Result<u64> {
    if matches!(config.provider, Provider::None) {
        return Ok(0);
    }
    let embedder = config.start()?;
    let bar = output::progress("Fetching", 0, "{bytes} of {total_bytes}")?;
    loop {
        match embedder.state() {
            State::Ready => break,
            State::Unavailable(reason) => bail!(reason),
            State::Downloading { bytes, total_bytes } => {
                bar.set_length(total_bytes);
                bar.set_position(bytes);
                std::thread::sleep(PROGRESS_INTERVAL);
            }
        }
    }
    let needed_mb = embedder.mb_to_load();
    embedder.embed_query("a test")?;
    Ok(needed_mb)
}

fn setting<'a>(settings: &'a Settings, name: &str) -> &'a str {
    settings.resolved.iter().find(|it| it.name == name).map_or("", |it| &it.value)
}

/// Returns the model's full name, and the settings that select it.
fn choose(settings: &Settings, name: &str) -> Result<(String, Draft)> {
    let mut draft = Draft::of(settings)?;
    let built_in = [("english", DEFAULT_MODEL), ("multilingual", MULTILINGUAL_MODEL)];
    let model = match built_in.iter().find(|(short_name, _)| short_name.eq_ignore_ascii_case(name)) {
        Some(&(_, model)) => {
            // These models run in the daemon, and take no prefixes.
            for other in ["embedding.url", "embedding.query_prefix", "embedding.document_prefix"] {
                if !setting(settings, other).is_empty() {
                    draft.set(other, "")?;
                }
            }
            model.into()
        }
        // In the settings file, a relative path would start from that file's folder.
        None if Path::new(name).is_dir() => std::path::absolute(name)?.display().to_string(),
        None => name.to_owned(),
    };
    draft.set("embedding.model", model.as_str())?;
    Ok((model, draft))
}

pub async fn run(context: &Context, name: Option<String>) -> Result<()> {
    let settings = &context.settings;
    let Some(name) = name else {
        let model = setting(settings, "embedding.model");
        return context.show(&json!({"model": model}), |_| Ok(output::escape_controls(model)));
    };
    let would_lose_memories = settings.running_daemon().is_some()
        && settings.backends.iter().any(|(spec, tiers)| spec.is_volatile() && tiers != &[Tier::Working]);
    ensure!(
        !would_lose_memories,
        "a new model needs a restart, which would empty the memory backend; export what you need, and run \
         `memoryd stop` first"
    );
    let (model, mut draft) = choose(settings, &name)?;
    let config = draft.embedding()?;
    let tested = tokio::task::spawn_blocking(|| fetch_and_test(config)).await?;
    let needed_mb = tested.with_context(|| format!("nothing was changed, because {model} cannot be used"))?;

    let limit_mb: u64 = setting(settings, "memory_limit_mb").parse()?;
    let raised_mb = Some(needed_mb.next_power_of_two()).filter(|&needed_mb| needed_mb > limit_mb);
    if let Some(raised_mb) = raised_mb {
        draft.set("memory_limit_mb", raised_mb)?;
    }
    draft.save()?;
    let restarted = stop_daemon(context).await?.is_some();
    if restarted {
        context.client().await?;
    }
    let reply =
        json!({"model": model, "memory_limit_mb": raised_mb.unwrap_or(limit_mb), "restarted": restarted});
    context.show(&reply, |_| {
        let lines = [
            Some(format!("The model is now {}", output::escape_controls(&model))),
            raised_mb.map(|mb| format!("Raised memory_limit_mb to {mb}, so that it fits")),
            restarted.then(|| "Restarted the daemon; `memoryd status` shows what is still to embed".into()),
        ];
        Ok(lines.into_iter().flatten().collect::<Vec<_>>().join("\n"))
    })
}
