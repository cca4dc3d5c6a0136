//! A home folder of a test's own, and the binary run in the environments that real programs give it.

// Only the tests of XDG variables use some of this.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::home::{binary, succeeded};
use super::wire::Wire;

/// Variables with the folders that they name, relative to the workstation's root.
pub type Variables<'a> = &'a [(&'a str, &'a str)];

/// MCP hosts, cron and `ssh HOST COMMAND` pass no XDG variable.
pub const BARE: Variables = &[];

pub struct Workstation {
    root: TempDir,
    pub home: PathBuf,
}

impl Workstation {
    pub fn new() -> Self {
        Self::with_home("home")
    }

    pub fn with_home(name: &str) -> Self {
        let root = TempDir::new().unwrap();
        let home = root.path().join(name);
        for folder in [&home, &root.path().join("run")] {
            std::fs::create_dir_all(folder).unwrap();
        }
        Self { root, home }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, contents: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn program(&self, program: impl AsRef<Path>, variables: Variables) -> Command {
        let mut command = Command::new(program.as_ref());
        let path = format!("{}:/usr/bin:/bin", Path::new(&binary()).parent().unwrap().display());
        // The last variable keeps each test from downloading the model.
        command.env_clear().env("HOME", &self.home).env("PATH", path).env("HF_HUB_OFFLINE", "1");
        command.envs(variables.iter().map(|(name, folder)| (name, self.path(folder))));
        command.current_dir(&self.home).stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn run(&self, variables: Variables, arguments: &[&str]) -> String {
        succeeded(self.program(binary(), variables).args(arguments).output().unwrap())
    }

    #[track_caller]
    pub fn status(&self, variables: Variables) -> Value {
        serde_json::from_str(&self.run(variables, &["status", "--json"])).unwrap()
    }

    pub fn mcp(&self, flags: &[&str]) -> McpHost {
        McpHost::start(self.program(binary(), BARE).arg("mcp").args(flags))
    }

    /// Connects as a program that knows only a socket's path.
    pub fn dial(&self, socket: &str) -> Option<Wire> {
        let mut wire = Wire::new(UnixStream::connect(self.path(socket)).ok()?);
        wire.ok("hello", json!({}));
        Some(wire)
    }
}

impl Drop for Workstation {
    fn drop(&mut self) {
        drop(self.program(binary(), BARE).arg("stop").output());
    }
}

/// An MCP host that can write any bytes.
pub struct McpHost {
    pub server: Child,
    replies: BufReader<ChildStdout>,
}

impl McpHost {
    pub const NAME: &str = "some-editor";

    pub fn start(command: &mut Command) -> Self {
        Self::start_with(command, json!({}))
    }

    pub fn start_with(command: &mut Command, capabilities: Value) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut host = Self { replies: BufReader::new(server.stdout.take().unwrap()), server };
        let client = json!({"name": Self::NAME, "version": "1"});
        host.request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": client}),
        );
        host.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string());
        host
    }

    pub fn send(&mut self, line: impl AsRef<[u8]>) {
        self.server.stdin.as_ref().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    /// Returns null once the server has closed its output.
    pub fn receive(&mut self) -> Value {
        let line = self.replies.by_ref().lines().next();
        line.map_or(Value::Null, |line| serde_json::from_str(&line.unwrap()).unwrap())
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params, "id": 1}).to_string());
        self.receive()
    }

    /// Returns the tool's text, as an error if the tool has failed.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        let reply = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        let text = reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}")).into();
        if reply["result"]["isError"] == true { Err(text) } else { Ok(text) }
    }
}

impl Drop for McpHost {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).ok();
    }
}
