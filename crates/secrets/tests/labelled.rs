//! Counts both kinds of error on `labelled.txt`. Run it with `--nocapture` to see them.

use memoryd_secrets::{MARKER, redact, without_private};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use regex::{Captures, Regex};

/// Each line is tried with this many different random values.
const ROUNDS: usize = 20;

fn fill(template: &str, random: &mut StdRng) -> String {
    let (capitals, digits) = ("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "0123456789");
    let letters = capitals.to_owned() + &capitals.to_lowercase();
    let text = Regex::new(r"\{([aulhdbw])(\d+)\}").unwrap().replace_all(template, |found: &Captures<'_>| {
        let alphabet = match &found[1] {
            "a" => format!("{letters}{digits}"),
            "u" => format!("{capitals}{digits}"),
            "l" => letters.clone(),
            "h" => format!("abcdef{digits}"),
            "d" => digits.into(),
            "b" => format!("{letters}{digits}+/"),
            _ => format!("{letters}{digits}-_"),
        };
        let pick = |_| char::from(alphabet.as_bytes()[random.random_range(0..alphabet.len())]);
        (0..found[2].parse().unwrap()).map(pick).collect::<String>()
    });
    text.split(r"\\")
        .map(|part| part.replace(r"\n", "\n").replace(r"\r", "\r"))
        .collect::<Vec<_>>()
        .join(r"\")
}

/// A secret has leaked if its end is still there. The start may be only a service's prefix.
fn leaks(labelled: &str, redacted: &str) -> bool {
    let secrets = labelled.split('«').skip(1).map(|rest| rest.split('»').next().unwrap());
    secrets.map(|secret| &secret[secret.len().saturating_sub(8)..]).any(|end| redacted.contains(end))
}

#[test]
fn few_secrets_are_missed_and_few_other_texts_are_changed() {
    let mut random = StdRng::seed_from_u64(1);
    let (mut tries, mut errors) = ([0; 2], [0; 2]);
    for template in
        include_str!("labelled.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        let has_secret = template.contains('«');
        let is_wrong = |_: &usize| {
            let labelled = fill(template, &mut random);
            let text = labelled.replace(['«', '»'], "");
            let redacted = redact(&text).text;
            if has_secret { leaks(&labelled, &redacted) } else { redacted != text }
        };
        let wrong = (0..ROUNDS).filter(is_wrong).count();
        if wrong > 0 {
            println!("{wrong} of {ROUNDS} wrong: {template}");
        }
        tries[usize::from(has_secret)] += ROUNDS;
        errors[usize::from(has_secret)] += wrong;
    }
    let [changed, missed] = [0, 1].map(|kind| 100.0 * errors[kind] as f64 / tries[kind] as f64);
    let [harmless, secrets] = tries.map(|count| count / ROUNDS);
    println!(
        "Missed {missed:.1}% of {secrets} texts with a secret, and changed {changed:.1}% of {harmless} without."
    );
    assert!(missed <= 5.0 && changed == 0.0);
}

#[test]
fn only_the_secret_is_replaced() {
    let redacted = redact("PORT=3000\nDB_PASSWORD=hunter22\nURL=redis://app:s3cret@cache/0 é");
    assert_eq!(redacted.text, format!("PORT=3000\nDB_PASSWORD={MARKER}\nURL=redis://app:{MARKER}@cache/0 é"));
    assert_eq!((redacted.count, redact(&redacted.text).count), (2, 0));
}

#[test]
fn no_cut_or_mix_of_texts_panics() {
    let mut random = StdRng::seed_from_u64(2);
    let characters: Vec<char> = fill(include_str!("labelled.txt"), &mut random).chars().collect();
    for _ in 0..2000 {
        let piece = |_| {
            characters.iter().skip(random.random_range(0..characters.len())).take(random.random_range(0..40))
        };
        let text: String = (0..4).flat_map(piece).collect();
        let redacted = redact(&text);
        assert_eq!(redacted.text.matches(MARKER).count(), redacted.count, "{text}");
    }
}

#[test]
fn private_text_is_removed_however_the_tags_are_written() {
    for (text, public) in [
        ("a <private>b</private> c <PRIVATE>d\ne</Private>", "a  c "),
        ("a<private>b<private>c</private>d</private>e", "ae"),
        ("a <private>never closed", "a "),
        ("a private matter <b>", "a private matter <b>"),
    ] {
        assert_eq!(without_private(text), public);
    }
}
