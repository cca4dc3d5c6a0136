//! Parses each line from the host into a message, or into the error that answers it.

use std::io::{self, BufRead, Read};

use memoryd_formats::parse_json;
use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

const LINE_BYTES: usize = 16 << 20;
/// How far beyond that limit a line is searched for its `id`.
const ID_SEARCH_BYTES: u64 = 256 << 20;

pub enum Incoming {
    Message(Box<ClientJsonRpcMessage>),
    /// The reply to a line that cannot be served.
    Refused(Value),
    /// A blank line, or a faulty message that expects no reply.
    Ignored,
}

fn error_reply(error: ErrorData, id: Option<RequestId>) -> Value {
    serde_json::to_value(ServerJsonRpcMessage::error(error, id)).unwrap_or_default()
}

/// Saves the `id` as soon as it is read, so that an error later in the line does not lose it.
struct IdFinder<'a>(&'a mut Option<RequestId>);

impl<'de> Visitor<'de> for IdFinder<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            match name.as_str() {
                "id" => *self.0 = fields.next_value()?,
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

/// Finds the `id`. The other fields are skipped, so they may be of any size and depth.
fn find_id(line: impl Read) -> Option<RequestId> {
    let mut id = None;
    serde_json::Deserializer::from_reader(line).deserialize_map(IdFinder(&mut id)).ok();
    id
}

/// Reads up to and including the next line feed.
struct RestOfLine<R> {
    input: R,
    has_ended: bool,
}

impl<R: BufRead> Read for RestOfLine<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut part = Vec::new();
        if !self.has_ended {
            self.input.by_ref().take(buffer.len() as u64).read_until(b'\n', &mut part)?;
            self.has_ended = part.ends_with(b"\n");
        }
        part.as_slice().read(buffer)
    }
}

/// Some hosts send `null` for nothing, and some pass on the model's arguments as a JSON string.
fn normalise_params(message: &mut Value) -> Result<(), ErrorData> {
    let Some(fields) = message.as_object_mut() else { return Ok(()) };
    fields.retain(|name, value| name != "params" || !value.is_null());
    let Some(arguments) = message.pointer_mut("/params/arguments") else { return Ok(()) };
    *arguments = match arguments.take() {
        Value::String(json) if json.trim().is_empty() => Value::Null,
        Value::String(json) => parse_json(&json).unwrap_or(json.into()),
        other => other,
    };
    if arguments.is_null() || arguments.as_array().is_some_and(Vec::is_empty) {
        *arguments = Value::Object(Map::new());
    }
    if arguments.is_object() {
        Ok(())
    } else {
        Err(ErrorData::invalid_params("`arguments` must be a JSON object", None))
    }
}

fn request_id(message: &Value) -> Option<RequestId> {
    serde_json::from_value(message.get("id")?.clone()).ok()
}

fn interpret(mut message: Value) -> Incoming {
    if let Some(batch) = message.as_array().filter(|batch| !batch.is_empty()) {
        let refuse = |id| {
            error_reply(ErrorData::invalid_request("send one message per line, not a batch", None), Some(id))
        };
        let replies: Vec<_> = batch.iter().filter_map(request_id).map(refuse).collect();
        return if replies.is_empty() { Incoming::Ignored } else { Incoming::Refused(replies.into()) };
    }
    let id = request_id(&message);
    let is_request = !message.is_object()
        || message.get("id").is_some() && message.get("result").or(message.get("error")).is_none();
    let parsed = normalise_params(&mut message).and_then(|()| {
        let invalid = |_| ErrorData::invalid_request("the message is not a valid JSON-RPC request", None);
        serde_json::from_value(message).map_err(invalid)
    });
    match parsed {
        Ok(request @ ClientJsonRpcMessage::Request(_)) => Incoming::Message(Box::new(request)),
        Ok(other) if !is_request => Incoming::Message(Box::new(other)),
        Ok(_) => {
            Incoming::Refused(error_reply(ErrorData::invalid_request("the request is not valid", None), id))
        }
        Err(error) if is_request => Incoming::Refused(error_reply(error, id)),
        Err(_) => Incoming::Ignored,
    }
}

/// Returns `None` at the end of the input.
pub fn read(input: &mut impl BufRead) -> io::Result<Option<Incoming>> {
    let mut line = Vec::new();
    if input.take(LINE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    if line.len() == LINE_BYTES && !line.ends_with(b"\n") {
        // The TypeScript SDK puts the `id` last, so the whole line is searched.
        let mut rest = RestOfLine { input, has_ended: false };
        let id = find_id(io::BufReader::new(line.as_slice().chain(rest.by_ref().take(ID_SEARCH_BYTES))));
        io::copy(&mut rest, &mut io::sink())?;
        let problem = format!("the message is longer than the limit of {LINE_BYTES} bytes");
        return Ok(Some(Incoming::Refused(error_reply(ErrorData::invalid_request(problem, None), id))));
    }
    let line = String::from_utf8_lossy(&line);
    let line = line.trim_start_matches('\u{feff}').trim();
    Ok(Some(match parse_json(line) {
        Ok(message) => interpret(message),
        Err(_) if line.is_empty() => Incoming::Ignored,
        Err(error) => {
            let error = ErrorData::parse_error(format!("the message cannot be read as JSON: {error}"), None);
            Incoming::Refused(error_reply(error, find_id(line.as_bytes())))
        }
    }))
}
