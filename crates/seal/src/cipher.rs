//! Seals one message: compresses it, and then encrypts it with a random nonce.
//!
//! ```text
//! header (the caller's) | nonce (12) | encrypted: compression (1), body | tag (16)
//! ```

use std::cell::RefCell;
use std::io::{self, Read};

use aes_gcm::aead::inout::InOutBuf;
use aes_gcm::aead::{AeadInOut, KeyInit};
use aes_gcm::{Aes256Gcm, Nonce, Tag};
use serde::Serialize;
use smallvec::SmallVec;

use crate::Error;
use crate::secret::Secret;

const PLAIN: u8 = 0;
const ZSTD: u8 = 1;
const NONCE_BYTES: usize = 12;
const TAG_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Compression {
    /// The zstd level, from 1 to 19. Level 0 turns compression off.
    pub level: i32,
    /// Records below this size are not compressed.
    pub min_size: usize,
}

impl Default for Compression {
    fn default() -> Self {
        Self { level: 3, min_size: 1024 }
    }
}

/// Encrypted bytes, which a backend may see. Only sealing creates this type.
#[derive(Debug)]
pub struct Sealed(Vec<u8>);

impl Sealed {
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

fn compress(plain: &[u8], level: i32) -> io::Result<Vec<u8>> {
    // Setting up a context costs more than compressing a small record.
    thread_local!(static CONTEXT: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default());
    CONTEXT.with_borrow_mut(|context| {
        context.set_compression_level(level)?;
        context.compress(plain)
    })
}

/// A key with its expanded form, which is zeroed when it is dropped.
#[derive(Clone)]
pub(crate) struct Cipher(Box<Aes256Gcm>);

impl Cipher {
    pub fn new(key: &Secret) -> Self {
        Self(Box::new(Aes256Gcm::new((&key.0).into())))
    }
}

/// `context` is authenticated but not stored, so the message opens only with the same context.
pub(crate) fn seal(
    cipher: &Cipher,
    header: &[u8],
    context: &[&[u8]],
    plain: &[u8],
    Compression { level, min_size }: Compression,
) -> Sealed {
    // Compression must save an eighth. Vectors hardly shrink, and every read would pay to decompress them.
    let saves_enough = |compressed: &Vec<u8>| compressed.len() <= plain.len() - plain.len() / 8;
    let compressed = (level > 0 && plain.len() >= min_size)
        .then(|| compress(plain, level).ok())
        .flatten()
        .filter(saves_enough);
    let (kind, body) = compressed.as_deref().map_or((PLAIN, plain), |compressed| (ZSTD, compressed));
    let nonce: [u8; NONCE_BYTES] = rand::random();
    let mut sealed = [header, &nonce, &[kind], body, &[0; TAG_BYTES]].concat();
    let (encrypted, tag) = sealed[header.len() + NONCE_BYTES..].split_at_mut(1 + body.len());
    let made = cipher.0.encrypt_inout_detached(
        &Nonce::from(nonce),
        &authenticated(header, context),
        encrypted.into(),
    );
    tag.copy_from_slice(&made.expect("a record is far below AES-GCM's limit of 64 GiB"));
    Sealed(sealed)
}

fn authenticated(header: &[u8], context: &[&[u8]]) -> SmallVec<[u8; 96]> {
    let mut bytes = SmallVec::from_slice(header);
    context.iter().for_each(|part| bytes.extend_from_slice(part));
    bytes
}

fn decompress(compressed: &[u8], max_bytes: usize) -> Option<Vec<u8>> {
    let decoder = zstd::Decoder::with_buffer(compressed).ok()?;
    let mut plain = Vec::new();
    decoder.take((max_bytes as u64).saturating_add(1)).read_to_end(&mut plain).ok()?;
    (plain.len() <= max_bytes).then_some(plain)
}

/// `rest` is what follows `header`. A body that decompresses to more than `max_bytes` counts as damaged.
pub(crate) fn open(
    cipher: &Cipher,
    header: &[u8],
    context: &[&[u8]],
    rest: &[u8],
    max_bytes: usize,
) -> Result<Vec<u8>, Error> {
    let (nonce, rest) = rest.split_first_chunk::<NONCE_BYTES>().ok_or(Error::Damaged)?;
    let (encrypted, tag) = rest.split_last_chunk::<TAG_BYTES>().ok_or(Error::Damaged)?;
    let mut body = encrypted.to_vec();
    let (aad, buffer) = (authenticated(header, context), InOutBuf::from(&mut body[..]));
    let opened = cipher.0.decrypt_inout_detached(&Nonce::from(*nonce), &aad, buffer, &Tag::from(*tag));
    opened.map_err(|_| Error::Damaged)?;
    match body.first() {
        Some(&PLAIN) => {
            body.remove(0);
            Ok(body)
        }
        Some(&ZSTD) => decompress(&body[1..], max_bytes).ok_or(Error::Damaged),
        _ => Err(Error::Damaged),
    }
}
