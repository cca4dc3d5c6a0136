//! `doctor` names each problem, and its advice fixes it.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::service::{make_managers_refuse, managed_home};
use crate::support::*;

const NO_MODEL: &str = "embedding.model = 'none'\n";

fn findings(home: &Home, verdict: &str) -> Vec<Value> {
    let output = home.command(&["doctor", "--json"]).output().unwrap();
    let all = serde_json::from_slice::<Value>(&output.stdout).unwrap()["findings"].clone();
    assert_eq!(output.status.success(), !each(&all, "verdict").contains(&json!("fault")));
    // The hosts are those of whoever runs the tests. `setup` has tests of these checks.
    let is_of_host = |it: &Value| memoryd_hosts::Host::WORDS.iter().any(|host| it["check"] == *host);
    all.as_array().unwrap().iter().filter(|it| it["verdict"] == verdict && !is_of_host(it)).cloned().collect()
}

/// Returns the fix that `doctor` suggests.
#[track_caller]
fn suggested_fix(home: &Home, check: &str, said: &str) -> String {
    let faults = findings(home, "fault");
    let [fault] = &faults[..] else { panic!("{faults:?}") };
    assert!(fault["check"] == check && fault["detail"].as_str().unwrap().contains(said), "{fault}");
    fault["mend"].as_str().unwrap().into()
}

fn with_a_store(home: Home) -> Home {
    home.write("config.toml", NO_MODEL);
    home.run(&["remember", "kept"]);
    home.run(&["stop"]);
    home
}

#[test]
fn a_healthy_machine_passes_every_check_and_is_left_as_it_was() {
    let (mut home, _) = start_with_model(Home::online());
    let passed = |home: &Home| each(&json!(findings(home, "ok")), "check");
    let checks = [
        "settings",
        "socket",
        "permissions",
        "disk",
        "key",
        "backends",
        "model",
        "service",
        "records",
        "alerts",
    ];
    assert_eq!(passed(&home), checks);
    home.stop();
    assert_eq!(passed(&home), checks[..8]);
    let fresh = Home::online();
    assert_eq!(passed(&fresh), checks[..8]);
    assert_eq!(fs::read_dir(fresh.path("")).unwrap().count(), 0);
}

#[test]
fn it_finds_what_keeps_the_daemon_from_starting() {
    let (home, taken) = (with_a_store(Home::offline()), TcpListener::bind("127.0.0.1:0").unwrap());
    let other_key = fs::read_to_string(with_a_store(Home::offline()).path("key")).unwrap();
    let config = |more: &str| format!("{NO_MODEL}{more}");
    for (file, contents, check, said) in [
        ("config.toml", config("memory_limt_mb = 1"), "settings", "line 2"),
        ("config.toml", config(&format!("socket = '{}'", "s".repeat(120))), "socket", "too long"),
        ("config.toml", config("socket = 'key'"), "socket", "not a socket"),
        ("config.toml", config("key_file = 'elsewhere'"), "key", "is missing"),
        ("config.toml", config("key_command = 'exit 1'"), "key", "`key_command`"),
        ("config.toml", config("backend = 'sqlite'"), "backends", "migrate"),
        (
            "config.toml",
            config(&format!("metrics.listen = '{}'", taken.local_addr().unwrap())),
            "metrics",
            "in use",
        ),
        ("config.toml", "embedding.model = './nowhere'".into(), "model", "has no model"),
        ("key", other_key, "key", "does not open the store"),
        ("data/keyring", "junk".into(), "backends", "damaged"),
    ] {
        let sound = fs::read(home.path(file)).unwrap();
        home.write(file, contents);
        assert!(!suggested_fix(&home, check, said).is_empty());
        home.fails(&["serve", "--daemonize"]);
        home.write(file, sound);
    }
    assert!(home.run(&["list"]).contains("kept"));
}

#[test]
fn its_command_fixes_permissions() {
    let home = with_a_store(Home::offline());
    for name in ["key", "data", "config.toml"] {
        fs::set_permissions(home.path(name), fs::Permissions::from_mode(0o777)).unwrap();
        let fix = suggested_fix(&home, "permissions", name);
        succeeded(Command::new("sh").args(["-c", &fix]).output().unwrap());
    }
    assert!(home.run(&["doctor"]).contains("this OS user's alone"));
}

#[test]
fn it_finds_what_a_running_daemon_hides() {
    let (mut home, _wire) = start();
    suggested_fix(&home, "model", "HF_HUB_OFFLINE");
    home.stop();
    home.write("config.toml", format!("{NO_MODEL}require_token = true"));
    home.serve();
    assert_eq!(findings(&home, "fault"), [] as [Value; 0]);
    home.stop();

    home.write("config.toml", NO_MODEL);
    home.serve();
    fs::rename(home.path("key"), home.path("copy")).unwrap();
    assert!(suggested_fix(&home, "key", "is missing").contains("key rotate"));
    fs::rename(home.path("copy"), home.path("key")).unwrap();
    rustix::process::kill_process(home.pid(), rustix::process::Signal::STOP).unwrap();
    assert!(suggested_fix(&home, "socket", "does not answer").contains(&format!("kill {}", home.pid())));
}

#[test]
fn it_checks_the_service() {
    for manager in ["systemd", "launchd"] {
        let mut home = with_a_store(managed_home());
        let installed = home.json(&["service", "install", "--manager", manager]);
        assert!(home.run(&["doctor"]).contains("installed and enabled"));
        home.variables.insert("MEMORYD_SOCKET", home.place("another.sock"));
        suggested_fix(&home, "service", "commands use");
        home.variables.remove("MEMORYD_SOCKET");
        make_managers_refuse(&home);
        suggested_fix(&home, "service", "not enabled");
        let file = installed["files"][0].as_str().unwrap();
        fs::write(file, fs::read_to_string(file).unwrap().replace(&binary(), &home.place("moved"))).unwrap();
        assert!(suggested_fix(&home, "service", "moved").contains("service install"));
    }
}
