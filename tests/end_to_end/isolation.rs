//! No user harms another. `crates/db/tests` holds one user's work at gates, and checks that others do not wait.

use std::fs;
use std::path::Path;

use crate::support::*;

/// The highest id and version that memoryd 0.1.0 imported.
const FAR_ID: &str = "76EZ68Q8R0ZZZZZZZZZZZZZZZZ";
const HIGH_VERSION: u64 = (1 << 53) - 1;

fn far_ids(name: &str) -> String {
    format!("{}/tests/data/far_ids/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Returns the part of an id that holds its time.
fn time_of(id: &Value) -> &str {
    &id.as_str().unwrap()[..10]
}

/// Backs up `home` and exports `users`, and checks that both bring back every memory.
fn assert_copies_are_whole(home: &Home, users: &[&str]) {
    let [restored, imported] = [(); 2].map(|()| start_with_clock().0);
    home.run(&["backup", &home.place("all.backup")]);
    restored.run(&["restore", &home.place("all.backup"), "--key-file", &home.place("key")]);
    for user in users {
        let export = home.run(&["export", "--no-settings", "--user", user]);
        imported.run(&["import", &home.write("export.jsonl", &export), "--user", user]);
        for copy in [&restored, &imported] {
            assert_eq!(copy.run(&["export", "--no-settings", "--user", user]), export);
        }
    }
}

#[test]
fn an_imported_id_or_version_affects_no_other_users_ids_and_no_backup() {
    let (mut home, mut wire) = start_with_clock();
    let before = home.connect("other").put(json!({"text": "before"}));
    wire.ok("import", json!({"memories": [{"id": FAR_ID, "version": HIGH_VERSION, "text": "far"}]}));
    wire.ok("update", json!({"id": FAR_ID, "set": {"text": "updated"}}));
    let later = wire.put(json!({"text": "later"}));
    assert!(later.as_str() > Some(FAR_ID));
    wire.ok("delete", json!({"id": later}));

    let mut wire = home.crash_and_restart();
    assert!(wire.put(json!({"text": "last"})).as_str() > later.as_str());
    assert_eq!(time_of(&home.connect("other").put(json!({"text": "after"}))), time_of(&before));
    assert_copies_are_whole(&home, &["default", "other"]);
}

#[test]
fn whatever_follows_the_highest_id_and_version_that_import_accepts_can_be_imported_too() {
    let (home, mut wire) = start_with_clock();
    for id in ["76EZ68Q8R1ZZZZZZZZZZZZZZZZ", "76EZ68Q8R2ZZZZZZZZZZZZZZZZ"] {
        wire.ok("import", json!({"memories": [{"id": id, "version": (1u64 << 54) - 1, "text": id}]}));
        wire.ok("update", json!({"id": id, "set": {"pinned": true}}));
        wire.put(json!({"text": format!("after {id}")}));
    }
    let beyond = json!({"memories": [{"id": "76EZ68Q8R30000000000000000", "text": "t"}]});
    wire.refused("import", beyond, "invalid_request", "not an id");

    let (copy, mut copied) = start();
    copy.run(&["import", &home.write("export.jsonl", home.run(&["export"]))]);
    assert_eq!(copied.listed(json!({}), "id"), wire.listed(json!({}), "id"));
}

#[test]
fn a_store_a_backup_and_exports_that_already_have_such_ids_open_whole() {
    let mut home = Home::offline().with_clock();
    for (path, bytes) in files_under(Path::new(&far_ids(""))) {
        let path = home.path("").join(path.strip_prefix(far_ids("")).unwrap());
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    }
    let mut wire = home.serve();
    let [restored, imported] = [(); 2].map(|()| start_with_clock().0);
    restored.run(&["restore", &far_ids("all.backup"), "--key-file", &far_ids("key")]);
    for user in ["importer", "bystander"] {
        let export = far_ids(&format!("{user}.jsonl"));
        imported.run(&["import", &export, "--user", user]);
        for home in [&home, &restored, &imported] {
            assert_eq!(
                home.run(&["export", "--no-settings", "--user", user]),
                fs::read_to_string(&export).unwrap()
            );
        }
    }
    let usual = imported.connect("default").put(json!({"text": "new"}));
    assert_eq!(time_of(&wire.put(json!({"text": "new"}))), time_of(&usual));
    home.connect("bystander").put(json!({"text": "new"}));
    assert_copies_are_whole(&home, &["importer", "bystander", "default"]);

    for home in [&home, &restored] {
        let mut importer = home.connect("importer");
        importer.refused("put", discovery("costly", json!(1)), "rejected", "too costly");
        importer.ok("discovery.configure", json!({"min_confidence": 0.5}));
        importer.put(discovery("another", json!(1)));
    }
}

fn discovery(category: &str, value: Value) -> Value {
    json!({"tier": "discovery", "text": "a finding", "confidence": 0.9, "category": category, "value": value})
}

/// Returns a schema whose definitions each apply the next one through `step`.
fn chain(length: usize, step: impl Fn(Value) -> Value) -> Value {
    let to = |n: usize| json!({"$ref": format!("#/$defs/d{n}")});
    let definitions =
        (0..=length).map(|n| (format!("d{n}"), if n < length { step(to(n + 1)) } else { json!(false) }));
    with(&to(0), json!({"$defs": Value::Object(definitions.collect())}))
}

#[test]
fn a_schema_that_is_too_costly_to_check_is_refused() {
    let (_home, mut wire) = start();
    let twice = |next: Value| json!({"anyOf": [next, next]});
    let unevaluated = |next: Value| json!({"allOf": [next], "unevaluatedProperties": false});
    let with_id = with(&chain(40, twice), json!({"$id": "https://example.com/a/b.json"}));
    for schema in [chain(40, twice), with_id, chain(40, unevaluated), chain(10_000, |next| next)] {
        wire.refused(
            "discovery.configure",
            json!({"schemas": {"c": schema}}),
            "invalid_request",
            "too costly",
        );
    }
    wire.put(discovery("c", json!(1)));
}

#[test]
fn a_recursive_schema_checks_ordinary_values_and_refuses_one_that_is_too_costly() {
    let (_home, mut wire) = start();
    let tree = json!({"type": "object", "properties": {"parts": {"items": {"$ref": "#"}}}});
    let branch = json!({"type": "array", "items": {"$ref": "#"}});
    let meta = json!({"$ref": "https://json-schema.org/draft/2020-12/schema"});
    let schemas = json!({"tree": tree, "doubling": {"anyOf": [branch, branch]}, "meta": meta});
    wire.ok("discovery.configure", json!({"schemas": schemas}));

    let nest = |leaf| (0..50).fold(leaf, |inner, _| json!({"parts": [inner, {}]}));
    wire.put(discovery("tree", nest(json!({"parts": vec![json!({}); 50_000]}))));
    wire.refused("put", discovery("tree", nest(json!(1))), "rejected", "/parts/0");
    wire.put(discovery("meta", chain(3, |next| json!({"properties": {"a": {"items": next}}}))));
    wire.put(discovery("doubling", json!([[[]]])));
    let deep = (0..60).fold(json!(1), |inner, _| json!([inner]));
    wire.refused("put", discovery("doubling", deep), "rejected", "steps");
}

#[cfg(target_os = "linux")]
#[test]
fn a_batch_of_30_texts_of_1_mib_stays_within_the_ram_limit() {
    let (home, mut wire) = start();
    // Nearly every pair of random Chinese characters is a new term, which is the worst case for the index.
    let character = || char::from_u32(rand::random_range(0x4E00..0x9FA0)).unwrap();
    let texts: Vec<String> = (0..30).map(|_| (0..(1 << 20) / 3).map(|_| character()).collect()).collect();
    let puts: Vec<_> = texts.iter().map(|text| json!({"op": "put", "args": {"text": text}})).collect();
    let last = wire.ok("batch", json!({"ops": puts}))["results"][29]["id"].clone();

    let status = fs::read_to_string(format!("/proc/{}/status", home.pid().as_raw_nonzero())).unwrap();
    let peak_kb: u64 =
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    assert!(peak_kb < 512 << 10, "{peak_kb} KB");
    let query = &texts[29][texts[29].len() - 30..];
    assert_eq!(wire.recalled(json!({"query": query, "mode": "keyword", "limit": 1}), "id"), [last]);
}

#[test]
fn a_token_for_one_user_sees_no_totals_and_no_count_of_commits() {
    let (home, mut owner) = start();
    let token = owner.ok("token.create", json!({"rights": "read", "users": ["reader"]}));
    let connect = || {
        let mut wire = home.dial();
        wire.ok("hello", json!({"user": "reader", "token": token["token"]}));
        wire
    };
    for op in ["info", "stats"] {
        let (whole, limited) = (owner.ok(op, json!({})), connect().ok(op, json!({})));
        assert!(whole["tasks"] != json!([]) && whole["ram"]["resident_mb"] != 0, "{whole}");
        assert_eq!(limited["tasks"], json!([]));
        assert_eq!(limited["ram"], json!({"resident_mb": 0, "limit_mb": 512, "cached_bytes": 0}));
    }

    // Neither a position's text nor its length tells whether anything was committed.
    let position = || connect().ok("watch", json!({}))["position"].as_str().unwrap().to_owned();
    let [first, second] = [position(), position()];
    (0..120).for_each(|n| drop(owner.put(json!({"value": n}))));
    assert_ne!(first, second);
    assert_eq!(first.len(), position().len());
    let mut resumed = connect();
    resumed.ok("watch", json!({"position": "1234.5.0.0"}));
    assert_eq!(resumed.receive().unwrap()["event"]["type"], "gap");
}

#[cfg(target_os = "linux")]
mod as_root {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::TcpStream;

    use super::*;

    /// Returns the response's status. A socket belongs to the user of the thread that made it.
    fn status_for(uid: u32, address: &str, request: &str) -> String {
        let connect = || {
            rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(uid)).unwrap();
            TcpStream::connect(address).unwrap()
        };
        let mut stream = std::thread::scope(|scope| scope.spawn(connect).join().unwrap());
        write!(stream, "{request}\r\nHost: {address}\r\nConnection: close\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response.split(' ').nth(1).unwrap().into()
    }

    fn address_in(text: &str) -> &str {
        text.split("http://").nth(1).unwrap().split('/').next().unwrap()
    }

    const NOBODY: u32 = 65_534;

    #[test]
    #[ignore = "needs root, to act as a second OS user"]
    fn another_os_user_reads_the_metrics_only_if_the_setting_allows_it() {
        for (setting, status) in [("", "403"), ("allow_other_users = true", "200")] {
            let (home, _) = start_with_config(&format!("[metrics]\nlisten = '127.0.0.1:0'\n{setting}"));
            let log = home.log();
            assert_eq!(status_for(NOBODY, address_in(&log), "GET /metrics HTTP/1.1"), status);
            assert_eq!(status_for(0, address_in(&log), "GET /metrics HTTP/1.1"), "200");
        }
    }

    #[test]
    #[ignore = "needs root, to act as a second OS user"]
    fn another_os_user_can_neither_use_the_viewers_link_nor_use_it_up() {
        let (home, _) = start();
        let mut viewer = home.command(&["ui", "--no-open"]).spawn().unwrap();
        let link = BufReader::new(viewer.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (address, token) = (address_in(&link), link.split_once("token=").unwrap().1);
        let open =
            format!("POST /api/open HTTP/1.1\r\nOrigin: http://{address}\r\nAuthorization: Bearer {token}");
        let statuses = [NOBODY, 0].map(|uid| status_for(uid, address, &open));
        viewer.kill().and_then(|()| viewer.wait()).unwrap();
        assert_eq!(statuses, ["403", "200"]);
    }
}
