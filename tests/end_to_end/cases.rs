//! The cases that all three clients run, through the Rust client.

use std::collections::HashMap;

use memoryd_client::{Client, Error};
use memoryd_protocol::{self as protocol, Hello, Request, frame};

use crate::support::*;

fn cases() -> serde_json::Map<String, Value> {
    serde_json::from_str(include_str!("../../clients/cases.json")).unwrap()
}

fn native(given: &Value, ids: &HashMap<String, Pack>) -> Pack {
    let floats = |numbers: &Value| serde_json::from_value::<Vec<f64>>(numbers.clone()).unwrap().into_iter();
    match given {
        Value::Object(fields) => match fields.iter().next().map(|(name, inner)| (name.as_str(), inner)) {
            Some(("$hex", digits)) => hex::decode(digits.as_str().unwrap()).unwrap().into(),
            Some(("$int", digits)) => pack(digits.as_str().unwrap().parse::<Value>().unwrap()),
            Some(("$time", ms)) => pack(ms),
            Some(("$f32", it)) => {
                map([("f32", floats(it).flat_map(|x| (x as f32).to_le_bytes()).collect::<Vec<_>>().into())])
            }
            Some(("$f64", it)) => {
                map([("f64", floats(it).flat_map(f64::to_le_bytes).collect::<Vec<_>>().into())])
            }
            _ => Pack::Map(
                fields.iter().map(|(name, inner)| (name.as_str().into(), native(inner, ids))).collect(),
            ),
        },
        Value::Array(items) => Pack::Array(items.iter().map(|item| native(item, ids)).collect()),
        other => other.as_str().and_then(|text| ids.get(text)).cloned().unwrap_or_else(|| pack(other)),
    }
}

fn has(actual: &Pack, expected: &Pack) -> bool {
    match (actual, expected) {
        (Pack::Map(_), Pack::Map(wanted)) => {
            wanted.iter().all(|(name, it)| has(&actual[name.as_str().unwrap()], it))
        }
        (Pack::Array(items), Pack::Array(wanted)) => {
            items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, it)| has(item, it))
        }
        _ => actual == expected,
    }
}

macro_rules! by_name {
    ($($(#[$doc:meta])* $name:literal $method:ident($arguments:ident) -> $reply:ident;)*) => {
        async fn call(client: &Client, op: &str, arguments: &[u8]) -> Result<Vec<u8>, Error> {
            match op {
                $($name => Ok(frame::to_bytes(&client.call(&frame::from_bytes::<protocol::$arguments>(arguments)?).await?)),)*
                _ => panic!("{op}"),
            }
        }
    };
}
protocol::for_each_operation!(by_name);

#[tokio::test]
async fn the_rust_client_passes_the_shared_cases() {
    for (name, steps) in cases() {
        let ((home, _wire), mut ids) = (start(), HashMap::new());
        let client = Client::connect(&home.path("memoryd.sock"), Hello::default()).await.unwrap();
        for step in steps.as_array().unwrap() {
            let arguments = frame::to_bytes(&native(&step["args"], &ids));
            match call(&client, step["op"].as_str().unwrap(), &arguments).await {
                Err(Error::Refused(error)) => {
                    assert_eq!(
                        json!([error.code, error.index]),
                        json!([step["error"], step["index"]]),
                        "{name}: {error}"
                    );
                }
                reply => {
                    let reply = rmpv::decode::read_value(&mut &*reply.unwrap()).unwrap();
                    assert!(has(&reply, &native(&step["ok"], &ids)), "{name}: {step} gave {reply}");
                    ids.extend(step["keep"].as_str().map(|name| (format!("${name}"), reply["id"].clone())));
                }
            }
        }
    }
}

#[test]
fn the_shared_cases_have_every_operation_that_is_one_call() {
    let used: Vec<_> = cases().values().flat_map(|steps| each(steps, "op")).collect();
    let missing: Vec<_> =
        Request::NAMES.iter().copied().filter(|name| !used.contains(&json!(name))).collect();
    let tested_by_each_client = [
        "hello",
        "watch",
        "unwatch",
        "backup.begin",
        "backup.read",
        "backup.confirm",
        "restore.begin",
        "backup.write",
        "stop",
    ];
    assert_eq!(missing, tested_by_each_client);
}
