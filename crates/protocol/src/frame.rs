//! Frames: a 4-byte big-endian length, then one MessagePack map.

use serde::Serialize;

use crate::encoding::write;
pub use crate::encoding::{from_bytes, to_bytes};
use crate::{Decode, Entries, Error, Event, Name, Operation, Raw, Request, Result, Token, UserId, limits};

pub const HEADER_BYTES: usize = 4;

fn check_length(length: usize) -> Result<usize> {
    if length > limits::FRAME_BYTES {
        return Err(Error::too_large(format!(
            "the frame is {length} bytes; the limit is {}",
            limits::FRAME_BYTES
        )));
    }
    Ok(length)
}

/// Returns the length of the body that a header announces.
pub fn body_length(header: [u8; HEADER_BYTES]) -> Result<usize> {
    check_length(u32::from_be_bytes(header) as usize)
}

fn framed<T: Serialize>(body: &T) -> Result<Vec<u8>> {
    let mut frame = Vec::with_capacity(256);
    frame.extend([0; HEADER_BYTES]);
    write(&mut frame, body);
    let length = check_length(frame.len() - HEADER_BYTES)? as u32;
    frame[..HEADER_BYTES].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

pub fn request<O: Operation>(id: u64, user: Option<&UserId>, args: &O) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Body<'a, O> {
        id: u64,
        op: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        user: Option<&'a UserId>,
        args: &'a O,
    }
    framed(&Body { id, op: O::NAME, user, args })
}

/// A reply that would exceed the frame limit becomes a `too_large` error.
pub fn reply<T: Serialize>(id: u64, outcome: &Result<T>) -> Vec<u8> {
    #[derive(Serialize)]
    struct Body<'a, T> {
        id: u64,
        ok: &'a T,
    }
    match outcome {
        Ok(ok) => framed(&Body { id, ok }).unwrap_or_else(|too_large| error(Some(id), &too_large)),
        Err(failure) => error(Some(id), failure),
    }
}

/// `id` is `None` if the request's id could not be read.
pub fn error(id: Option<u64>, error: &Error) -> Vec<u8> {
    #[derive(Serialize)]
    struct Body<'a> {
        id: Option<u64>,
        error: &'a Error,
    }
    framed(&Body { id, error }).expect("an error quotes only excerpts, so it fits a frame")
}

pub fn event(id: u64, event: &Event) -> Vec<u8> {
    #[derive(Serialize)]
    struct Body<'a> {
        id: u64,
        event: &'a Event,
    }
    framed(&Body { id, event }).expect("an event has one memory at most, so it fits a frame")
}

/// Returns the `id` of a request or reply. It reads as far as it can, so that even a damaged request can be
/// answered.
pub fn id_of(body: &[u8]) -> Option<u64> {
    u64::decode(Raw(body).get("id")?).ok()
}

/// A request as the daemon receives it.
#[derive(Debug)]
pub struct Call {
    pub id: u64,
    /// Overrides the connection's user.
    pub user: Option<UserId>,
    pub request: Request,
}

pub fn read_request(body: &[u8]) -> Result<Call> {
    let about_frame = |mut error: Error| {
        if !error.message.starts_with('`') {
            error.message.insert_str(0, "the frame ");
        }
        error
    };
    let mut entries = Raw::parse(body).and_then(Entries::of).map_err(about_frame)?;
    let id = entries.take("id")?;
    let op = entries.take::<Name>("op")?;
    let user = entries.take("user")?;
    let arguments =
        entries.take_raw("args").filter(|raw| raw.token() != Token::Nil).unwrap_or(Raw::EMPTY_MAP);
    entries.refuse_unknown()?;
    Entries::of(arguments).map_err(|error| error.in_field("args"))?;
    Ok(Call { id, user, request: Request::decode(&op, arguments)? })
}

/// Reads the value under `key`, which is `ok` for a reply and `event` for an event.
///
/// The outer error means that the frame cannot be read. The inner error is the one that the daemon sent.
pub fn read_reply<T: Decode>(body: &[u8], key: &str) -> Result<Result<T>> {
    let mut entries = Entries::of(Raw::parse(body)?)?;
    match entries.take::<Option<Error>>("error")? {
        Some(error) => Ok(Err(error)),
        None => entries.take(key).map(Ok),
    }
}
