//! A database server of a test's own, and a relay that can lose its answers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// This matches what `scripts/database` sets.
pub const PASSWORD: &str = "test-password";

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub struct Database {
    kind: &'static str,
    pub folder: TempDir,
    pub port: u16,
    pub options: Vec<String>,
    pub url: String,
    process: Option<Child>,
}

impl Database {
    pub fn new(kind: &'static str, options: &[&str]) -> Self {
        let (folder, options) = (TempDir::new().unwrap(), options.iter().map(|&it| it.into()).collect());
        Self { kind, folder, port: free_port(), options, url: String::new(), process: None }
    }

    pub fn started(kind: &'static str, options: &[&str]) -> Self {
        let mut database = Self::new(kind, options);
        database.start();
        database
    }

    pub fn start(&mut self) {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/database"));
        command.arg(self.kind).arg(self.folder.path()).arg(self.port.to_string()).args(&self.options);
        let process = self.process.insert(command.stdout(Stdio::piped()).spawn().unwrap());
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next();
        let log = || std::fs::read_to_string(self.folder.path().join("log"));
        self.url = url.unwrap_or_else(|| panic!("{} did not start: {:?}", self.kind, log())).unwrap();
    }

    /// Stops the server without letting it save anything.
    pub fn crash(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        // This signal makes PostgreSQL stop its other processes too.
        let signal = if self.kind == "postgres" { Signal::QUIT } else { Signal::KILL };
        kill_process(Pid::from_child(&process), signal).unwrap();
        process.wait().unwrap();
    }

    /// Returns a URL and a counter. That many requests with `marker` are carried out but not answered.
    pub fn relay(&self, marker: &'static str) -> (String, Arc<AtomicUsize>) {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.port);
        let url = self.url.replace(&port.to_string(), &listener.local_addr().unwrap().port().to_string());
        let to_lose = Arc::new(AtomicUsize::new(0));
        let left = Arc::clone(&to_lose);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                let (is_doomed, left) = (Arc::new(AtomicBool::new(false)), Arc::clone(&left));
                let doom = Arc::clone(&is_doomed);
                pass_on(&client, &server, move |request| {
                    let is_marked = request.windows(marker.len()).any(|part| part == marker.as_bytes());
                    doom.fetch_or(
                        is_marked && left.fetch_update(SeqCst, SeqCst, |n| n.checked_sub(1)).is_ok(),
                        SeqCst,
                    );
                    true
                });
                pass_on(&server, &client, move |_| !is_doomed.load(SeqCst));
            }
        });
        (url, to_lose)
    }
}

fn pass_on(from: &TcpStream, to: &TcpStream, may_pass: impl Fn(&[u8]) -> bool + Send + 'static) {
    let (mut from, mut to, mut bytes) =
        (from.try_clone().unwrap(), to.try_clone().unwrap(), vec![0; 1 << 16]);
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        while let Ok(count @ 1..) = from.read(&mut bytes)
            && may_pass(&bytes[..count])
            && to.write_all(&bytes[..count]).is_ok()
        {}
        [from, to].map(|stream| stream.shutdown(Shutdown::Both))
    });
}

impl Drop for Database {
    fn drop(&mut self) {
        self.crash();
    }
}
