//! Shells, MCP hosts and cron reach one daemon and one store, whatever variables each has.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const DESKTOP: Variables = &[("XDG_RUNTIME_DIR", "run")];
const MOVED: Variables =
    &[("XDG_RUNTIME_DIR", "run"), ("XDG_DATA_HOME", "share"), ("XDG_CONFIG_HOME", "config")];
const RUNTIME_SOCKET: &str = "run/memoryd/memoryd.sock";
const HOME_SOCKET: &str = "home/.local/share/memoryd/memoryd.sock";

fn stores(station: &Workstation) -> usize {
    ["home/.local/share", "share"]
        .iter()
        .filter(|base| station.path(base).join("memoryd/data").exists())
        .count()
}

fn pid(station: &Workstation) -> Pid {
    Pid::from_raw(station.status(BARE)["pid"].as_i64().unwrap() as i32).unwrap()
}

#[test]
fn a_shell_and_a_host_share_one_store_whichever_starts_the_daemon() {
    let named_socket: Variables = &[("MEMORYD_SOCKET", "run/named.sock")];
    for shell in [DESKTOP, MOVED, &MOVED[1..2], &MOVED[2..], named_socket] {
        for shell_is_first in [true, false] {
            let station = Workstation::new();
            let mut host = station.mcp(&[]);
            if shell_is_first {
                station.run(shell, &["start"]);
            }
            host.call("remember", json!({"text": "the ferry is blue"})).unwrap();
            station.run(shell, &["remember", "the ferry is late"]);
            assert_eq!(station.status(shell)["pid"], station.status(BARE)["pid"]);

            // Either of them can start the next daemon, and so finds the key too.
            assert!(station.run(shell, &["stop"]).contains("Stopped"));
            assert_eq!(
                host.call("recall", json!({"query": "ferry"})).unwrap().matches("ferry is").count(),
                2
            );
            station.run(BARE, &["stop"]);
            assert_eq!(station.run(shell, &["list"]).matches("ferry is").count(), 2);
            assert_eq!(stores(&station), 1, "{shell:?}");
        }
    }
}

#[test]
fn a_shell_and_cron_that_start_at_once_make_one_store() {
    let station = Workstation::new();
    let start = |n: usize| {
        let mut command = station.program(binary(), [BARE, MOVED][n % 2]);
        command.args(["remember", &format!("fact {n}")]).stdout(std::process::Stdio::null()).spawn().unwrap()
    };
    for mut command in Vec::from_iter((0..12).map(start)) {
        assert!(command.wait().unwrap().success());
    }
    assert_eq!((&station.status(MOVED)["memories"], stores(&station)), (&json!(12), 1));
}

#[test]
fn each_documented_socket_path_leads_to_the_daemon() {
    for first in [BARE, MOVED] {
        let station = Workstation::new();
        station.run(first, &["start"]);
        station.run(MOVED, &["remember", "fact"]);
        for socket in [RUNTIME_SOCKET, HOME_SOCKET, "share/memoryd/memoryd.sock"] {
            assert_eq!(station.dial(socket).unwrap().count(json!({})), 1);
        }
        // A client that has worked out the runtime path passes it when it starts the daemon.
        station.run(BARE, &["stop"]);
        station.run(&[DESKTOP[0], ("MEMORYD_SOCKET", RUNTIME_SOCKET)], &["start"]);
        assert!(station.dial(RUNTIME_SOCKET).is_some() && station.dial(HOME_SOCKET).is_some());
    }
}

#[test]
fn settings_that_a_shell_names_later_reach_hosts_and_the_running_daemon() {
    let station = Workstation::new();
    station.run(BARE, &["remember", "fact"]);
    station.write("config/memoryd/config.toml", "user = 'work'\nmemory_limit_mb = 300");
    station.run(MOVED, &["remember", "for work"]);
    assert!(station.mcp(&[]).call("recall", json!({"query": "work"})).unwrap().contains("for work"));
    let limit = || station.status(BARE)["stats"]["ram"]["limit_mb"].clone();
    eventually("the daemon reads the moved file", || limit() == 300);
    station.write("config/memoryd/config.toml", "memory_limit_mb = 400");
    eventually("the daemon watches the moved file", || limit() == 400);
}

#[test]
fn after_a_logout_or_the_removal_of_its_socket_the_daemon_is_still_reached() {
    let named_socket: Variables = &[("MEMORYD_SOCKET", "run/own/named.sock")];
    for (shell, socket) in [(DESKTOP, RUNTIME_SOCKET), (named_socket, "run/own/named.sock")] {
        let station = Workstation::new();
        station.run(shell, &["remember", "fact"]);
        let daemon = pid(&station);
        fs::remove_dir_all(station.path(socket).parent().unwrap()).unwrap();
        assert!(station.run(BARE, &["list"]).contains("fact"));
        eventually("the socket is back, with no command run", || station.dial(socket).is_some());

        fs::remove_file(station.path(HOME_SOCKET)).unwrap();
        assert_eq!(pid(&station), daemon);
        for socket in [socket, HOME_SOCKET] {
            fs::remove_file(station.path(socket)).unwrap();
        }
        assert!(station.run(shell, &["stop"]).contains(&format!("pid {}", daemon.as_raw_nonzero())));
    }
}

