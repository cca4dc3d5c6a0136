//! Simulates a loss of power, from what the daemon has synced.

use std::fs;
use std::path::Path;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::durable;
use crate::support::*;

/// The daemon's syncs go to the shim, which keeps what they make durable in the folder `shadow`.
pub fn shimmed(mut home: Home) -> Home {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/end_to_end/faults/shim.rs");
    let (library, flags) = (home.place("shim.so"), ["--edition=2024", "--crate-type=cdylib", "-Dwarnings"]);
    succeeded(
        std::process::Command::new("rustc").args(flags).args([source, "-o", &library]).output().unwrap(),
    );
    fs::create_dir(home.path("shadow")).unwrap();
    home.wrapper =
        vec!["env".into(), format!("LD_PRELOAD={library}"), format!("SHADOW={}", home.place("shadow"))];
    home
}

/// Records everything under `path` as durable.
fn sync_all(path: &Path, shadow: &Path) {
    fs::read_dir(path).into_iter().flatten().for_each(|entry| sync_all(&entry.unwrap().path(), shadow));
    durable::record(path, shadow).unwrap();
}

/// Makes the data folder and the key durable, as if they had been there for long.
pub fn settle(home: &Home) {
    let shadow = home.path("shadow");
    fs::remove_dir_all(&shadow).and_then(|()| fs::create_dir(&shadow)).unwrap();
    ["data", "key"].into_iter().for_each(|name| sync_all(&home.path(name), &shadow));
    durable::record(&home.path(""), &shadow).unwrap();
}

/// Lets some unsynced writes under `path` reach the disk, in any order.
///
/// Each block of a file is old or new by chance, and so is the file's length. Blocks of a sector's size tear
/// pages.
fn write_back(path: &Path, shadow: &Path, block_bytes: usize, random: &mut StdRng) {
    if let Ok(entries) = fs::read_dir(path) {
        entries.for_each(|entry| write_back(&entry.unwrap().path(), shadow, block_bytes, random));
        if random.random() {
            durable::record(path, shadow).unwrap();
        }
        return;
    }
    let on_disk = shadow.join(durable::identity(&path.metadata().unwrap()));
    let mut bytes = fs::read(&on_disk).unwrap_or_default();
    let written = fs::read(path).unwrap();
    if random.random() {
        bytes.resize(written.len(), 0);
    }
    let share = *[0.1, 0.5, 0.9, 1.0].choose(random).unwrap();
    for (old, new) in bytes.chunks_mut(block_bytes).zip(written.chunks(block_bytes)) {
        if random.random_bool(share) {
            let length = old.len().min(new.len());
            old[..length].copy_from_slice(&new[..length]);
        }
    }
    fs::write(on_disk, bytes).unwrap();
}

fn entries_of(identity: &str, shadow: &Path) -> Vec<(String, String)> {
    let listing = fs::read_to_string(shadow.join(identity)).unwrap_or_default();
    listing
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(it, name)| (it.into(), name.into()))
        .collect()
}

/// A file or folder that was never synced comes back empty.
fn rebuild(identity: &str, path: &Path, shadow: &Path) {
    if identity.starts_with('f') {
        return fs::write(path, fs::read(shadow.join(identity)).unwrap_or_default()).unwrap();
    }
    fs::create_dir(path).unwrap();
    entries_of(identity, shadow)
        .iter()
        .for_each(|(identity, name)| rebuild(identity, &path.join(name), shadow));
}

/// A third of the time, all unsynced data is lost. Otherwise some pages, or some sectors, reach the disk.
pub fn cut_power(home: &Home, random: &mut StdRng) {
    let shadow = home.path("shadow");
    if let Some(block_bytes) = [None, Some(512), Some(4096)].choose(random).unwrap() {
        write_back(&home.path("data"), &shadow, *block_bytes, random);
    }
    fs::remove_dir_all(home.path("data")).and_then(|()| fs::remove_file(home.path("key"))).unwrap();
    let top = entries_of(&durable::identity(&home.path("").metadata().unwrap()), &shadow);
    for (identity, name) in top.iter().filter(|(_, name)| name == "data" || name == "key") {
        rebuild(identity, &home.path(name), &shadow);
    }
    settle(home);
}
