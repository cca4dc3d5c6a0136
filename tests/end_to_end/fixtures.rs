//! What each release has stored opens whole. `tests/fixtures/VERSION` is never changed once it is released.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

pub const USERS: [&str; 2] = ["default", "second"];
const OTHER_BACKENDS: [&str; 2] = ["file", "sqlite"];

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

pub fn copy(from: &Path, to: &Path) {
    for (path, bytes) in files_under(from) {
        let path = to.join(path.strip_prefix(from).unwrap());
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    }
}

/// The store is left by a kill, so that it has commits to replay.
fn write_fixture(folder: &Path) {
    let (mut home, mut wire) = start_with_model(Home::online().with_clock());
    crate::backups::fill(&mut wire);
    wire.settle();
    home.connect("gone").ok("forget", json!({"all": true}));
    wire.ok("compact", json!({}));
    wire.ok("key.rotate", json!({}));
    wire.ok("quota.configure", json!({"max_memories": 100}));
    wire.ok("token.create", json!({"rights": "read", "users": ["second"]}));
    home.connect("second").put(json!({"text": "After the checkpoint", "embed": false, "request_key": "r"}));
    home.run(&["backup", &folder.join("all.backup").display().to_string()]);
    for user in USERS {
        fs::write(folder.join(format!("{user}.jsonl")), home.run(&["export", "--user", user])).unwrap();
    }
    home.signal(rustix::process::Signal::KILL);
    copy(&home.path("data"), &folder.join("data"));
    fs::copy(home.path("key"), folder.join("key")).unwrap();
}

/// The same store, in another backend's own files.
fn migrate_fixture(folder: &Path, backend: &str) {
    let home = Home::offline().with_clock();
    copy(folder, &home.path(""));
    home.run(&["migrate", "--to", backend]);
    copy(&home.path("data").join(backend), &folder.join(backend).join("data").join(backend));
}

#[test]
fn every_releases_store_backup_and_export_open_whole() {
    let own = fixtures().join(env!("CARGO_PKG_VERSION"));
    let mut was_missing = !own.exists();
    if was_missing {
        write_fixture(&own);
    }
    for backend in OTHER_BACKENDS.into_iter().filter(|backend| !own.join(backend).exists()) {
        migrate_fixture(&own, backend);
        was_missing = true;
    }
    assert!(!was_missing, "this version lacked a fixture; commit what is now in {}", own.display());
    for folder in fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path()) {
        let file = |name: &str| folder.join(name).display().to_string();
        let [mut opened, restored, imported] = [(); 3].map(|()| Home::offline().with_clock());
        copy(&folder, &opened.path(""));
        let mut wire = opened.serve();
        assert_eq!(wire.ok("info", json!({}))["unembedded"], 0);
        assert_eq!(wire.ok("quota.configure", json!({}))["max_memories"], 100);
        assert_eq!(each(&wire.ok("token.list", json!({}))["tokens"], "rights"), ["read"]);
        restored.run(&["restore", &file("all.backup"), "--key-file", &file("key")]);
        let others = OTHER_BACKENDS.map(|backend| {
            let home = Home::offline().with_clock().on(backend);
            copy(&folder.join(backend), &home.path(""));
            fs::copy(file("key"), home.path("key")).unwrap();
            home
        });
        for user in USERS {
            let export = file(&format!("{user}.jsonl"));
            imported.run(&["import", &export, "--user", user]);
            let lines = fs::read_to_string(&export).unwrap();
            let memories: String =
                lines.split_inclusive('\n').filter(|it| !it.starts_with("{\"settings\"")).collect();
            for home in [&opened, &restored, &imported].into_iter().chain(&others) {
                assert_eq!(home.run(&["export", "--no-settings", "--user", user]), memories);
                home.run(&["verify"]);
            }
        }
    }
}
