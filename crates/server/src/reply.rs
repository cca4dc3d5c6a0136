//! Encodes a reply in parts, so that a large value is sent from the cache without being copied.

use memoryd_protocol::{Memory, Packed, Result, frame};
use serde::Serialize;

use crate::frame_reader::SMALL_FRAME_BYTES;

/// A frame whose parts alternate between owned bytes and shared values. It starts and ends with owned bytes.
pub struct Reply {
    pub own: Vec<Vec<u8>>,
    pub shared: Vec<Packed>,
}

impl From<Vec<u8>> for Reply {
    fn from(frame: Vec<u8>) -> Self {
        Self { own: vec![frame], shared: Vec::new() }
    }
}

/// Lists the memories of a reply, in the order in which they are serialised.
pub type MemoriesOf<T> = fn(&mut T) -> Vec<&mut Memory>;

fn large_values<T>(outcome: &mut Result<T>, memories: MemoriesOf<T>) -> impl Iterator<Item = &mut Packed> {
    let values = outcome.iter_mut().flat_map(memories).filter_map(|memory| memory.content.value.as_mut());
    values.filter(|value| value.size() > SMALL_FRAME_BYTES)
}

impl Reply {
    pub fn shared_bytes<T>(outcome: &mut Result<T>, memories: MemoriesOf<T>) -> usize {
        large_values(outcome, memories).map(|value| value.size()).sum()
    }

    /// Encodes with a random marker in place of each large value, and cuts the frame at the markers.
    pub fn new<T: Serialize>(id: u64, mut outcome: Result<T>, memories: MemoriesOf<T>) -> Self {
        let large: Vec<&mut Packed> = large_values(&mut outcome, memories).collect();
        let marker = (!large.is_empty()).then(|| Packed::new(&rand::random::<u128>()).ok()).flatten();
        let Some(marker) = marker else { return frame::reply(id, &outcome).into() };
        let shared: Vec<Packed> =
            large.into_iter().map(|value| std::mem::replace(value, marker.clone())).collect();

        let whole = frame::reply(id, &outcome);
        let marker = marker.raw().bytes();
        let (mut own, mut rest) = (Vec::new(), whole.as_slice());
        while let Some(at) = rest.windows(marker.len()).position(|window| window == marker) {
            own.push(rest[..at].to_vec());
            rest = &rest[at + marker.len()..];
        }
        if own.len() != shared.len() {
            // The encoder has replaced the reply with a `too_large` error.
            return whole.into();
        }
        own.push(rest.to_vec());
        let mut reply = Self { own, shared };
        let length = (reply.parts().map(<[u8]>::len).sum::<usize>() - frame::HEADER_BYTES) as u32;
        reply.own[0][..frame::HEADER_BYTES].copy_from_slice(&length.to_be_bytes());
        reply
    }

    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let shared = self.shared.iter().map(|value| value.raw().bytes()).chain([&[][..]]);
        self.own.iter().zip(shared).flat_map(|(own, shared)| [own.as_slice(), shared])
    }
}
