//! A `MEMORYD_HOME` of a test's own, and the binary run in it.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Value, Wire, eventually, json};

/// Where a controlled clock starts: 2030-01-01.
pub const START: i64 = 1_893_456_000_000;

pub struct Home {
    folder: TempDir,
    pub variables: BTreeMap<&'static str, String>,
    /// A wrapper command that executes the daemon in its own process.
    pub wrapper: Vec<String>,
    daemon: Option<Child>,
}

/// `scripts/soak` names the release binary.
pub fn binary() -> String {
    std::env::var("MEMORYD_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_memoryd").into())
}

/// On a server backend, each test gets a store of its own.
pub fn own_store(backend: &str) -> String {
    let between = if backend.contains('?') { '&' } else { '?' };
    if backend.contains("://") {
        format!("{backend}{between}store=t{}", rand::random::<u64>())
    } else {
        backend.into()
    }
}

impl Home {
    /// Creates a home with the real model, which the first such test downloads.
    pub fn online() -> Self {
        // `scripts/test-backend` names the backend.
        let chosen = std::env::var("MEMORYD_TEST_BACKEND").map(|it| ("MEMORYD_BACKEND", own_store(&it)));
        Self {
            folder: TempDir::new().unwrap(),
            variables: chosen.into_iter().collect(),
            wrapper: Vec::new(),
            daemon: None,
        }
    }

    /// Creates a home that has no model and cannot download one.
    pub fn offline() -> Self {
        let mut home = Self::online();
        home.variables.insert("HF_HUB_CACHE", home.path("models").display().to_string());
        home.variables.insert("HF_HUB_OFFLINE", "1".into());
        home
    }

    /// The clock stays at [`START`] until [`Self::set_clock`] moves it.
    pub fn with_clock(mut self) -> Self {
        self.variables.insert("MEMORYD_TEST_CLOCK", self.path("clock").display().to_string());
        self.set_clock(START);
        self
    }

    pub fn on(mut self, backend: &str) -> Self {
        self.variables.insert("MEMORYD_BACKEND", backend.into());
        self
    }

    pub fn set_clock(&self, now: i64) {
        fs::rename(self.write("clock.new", now.to_string()), self.path("clock")).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, contents)).unwrap();
        self.place(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.program(&binary(), arguments)
    }

    /// Prepares any program to run with this home's variables.
    pub fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        let is_inherited_setting = |name: &String| {
            ["MEMORYD_", "AWS_", "NOTIFY_", "CREDENTIALS_", "PG"].iter().any(|start| name.starts_with(start))
        };
        for name in std::env::vars().map(|(name, _)| name).filter(is_inherited_setting) {
            command.env_remove(name);
        }
        command.args(arguments).env("MEMORYD_HOME", self.folder.path()).envs(&self.variables);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        succeeded(self.command(arguments).output().unwrap())
    }

    #[track_caller]
    pub fn run_with_input(&self, arguments: &[&str], input: &[u8]) -> String {
        let mut child = self.command(arguments).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        succeeded(child.wait_with_output().unwrap())
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// Runs a command that must fail, and returns its one line of error.
    #[track_caller]
    pub fn fails(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success(), "{arguments:?} succeeded");
        assert_eq!(message.lines().count(), 1, "{message}");
        message
    }

    /// Runs `memoryd serve` as a child, and connects as the default user.
    pub fn serve(&mut self) -> Wire {
        self.try_serve().unwrap_or_else(|| panic!("{}", self.log()))
    }

    /// Returns `None` if the daemon refuses to start.
    pub fn try_serve(&mut self) -> Option<Wire> {
        assert!(self.daemon.is_none());
        let log = fs::File::options().append(true).create(true).open(self.path("serve.log")).unwrap();
        let line = [&self.wrapper[..], &[binary(), "serve".into()]].concat();
        let daemon = self.program(&line[0], &[]).args(&line[1..]).stderr(log).spawn().unwrap();
        let (socket, mut greeted) = (self.path("memoryd.sock"), None);
        let daemon = self.daemon.insert(daemon);
        eventually("the daemon answers or ends", || {
            greeted = UnixStream::connect(&socket).ok().map(Wire::new).and_then(|mut wire| {
                wire.send("hello", json!({"protocol": 1})).and_then(|_| wire.receive()).map(|_| wire)
            });
            greeted.is_some() || daemon.try_wait().unwrap().is_some()
        });
        if greeted.is_none() {
            assert_eq!(self.daemon.take().unwrap().wait().unwrap().code(), Some(1), "{}", self.log());
        }
        greeted
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(self.daemon.as_ref().unwrap())
    }

    pub fn place(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("serve.log")).unwrap()
    }

    /// A connection that has not said `hello`.
    pub fn dial(&self) -> Wire {
        Wire::new(UnixStream::connect(self.path("memoryd.sock")).unwrap())
    }

    pub fn connect(&self, user: &str) -> Wire {
        let mut wire = self.dial();
        wire.ok("hello", json!({"protocol": 1, "user": user}));
        wire
    }

    pub fn signal(&mut self, signal: Signal) -> ExitStatus {
        let mut daemon = self.daemon.take().unwrap();
        kill_process(Pid::from_child(&daemon), signal).unwrap();
        daemon.wait().unwrap()
    }

    pub fn stop(&mut self) {
        assert!(self.signal(Signal::TERM).success(), "{}", self.log());
    }

    pub fn crash_and_restart(&mut self) -> Wire {
        self.signal(Signal::KILL);
        self.serve()
    }

    /// Every file of the data folder, with its bytes.
    pub fn data(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        files_under(&self.path("data"))
    }

    /// Replaces the data folder with what [`Self::data`] returned earlier.
    pub fn set_data(&self, files: &BTreeMap<PathBuf, Vec<u8>>) {
        fs::remove_dir_all(self.path("data")).unwrap();
        for (path, bytes) in files {
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
        }
    }
}

pub fn files_under(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => fs::read(path).map(|bytes| (path.to_owned(), bytes)).into_iter().collect(),
    }
}

#[track_caller]
pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Drop for Home {
    fn drop(&mut self) {
        if self.daemon.is_some() {
            self.signal(Signal::KILL);
        } else {
            // A command may have started a daemon.
            drop(self.command(&["stop"]).output());
        }
    }
}

/// An offline daemon and a connection to it.
pub fn start() -> (Home, Wire) {
    let mut home = Home::offline();
    let wire = home.serve();
    (home, wire)
}

pub fn start_with_config(config: &str) -> (Home, Wire) {
    let mut home = Home::offline().with_clock();
    home.write("config.toml", config);
    let wire = home.serve();
    (home, wire)
}

pub fn start_with_clock() -> (Home, Wire) {
    let mut home = Home::offline().with_clock();
    let wire = home.serve();
    (home, wire)
}

pub fn start_with_model(mut home: Home) -> (Home, Wire) {
    let mut wire = home.serve();
    eventually("the model is downloaded", || {
        let model = &wire.ok("info", json!({}))["model"];
        assert_ne!(model["state"], "unavailable", "this test needs the model: {}", model["detail"]);
        model["state"] == "ready"
    });
    (home, wire)
}
