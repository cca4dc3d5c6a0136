//! Users are isolated, other OS users are kept out, and nothing can be read without the key.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn users_with_similar_names_are_isolated() {
    let (home, _) = start();
    let names = ["acme", "acme-corp", "a_b", "a-b", "ACME", "acme/", "acme\0"];
    let mut wires = names.map(|name| home.connect(name));
    let memory = |name: &str| json!({"key": "k", "text": "shared words", "value": name, "vector": [1], "model": name, "request_key": "r"});
    let ids: Vec<_> = wires.iter_mut().zip(names).map(|(wire, name)| wire.put(memory(name))).collect();
    for (position, (wire, name)) in wires.iter_mut().zip(names).enumerate() {
        let foreign = &ids[(position + 1) % names.len()];
        assert_eq!(wire.get(json!({"id": foreign})), Value::Null);
        wire.refused("update", json!({"id": foreign, "set": {"text": "mine"}}), "not_found", "");
        assert_eq!(wire.ok("delete", json!({"id": foreign}))["deleted"], 0);
        assert_eq!(wire.ok("forget", json!({"where": {"id": foreign}}))["deleted"], 0);
        assert_eq!(wire.get(json!({"key": "k"}))["value"], name);
        assert_eq!(wire.listed(json!({}), "value"), [name]);
        assert_eq!(wire.recalled(json!({"query": "shared", "vector": [1], "model": name}), "value"), [name]);
        assert_eq!((wire.count(json!({})), &wire.ok("info", json!({}))["memories"]), (1, &json!(1)));
    }

    let [first, second, ..] = &mut wires;
    let before = first.ok("recall", json!({"query": "shared secret"}));
    second.put_all((0..50).map(|n| json!({"text": format!("secret {n}")})));
    assert_eq!(first.ok("recall", json!({"query": "shared secret"})), before);
    let as_second = first.exchange(&frame_of(json!({"id": 1, "op": "count", "user": names[1]})));
    assert_eq!((&as_second["ok"]["count"], first.count(json!({}))), (&json!(51), 1));
}

#[test]
fn nothing_that_a_user_gave_is_readable_in_the_data_folder_or_the_log() {
    let (mut home, _) = start();
    let mut wire = home.dial();
    wire.ok("hello", json!({"user": "SECRET-user", "agent": "SECRET-agent"}));
    let vector: Vec<u8> = [0.123f32, 0.456, 0.789].into_iter().flat_map(f32::to_le_bytes).collect();
    for field in ["key", "session", "collection", "author", "category", "request_key", "text"] {
        wire.put(json!({"value": "SECRET ".repeat(30_000), "meta": {"SECRET": field}, field: "SECRET"}));
    }
    wire.put(map([("vector", map([("f32", vector.clone().into())])), ("model", "SECRET".into())]));
    wire.call("recall", json!({"query": "SECRET", "SECRET": 1}));

    let while_running = home.data();
    home.stop();
    for (path, bytes) in
        while_running.into_iter().chain(home.data()).chain([("log".into(), home.log().into_bytes())])
    {
        assert!(!path.to_string_lossy().contains("SECRET"));
        for plain in [b"SECRET".as_slice(), b"secret", &vector] {
            assert!(!bytes.windows(plain.len()).any(|window| window == plain), "{}", path.display());
        }
    }
}

#[test]
fn a_wrong_or_missing_key_stops_the_start_and_changes_nothing() {
    let (mut home, mut wire) = start();
    wire.put(json!({"text": "kept"}));
    home.signal(rustix::process::Signal::KILL);
    let (key, data) = (fs::read(home.path("key")).unwrap(), home.data());

    let another = format!("memoryd-key-1:{}\n", "ab".repeat(32));
    for (contents, cause) in
        [(None, "is missing"), (Some(another.as_str()), "does not open"), (Some("junk"), "cannot be read")]
    {
        match contents {
            Some(contents) => drop(home.write("key", contents)),
            None => fs::remove_file(home.path("key")).unwrap(),
        }
        for command in ["serve", "list"] {
            let message = home.fails(&[command]);
            assert!(message.contains(cause) && message.contains("restore that file"), "{message}");
        }
        assert_eq!(fs::read_to_string(home.path("key")).ok().as_deref(), contents);
        assert!(home.data() == data);
    }
    home.write("key", key);
    assert_eq!(home.serve().listed(json!({}), "text"), ["kept"]);
}

#[test]
fn the_socket_key_and_data_are_closed_to_other_os_users() {
    let mut home = Home::offline();
    fs::set_permissions(home.path(""), fs::Permissions::from_mode(0o755)).unwrap();
    home.serve();
    for (name, mode) in [("", 0o700), ("memoryd.sock", 0o600), ("key", 0o600), ("data", 0o700)] {
        assert_eq!(home.path(name).metadata().unwrap().permissions().mode() & 0o777, mode, "{name}");
    }
}

#[cfg(target_os = "linux")]
mod as_root {
    use std::io::Read;
    use std::os::unix::net::UnixListener;

    use super::*;

    /// On Linux a thread has credentials of its own, and a socket keeps those of the thread that made it.
    fn as_another_user<T: Send>(home: &Home, act: impl FnOnce() -> T + Send) -> T {
        fs::set_permissions(home.path(""), fs::Permissions::from_mode(0o777)).unwrap();
        let act = || {
            rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(65_534)).unwrap();
            act()
        };
        std::thread::scope(|scope| scope.spawn(act).join().unwrap())
    }

    #[test]
    #[ignore = "needs root, to act as a second OS user"]
    fn a_client_sends_nothing_to_another_os_users_socket() {
        let home = Home::offline();
        let listener = as_another_user(&home, || UnixListener::bind(home.path("memoryd.sock")).unwrap());
        assert!(home.fails(&["remember", "private"]).contains("another OS user"));
        assert_eq!(listener.accept().unwrap().0.read_to_end(&mut Vec::new()).unwrap(), 0);
    }

    #[test]
    #[ignore = "needs root, to act as a second OS user"]
    fn the_daemon_refuses_another_os_user_even_through_an_open_socket() {
        let (home, _) = start();
        fs::set_permissions(home.path("memoryd.sock"), fs::Permissions::from_mode(0o777)).unwrap();
        as_another_user(&home, || home.dial()).refused("hello", json!({}), "unauthorized", "OS user");
    }
}
