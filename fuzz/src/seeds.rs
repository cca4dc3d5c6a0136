//! Valid inputs for each target to start from.

use memoryd_backup::{Chunk, Embedding, Saved, SavedMemory};
use memoryd_protocol::{Digest, Vector, frame};
use serde_json::{Value, json};

use crate::parsers;
use crate::sample::{ID, exported, fields, memory};

fn some_filters() -> [Value; 3] {
    [
        json!({"$or": [{"meta.n": {"$in": [1, "x"], "$gt": 0}}, {"$not": {"value.1.a": {"$contains": "x"}}}]}),
        json!({"meta.n": 1.0, "kind": ["episodic"], "importance": {"$lte": 0.5}, "author": {"$exists": false}}),
        json!({"$and": [{"meta.tags": {"$contains": "x"}}, {"text": {"$ne": "t", "$nin": ["u"]}}]}),
    ]
}

fn frames() -> Vec<Vec<u8>> {
    let [filter, ..] = some_filters();
    let update = json!({"key": "k", "set": {"ttl_ms": 9}, "unset": ["meta"], "if_version": 1});
    let requests = [
        ("hello", json!({"protocol": 1, "user": "u", "token": "t"})),
        ("batch", json!({"ops": [{"op": "put", "args": fields()}, {"op": "update", "args": update}]})),
        ("import", json!({"memories": [exported()], "request_key": "r"})),
        (
            "recall",
            json!({"query": "q", "vector": [0.5], "model": "m", "where": filter, "weighting": {"recency": 1}}),
        ),
        ("context", json!({"query": "q", "session": "s", "max_tokens": 50, "prioritise": "recency"})),
        ("discovery.configure", json!({"detect": [{"name": "n", "description": "d", "examples": ["e"]}]})),
        ("token.create", json!({"rights": "read", "users": ["u"]})),
        ("restore.begin", json!({"tiers": ["user"], "dry_run": true})),
    ];
    requests.map(|(op, args)| frame::to_bytes(&json!({"id": 1, "op": op, "args": args}))).into()
}

fn filters() -> Vec<Vec<u8>> {
    some_filters().iter().map(frame::to_bytes).collect()
}

fn import_lines() -> Vec<Vec<u8>> {
    let typed =
        json!({"Text": "t", "observed_at": "2024-05-08T13:56:00+02:00", "value": {"$msgpack": "xAEA"}});
    let wide = format!("\u{feff}{typed}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let call = json!({"id": "c", "function": {"name": "f", "arguments": "{}"}});
    let others = [
        json!({"type": "entity", "name": "n", "entityType": "t", "observations": ["o"]}),
        json!({"results": [{"id": "i", "memory": "m", "created_at": "8 May 2024 1:56 PM", "expiration_date": "2031-01-01"}]}),
        json!([{"id": "i", "collection": "c", "content": "t", "created_at": 1, "vector": "AAAAAAAA8D8="}]),
        json!({"messages": [{"role": "assistant", "content": [{"text": "t"}], "tool_calls": [call]}]}),
    ];
    let table = "# Title\n\nText;Date;Importance\n- a;25/12/2024;0,5\n\"1. b\n   - c\";;80%\n";
    let own = [format!("{}\r\n\r\n{typed}\n", exported()).into(), wide, table.into()];
    own.into_iter().chain(others.map(|it| format!("{it:#}").into())).collect()
}

fn backups() -> Vec<Vec<u8>> {
    let embedding = Embedding {
        model: "m".into(),
        text: Digest::of("t"),
        pieces: Vector::from_f32(&[0.6, 0.8]).into_iter().collect(),
    };
    let saved = Saved {
        memory: SavedMemory(memory()),
        written_at: 0,
        source: Some(Digest::of("s")),
        announced: None,
        unjudged: None,
        embedding: Some(embedding),
    };
    let chunk = Chunk { user: Some(Default::default()), memories: Some(vec![saved]), ..Default::default() };
    let late = json!({"user": "u", "late": true, "deleted": [ID], "preferences": {"indexes": []}});
    vec![frame::to_bytes(&chunk), frame::to_bytes(&late), parsers::backup_of(&frame::to_bytes(&chunk))]
}

pub type Target = (&'static str, fn(&[u8]) -> bool, Vec<Vec<u8>>);

pub fn all() -> [Target; 4] {
    [
        ("frames", parsers::frames, frames()),
        ("filters", parsers::filters, filters()),
        ("import_lines", parsers::import_lines, import_lines()),
        ("backups", parsers::backups, backups()),
    ]
}
