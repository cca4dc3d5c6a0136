//! The daemon in the background, and under a service manager.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixListener};

use crate::support::*;

/// Creates a home with its own folders for service files, and mock managers that log their calls.
pub fn managed_home() -> Home {
    let mut home = Home::offline();
    fs::create_dir(home.path("bin")).unwrap();
    for program in ["bin/systemctl", "bin/launchctl"] {
        let script = "#!/bin/sh\necho \"$*\" >> \"$HOME/calls\"\ncase \"$*\" in *' start '*|kickstart*) echo no bus >&2; exit 1; esac\n";
        fs::set_permissions(home.write(program, script), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:{}", home.place("bin"), std::env::var("PATH").unwrap());
    home.variables.extend([
        ("PATH", path),
        ("HOME", home.place("")),
        ("XDG_CONFIG_HOME", home.place("a 100% \"odd\" <name>")),
    ]);
    home
}

pub fn make_managers_refuse(home: &Home) {
    for program in ["bin/systemctl", "bin/launchctl"] {
        home.write(program, "#!/bin/sh\necho no bus\nexit 1");
    }
}

fn installed_files(home: &Home, flags: &[&str]) -> Vec<String> {
    serde_json::from_value(home.json(&[&["service", "install"], flags].concat())["files"].clone()).unwrap()
}

#[test]
fn daemonize_returns_once_the_socket_answers_or_with_the_reason() {
    let home = Home::offline();
    home.run(&["serve", "--daemonize"]);
    let pid = home.connect("default").ok("info", json!({}))["pid"].to_string();
    assert!(home.fails(&["serve", "--daemonize"]).contains(&format!("pid {pid}")));
    assert_eq!(fs::read_to_string(home.path("memoryd.pid")).unwrap().trim(), pid);
    home.run(&["stop"]);
    assert!(!home.path("memoryd.pid").exists());

    for _ in 0..2 {
        home.write("memoryd.log", "x".repeat(2 << 20));
        home.write("key", "junk");
        assert!(home.fails(&["serve", "--daemonize"]).contains("cannot be read"));
        assert!(fs::read_to_string(home.path("memoryd.log")).unwrap().starts_with("20"));
    }
    assert!(home.path("memoryd.log.1").exists() && !home.path("memoryd.log.2").exists());
}

#[test]
fn beside_an_installed_service_no_command_starts_a_daemon() {
    for (manager, enable, disable) in [
        ("systemd", "--user enable memoryd.service", "disable --now"),
        ("launchd", "bootstrap gui/", "bootout"),
    ] {
        let home = managed_home();
        home.run(&["remember", "from before"]);
        let files = installed_files(&home, &["--manager", manager]);
        assert!(fs::read_to_string(home.path("calls")).unwrap().contains(enable));
        let message = home.fails(&["list"]);
        assert!(message.contains("installed as a service") && message.contains("no bus"), "{message}");
        assert!(home.fails(&["status"]).contains("no daemon"));

        let mut another = Home::offline();
        another.variables.extend(home.variables.clone());
        another.run(&["list"]);

        fs::remove_file(home.path("calls")).unwrap();
        home.run(&["service", "uninstall", "--manager", manager]);
        assert!(fs::read_to_string(home.path("calls")).unwrap().contains(disable));
        assert!(
            files.iter().all(|file| !fs::exists(file).unwrap())
                && home.run(&["list"]).contains("from before")
        );
    }
}

#[test]
fn an_install_that_the_manager_refuses_leaves_commands_working() {
    for manager in ["systemd", "launchd"] {
        let home = managed_home();
        make_managers_refuse(&home);
        let message = home.fails(&["service", "install", "--manager", manager]);
        assert!(message.contains("not installed") && message.contains("no bus"), "{message}");
        home.run(&["remember", "all the same"]);
    }
}

#[test]
fn with_no_manager_running_a_command_starts_a_daemon_which_the_service_later_replaces() {
    for manager in ["systemd", "launchd"] {
        let mut home = managed_home();
        installed_files(&home, &["--manager", manager]);
        make_managers_refuse(&home);
        home.run(&["remember", "from cron"]);
        let mut service = home.command(&["serve", "--log-file"]).spawn().unwrap();
        eventually("the service has taken over", || {
            let status = home.command(&["status", "--json"]).output().unwrap().stdout;
            serde_json::from_slice::<Value>(&status).is_ok_and(|status| status["pid"] == service.id())
        });
        assert!(home.run(&["list"]).contains("from cron"));
        home.run(&["stop"]);
        assert!(service.wait().unwrap().success());
        // A daemon that a person runs in the foreground is left alone.
        home.serve();
        assert!(home.fails(&["serve", "--log-file"]).contains("holds the store"));
    }
}

#[test]
fn a_command_gives_the_reason_why_the_service_cannot_start() {
    // systemctl waits for the start and fails with it. launchctl returns at once.
    for (manager, ending) in [("systemd", ""), ("launchd", "&")] {
        let home = managed_home();
        home.run(&["remember", "fact"]);
        installed_files(&home, &["--manager", manager]);
        let script = format!(
            "#!/bin/sh\ncase \"$*\" in *' start '*|kickstart*) '{}' serve --log-file >/dev/null 2>&1 {ending} ;; esac",
            binary()
        );
        for program in ["bin/systemctl", "bin/launchctl"] {
            home.write(program, &script);
        }
        fs::remove_file(home.path("key")).unwrap();
        assert!(home.fails(&["list"]).contains("key is missing"));
    }
}

#[test]
fn the_service_gets_the_shells_path_proxy_and_certificates_and_keeps_added_secrets() {
    let mut home = managed_home();
    home.variables
        .extend([("https_proxy", "http://name:word@proxy".into()), ("SSL_CERT_FILE", "/own.pem".into())]);
    let [unit, agent] = ["systemd", "launchd"].map(|it| installed_files(&home, &["--manager", it]).remove(0));
    let mut edited = plist::Value::from_file(&agent).unwrap();
    let variables = edited.as_dictionary_mut().unwrap().get_mut("EnvironmentVariables").unwrap();
    variables.as_dictionary_mut().unwrap().insert("AWS_SECRET_ACCESS_KEY".into(), "added".into());
    edited.to_file_binary(&agent).unwrap();
    installed_files(&home, &["--manager", "launchd"]);
    assert!(fs::read_to_string(&agent).unwrap().contains("<string>added</string>"));
    for file in [unit, agent] {
        let text = fs::read_to_string(&file).unwrap();
        assert!(
            ["PATH", "https_proxy", "SSL_CERT_FILE"].iter().all(|name| text.contains(&home.variables[name]))
        );
        assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o077, 0);
    }
}

#[test]
fn an_encrypted_credential_is_refused_where_systemd_cannot_decrypt_it() {
    let home = managed_home();
    let install = ["service", "install", "--manager", "systemd", "--key-credential", "/keys/key.cred"];
    home.write("bin/systemctl", "#!/bin/sh\necho 'systemd 255 (255.4-1ubuntu8)'");
    assert!(home.fails(&install).contains("systemd 255 cannot decrypt"));
    assert!(!home.path(".config/systemd").exists());
    home.write("bin/systemctl", "#!/bin/sh\necho 'systemd 258 (258~rc1)'");
    home.run(&install);
}

#[test]
#[ignore = "needs systemd's tools"]
fn with_systemd_a_client_that_waits_on_the_socket_is_told_why_the_start_failed() {
    let home = Home::offline();
    home.write("config.toml", "bakend = 'sled'");
    let listen = format!("--listen={}", home.place("memoryd.sock"));
    let mut manager =
        home.program("systemd-socket-activate", &[&listen, "--setenv=MEMORYD_HOME", &binary(), "serve"]);
    let mut manager = manager.spawn().unwrap();
    let mut stream = None;
    eventually("it listens", || {
        stream = std::os::unix::net::UnixStream::connect(home.path("memoryd.sock")).ok();
        stream.is_some()
    });
    Wire::new(stream.unwrap()).refused("hello", json!({}), "unavailable", "no setting `bakend`");
    assert_eq!(manager.wait().unwrap().code(), Some(1));
}

#[test]
fn the_launch_agent_parses_and_its_command_serves() {
    let mut home = managed_home();
    let file = installed_files(&home, &["--manager", "launchd", "--files-only"]).remove(0);
    let agent = plist::Value::from_file(file).unwrap().into_dictionary().unwrap();
    let variables = agent["EnvironmentVariables"].as_dictionary().unwrap();
    assert_eq!(variables["XDG_CONFIG_HOME"].as_string(), Some(&*home.variables["XDG_CONFIG_HOME"]));
    assert_eq!((agent["Label"].as_string(), agent["RunAtLoad"].as_boolean()), (Some("memoryd"), Some(true)));
    let line = agent["ProgramArguments"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("'{}' ", it.as_string().unwrap()));
    home.wrapper = vec!["sh".into(), "-c".into(), format!("exec {}", line.collect::<String>())];
    home.serve();
    assert!(fs::read_to_string(home.path("memoryd.log")).unwrap().contains("listening"));
}

#[test]
#[ignore = "needs systemd's tools"]
fn with_systemd_the_units_verify() {
    let home = managed_home();
    let files = installed_files(&home, &["--key-credential", "/keys/100%.cred"]);
    let service = fs::read_to_string(&files[0]).unwrap();
    assert!(
        service.contains(&format!("ExecStart=\"{}\" serve", fs::canonicalize(binary()).unwrap().display()))
    );
    assert!(service.contains("LoadCredentialEncrypted=memoryd.key:/keys/100%%.cred"));

    fs::create_dir_all(home.path(".cargo/bin")).unwrap();
    std::os::unix::fs::symlink(binary(), home.path(".cargo/bin/memoryd")).unwrap();
    let shipped =
        ["service", "socket"].map(|unit| format!("{}/systemd/memoryd.{unit}", env!("CARGO_MANIFEST_DIR")));
    for (units, config) in [(&files[..], &home.place(".config")), (&shipped, &home.place("none"))] {
        let mut verify = home.program("systemd-analyze", &["--user", "verify", "--man=no"]);
        let output = verify
            .args(units)
            .env("XDG_RUNTIME_DIR", home.path(""))
            .env("XDG_CONFIG_HOME", config)
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !said.contains("memoryd."), "{said}");
    }
}

