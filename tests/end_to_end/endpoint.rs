//! Embedding through an OpenAI-compatible server.

use std::sync::{Arc, Mutex, RwLock, mpsc};

use crate::support::*;

const TOPICS: [[&str; 2]; 3] = [["invoice", "billing"], ["cat", "pet"], ["ferry", "boat"]];

#[derive(Default)]
struct Script {
    /// The answer that replaces the vectors. `Some(None)` means no answer at all.
    fault: Option<Option<Answer>>,
    /// How many of the next requests with real texts fail.
    flaky_failures: usize,
    /// The model, the inputs and the headers of each request.
    seen: Vec<(String, Vec<String>, Vec<String>)>,
}

/// Each model maps the topics to different axes. The server rejects long or poisoned texts, and reverses the
/// order.
fn embeddings(model: &str, inputs: &[String]) -> Answer {
    if model == "unknown"
        || inputs.iter().any(|text| {
            text.contains("poison") || text.len() > 1100 || (model == "short" && text.len() > 400)
        })
    {
        return (400, Vec::new(), format!("cannot take {inputs:?}").into());
    }
    if inputs.iter().any(|text| text.contains("crash")) {
        return (500, Vec::new(), Vec::new());
    }
    if inputs.iter().any(|text| text.contains("not a number")) {
        return (200, Vec::new(), br#"{"data": [{"embedding": [null]}]}"#.into());
    }
    let item = |(index, text): (usize, &String)| {
        let mut vector =
            TOPICS.map(|words| if words.iter().any(|word| text.contains(word)) { 2.0 } else { 0.01 });
        vector.rotate_left(usize::from(model == "second"));
        json!({"index": index, "embedding": vector})
    };
    (
        200,
        Vec::new(),
        json!({"data": inputs.iter().enumerate().rev().map(item).collect::<Vec<_>>()}).to_string().into(),
    )
}

struct Rig {
    home: Home,
    url: String,
    script: Arc<Mutex<Script>>,
}

impl Rig {
    fn new() -> Self {
        let script = Arc::new(Mutex::new(Script::default()));
        let shared = Arc::clone(&script);
        let url = serve_http(move |asked| {
            assert!(asked.line.starts_with("POST /v1/embeddings "));
            let request: Value = serde_json::from_slice(&asked.body).unwrap();
            let inputs: Vec<String> = serde_json::from_value(request["input"].clone()).unwrap();
            let (model, mut script) = (request["model"].as_str().unwrap(), shared.lock().unwrap());
            script.seen.push((model.into(), inputs.clone(), asked.headers.clone()));
            if inputs.iter().any(|text| text.contains("hang")) {
                return None;
            }
            if inputs != ["hello"] && script.flaky_failures > 0 {
                script.flaky_failures -= 1;
                return Some((500, Vec::new(), Vec::new()));
            }
            script.fault.clone().unwrap_or_else(|| Some(embeddings(model, &inputs)))
        });
        Self { home: Home::offline(), url, script }
    }

    fn serve(&mut self, model: &str, more: &str) -> Wire {
        self.home.write(
            "config.toml",
            format!("[embedding]\nurl = '{}/v1/'\nmodel = '{model}'\n{more}", self.url),
        );
        self.home.serve()
    }

    fn fail_with(&self, fault: Option<Option<Answer>>) {
        self.script.lock().unwrap().fault = fault;
    }

    fn inputs(&self) -> Vec<Vec<String>> {
        self.script.lock().unwrap().seen.iter().map(|(_, inputs, _)| inputs.clone()).collect()
    }
}

fn facts() -> [Value; 3] {
    ["billing goes to Harbour Road", "the cat sleeps", "the ferry is late"].map(|text| json!({"text": text}))
}

fn nearest(wire: &mut Wire, query: &str) -> Value {
    wire.recalled(json!({"query": query, "mode": "semantic"}), "text")[0].clone()
}

fn model_detail(wire: &mut Wire) -> String {
    wire.ok("info", json!({}))["model"]["detail"].as_str().unwrap_or_default().into()
}

#[test]
fn texts_go_in_batches_with_the_key_and_their_prefix() {
    let mut rig = Rig::new();
    rig.home.write("api-key", "\u{feff}s3cret\r\n");
    let more = "batch_size = 16\napi_key_file = 'api-key'\nquery_prefix = 'q: '\ndocument_prefix = 'd: '";
    let mut wire = rig.serve("first", more);
    wire.put_all((0..97).map(|n| json!({"text": format!("note {n}")})).chain(facts()));
    wire.settle();
    assert_eq!(nearest(&mut wire, "my pet"), "the cat sleeps");

    let mut inputs = rig.inputs();
    assert_eq!(inputs.pop().unwrap(), ["q: my pet"]);
    assert_eq!((inputs.concat().len(), inputs.iter().map(Vec::len).max()), (100, Some(16)));
    assert!(inputs.len() <= 8 && inputs.concat().iter().all(|text| text.starts_with("d: ")));
    let key = "authorization: Bearer s3cret".to_owned();
    assert!(rig.script.lock().unwrap().seen.iter().all(|(_, _, headers)| headers.contains(&key)));
    assert!(!(rig.home.log() + &rig.home.run(&["config"]) + &rig.home.run(&["status"])).contains("s3cret"));
}

#[test]
fn through_any_outage_recall_goes_by_keyword_and_embedding_then_catches_up() {
    let quoting = |status| Some((status, Vec::new(), b"billing".into()));
    let one_short = Some((200, Vec::new(), br#"{"data": []}"#.into()));
    for (fault, cause) in [
        (quoting(429), "429"),
        (quoting(500), "500"),
        (quoting(503), "503"),
        (quoting(401), "API key"),
        (quoting(400), "model's name"),
        (quoting(200), "one vector for each text"),
        (one_short, "one vector for each text"),
        (None, "no answer"),
    ] {
        let mut rig = Rig::new();
        let mut wire = rig.serve("first", "timeout = '1s'");
        wire.put(json!({"text": "a boat"}));
        wire.settle();
        rig.fail_with(Some(fault));
        wire.put_all(facts());
        eventually(cause, || model_detail(&mut wire).contains(cause));
        let recalled = wire.ok("recall", json!({"query": "harbour"}));
        assert_eq!(each(&recalled["hits"], "text"), [facts()[0]["text"].clone()]);
        assert_eq!((&recalled["mode"], &recalled["unembedded"]), (&json!("keyword"), &json!(3)));
        assert!(recalled["notice"].as_str().unwrap().contains(cause));

        rig.fail_with(None);
        wire.settle();
        assert_eq!(nearest(&mut wire, "invoice"), facts()[0]["text"]);
        assert!(!rig.home.log().contains("billing"));
    }
}

#[test]
fn a_server_that_asks_for_a_pause_is_left_alone() {
    let mut rig = Rig::new();
    rig.fail_with(Some(Some((429, vec!["Retry-After: 500".into()], Vec::new()))));
    let mut wire = rig.serve("first", "");
    wire.put(&facts()[0]);
    eventually("the pause is logged", || rig.home.log().contains("retry_in=499."));
    wire.put_all(facts());
    assert_eq!(wire.ok("recall", json!({"query": "ferry"}))["mode"], "keyword");
    assert_eq!(rig.inputs().len(), 1);
}

#[test]
fn a_text_that_the_server_refuses_holds_up_no_other() {
    let mut rig = Rig::new();
    let mut wire = rig.serve("short", "");
    let wordy = format!("a boat {}", "and so on ".repeat(80));
    let poisons = (0..70).map(|n| json!({"text": format!("poison {n}")}));
    wire.put_all(facts().into_iter().take(2).chain([json!({"text": wordy})]).chain(poisons));
    wire.settle();
    assert_eq!(
        [nearest(&mut wire, "invoice"), nearest(&mut wire, "ferry")],
        [facts()[0]["text"].clone(), json!(wordy)]
    );
    let recalled = wire.ok("recall", json!({"query": "poison 7"}));
    assert_eq!(
        (&recalled["hits"][0]["memory"]["text"], &recalled["mode"]),
        (&json!("poison 7"), &json!("keyword"))
    );
    assert!(rig.home.log().contains("refuses a text") && !rig.home.log().contains("poison"));
}

#[test]
fn a_text_on_which_the_server_fails_holds_up_no_other() {
    let mut rig = Rig::new();
    let mut wire = rig.serve("first", "timeout = '1s'");
    wire.put_all(
        ["crash", "not a number", "hang"].map(|text| json!({"text": text})).into_iter().chain(facts()),
    );
    wire.settle();
    assert_eq!(wire.ok("recall", json!({"query": "crash"}))["hits"][0]["memory"]["text"], "crash");
    assert_eq!(nearest(&mut wire, "invoice"), facts()[0]["text"]);
    assert_eq!(rig.home.log().matches("refuses a text").count(), 3);
}

#[test]
fn a_text_is_not_blamed_for_a_transient_failure() {
    let mut rig = Rig::new();
    rig.script.lock().unwrap().flaky_failures = 2;
    let mut wire = rig.serve("first", "");
    wire.put(&facts()[1]);
    wire.settle();
    assert_eq!(nearest(&mut wire, "pet"), "the cat sleeps");
}

#[test]
fn a_long_text_is_sent_in_pieces() {
    let mut rig = Rig::new();
    let mut wire = rig.serve("first", "");
    wire.put_all([
        json!({"key": "long", "text": format!("{} a cat", "日本語 and so on ".repeat(5000))}),
        facts()[0].clone(),
    ]);
    wire.settle();
    assert_eq!(wire.recalled(json!({"query": "pet", "mode": "semantic"}), "key")[0], "long");
}

#[test]
fn after_a_change_of_model_old_vectors_are_never_compared_and_all_are_made_again() {
    let mut rig = Rig::new();
    let mut wire = rig.serve("first", "");
    // There are enough memories for the index to write a snapshot.
    wire.put_all((0..1200).map(|n| json!({"text": format!("note {n}")})).chain(facts()));
    let mut idle = rig.home.connect("idle");
    idle.put(json!({"text": "an idle user's boat"}));
    [&mut wire, &mut idle].into_iter().for_each(Wire::settle);
    rig.home.stop();

    rig.fail_with(Some(Some((503, Vec::new(), Vec::new()))));
    let mut wire = rig.serve("second", "");
    let recalled = wire.ok("recall", json!({"query": "cat"}));
    assert_eq!(each(&recalled["hits"], "text"), ["the cat sleeps"]);
    assert_eq!((&recalled["hits"][0]["similarity"], &recalled["unembedded"]), (&Value::Null, &json!(1203)));

    rig.fail_with(None);
    wire.settle();
    assert_eq!(nearest(&mut wire, "pet"), "the cat sleeps");
    eventually("a user who has not asked is embedded too", || {
        let seen = &rig.script.lock().unwrap().seen;
        seen.iter()
            .rev()
            .take_while(|(model, ..)| model == "second")
            .any(|(_, inputs, _)| inputs[0].contains("idle"))
    });
    rig.home.connect("idle").settle();
    let requests = rig.inputs().len();
    let mut wire = rig.home.crash_and_restart();
    assert_eq!((nearest(&mut wire, "boat"), rig.inputs().len()), (json!("the ferry is late"), requests + 1));
    assert_eq!(wire.ok("verify", json!({}))["damage"], json!([]));
}

#[test]
fn recalls_and_contexts_that_wait_for_the_endpoint_hold_up_no_other_request() {
    let gate = Arc::new(RwLock::new(()));
    let (arrived, arrivals) = mpsc::channel();
    let shared = Arc::clone(&gate);
    let url = serve_http(move |asked| {
        let request: Value = serde_json::from_slice(&asked.body).unwrap();
        let inputs: Vec<String> = serde_json::from_value(request["input"].clone()).unwrap();
        if inputs == ["my pet"] {
            arrived.send(()).ok();
            drop(shared.read());
        }
        Some(embeddings("first", &inputs))
    });
    let mut rig = Rig { home: Home::offline(), url, script: Arc::default() };
    let mut wire = rig.serve("first", "");
    wire.put(json!({"key": "cat", "text": "the cat sleeps"}));
    wire.settle();

    let closed = gate.write().unwrap();
    let ask = |op| {
        let mut waiting = rig.home.connect("default");
        waiting.send(op, json!({"query": "my pet"})).unwrap();
        waiting
    };
    // The first connections have threads of their own, and the others share the daemon's.
    let waiting: Vec<Wire> = ["recall", "context"].repeat(40).into_iter().map(ask).collect();
    assert_eq!(arrivals.iter().take(16).count(), 16);
    let mut other = rig.home.connect("default");
    assert_eq!(other.get(json!({"key": "cat"}))["text"], "the cat sleeps");
    assert_eq!(other.recalled(json!({"query": "cat", "mode": "keyword"}), "key"), ["cat"]);
    other.put(json!({"key": "late", "value": 1}));
    drop(closed);

    // Had those requests waited for the queries to time out, these would be answered by keyword, with nothing.
    for mut waiting in waiting {
        let reply = waiting.receive().unwrap().to_string();
        assert!(reply.contains("the cat sleeps"), "{reply}");
    }
}
