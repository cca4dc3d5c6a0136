//! Starting, stopping, sockets and settings.

use std::os::unix::net::UnixListener;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_signal_finishes_the_requests_in_flight_and_exits_zero() {
    let mut home = Home::offline();
    for (round, signal) in [Signal::TERM, Signal::INT].into_iter().enumerate() {
        let (mut wire, _idle) = (home.serve(), home.connect("default"));
        assert_eq!(wire.count(json!({})), 300 * round as u64);
        (0..300).for_each(|_| assert!(wire.send("put", json!({"session": "s", "text": "t"})).is_some()));
        wire.send("settle", json!({"timeout_ms": 3_600_000}));
        let replies = std::thread::spawn(move || Vec::from_iter(std::iter::from_fn(|| wire.receive())));
        assert_eq!(home.signal(signal).code(), Some(0));
        assert_eq!(replies.join().unwrap().iter().filter(|reply| reply.get("ok").is_some()).count(), 301);
        assert!(!home.path("memoryd.sock").exists());
    }
}

#[test]
fn a_second_daemon_says_who_holds_the_store_and_leaves_the_first_alone() {
    let (home, mut wire) = start();
    let holder = format!("pid {}", wire.ok("info", json!({}))["pid"]);
    let elsewhere = home.path("other.sock").display().to_string();
    for second in [&["serve"][..], &["serve", "--socket", &elsewhere], &["serve", "--backend", "memory"]] {
        assert!(home.fails(second).contains(&holder));
    }
    assert_eq!(home.connect("default").count(json!({})), 0);
}

#[test]
fn a_stale_socket_is_cleared_and_a_live_one_or_a_file_never_is() {
    let mut home = Home::offline();
    home.write("memoryd.sock", "precious");
    assert!(home.fails(&["serve"]).contains("not a socket"));
    std::fs::remove_file(home.path("memoryd.sock")).unwrap();

    let live = UnixListener::bind(home.path("memoryd.sock")).unwrap();
    assert!(home.fails(&["serve"]).contains("another program is listening"));
    home.dial();
    drop(live);
    // Another test's child may hold the listener for the moment between its fork and its exec.
    eventually("it is stale", || std::os::unix::net::UnixStream::connect(home.path("memoryd.sock")).is_err());
    home.serve();
}

#[test]
fn fifty_commands_at_once_start_one_daemon() {
    let home = Home::offline();
    let commands: Vec<_> =
        (0..50).map(|n| home.command(&["remember", &format!("fact {n}")]).spawn().unwrap()).collect();
    commands.into_iter().for_each(|command| drop(succeeded(command.wait_with_output().unwrap())));
    assert_eq!(home.json(&["status"])["memories"], 50);
    // Every daemon that a command starts logs here, so one that lost a race would have left a message.
    let log = std::fs::read_to_string(home.path("memoryd.log")).unwrap();
    assert_eq!((log.matches("listening").count(), log.matches("memoryd: ").count()), (1, 0), "{log}");
    home.run(&["stop"]);
    assert!(home.fails(&["status"]).contains("no daemon"));
    assert_eq!(home.run(&["stop"]), "No daemon was running\n");
}

#[test]
fn the_memory_backend_writes_nothing_and_is_never_mistaken_for_sled() {
    let home = Home::offline();
    home.run(&["remember", "fleeting", "--backend", "memory"]);
    assert_eq!(each(&home.json(&["status"])["tiers"], "durability"), ["volatile"; 4]);
    assert!(home.fails(&["remember", "lasting", "--backend", "sled"]).contains("uses the memory backend"));
    home.run(&["stop"]);
    assert!(!home.path("data").exists() && !home.path("key").exists());
    assert!(!home.fails(&["serve", "--backend", "postgres://name:hunter2"]).contains("hunter2"));
}

#[test]
fn tiers_can_have_their_own_backends() {
    let mut home = Home::offline();
    home.write("config.toml", "[tiers]\nworking = \"memory\"\n");
    let mut wire = home.serve();
    let memories = [json!({"tier": "working", "session": "s", "text": "both"}), json!({"text": "both"})];
    let ids = memories.clone().map(|memory| wire.put(memory));
    wire.ok("update", json!({"id": ids[0], "set": {"author": "a"}}));
    assert_eq!(wire.recalled(json!({"query": "both"}), "id").len(), 2);
    wire.refused(
        "batch",
        json!({"ops": memories.map(|args| json!({"op": "put", "args": args}))}),
        "unsupported",
        "atomic",
    );
    assert_eq!(home.crash_and_restart().listed(json!({}), "tier"), ["user"]);
    home.stop();

    for (config, cause) in
        [("", "unsafe_memory_configuration"), ("allow_volatile = true\n", "memoryd migrate")]
    {
        home.write("config.toml", format!("{config}[tiers]\nuser = \"memory\"\n"));
        let message = home.fails(&["list"]);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let (mut home, _) = start();
    assert_eq!(home.json(&["status"])["user"], "default");
    home.write("config.toml", "\u{feff}# saved on Windows\r\n\r\nuser = \"file\"\r\n");
    assert_eq!(home.json(&["status"])["user"], "file");
    home.variables.insert("MEMORYD_USER", "variable".into());
    assert_eq!(home.json(&["status"])["user"], "variable");
    assert_eq!(home.json(&["status", "--user", "flag"])["user"], "flag");
    assert!(home.fails(&["status", "--user", ""]).contains("empty"));

    home.write("config.toml", "user = \"a\"\nbakend = \"sled\"\n");
    let message = home.fails(&["status"]);
    assert!(message.contains("config.toml: line 2") && message.contains("bakend"), "{message}");
}

#[cfg(target_os = "linux")]
#[test]
fn with_no_settings_paths_follow_xdg_and_the_key_is_outside_the_data() {
    let home = Home::offline();
    let run = |arguments: &[&str]| {
        let folders = [
            ("HOME", "home"),
            ("XDG_CONFIG_HOME", "config"),
            ("XDG_DATA_HOME", "share"),
            ("XDG_RUNTIME_DIR", "run"),
        ];
        succeeded(
            home.command(arguments)
                .env_remove("MEMORYD_HOME")
                .envs(folders.map(|(name, folder)| (name, home.path(folder))))
                .output()
                .unwrap(),
        )
    };
    run(&["remember", "fact"]);
    let found = ["config/memoryd/key", "share/memoryd/data/keyring", "run/memoryd/memoryd.sock"]
        .map(|path| home.path(path).exists());
    run(&["stop"]);
    assert_eq!(found, [true; 3]);
}

#[test]
fn status_and_stop_work_when_every_connection_is_taken() {
    allow_many_files();
    // The second limit on open files is too low for the usual limit on connections.
    for (files, connections) in [(4096, 1024), (1024, 512)] {
        let mut home = Home::offline();
        home.wrapper = vec!["sh".into(), "-c".into(), format!("ulimit -n {files} && exec \"$0\" \"$@\"")];
        let first = home.serve();
        let _clients: Vec<_> = (1..connections).map(|_| home.connect("default")).chain([first]).collect();
        assert!(home.fails(&["list"]).contains(&format!("limit of {connections} connections")));
        let mut reserved = home.dial();
        reserved.ok("hello", json!({"reserved": true}));
        reserved.refused("count", json!({}), "unavailable", "limit");
        assert!(home.run(&["status"]).contains("running for"));
        assert!(home.run(&["stop"]).contains("Stopped"));
    }
}