#[test]
#[ignore = "needs systemd's tools"]
fn with_systemd_a_connection_starts_the_daemon_which_reports_and_pings() {
    let mut home = Home::offline();
    let notices = UnixDatagram::bind(home.path("notify")).unwrap();
    notices.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
    let mut hear = |wanted: &str| {
        let mut message = [0; 256];
        while !notices.recv(&mut message).is_ok_and(|length| message[..length].starts_with(wanted.as_bytes()))
        {
            assert!(std::mem::take(&mut message[0]) != 0, "never heard {wanted}");
        }
    };
    home.variables.extend([("NOTIFY_SOCKET", home.place("notify")), ("WATCHDOG_USEC", "90000".into())]);
    home.wrapper = vec!["systemd-socket-activate".into(), format!("--listen={}", home.place("memoryd.sock"))];
    home.wrapper
        .extend(home.variables.keys().chain([&"MEMORYD_HOME"]).map(|name| format!("--setenv={name}")));
    home.wrapper.extend(["sh", "-c", "WATCHDOG_PID=$$ exec \"$0\" \"$@\""].map(String::from));
    home.serve().put(json!({"text": "activated"}));
    ["READY=1", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(&mut hear);
    std::thread::scope(|scope| {
        scope.spawn(|| hear("STOPPING=1"));
        home.stop();
    });
    assert!(home.path("memoryd.sock").exists());
}

#[test]
fn a_client_says_when_the_daemon_is_older_than_itself() {
    let home = Home::offline();
    let listener = UnixListener::bind(home.path("memoryd.sock")).unwrap();
    for (version, is_older) in [("0.0.9", true), (env!("CARGO_PKG_VERSION"), false), ("10.0.0", false)] {
        let command = home.command(&["index", "list"]).spawn().unwrap();
        let mut daemon = Wire::new(listener.accept().unwrap().0);
        for ok in [json!({"protocol": 1, "version": version, "user": "default"}), json!({"indexes": []})] {
            let reply = json!({"id": daemon.receive().unwrap()["id"], "ok": ok});
            daemon.stream.write_all(&frame_of(reply)).unwrap();
        }
        let said = String::from_utf8(command.wait_with_output().unwrap().stderr).unwrap();
        assert_eq!(said.contains(version) && said.contains("run `memoryd stop`"), is_older, "{said}");
    }
}
