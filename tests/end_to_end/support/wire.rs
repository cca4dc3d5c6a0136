//! A client that shares no code with the daemon, so that it checks the protocol as it is documented.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

pub use rmpv::Value as Pack;
use serde::Serialize;

use super::{Value, each, json};

pub struct Wire {
    pub stream: UnixStream,
    last_id: u64,
}

pub fn pack(value: impl Serialize) -> Pack {
    rmpv::decode::read_value(&mut rmp_serde::to_vec_named(&value).unwrap().as_slice()).unwrap()
}

pub fn map<const N: usize>(entries: [(&str, Pack); N]) -> Pack {
    Pack::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

/// The arguments of a `backup.write` of all these bytes.
pub fn whole(backup: &[u8]) -> Pack {
    map([("bytes", backup.into()), ("end", true.into())])
}

pub fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

pub fn frame_of(request: impl Serialize) -> Vec<u8> {
    framed(&rmp_serde::to_vec_named(&request).unwrap())
}

impl Wire {
    pub fn new(stream: UnixStream) -> Self {
        stream.set_read_timeout(Some(Duration::from_secs(180))).unwrap();
        Self { stream, last_id: 0 }
    }

    /// Returns `None` if the connection is closed.
    pub fn send(&mut self, op: &str, args: impl Serialize) -> Option<u64> {
        self.last_id += 1;
        let request = map([("id", self.last_id.into()), ("op", op.into()), ("args", pack(args))]);
        self.stream.write_all(&frame_of(request)).ok().map(|()| self.last_id)
    }

    /// Returns `None` if the connection is closed.
    pub fn receive_packed(&mut self) -> Option<Pack> {
        let mut header = [0; 4];
        let read = self.stream.read_exact(&mut header);
        assert!(
            !read.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock),
            "no reply"
        );
        read.ok()?;
        let mut body = vec![0; u32::from_be_bytes(header) as usize];
        self.stream.read_exact(&mut body).ok()?;
        Some(rmpv::decode::read_value(&mut body.as_slice()).unwrap())
    }

    pub fn receive(&mut self) -> Option<Value> {
        Some(serde_json::to_value(self.receive_packed()?).unwrap())
    }

    pub fn exchange(&mut self, bytes: &[u8]) -> Value {
        self.stream.write_all(bytes).unwrap();
        self.receive().unwrap()
    }

    pub fn call(&mut self, op: &str, args: impl Serialize) -> Value {
        let id = self.send(op, args).unwrap();
        let reply = self.receive().unwrap();
        assert_eq!(reply["id"], id);
        reply
    }

    /// Use this for replies that JSON cannot hold.
    #[track_caller]
    pub fn ok_packed(&mut self, op: &str, args: impl Serialize) -> Pack {
        self.send(op, args).unwrap();
        let reply = self.receive_packed().unwrap();
        assert!(reply["error"].is_nil(), "{op}: {}", reply["error"]);
        reply["ok"].clone()
    }

    #[track_caller]
    pub fn ok(&mut self, op: &str, args: impl Serialize) -> Value {
        serde_json::to_value(self.ok_packed(op, args)).unwrap()
    }

    /// Checks the error's code, and that its message names `cause`.
    #[track_caller]
    pub fn refused(&mut self, op: &str, args: impl Serialize, code: &str, cause: &str) -> Value {
        let reply = self.call(op, args);
        assert_eq!(reply["error"]["code"], code, "{op}, {cause}: {reply}");
        assert!(reply["error"]["message"].as_str().unwrap().contains(cause), "{cause}: {reply}");
        reply["error"].clone()
    }

    /// Returns the id.
    #[track_caller]
    pub fn put(&mut self, memory: impl Serialize) -> Value {
        self.ok("put", memory)["id"].clone()
    }

    /// Returns the ids.
    #[track_caller]
    pub fn put_all(&mut self, memories: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let ops: Vec<_> = memories.into_iter().map(|args| json!({"op": "put", "args": args})).collect();
        ops.chunks(2000)
            .flat_map(|ops| each(&self.ok("batch", json!({"ops": ops}))["results"], "id"))
            .collect()
    }

    #[track_caller]
    pub fn get(&mut self, address: Value) -> Value {
        self.ok("get", address)["memory"].clone()
    }

    #[track_caller]
    pub fn count(&mut self, selection: Value) -> u64 {
        self.ok("count", selection)["count"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn listed(&mut self, args: Value, field: &str) -> Vec<Value> {
        each(&self.ok("list", args)["memories"], field)
    }

    /// Returns the named fields of each memory, as a list of lists.
    #[track_caller]
    pub fn rows(&mut self, names: &[&str]) -> Value {
        let listed = self.ok("list", json!({}));
        let row = |memory: &Value| names.iter().map(|name| memory[name].clone()).collect::<Value>();
        listed["memories"].as_array().unwrap().iter().map(row).collect()
    }

    /// Returns the memories that are not superseded, by their texts.
    pub fn current(&mut self) -> BTreeMap<String, Value> {
        let listed = self.ok("list", json!({"limit": 10_000}));
        let current = listed["memories"].as_array().unwrap().iter().filter(|it| it["superseded"] != true);
        current.map(|memory| (memory["text"].as_str().unwrap().into(), memory.clone())).collect()
    }

    pub fn current_texts(&mut self) -> Vec<String> {
        self.current().into_keys().collect()
    }

    #[track_caller]
    pub fn recalled(&mut self, args: Value, field: &str) -> Vec<Value> {
        each(&self.ok("recall", args)["hits"], field)
    }

    /// Returns `None` if the connection is closed. Any error fails the test.
    #[track_caller]
    pub fn ok_unless_killed(&mut self, op: &str, args: impl Serialize) -> Option<Pack> {
        let reply = self.send(op, args).and_then(|_| self.receive_packed())?;
        assert!(reply["error"].is_nil(), "{op}: {}", reply["error"]);
        Some(reply["ok"].clone())
    }

    /// Reads the rest of the backup that has been begun.
    pub fn read_backup(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        loop {
            let part = self.ok_packed("backup.read", json!({}));
            bytes.extend(part["bytes"].as_slice().unwrap());
            if part["end"] == true.into() {
                return bytes;
            }
        }
    }

    /// Returns the report, unless the daemon is killed.
    #[track_caller]
    pub fn restore(&mut self, options: Value, backup: &[u8]) -> Option<Value> {
        self.ok_unless_killed("restore.begin", options)?;
        self.ok_unless_killed("backup.write", whole(backup))?;
        Some(serde_json::to_value(&self.ok_unless_killed("backup.write", whole(backup))?["restore"]).unwrap())
    }

    /// Returns every field of every memory.
    pub fn everything(&mut self) -> Pack {
        self.ok_packed("list", json!({"limit": 10_000, "with_vector": true}))["memories"].clone()
    }

    #[track_caller]
    pub fn assert_verifies(&mut self) {
        assert_eq!(self.ok("verify", json!({}))["damage"], json!([]));
    }

    #[track_caller]
    pub fn settle(&mut self) {
        assert_eq!(self.ok("settle", json!({"timeout_ms": 170_000}))["unembedded"], 0);
    }
}
