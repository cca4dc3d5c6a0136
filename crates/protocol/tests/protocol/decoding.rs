//! Decoding is strict, and its errors name the field that is wrong.

use memoryd_protocol::{Code, Counted, EARLIEST_TIME, LATEST_TIME, Request, frame, limits};

use crate::support::Value::{self, Binary, Bool, Float, Int, List, Map, Nil};
use crate::support::{ID, assert_refused, map, read, text};

/// Returns the arguments of a `put` that is valid apart from this field.
fn put_with(field: &str, value: Value) -> Value {
    map([("text", text("t")), (field, value)])
}

#[test]
fn an_unknown_repeated_or_missing_field_is_named() {
    for (op, args, message) in [
        ("put", put_with("txet", Nil), "`txet` is an unknown field"),
        ("put", put_with("text", text("again")), "`args.text` is given twice"),
        ("put", Map(vec![(Int(1), Nil)]), "`args` must have text keys"),
        ("session.prune", map([("session", text("s"))]), "`keep_last` is required"),
        ("link", map([("from", text("a")), ("to", text("b"))]), "`type` is required"),
    ] {
        assert_refused(read(op, args), Code::InvalidRequest, message);
    }
}

#[test]
fn a_value_of_another_type_is_never_converted() {
    for (field, value, message) in [
        ("key", Binary(b"k".into()), "`key` must be text, not binary"),
        ("tier", Int(0), "`tier` must be text, not an integer"),
        ("tier", text("User"), "`tier` must be one of working, session, discovery, user, not \"User\""),
        ("pinned", Int(1), "`pinned` must be true or false, not an integer"),
        ("ttl_ms", text("5"), "`ttl_ms` must be an integer, not text"),
        ("ttl_ms", Float(1.5), "`ttl_ms` must be an integer, not a float"),
        ("ttl_ms", Int(-1), "`ttl_ms` must be 0 or more"),
        ("importance", Float(f64::NAN), "`importance` must be a finite number"),
        ("meta", List(vec![]), "`meta` must be a map, not a list"),
    ] {
        assert_refused(read("put", put_with(field, value)), Code::InvalidRequest, message);
    }
}

#[test]
fn a_whole_float_is_accepted_as_an_integer() {
    let call = read("put", put_with("ttl_ms", Float(5000.0))).unwrap();
    assert!(matches!(call.request, Request::Put(put) if put.fields.ttl_ms == Some(5000)));
}

#[test]
fn nil_leaves_a_field_out_but_is_a_valid_value() {
    let call = read("put", map([("text", Nil), ("value", Nil)])).unwrap();
    let Request::Put(put) = call.request else { panic!("the request is not a put") };
    assert_eq!(put.fields.content.text, None);
    assert_eq!(put.fields.content.value.unwrap().raw().bytes(), Nil.to_bytes());

    let update = map([("key", text("k")), ("set", map([("text", Nil)]))]);
    assert_refused(read("update", update), Code::InvalidRequest, "`set.text` cannot be nil");
}

#[test]
fn an_error_in_a_batch_has_the_path_and_the_index_of_its_step() {
    let step = |args| map([("op", text("put")), ("args", args)]);
    let steps = vec![step(put_with("pinned", Bool(true))), step(put_with("pinned", Int(1)))];
    let error = read("batch", map([("ops", List(steps))])).unwrap_err();
    assert_eq!(error.message, "`ops.1.args.pinned` must be true or false, not an integer");
    assert_eq!(error.index, Some(1));
}

#[test]
fn each_limit_accepts_its_value_and_refuses_one_more() {
    fn check(op: &str, field: &str, limit: usize, value: impl Fn(usize) -> Value) {
        let args = |size| match op {
            "put" if field != "text" => put_with(field, value(size)),
            _ => map([(field, value(size))]),
        };
        assert_eq!(read(op, args(limit)).err(), None, "{field}");
        assert_refused(read(op, args(limit + 1)), Code::TooLarge, &format!("`{field}` "));
    }
    check("put", "key", limits::NAME_BYTES, |size| text("k".repeat(size)));
    check("put", "text", limits::TEXT_BYTES, |size| text("t".repeat(size)));
    check("put", "value", limits::NESTING, |depth| (0..depth).fold(Nil, |inner, _| List(vec![inner])));
    check("list", "limit", limits::PAGE_MEMORIES, |count| Int(count as i64));
    check("list", "tiers", limits::BATCH_OPERATIONS, |count| List(vec![text("user"); count]));
}

#[test]
fn the_size_limit_of_a_memory_covers_its_fields_together() {
    let put = |value_bytes| read("put", put_with("value", Binary(vec![0; value_bytes])));
    assert_eq!(put(limits::MEMORY_BYTES - 1).err(), None);
    assert_refused(put(limits::MEMORY_BYTES), Code::TooLarge, "the memory is");
}

#[test]
fn a_time_must_be_within_the_years_1_to_9999() {
    let put = |time| read("put", put_with("observed_at", Int(time)));
    for (inside, outside) in [(EARLIEST_TIME, EARLIEST_TIME - 1), (LATEST_TIME, LATEST_TIME + 1)] {
        assert_eq!(put(inside).err(), None);
        assert_refused(put(outside), Code::InvalidRequest, "`observed_at` must be milliseconds");
    }
}

#[test]
fn a_vector_must_be_finite_and_have_a_direction() {
    for (vector, message) in [
        (List(vec![]), "`vector` is empty"),
        (List(vec![Int(0), Int(0)]), "`vector` has no direction"),
        (List(vec![Float(f64::INFINITY)]), "`vector` holds NaN or an infinity"),
        (List(vec![Float(f64::MAX)]), "`vector` is so long"),
        (List(vec![text("1")]), "`vector` must hold numbers, not text"),
        (map([("f32", Binary(vec![1; 5]))]), "`vector` is 5 bytes"),
    ] {
        let args = map([("vector", vector), ("model", text("m"))]);
        assert_refused(read("put", args), Code::InvalidVector, message);
    }
}

#[test]
fn rules_that_involve_several_fields_are_checked() {
    let text_in_both =
        [("key", text("k")), ("set", map([("text", text("t"))])), ("unset", List(vec![text("text")]))];
    for (op, args, message) in [
        ("get", map([]), "`id` or `key` is required"),
        ("get", map([("id", text(ID)), ("key", text("k"))]), "`id` cannot be combined with `key`"),
        ("put", put_with("tier", text("working")), "`session` is required in the working tier"),
        ("put", put_with("vector", List(vec![Int(1)])), "`model` is required with `vector`"),
        ("update", map(text_in_both), "`text` is in both `set` and `unset`"),
        ("forget", map([("where", map([]))]), "the selection is empty"),
    ] {
        assert_refused(read(op, args), Code::InvalidRequest, message);
    }
    assert_refused(read("put", map([("text", text(" "))])), Code::UnstorableMemory, "a memory needs");
}

#[test]
fn a_reply_may_have_fields_that_this_version_does_not_know() {
    let reply = map([("count", Int(2)), ("added_later", Bool(true))]).to_bytes();
    assert_eq!(frame::from_bytes(&reply), Ok(Counted { count: 2 }));
}
