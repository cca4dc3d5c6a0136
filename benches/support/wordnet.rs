//! Reads WordNet as a source of many real, short texts.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use rand::SeedableRng;
use rand::seq::SliceRandom;

/// Returns the definitions, each prefixed by its first word, and the example sentences. Both are shuffled.
pub fn read(folder: &Path) -> Result<(Vec<String>, Vec<String>)> {
    let (mut definitions, mut examples) = (Vec::new(), Vec::new());
    for part in ["noun", "verb", "adj", "adv"] {
        for line in fs::read_to_string(folder.join(format!("data.{part}")))?.lines() {
            let Some((fields, gloss)) = line.split_once(" | ") else { continue };
            let word = fields.split(' ').nth(4).unwrap_or_default().replace('_', " ");
            let mut quoted = gloss.split('"');
            definitions
                .push(format!("{word}: {}", quoted.next().unwrap_or_default().trim_end_matches([' ', ';'])));
            examples.extend(quoted.next().filter(|example| example.contains(' ')).map(str::to_owned));
        }
    }
    ensure!(definitions.len() >= 110_000 && examples.len() >= 10_000, "that is not the whole of WordNet");
    let mut random = rand::rngs::StdRng::seed_from_u64(1);
    definitions.shuffle(&mut random);
    examples.shuffle(&mut random);
    Ok((definitions, examples))
}
