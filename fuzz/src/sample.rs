//! A sample memory, for the seeds and for testing filters.

use memoryd_protocol::{Memory, frame};
use serde_json::{Value, json};

pub const ID: &str = "01MAPTRDE0XK0NQ7ZHH04XF2QJ";

pub fn fields() -> Value {
    json!({
        "key": "k", "tier": "session", "session": "s", "collection": "c", "kind": "episodic", "text": "é 发票",
        "value": [1, {"a": 2.5}], "meta": {"n": 1, "tags": ["x"]}, "vector": [1, 2], "model": "m", "importance": 0.5,
    })
}

pub fn exported() -> Value {
    let mut memory = json!({"id": ID, "version": 2, "links": [{"type": "t", "to": ID}]});
    for time in ["observed_at", "created_at", "updated_at"] {
        memory[time] = 1_700_000_000_000_u64.into();
    }
    for (name, value) in fields().as_object().into_iter().flatten() {
        memory[name] = value.clone();
    }
    memory
}

pub fn memory() -> Memory {
    frame::from_bytes(&frame::to_bytes(&exported())).expect("the sample has every required field")
}
