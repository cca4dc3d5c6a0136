//! Recovers what it can from every byte of a data folder and the master key. It knows nothing of the files' layout.

use std::collections::BTreeSet;

use aes_gcm::aead::{Aead, KeyInit};
use aes_gcm::{Aes256Gcm, Nonce};

use crate::support::*;

/// The users whose names are known, besides the words that are looked for.
const USERS: [&str; 2] = ["default", "other"];
/// A record is decrypted up to the next one, or up to this length.
const RECORD_BYTES: usize = 9000;

/// GCM is a stream cipher, so this needs neither a record's key nor its length, and opens fragments too.
fn decrypt(key: &[u8], nonce_and_rest: &[u8]) -> Vec<u8> {
    let Some((nonce, rest)) = nonce_and_rest.split_first_chunk::<12>() else { return Vec::new() };
    let mut plain = Aes256Gcm::new_from_slice(key).unwrap().encrypt(&Nonce::from(*nonce), rest).unwrap();
    if plain.remove(0) == 1 {
        let (compressed, mut decoded) = (std::mem::take(&mut plain), Vec::new());
        std::io::copy(&mut zstd::Decoder::new(&compressed[..]).unwrap().single_frame(), &mut decoded).ok();
        return decoded;
    }
    plain
}

/// Returns the bytes from each match of `header` to the end of its file.
fn after_each(files: &[Vec<u8>], length: usize, header: impl Fn(&[u8]) -> bool) -> Vec<&[u8]> {
    let mut found = Vec::new();
    for file in files {
        let starts = file.windows(length).enumerate().filter(|(_, window)| header(window));
        found.extend(starts.map(|(at, _)| &file[at + length..]));
    }
    found
}

fn secrets_in(value: &Pack) -> Vec<Vec<u8>> {
    match value {
        Pack::Map(entries) => entries.iter().flat_map(|(_, inner)| secrets_in(inner)).collect(),
        Pack::Binary(bytes) if bytes.len() == 32 => vec![bytes.clone()],
        _ => Vec::new(),
    }
}

/// Returns the data key that a keyring's seed gives a user, if it has a seed.
fn derived_key(keyring: &Pack, user: &str) -> Option<Vec<u8>> {
    let hash =
        |key: &[u8], input: &[u8]| blake3::keyed_hash(key.try_into().unwrap(), input).as_bytes().to_vec();
    let prefix = &hash(keyring["store"]["hashing"].as_slice()?, user.as_bytes())[..16];
    Some(hash(&hash(keyring["seed"]["secret"].as_slice()?, prefix), b"data"))
}

/// Returns the `words` that can be decrypted with any key that any keyring in the folder has or can derive.
pub fn recoverable<'a>(home: &Home, words: &[&'a str]) -> Vec<&'a str> {
    let files: Vec<_> = home.data().into_values().collect();
    let key_file = std::fs::read_to_string(home.path("key")).unwrap();
    let id = hex::decode(&key_file["# memoryd key ".len()..][..16]).unwrap();
    let master = hex::decode(key_file.rsplit(':').next().unwrap().trim()).unwrap();
    let mut keys = BTreeSet::new();
    for wrapped in after_each(&files, 1 + id.len(), |window| matches!(window[0], 1 | 2) && window[1..] == id)
    {
        let keyring = rmpv::decode::read_value(&mut &decrypt(&master, wrapped)[..]).unwrap();
        keys.extend(secrets_in(&keyring));
        keys.extend(USERS.iter().chain(words).filter_map(|user| derived_key(&keyring, user)));
    }
    assert!(!keys.is_empty(), "the folder has no keyring");

    let is_header = |window: &[u8]| matches!(window, [1, 0, 0, 0, 1..20]);
    let mut records = BTreeSet::new();
    for rest in after_each(&files, 5, is_header) {
        let rest = &rest[..rest.len().min(RECORD_BYTES)];
        records.insert(&rest[..rest.windows(5).position(is_header).unwrap_or(rest.len())]);
    }
    let opened = keys.iter().flat_map(|key| records.iter().map(move |record| decrypt(key, record)));
    let mut found = BTreeSet::<&str>::new();
    for plain in opened.chain(files.iter().cloned()) {
        let plain = String::from_utf8_lossy(&plain);
        found.extend(words.iter().filter(|word| plain.contains(**word)));
    }
    words.iter().copied().filter(|word| found.contains(word)).collect()
}
