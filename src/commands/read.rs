//! `recall`, `get` and `list`.

use anyhow::{Context as _, Result};
use memoryd_protocol::{Get, List, Mode, Recall, Weighting};

use super::Context;
use crate::{cli, output};

impl Context {
    pub(super) async fn recall(&self, recall: cli::Recall) -> Result<()> {
        let half_life_ms = recall.half_life.map(|ms| ms as f64);
        let recall = Recall {
            limit: recall.limit,
            mode: recall.mode,
            min_score: recall.min_score,
            weighting: recall.recency.map(|recency| Weighting {
                relevance: None,
                recency: Some(recency),
                half_life_ms,
            }),
            overfetch: recall.overfetch,
            exact: recall.exact.then_some(true),
            selection: recall.selection.selection()?,
            ..Recall::query(recall.query.join(" "))
        };
        self.show(&self.client().await?.recall(&recall).await?, |recalled| {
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
            let hits =
                recalled.hits.iter().map(|hit| output::summary(&format!("{:.2}  ", hit.score), &hit.memory));
            Ok(hits.collect::<Result<Vec<_>>>()?.join("\n"))
        })
    }

    pub(super) async fn get(&self, address: &cli::AddressFlags, with_vector: bool) -> Result<()> {
        let found = self
            .client()
            .await?
            .get(&Get { address: address.address(), with_vector: Some(with_vector) })
            .await?;
        self.show(&found, |found| output::details(found.memory.as_ref().context("there is no such memory")?))
    }

    pub(super) async fn list(&self, list: cli::List) -> Result<()> {
        let list = List {
            limit: list.limit,
            cursor: list.cursor.map(Into::into),
            newest_first: Some(list.newest_first),
            with_vector: None,
            selection: list.selection.selection()?,
        };
        let page = self.client().await?.list(&list).await?;
        self.show(&page, |page| {
            Ok(page
                .memories
                .iter()
                .map(|memory| output::summary("", memory))
                .collect::<Result<Vec<_>>>()?
                .join("\n"))
        })?;
        match &page.cursor {
            _ if self.json => {}
            Some(cursor) => output::note(&format!("there are more; add --cursor {cursor}")),
            None if page.memories.is_empty() => output::note("there are no such memories"),
            None => {}
        }
        Ok(())
    }
}
