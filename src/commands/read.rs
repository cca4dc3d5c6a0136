//! `recall`, `similar`, `context`, `get` and `list`.

use anyhow::{Context as _, Result};
use memoryd_formats::jsonl;
use memoryd_protocol::{
    self as protocol, ConfigureContext, ContextOptions, Cut, Get, Hit, List, Mode, Operation, Recall,
    Recalled, Selection, Similar, Weighting,
};

use super::context::Context;
use super::project_flag::show_present_names;
use crate::{cli, hook, output};

fn describe_hit(hit: &Hit) -> Result<String> {
    let mut lines = output::hit(hit)?;
    if let Some(explanation) = &hit.explanation {
        let parts = explanation.parts().filter(|(_, part)| part.abs() >= 0.005);
        let parts: Vec<_> = parts.map(|(name, part)| format!("{name} {part:.2}")).collect();
        lines += &format!("\n      = {}", if parts.is_empty() { "0".into() } else { parts.join(" + ") });
    }
    if let Some(words) = hit.matched.as_ref().filter(|words| !words.is_empty()) {
        lines += &format!("; matched: {}", output::escape_controls(&words.join(", ")));
    }
    Ok(lines)
}

fn describe_hits(recalled: &Recalled) -> Result<String> {
    if let Some(notice) = &recalled.notice {
        output::note(notice);
    } else if recalled.unembedded > 0 && recalled.mode != Mode::Keyword {
        output::note(&format!(
            "{} still being embedded, and found only by keyword so far",
            output::memories(recalled.unembedded)
        ));
    }
    if recalled.hits.is_empty() {
        output::note("nothing matches");
    }
    Ok(recalled.hits.iter().map(describe_hit).collect::<Result<Vec<_>>>()?.join("\n"))
}

async fn show_hits(context: &Context, search: &impl Operation<Reply = Recalled>) -> Result<()> {
    let client = context.client().await?;
    let mut recalled = client.call(search).await?;
    show_present_names(context, &client, recalled.hits.iter_mut().map(|hit| &mut hit.memory)).await?;
    context.show(&recalled, describe_hits)
}

pub async fn recall(context: &Context, recall: cli::Recall) -> Result<()> {
    let half_life_ms = recall.half_life.map(|ms| ms as f64);
    let recall = Recall {
        limit: recall.limit,
        mode: recall.mode,
        min_score: recall.min_score,
        only_relevant: recall.only_relevant.then_some(true),
        as_of: recall.as_of,
        weighting: recall.recency.map(|recency| Weighting {
            relevance: None,
            recency: Some(recency),
            half_life_ms,
        }),
        overfetch: recall.overfetch,
        fields: cli::names(&recall.fields),
        exact: recall.exact.then_some(true),
        explain: recall.explain.then_some(true),
        rerank: recall.rerank.then_some(true),
        selection: recall.selection.selection()?,
        ..Recall::query(recall.query.join(" "))
    };
    show_hits(context, &recall).await
}

pub async fn similar(context: &Context, id: String, limit: Option<u64>, selection: Selection) -> Result<()> {
    let similar = Similar { limit, selection, ..Similar::to(id) };
    show_hits(context, &similar).await
}

pub async fn build_context(context: &Context, flags: cli::Context) -> Result<()> {
    let cli::Context {
        max_tokens, short_term, long_term, prioritise, include_discoveries, tokenizer, ..
    } = flags;
    let options =
        ContextOptions { max_tokens, short_term, long_term, prioritise, include_discoveries, tokenizer };
    if flags.save {
        let configure = ConfigureContext { options, reset: None, request_key: None };
        return context.show(&context.client().await?.context_configure(&configure).await?, output::fields);
    }
    let request = protocol::Context {
        consistent: None,
        query: Some(flags.query.join(" ")),
        session: flags.session.map(Into::into),
        collections: cli::names(&flags.collection),
        as_of: flags.as_of,
        messages: None,
        peek: None,
        r#where: flags.filter.map(|filter| jsonl::decode_field("--where", &filter)).transpose()?,
        options,
    };
    context.show(&context.client().await?.context(&request).await?, |prompt| {
        let cut = |reason| prompt.omitted.iter().filter(|omission| omission.reason == reason).count();
        output::note(&format!(
            "{} tokens; {} left out, {} shortened",
            prompt.tokens,
            cut(Cut::Dropped),
            cut(Cut::Shortened)
        ));
        Ok(prompt.text.lines().map(output::escape_controls).collect::<Vec<_>>().join("\n"))
    })
}

pub async fn get(context: &Context, address: &cli::AddressFlags, with_vector: bool) -> Result<()> {
    let found = context
        .client()
        .await?
        .get(&Get { address: address.address(), with_vector: Some(with_vector), ..Get::default() })
        .await?;
    context.show(&found, |found| output::fields(found.memory.as_ref().context("there is no such memory")?))
}

pub async fn list(context: &Context, mut list: cli::List) -> Result<()> {
    list.selection.leave_out_working(hook::STATE_COLLECTION);
    let list = List {
        consistent: None,
        limit: list.limit,
        cursor: list.cursor.map(Into::into),
        offset: None,
        as_of: None,
        newest_first: Some(list.newest_first),
        with_vector: None,
        fields: cli::names(&list.fields),
        selection: list.selection.selection()?,
    };
    let client = context.client().await?;
    let mut page = client.list(&list).await?;
    show_present_names(context, &client, &mut page.memories).await?;
    context.show(&page, |page| {
        Ok(page
            .memories
            .iter()
            .map(|memory| output::summary("", memory))
            .collect::<Result<Vec<_>>>()?
            .join("\n"))
    })?;
    match &page.cursor {
        _ if context.json => {}
        Some(cursor) => output::note(&format!("there are more; add --cursor {cursor}")),
        None if page.memories.is_empty() => output::note("there are no such memories"),
        None => {}
    }
    Ok(())
}
