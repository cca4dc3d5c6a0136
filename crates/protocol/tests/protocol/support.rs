//! Builds MessagePack without the protocol's own types, so that a test can send any value.

use memoryd_protocol::{Code, Result, frame};
use rmp::encode;

pub const ID: &str = "01MAPTRDE0XK0NQ7ZHH04XF2QJ";

#[derive(Clone, Debug)]
pub enum Value {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    Binary(Vec<u8>),
    List(Vec<Value>),
    Map(Vec<(Value, Value)>),
}

impl Value {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        bytes
    }

    fn write(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Nil => encode::write_nil(bytes).unwrap(),
            Self::Bool(value) => encode::write_bool(bytes, *value).unwrap(),
            Self::Int(number) => _ = encode::write_sint(bytes, *number).unwrap(),
            Self::Float(number) => encode::write_f64(bytes, *number).unwrap(),
            Self::Text(text) => encode::write_str(bytes, text).unwrap(),
            Self::Binary(data) => encode::write_bin(bytes, data).unwrap(),
            Self::List(items) => {
                encode::write_array_len(bytes, items.len() as u32).unwrap();
                for item in items {
                    item.write(bytes);
                }
            }
            Self::Map(entries) => {
                encode::write_map_len(bytes, entries.len() as u32).unwrap();
                for (key, value) in entries {
                    key.write(bytes);
                    value.write(bytes);
                }
            }
        }
    }
}

pub fn text(text: impl Into<String>) -> Value {
    Value::Text(text.into())
}

pub fn map<const N: usize>(entries: [(&str, Value); N]) -> Value {
    Value::Map(entries.map(|(key, value)| (text(key), value)).into())
}

pub fn request(op: &str, args: Value) -> Vec<u8> {
    map([("id", Value::Int(1)), ("op", text(op)), ("args", args)]).to_bytes()
}

pub fn read(op: &str, args: Value) -> Result<frame::Call> {
    frame::read_request(&request(op, args))
}

/// Returns a frame's body, after checking that the header announces its length.
pub fn body(frame: &[u8]) -> &[u8] {
    let (header, body) = frame.split_first_chunk().unwrap();
    assert_eq!(frame::body_length(*header), Ok(body.len()));
    body
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, code: Code, message_start: &str) {
    let Err(error) = result else { panic!("the input was accepted; expected {message_start:?}") };
    assert_eq!(error.code, code, "{error}");
    assert!(error.message.starts_with(message_start), "{error}");
}
