//! Measures recall on labelled conversations: `cargo bench --bench locomo -- FOLDER`.
//!
//! FOLDER holds pairs of `NAME.memories.jsonl` and `NAME.questions.jsonl`. Each conversation is imported
//! as its own user, and each question is asked alone, for ten hits.

mod support;

use std::fs;

use anyhow::{Result, ensure};
use memoryd_client::Client;
use memoryd_protocol::{Context, Count, List, Memory, Mode, Prompt, Recall};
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

/// Counts only whole turns, because a shortened turn may have lost the answer.
fn evidence_in(prompt: &Prompt, question: &Question) -> usize {
    let is_whole = |memory: &&Memory| prompt.omitted.iter().all(|omission| omission.id != memory.id);
    let is_there = |key: &&String| {
        prompt.sections.all().filter(is_whole).any(|memory| memory.key.as_deref() == Some(key))
    };
    question.evidence.iter().filter(is_there).count()
}

/// Tallies the evidence in three prompts of 4,000 tokens, asked in the last session: the default
/// context, one with as many older turns as fit, and the end of the conversation.
async fn tally_contexts(client: &Client, questions: &[Question], tallies: &mut [Tally; 3]) -> Result<()> {
    let latest = client.list(&List { limit: Some(1), newest_first: Some(true), ..List::default() }).await?;
    let session = latest.memories.first().and_then(|turn| turn.session.clone());
    let ending = last_tokens(client).await?;
    for question in questions {
        let mut context = Context {
            query: Some(question.question.clone()),
            session: session.clone(),
            ..Context::default()
        };
        for (tally, long_term) in tallies.iter_mut().zip([None, Some(200)]) {
            context.options.long_term = long_term;
            tally.add(evidence_in(&client.context(&context).await?, question), question.evidence.len());
        }
        tallies[2].add(
            question.evidence.iter().filter(|key| ending.contains(key)).count(),
            question.evidence.len(),
        );
    }
    Ok(())
}

/// Returns the keys of the last turns that fit in 4,000 tokens, each written as `author: text`.
async fn last_tokens(client: &Client) -> Result<Vec<String>> {
    let limit = Some(client.count(&Count::default()).await?.count);
    let turns = client.list(&List { limit, newest_first: Some(true), ..List::default() }).await?.memories;
    let mut tokens = 0;
    let fits = |turn: &Memory| {
        let [author, text] =
            [turn.content.author.as_deref(), turn.content.text.as_deref()].map(Option::unwrap_or_default);
        tokens += tiktoken_rs::o200k_base_singleton().encode_ordinary(&format!("{author}: {text}\n")).len();
        tokens <= 4000
    };
    Ok(turns.into_iter().take_while(fits).filter_map(|turn| Some(turn.key?.to_string())).collect())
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
    let mut rows = Vec::new();
    let mut totals = [Tally::default(); 3];
    let mut contexts = [Tally::default(); 3];
    for name in &names {
        let memories = folder.join(format!("{name}.memories.jsonl"));
        daemon.run(&["import", &memories.to_string_lossy(), "--user", name])?;
        let client = daemon.connect().await?.for_user(name.parse()?);
        support::wait_for_embedding(&client).await?;

        let questions = fs::read_to_string(folder.join(format!("{name}.questions.jsonl")))?;
        let mut tallies = [Tally::default(); 3];
        let questions: Vec<Question> =
            serde_json::Deserializer::from_str(&questions).into_iter().collect::<Result<_, _>>()?;
        tally_contexts(&client, &questions, &mut contexts).await?;
        for question in &questions {
            for (column, mode) in [Mode::Hybrid, Mode::Keyword, Mode::Semantic].into_iter().enumerate() {
                let found = evidence_found(&client, question, mode).await?;
                tallies[column].add(found, question.evidence.len());
                totals[column].add(found, question.evidence.len());
            }
        }
        rows.push(row(name, tallies));
    }
    rows.push(row("all", totals));
    println!("any@10 / all@10, in percent");
    support::print_table(["Conversation", "Questions", "Hybrid", "Keyword", "Semantic"], rows);
    println!("\nany / all of the evidence within 4,000 tokens, in percent");
    support::print_table(
        ["Context, defaults", "Context, long_term 200", "Last 4,000 tokens"],
        vec![contexts.map(Tally::cell)],
    );
    Ok(())
}
