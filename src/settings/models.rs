//! The settings that choose the embedding model and the cross-encoder.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use memoryd_embed::{DEFAULT_MODEL, DEFAULT_RERANKER, EmbedderConfig, Endpoint, Prefixes, Provider, Source};

use super::resolver::Resolver;
use crate::time;

const MAX_TIMEOUT_MS: u64 = 10 * 60 * 1000;

/// `path_of` resolves a path that is written in the settings file.
fn source(text: &str, path_of: &impl Fn(&str) -> PathBuf) -> Result<Source> {
    let is_folder = text.starts_with(['/', '.', '~']) || (!text.is_empty() && path_of(text).is_dir());
    Ok(if is_folder { Source::Folder(path_of(text)) } else { Source::on_hub(text.trim())? })
}

fn unless_empty(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}

pub fn embedding(resolver: &mut Resolver, path_of: &impl Fn(&str) -> PathBuf) -> Result<EmbedderConfig> {
    let url = resolver
        .get("embedding.url", "", |text| Ok(unless_empty(text).map(Endpoint::parse_url).transpose()?))?;
    let key_file = resolver.get("embedding.api_key_file", "", |text| Ok(unless_empty(text).map(path_of)))?;
    let batch_size = resolver.number("embedding.batch_size", 32, 1..=2048)?;
    let timeout = resolver.get("embedding.timeout", "20s", |text| {
        let ms = time::parse_duration(text)?;
        ensure!((1..=MAX_TIMEOUT_MS).contains(&ms), "it must be from 1ms to 10m");
        Ok(Duration::from_millis(ms))
    })?;
    let default = if url.is_some() { "" } else { DEFAULT_MODEL };
    let provider = resolver.get("embedding.model", default, |text| match url.clone() {
        _ if text.eq_ignore_ascii_case("none") => Ok(Provider::None),
        None => source(text, path_of).map(Provider::Local),
        Some(url) => {
            ensure!(
                (1..=256).contains(&text.trim().len()),
                "it must name the model that `embedding.url` serves"
            );
            let (model, key_file) = (text.trim().into(), key_file.clone());
            Ok(Provider::Endpoint(Endpoint { url, model, key_file, batch_size, timeout }))
        }
    })?;
    let [query, document] = ["query", "document"]
        .map(|kind| resolver.get(&format!("embedding.{kind}_prefix"), "", |text| Ok(text.to_owned())));
    Ok(EmbedderConfig { provider, prefixes: Prefixes { query: query?, document: document? } })
}

pub fn reranker(resolver: &mut Resolver, path_of: &impl Fn(&str) -> PathBuf) -> Result<Source> {
    resolver.get("rerank.model", DEFAULT_RERANKER, |text| source(text, path_of))
}
