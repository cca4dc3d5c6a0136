//! Other models than the default, from a folder and from Hugging Face, and the cross-encoder.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

const SAFETENSORS_TWIN: &str = "sentence-transformers/all-MiniLM-L6-v2";
const TEXTS: [&str; 2] = ["Billing address is 12 Harbour Road", "The cat sleeps on the radiator all winter"];

fn with_settings(home: Home, settings: &str) -> Home {
    home.write("config.toml", settings);
    home
}

fn cosines(home: Home) -> Vec<f64> {
    let (_home, mut wire) = start_with_model(home);
    wire.put_all(TEXTS.map(|text| json!({"text": text})));
    wire.settle();
    let hits = wire
        .ok("recall", json!({"query": "Where should the invoices be posted?", "mode": "semantic"}))["hits"]
        .clone();
    assert_eq!(each(&hits, "text"), TEXTS);
    hits.as_array().unwrap().iter().map(|hit| hit["similarity"].as_f64().unwrap()).collect()
}

/// The default model's folder, in a cache of its own.
fn download_default() -> (Home, PathBuf) {
    let mut home = Home::online();
    home.variables.insert("HF_HUB_CACHE", home.path("models").display().to_string());
    let (home, _) = start_with_model(home);
    let snapshots = home.path("models/models--Xenova--all-MiniLM-L6-v2/snapshots");
    let folder = fs::read_dir(snapshots).unwrap().next().unwrap().unwrap().path();
    (home, folder)
}

#[test]
fn the_same_model_gives_the_same_cosines_by_name_from_a_folder_and_from_safetensors() {
    let (_cache, folder) = download_default();
    let expected = cosines(Home::online());
    // A model from a folder runs as a graph on rten, so it cross-checks the network that the other two use.
    for (home, model, tolerance) in
        [(Home::offline(), folder.to_str().unwrap(), 0.015), (Home::online(), SAFETENSORS_TWIN, 0.03)]
    {
        let found = cosines(with_settings(home, &format!("embedding.model = '{model}'")));
        assert!(
            found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < tolerance),
            "{found:?} {expected:?}"
        );
    }
}

#[test]
fn other_weights_in_the_same_folder_are_another_model_and_a_damaged_one_is_reported() {
    let mut home = with_settings(Home::offline(), "embedding.model = 'model'");
    fs::create_dir(home.path("model")).unwrap();
    assert!(home.fails(&["list"]).contains("needs tokenizer.json"));
    home.write("model/tokenizer.json", "{");
    let names = ["first", "second"].map(|weights| {
        home.write("model/model.onnx", weights);
        let mut wire = home.serve();
        wire.put(json!({"text": "still found"}));
        eventually("the damage shows", || wire.ok("info", json!({}))["model"]["state"] == "unavailable");
        let recalled = wire.ok("recall", json!({"query": "found"}));
        assert!(
            recalled["notice"].as_str().unwrap().contains("tokenizer.json")
                && recalled["hits"][0].is_object()
        );
        let name = wire.ok("info", json!({}))["model"]["name"].clone();
        home.stop();
        name
    });
    assert_ne!(names[0], names[1]);
}

#[test]
fn a_faulty_model_setting_is_named() {
    for (settings, cause) in [
        ("model = 'MiniLM'", "OWNER/NAME"),
        ("model = 'owner/../name'", "OWNER/NAME"),
        ("url = 'localhost:11434'\nmodel = 'm'", "http://"),
        ("url = 'http://name:word@localhost'\nmodel = 'm'", "password"),
        ("url = 'http://localhost'", "must name the model"),
        ("batch_size = 0", "from 1 to 2048"),
    ] {
        let message = with_settings(Home::offline(), &format!("[embedding]\n{settings}")).fails(&["serve"]);
        assert!(message.contains(cause) && !message.contains(":word"), "{message}");
    }
    let mut home = with_settings(Home::online(), "embedding.model = 'None'");
    assert!(
        home.serve().ok("recall", json!({"query": "q"}))["notice"].as_str().unwrap().contains("\"none\"")
    );
}