#[test]
fn stop_ends_a_daemon_that_cannot_be_reached_at_all() {
    let station = Workstation::new();
    station.run(BARE, &["start"]);
    station.write("in-the-way", "");
    fs::rename(station.path("in-the-way"), station.path(HOME_SOCKET)).unwrap();
    assert!(station.run(BARE, &["stop"]).contains("Stopped"));
    assert!(station.path(HOME_SOCKET).is_file());
}

#[test]
fn a_daemon_whose_store_is_deleted_stops_taking_writes() {
    let station = Workstation::new();
    station.run(BARE, &["remember", "fact"]);
    let mut wire = station.dial(HOME_SOCKET).unwrap();
    fs::rename(station.path("home/.local/share/memoryd/data"), station.path("deleted")).unwrap();
    assert!(wire.receive().is_none());
    assert!(!station.run(BARE, &["list"]).contains("fact"));
}

#[test]
fn a_store_on_a_missing_disk_is_not_replaced_by_an_empty_one() {
    let station = Workstation::new();
    station.run(MOVED, &["remember", "fact"]);
    station.run(MOVED, &["stop"]);
    fs::rename(station.path("share"), station.path("unmounted")).unwrap();
    let message = station.mcp(&[]).call("remember", json!({"text": "lost"})).unwrap_err();
    assert!(message.contains("share/memoryd, which is not there"), "{message}");
    assert_eq!(stores(&station), 0);
    // A shell that names the folder's new place moves the link.
    station.run(&[("XDG_DATA_HOME", "unmounted")], &["stop"]);
    assert!(station.run(BARE, &["list"]).contains("fact"));
}

#[test]
fn two_stores_from_before_both_stay_readable_until_the_doctors_command_merges_them() {
    let station = Workstation::new();
    station.run(BARE, &["remember", "from a host"]);
    // This lays out a second store and key with no link to them, as the first release did.
    station.run(&[("MEMORYD_HOME", "share/memoryd")], &["remember", "from a shell"]);
    station.run(&[("MEMORYD_HOME", "share/memoryd")], &["stop"]);
    fs::create_dir_all(station.path("config/memoryd")).unwrap();
    fs::rename(station.path("share/memoryd/key"), station.path("config/memoryd/key")).unwrap();

    let listed = station.program(binary(), MOVED).arg("list").output().unwrap();
    assert!(String::from_utf8_lossy(&listed.stderr).contains("a second store"));
    assert!(
        succeeded(listed).contains("from a shell") && station.run(BARE, &["list"]).contains("from a host")
    );

    let report = station.program(binary(), MOVED).args(["doctor", "--json"]).output().unwrap().stdout;
    let report: Value = serde_json::from_slice(&report).unwrap();
    let finding = report["findings"].as_array().unwrap().iter().find(|it| it["check"] == "folders").unwrap();
    succeeded(station.program("sh", MOVED).args(["-c", finding["mend"].as_str().unwrap()]).output().unwrap());
    for variables in [MOVED, BARE] {
        station.run(variables, &["stop"]);
        assert_eq!(station.run(variables, &["list"]).matches("from a ").count(), 2);
    }
}

#[test]
fn a_home_whose_path_is_too_long_for_a_socket_works() {
    let station = Workstation::with_home(&"long".repeat(30));
    station.run(DESKTOP, &["remember", "fact"]);
    assert!(station.mcp(&[]).call("recall", json!({"query": "fact"})).unwrap().contains("fact"));
    let socket = fs::read_link(station.path(RUNTIME_SOCKET)).unwrap();
    station.run(BARE, &["stop"]);
    fs::remove_dir_all(socket.parent().unwrap()).unwrap();
}

#[test]
fn a_host_starts_the_new_binary_after_an_upgrade() {
    let station = Workstation::new();
    let install = || {
        fs::remove_file(station.path("memoryd")).ok();
        succeeded(station.program("cp", BARE).arg(binary()).arg(station.path("memoryd")).output().unwrap());
    };
    install();
    let mut host = McpHost::start(station.program(station.path("memoryd"), BARE).arg("mcp"));
    host.call("remember", json!({"text": "fact"})).unwrap();
    install();
    kill_process(pid(&station), Signal::TERM).unwrap();
    assert!(host.call("recall", json!({"query": "fact"})).unwrap().contains("fact"));
}

/// The client reads its process's environment, so the test runs itself again in each one.
#[tokio::test]
async fn the_rust_client_finds_and_starts_the_daemon() {
    const IS_CHILD: &str = "MEMORYD_TEST_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        let memory = memoryd_client::Client::open(Default::default()).await.unwrap();
        memory
            .put(&memoryd_protocol::Put::text(format!("from process {}", std::process::id())))
            .await
            .unwrap();
        return;
    }
    for order in [[MOVED, BARE], [DESKTOP, MOVED]] {
        let station = Workstation::new();
        for base in ["config", "home/.config"] {
            station.write(&format!("{base}/memoryd/config.toml"), "\u{feff}User = 'work'\r\n");
        }
        for variables in order {
            let mut child = station.program(std::env::current_exe().unwrap(), variables);
            succeeded(child.arg("the_rust_client_finds_and").env(IS_CHILD, "1").output().unwrap());
        }
        assert_eq!(station.run(BARE, &["list", "--user", "work"]).matches("from process").count(), 2);
    }
}
