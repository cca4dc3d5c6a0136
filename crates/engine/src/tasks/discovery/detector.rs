//! Decides without an LLM whether a sentence states a finding in one of a user's categories.
//!
//! The embedding model knows what a sentence is about, but rates a question or a plan as close to a finding
//! as the finding's own paraphrase. The wording separates those. A logistic model combines both signals.

use memoryd_embed::{Cores, Embedder, Error};
use memoryd_protocol::{Category, Name, Result};
use unicode_segmentation::UnicodeSegmentation;

use super::cues::Cues;

/// Only this many sentences of a turn are looked at.
const SENTENCES: usize = 64;

#[derive(Clone)]
pub struct Finding {
    pub text: String,
    pub category: Name,
    pub confidence: f64,
}

/// Each category's name, with the vectors of its description and examples.
pub struct Detector(Vec<(Name, Vec<Vec<f32>>)>);

fn embed(embedder: &dyn Embedder, text: &str) -> Result<Vec<f32>, Error> {
    let first = embedder.embed_documents(&[text], Cores::Half)?.next().transpose()?;
    // A text that the model refuses gets an empty vector, which is similar to nothing.
    Ok(first.and_then(|(_, vector)| vector).unwrap_or_default())
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum()
}

/// Returns the log-odds that a sentence is a finding, given its similarity to its best category.
fn log_odds(cues: &Cues, nearness: f64) -> f64 {
    let marks = [
        (cues.asks, -8.0),
        (cues.plans, -4.0),
        (cues.doubts, -3.0),
        (cues.arranges, -1.5),
        (cues.is_personal, -1.0),
        (cues.is_brief, -2.0),
        (cues.reports, 1.0),
        (cues.measures, 0.7),
    ];
    // Similarity is capped, because beyond that it shows only that the sentence is on topic, as a plan is
    // too.
    -2.6 + 14.0 * nearness.min(0.35)
        + marks.iter().filter(|(has, _)| *has).map(|(_, weight)| weight).sum::<f64>()
}

impl Detector {
    pub fn new(embedder: &dyn Embedder, categories: &[Category]) -> Result<Self, Error> {
        let vectors = |category: &Category| {
            let texts = category.examples.iter().chain([&category.description]);
            Ok((category.name.clone(), texts.map(|text| embed(embedder, text)).collect::<Result<_, _>>()?))
        };
        categories.iter().map(vectors).collect::<Result<_, _>>().map(Self)
    }

    /// Returns the best category. Its score averages the nearest example and the mean, so no outlier decides
    /// alone.
    fn nearest(&self, vector: &[f32]) -> Option<(&Name, f64)> {
        let nearness = |examples: &Vec<Vec<f32>>| {
            let cosines: Vec<f64> = examples.iter().map(|example| dot(example, vector)).collect();
            cosines
                .iter()
                .copied()
                .fold(f64::MIN, f64::max)
                .midpoint(cosines.iter().sum::<f64>() / cosines.len() as f64)
        };
        self.0.iter().map(|(name, examples)| (name, nearness(examples))).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Joins the sentences of a turn that reach `least` confidence, under the category of the most confident
    /// one.
    pub fn detect(&self, embedder: &dyn Embedder, turn: &str, least: f64) -> Result<Option<Finding>, Error> {
        let confidence = |log_odds: f64| (100.0 / (1.0 + (-log_odds).exp())).round() / 100.0;
        let mut found: Vec<(&str, &Name, f64)> = Vec::new();
        for sentence in turn.unicode_sentences().take(SENTENCES).map(str::trim) {
            let cues = Cues::of(sentence);
            // Most sentences fail on their wording alone, and then need no vector.
            if confidence(log_odds(&cues, 1.0)) >= least
                && let Some((category, nearness)) = self.nearest(&embed(embedder, sentence)?)
            {
                found.extend(
                    Some((sentence, category, confidence(log_odds(&cues, nearness))))
                        .filter(|it| it.2 >= least),
                );
            }
        }
        Ok(found.iter().max_by(|a, b| a.2.total_cmp(&b.2)).map(|&(_, category, confidence)| {
            let text = found.iter().map(|(sentence, ..)| *sentence).collect::<Vec<_>>().join(" ");
            Finding { text, category: category.clone(), confidence }
        }))
    }
}