#[test]
fn what_the_hub_lacks_or_gets_wrong_is_reported() {
    let hub = serve_http(|asked| {
        let found =
            |tag: String| (200, vec!["X-Repo-Commit: abc".into(), format!("ETag: \"{tag}\"")], b"{}".into());
        Some(match &asked.line {
            line if line.contains("/private/") => (401, Vec::new(), Vec::new()),
            line if line.contains("tokenizer.json") => found("small".into()),
            line if line.contains("/tampered/") && line.contains("safetensors") => found("0".repeat(64)),
            _ => (404, Vec::new(), Vec::new()),
        })
    });
    for (name, cause) in [("private", "HF_TOKEN"), ("empty", "has no model"), ("tampered", "checksum")] {
        let mut home = with_settings(Home::offline(), &format!("embedding.model = 'owner/{name}'"));
        home.variables.extend([
            ("HF_HUB_OFFLINE", "0".into()),
            ("NO_PROXY", "*".into()),
            ("HF_ENDPOINT", hub.clone()),
        ]);
        let mut wire = home.serve();
        eventually(cause, || {
            wire.ok("info", json!({}))["model"]["detail"].as_str().is_some_and(|it| it.contains(cause))
        });
    }
}

#[test]
fn a_renamed_repository_is_followed_and_only_the_hub_gets_the_token() {
    let has_token = |asked: &Asked| asked.headers.contains(&"authorization: Bearer secret".into());
    let storage = serve_http(move |asked| {
        Some((if has_token(asked) { 400 } else { 200 }, Vec::new(), b"weights".into()))
    });
    let hub = serve_http(move |asked| {
        let path = asked.line.split(' ').nth(1).unwrap();
        let moved = |status, to: String, mut headers: Vec<String>| {
            headers.push(format!("Location: {to}"));
            (status, headers, Vec::new())
        };
        let commit = "X-Repo-Commit: abc".to_owned();
        Some(match path {
            _ if !has_token(asked) => (401, Vec::new(), Vec::new()),
            _ if path.starts_with("/owner/old/") => moved(307, path.replace("/old/", "/new/"), Vec::new()),
            _ if path.ends_with("tokenizer.json") => (200, vec![commit], b"{}".into()),
            _ if path.ends_with("model.safetensors") => {
                moved(302, storage.clone(), vec![commit, "X-Linked-Size: 7".into()])
            }
            _ => (404, Vec::new(), Vec::new()),
        })
    });
    let mut home = with_settings(Home::offline(), "embedding.model = 'owner/old'");
    home.variables.extend([
        ("HF_HUB_OFFLINE", "0".into()),
        ("HF_TOKEN", "secret".into()),
        ("HF_ENDPOINT", hub),
    ]);
    home.serve();
    let weights = home.path("models/models--owner--old/snapshots/abc/model.safetensors");
    eventually("the weights are downloaded", || fs::read(&weights).is_ok_and(|bytes| bytes == b"weights"));
}

#[test]
fn the_cross_encoder_favours_the_answer_over_a_text_with_more_of_the_words() {
    let texts =
        ["How many people live in Berlin was a question in the quiz", "Berlin has 3.5 million inhabitants"];
    let ask = json!({"query": "How many people live in Berlin?", "mode": "keyword", "rerank": true, "explain": true});
    let verdicts = |recalled: &Value| {
        texts.map(|text| {
            let hit = recalled["hits"]
                .as_array()
                .unwrap()
                .iter()
                .find(|hit| hit["memory"]["text"] == text)
                .unwrap();
            hit["explanation"]["rerank"].as_f64().unwrap()
        })
    };

    let (_home, mut wire) = start();
    wire.put_all(texts.map(|text| json!({"text": text})));
    let without = wire.ok("recall", &ask);
    assert!(without["notice"].as_str().unwrap().contains("not reranked") && verdicts(&without) == [0.0; 2]);
    wire.refused("recall", json!({"vector": [1], "model": "m", "rerank": true}), "invalid_request", "query");

    let mut home = with_settings(Home::online(), "embedding.model = 'none'");
    let mut wire = home.serve();
    wire.put_all(texts.map(|text| json!({"text": text})));
    eventually("the cross-encoder is downloaded", || wire.ok("recall", &ask).get("notice").is_none());
    let [echo, answer] = verdicts(&wire.ok("recall", &ask));
    assert!(answer > echo && answer > 0.3, "{echo} {answer}");
}
