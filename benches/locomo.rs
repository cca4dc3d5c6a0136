//! Recall on labelled conversations: `cargo bench --bench locomo -- FOLDER`.
//!
//! FOLDER holds pairs of `NAME.memories.jsonl` and `NAME.questions.jsonl`. Each conversation is imported
//! as its own user, and each question is asked alone, for ten hits.

mod support;

use std::fs;

use anyhow::{Result, ensure};
use memoryd_client::Client;
use memoryd_protocol::{Mode, Recall};
use serde::Deserialize;

use crate::support::Daemon;

#[derive(Deserialize)]
struct Question {
    question: String,
    /// The keys of the turns that answer it.
    evidence: Vec<String>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    asked: u32,
    any: u32,
    all: u32,
}

impl Tally {
    fn cell(self) -> String {
        let share = |count| 100.0 * f64::from(count) / f64::from(self.asked);
        format!("{:.1} / {:.1}", share(self.any), share(self.all))
    }

    fn add(&mut self, found: usize, wanted: usize) {
        self.asked += 1;
        self.any += u32::from(found > 0);
        self.all += u32::from(found == wanted);
    }
}

async fn evidence_found(client: &Client, question: &Question, mode: Mode) -> Result<usize> {
    let recalled = client
        .recall(&Recall { limit: Some(10), mode: Some(mode), ..Recall::query(&question.question) })
        .await?;
    ensure!(recalled.mode == mode, "{}", recalled.notice.unwrap_or_default());
    let is_hit = |key: &&String| recalled.hits.iter().any(|hit| hit.memory.key.as_deref() == Some(key));
    Ok(question.evidence.iter().filter(is_hit).count())
}

fn row(name: &str, [hybrid, keyword, semantic]: [Tally; 3]) -> [String; 5] {
    [name.into(), hybrid.asked.to_string(), hybrid.cell(), keyword.cell(), semantic.cell()]
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let folder = support::folder_argument("cargo bench --bench locomo -- FOLDER")?;
    let files = fs::read_dir(&folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let mut names: Vec<String> =
        files.filter_map(|file| file.strip_suffix(".memories.jsonl").map(str::to_owned)).collect();
    names.sort();
    ensure!(!names.is_empty(), "{} has no NAME.memories.jsonl", folder.display());

    let daemon = Daemon::start()?;
    let (mut rows, mut totals) = (Vec::new(), [Tally::default(); 3]);
    for name in &names {
        let memories = folder.join(format!("{name}.memories.jsonl"));
        daemon.run(&["import", &memories.to_string_lossy(), "--user", name])?;
        let client = daemon.connect().await?.for_user(name.parse()?);
        support::wait_for_embedding(&client).await?;

        let questions = fs::read_to_string(folder.join(format!("{name}.questions.jsonl")))?;
        let mut tallies = [Tally::default(); 3];
        for question in serde_json::Deserializer::from_str(&questions).into_iter::<Question>() {
            let question = question?;
            for (column, mode) in [Mode::Hybrid, Mode::Keyword, Mode::Semantic].into_iter().enumerate() {
                let found = evidence_found(&client, &question, mode).await?;
                tallies[column].add(found, question.evidence.len());
                totals[column].add(found, question.evidence.len());
            }
        }
        rows.push(row(name, tallies));
    }
    rows.push(row("all", totals));
    println!("any@10 / all@10, in percent");
    support::print_table(["Conversation", "Questions", "Hybrid", "Keyword", "Semantic"], rows);
    Ok(())
}
