//! The layout of frames, and their limits.

use memoryd_protocol::{Binary, Code, Count, Counted, Error, Request, Result, frame, limits};

use crate::support::Value::{Int, List, Nil};
use crate::support::{assert_refused, body, map, read, request, text};

#[test]
fn a_request_is_a_big_endian_length_and_a_map_without_unset_fields() {
    let expected = request("count", map([]));
    let frame = frame::request(1, None, &Count::default()).unwrap();
    assert_eq!(frame, [&[0, 0, 0, expected.len() as u8], &expected[..]].concat());
}

#[test]
fn a_reply_has_the_requests_id_and_either_ok_or_error() {
    let ok = frame::reply(7, &Ok(Counted { count: 3 }));
    assert_eq!(body(&ok), map([("id", Int(7)), ("ok", map([("count", Int(3))]))]).to_bytes());

    let error = map([("code", text("invalid_request")), ("message", text("no"))]);
    let failed = frame::reply::<Counted>(7, &Err(Error::invalid("no")));
    assert_eq!(body(&failed), map([("id", Int(7)), ("error", error.clone())]).to_bytes());
    let unread = frame::error(None, &Error::invalid("no"));
    assert_eq!(body(&unread), map([("id", Nil), ("error", error)]).to_bytes());
}

#[test]
fn a_header_may_announce_the_limit_and_no_more() {
    let limit = limits::FRAME_BYTES as u32;
    assert_eq!(frame::body_length(limit.to_be_bytes()), Ok(limits::FRAME_BYTES));
    for length in [limit + 1, u32::MAX] {
        assert_refused(frame::body_length(length.to_be_bytes()), Code::TooLarge, "the frame is");
    }
}

#[test]
fn a_reply_above_the_limit_becomes_an_error_with_the_same_id() {
    let frame = frame::reply(9, &Ok(Binary(vec![0; limits::FRAME_BYTES])));
    assert_eq!(frame::id_of(body(&frame)), Some(9));
    let answer: Result<Binary> = frame::read_reply(body(&frame), "ok").unwrap();
    assert_refused(answer, Code::TooLarge, "the frame is");
}

#[test]
fn a_body_must_be_exactly_one_map() {
    let whole = request("count", map([]));
    for length in 0..whole.len() {
        assert_refused(frame::read_request(&whole[..length]), Code::InvalidRequest, "the frame is cut short");
    }
    for (body, message) in [
        ([&whole[..], &[0]].concat(), "the frame has bytes after"),
        (List(vec![]).to_bytes(), "the frame must be a map, not a list"),
        (vec![0xa1, 0xff], "the frame holds text that is not UTF-8"),
        // This list claims four billion items.
        (vec![0xdd, 0xff, 0xff, 0xff, 0xff], "the frame is cut short"),
    ] {
        assert_refused(frame::read_request(&body), Code::InvalidRequest, message);
    }
}

#[test]
fn the_id_of_a_truncated_request_can_still_be_read() {
    let whole = request("count", map([]));
    assert_eq!(frame::id_of(&whole[..whole.len() - 3]), Some(1));
    assert_eq!(frame::id_of(&whole[..3]), None);
}

#[test]
fn missing_or_nil_arguments_mean_an_empty_map() {
    let without = map([("id", Int(1)), ("op", text("count"))]).to_bytes();
    for call in [frame::read_request(&without), read("count", Nil)] {
        assert!(matches!(call.unwrap().request, Request::Count(count) if count == Count::default()));
    }
    assert_refused(read("count", Int(1)), Code::InvalidRequest, "`args` must be a map");
}

#[test]
fn an_unknown_operation_is_unsupported_and_quoted_only_briefly() {
    assert_refused(read("fly", Nil), Code::Unsupported, "unknown `op` \"fly\"; this daemon has hello, put");
    let error = read(&"€".repeat(300), Nil).unwrap_err();
    assert_eq!(error.message.matches('€').count(), 26);
}
