//! The ids of memories and of users.

use memoryd_protocol::{Code, Id, UserId};

use crate::support::Value::List;
use crate::support::{ID, assert_refused, map, read, text};

const NOW: i64 = 1_700_000_000_000;

#[test]
fn ids_rise_in_value_and_in_text_whatever_the_clock_does() {
    let mut last = Id::default();
    for now in [NOW, NOW, NOW + 1, NOW - 1000, 0, -5, NOW + 2] {
        for random in [u128::MAX, 0, 12_345] {
            let next = last.next(now, random);
            assert!(next > last && next.to_string() > last.to_string(), "{next} after {last}");
            last = next;
        }
    }
}

#[test]
fn an_id_starts_with_its_time() {
    assert_eq!(Id::default().next(NOW, u128::MAX).to_bytes()[..6], NOW.to_be_bytes()[2..]);
}

#[test]
fn an_id_survives_its_text_and_its_bytes() {
    let id: Id = ID.parse().unwrap();
    assert_eq!(id.to_string(), ID);
    assert_eq!(Id::from_bytes(id.to_bytes()), id);
}

#[test]
fn text_that_is_not_a_128_bit_ulid_is_refused() {
    let overflowing = format!("8{}", &ID[1..]);
    for text in ["", "my-key", &ID[1..], &format!("{ID}0"), &ID.replace('M', "U"), &overflowing] {
        assert_refused(text.parse::<Id>(), Code::InvalidRequest, "is not an id");
    }
}

#[test]
fn an_import_refuses_an_id_that_leaves_no_room_for_later_ones() {
    let import = |id: &str| {
        read("import", map([("memories", List(vec![map([("id", text(id)), ("text", text("t"))])]))]))
    };
    assert_eq!(import(ID).err(), None);
    let highest = Id::from_bytes([u8::MAX; 16]).to_string();
    assert_refused(import(&highest), Code::InvalidRequest, "`memories.0.id` is not an id");
}

#[test]
fn a_users_name_must_not_be_empty() {
    assert_eq!("a".parse::<UserId>().unwrap().as_str(), "a");
    assert_refused(
        read("hello", map([("user", text(""))])),
        Code::InvalidRequest,
        "`user` must not be empty",
    );
}
