mod agents;
mod database;
mod home;
mod records;
mod server;
mod wire;
mod workstation;

use std::time::{Duration, Instant};

pub use agents::*;
pub use database::*;
pub use home::*;
pub use records::*;
pub use serde_json::{Value, json};
pub use server::*;
pub use wire::*;
pub use workstation::*;

pub const HOUR: i64 = 3_600_000;
pub const DAY: i64 = 24 * HOUR;

/// Polls until a background task has had its effect.
#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_so() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// One field of each memory, or of each hit's memory.
pub fn each(memories: &Value, field: &str) -> Vec<Value> {
    let memory = |item: &Value| item.get("memory").unwrap_or(item)[field].clone();
    memories.as_array().unwrap().iter().map(memory).collect()
}

/// Returns `base` with the entries of `more` added.
pub fn with(base: &Value, more: Value) -> Value {
    let mut merged = base.clone();
    merged.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    merged
}

/// A turn of session `s`. `call` is its `meta.call_id`.
pub fn turn(key: &str, origin: &str, call: Option<&str>) -> Value {
    let meta = call.map(|call| json!({"call_id": call}));
    json!({"session": "s", "key": key, "text": format!("turn {key}"), "origin": origin, "meta": meta})
}

/// Returns a made-up token in GitHub's format. It is put together here, so that no scanner finds it in the source.
pub fn made_up_token() -> String {
    ["ghp", "_", "Zq3vT8kLm2Xw9RbN5cYd7HsJ4fGp6AeU1oKi"].concat()
}

pub fn noise(bytes: usize) -> Pack {
    (0..bytes).map(|_| rand::random()).collect::<Vec<u8>>().into()
}

/// Returns the task as `info` describes it, or nil if it has not run.
pub fn task(wire: &mut Wire, name: &str) -> Value {
    let info = wire.ok("info", json!({}));
    info["tasks"].as_array().unwrap().iter().find(|task| task["name"] == name).cloned().unwrap_or_default()
}

/// Returns the minimal arguments that an operation's decoder accepts.
pub fn required_arguments(op: &str) -> Value {
    match op {
        "batch" => json!({"ops": []}),
        "import" => json!({"memories": []}),
        "notes.sync" => json!({"files": []}),
        "session.info" | "session.end" => json!({"session": "s"}),
        "session.prune" => json!({"session": "s", "keep_last": 0}),
        "link" | "unlink" => json!({"from": "a", "to": "b", "type": "t"}),
        "index.create" | "index.drop" => json!({"path": "meta.a"}),
        "project.configure" => json!({"projects": []}),
        "cypher" => json!({"query": "RETURN 1"}),
        "similar" => json!({"id": "a"}),
        "unwatch" => json!({"watch": 1}),
        "token.create" => json!({"rights": "read", "users": ["nobody"]}),
        "token.revoke" => json!({"id": "0".repeat(26)}),
        _ => json!({}),
    }
}

pub fn allow_many_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.current.map(|current| current.max(4096)), ..limit })
        .unwrap();
}
