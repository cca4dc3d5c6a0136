//! Properties of random values. The seeds are fixed, so a failure repeats.

use memoryd_protocol::{Digest, Packed, Raw, Request, frame};

use crate::support::{Value, body, map, request, text};

const CASES: u64 = 1000;

/// A stream of bytes that depends only on its seed.
struct Random(blake3::OutputReader);

impl Random {
    fn new(seed: u64) -> Self {
        Self(blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof())
    }

    fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.0.fill(&mut bytes);
        bytes
    }

    fn bits(&mut self) -> u64 {
        u64::from_le_bytes(self.bytes(8).try_into().unwrap())
    }

    fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }

    /// The ranges of the numbers and lengths cross the boundaries between MessagePack's encodings.
    fn value(&mut self, depth: usize) -> Value {
        match self.below(if depth == 0 { 6 } else { 10 }) {
            0 => Value::Nil,
            1 => Value::Bool(self.below(2) == 0),
            2 => Value::Int(self.bits() as i64 >> self.below(64)),
            3 => Value::Float(f64::from_bits(self.bits())),
            4 => text("é".repeat(self.below(150))),
            5 => {
                let length = self.below(300);
                Value::Binary(self.bytes(length))
            }
            6 | 7 => Value::List((0..self.below(18)).map(|_| self.value(depth - 1)).collect()),
            _ => Value::Map((0..self.below(18)).map(|_| (self.value(0), self.value(depth - 1))).collect()),
        }
    }
}

fn with_maps_reversed(value: &Value) -> Value {
    match value {
        Value::List(items) => Value::List(items.iter().map(with_maps_reversed).collect()),
        Value::Map(entries) => Value::Map(
            entries.iter().rev().map(|(key, value)| (key.clone(), with_maps_reversed(value))).collect(),
        ),
        scalar => scalar.clone(),
    }
}

fn digest(value: &Value) -> Digest {
    Digest::of(&frame::from_bytes::<Packed>(&value.to_bytes()).unwrap())
}

#[test]
fn any_value_of_a_put_is_encoded_again_byte_for_byte() {
    for seed in 0..CASES {
        let value = Random::new(seed).value(2);
        let sent = request("put", map([("value", value)]));
        let Request::Put(put) = frame::read_request(&sent).unwrap().request else { panic!("seed {seed}") };
        assert!(body(&frame::request(1, None, &put).unwrap()) == sent, "seed {seed}");
    }
}

#[test]
fn no_proper_prefix_of_a_value_is_accepted() {
    for seed in 0..CASES {
        let mut random = Random::new(seed);
        let bytes = random.value(2).to_bytes();
        assert!(Raw::parse(&bytes).is_ok(), "seed {seed}");
        assert!(Raw::parse(&bytes[..random.below(bytes.len())]).is_err(), "seed {seed}");
    }
}

#[test]
fn a_digest_ignores_the_order_of_maps_but_not_of_lists() {
    for seed in 0..CASES {
        let value = Random::new(seed).value(2);
        assert_eq!(digest(&value), digest(&with_maps_reversed(&value)), "seed {seed}");
        let first = Value::List(vec![value.clone(), text("other")]);
        let last = Value::List(vec![text("other"), value]);
        assert_ne!(digest(&first), digest(&last), "seed {seed}");
    }
}

#[test]
fn a_damaged_request_is_accepted_or_gets_a_readable_error() {
    let mut accepted = 0;
    for seed in 0..CASES {
        let mut random = Random::new(seed);
        let mut sent = request("put", map([("key", text("k")), ("value", random.value(1))]));
        let position = random.below(sent.len());
        sent[position] ^= 1 << random.below(8);
        match frame::read_request(&sent) {
            Ok(_) => accepted += 1,
            Err(error) => {
                let answer = frame::error(frame::id_of(&sent), &error);
                assert_eq!(frame::read_reply::<Packed>(body(&answer), "ok"), Ok(Err(error)), "seed {seed}");
            }
        }
    }
    assert!((CASES / 10..CASES * 9 / 10).contains(&accepted), "{accepted} were accepted");
}
