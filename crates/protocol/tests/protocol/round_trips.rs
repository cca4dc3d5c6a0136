//! What one side encodes, the other side decodes unchanged.

use memoryd_protocol::{
    Address, Batch, BatchResults, Code, Content, Delete, Deleted, Edge, Error, Found, Kind, Memory, Meta,
    Packed, Put, Request, Step, StepResult, Stored, Tier, Unset, Update, Updated, UserId, Vector, frame,
};

use crate::support::{ID, body};

fn content() -> Content {
    Content {
        text: Some("é 发票".into()),
        value: Some(Packed::new(&(1, "two", [3.5])).unwrap()),
        meta: Some(Meta::new(&std::collections::BTreeMap::from([("topic", "tax")])).unwrap()),
        vector: Some(Vector::from_f32(&[0.6, 0.8]).unwrap()),
        model: Some("model".into()),
        importance: Some(0.25),
        expires_at: Some(-1),
        ..Content::default()
    }
}

#[test]
fn a_request_keeps_its_id_user_and_arguments() {
    let mut put = Put::default();
    put.fields.content = content();
    let update = Update { unset: Some(vec![Unset::Meta]), address: Address::key("k"), ..Update::default() };
    let delete = Delete { if_version: Some(2), address: Address::id(ID), ..Delete::default() };
    let ops = vec![Step::Put(put), Step::Update(update), Step::Delete(delete)];
    let batch = Batch { ops, request_key: Some("once".into()) };
    let user: UserId = "ada".parse().unwrap();

    let call = frame::read_request(body(&frame::request(u64::MAX, Some(&user), &batch).unwrap())).unwrap();
    assert_eq!((call.id, call.user), (u64::MAX, Some(user)));
    assert!(matches!(call.request, Request::Batch(decoded) if decoded == batch));
}

#[test]
fn a_reply_keeps_every_field_of_a_memory() {
    let id = ID.parse().unwrap();
    let memory = Memory {
        id,
        key: Some("k".into()),
        tier: Tier::Session,
        session: Some("s".into()),
        collection: "c".into(),
        kind: Kind::Episodic,
        agent: Some("agent".into()),
        observed_at: 1,
        created_at: 2,
        updated_at: 3,
        edited_at: Some(3),
        version: 4,
        novelty: None,
        superseded: Some(true),
        links: Some(vec![Edge { r#type: "cites".into(), to: id }]),
        content: content(),
    };
    for found in [Found { memory: Some(memory) }, Found { memory: None }] {
        let reply = Ok(found);
        assert_eq!(frame::read_reply(body(&frame::reply(1, &reply)), "ok"), Ok(reply));
    }
}

#[test]
fn the_results_of_a_batch_keep_their_kinds() {
    let id = ID.parse().unwrap();
    let results = BatchResults {
        results: vec![
            StepResult::Stored(Stored::new(id, 1, false)),
            StepResult::Updated(Updated { id, version: 2 }),
            StepResult::Deleted(Deleted { deleted: 1 }),
        ],
    };
    assert_eq!(frame::from_bytes(&frame::to_bytes(&results)), Ok(results));
}

#[test]
fn an_error_keeps_its_code_message_and_index() {
    for &code in Code::ALL {
        for error in [Error::new(code, "why"), Error::new(code, "why").at_index(3)] {
            let frame = frame::error(Some(1), &error);
            assert_eq!(frame::read_reply::<Found>(body(&frame), "ok"), Ok(Err(error)));
        }
    }
}

#[test]
fn a_vector_keeps_its_precision() {
    for (vector, components) in [
        (Vector::from_f32(&[0.1, -2.0]), [f64::from(0.1f32), -2.0]),
        (Vector::from_f64(&[0.1, -2.0]), [0.1, -2.0]),
    ] {
        let decoded: Vector = frame::from_bytes(&frame::to_bytes(&vector.unwrap())).unwrap();
        assert_eq!(decoded.components(), components);
    }
}
