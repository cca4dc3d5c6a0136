//! Finds the socket, the user and the token as the binary does, and has the binary start a daemon.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs};

use encoding_rs_io::DecodeReaderBytesBuilder;
use memoryd_protocol::Hello;
use toml::de::DeTable;

use crate::error::{Error, Result};
use crate::folders::Folders;

const SETTINGS_BYTES: u64 = 1 << 20;
/// This is longer than the binary waits for a daemon, so that its reason arrives.
const START_TIMEOUT: Duration = Duration::from_secs(90);

/// Reads the `user` setting. The daemon reports any error in the file.
fn saved_user(file: &Path) -> Option<String> {
    let mut text = String::new();
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(fs::File::open(file).ok()?);
    decoded.take(SETTINGS_BYTES).read_to_string(&mut text).ok()?;
    let (table, _faults) = DeTable::parse_recoverable(&text);
    let (_, user) = table.get_ref().iter().find(|(name, _)| name.get_ref().eq_ignore_ascii_case("user"))?;
    Some(user.get_ref().as_str().map_or_else(|| text[user.span()].replace('_', ""), Into::into))
}

/// Returns the token in `MEMORYD_TOKEN`.
pub fn token() -> Option<String> {
    env::var("MEMORYD_TOKEN").ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// Fills in the user and the token where `hello` has none.
pub fn complete(mut hello: Hello) -> Result<Hello> {
    if hello.user.is_none() {
        let file = Folders::find().map_err(Error::Connect)?.settings_file();
        let user = env::var("MEMORYD_USER").ok().or_else(|| saved_user(&file));
        hello.user = user.map(|user| user.parse()).transpose()?;
    }
    hello.token = hello.token.or_else(|| token().map(Into::into));
    Ok(hello)
}

pub fn socket() -> Result<PathBuf> {
    let named = env::var_os("MEMORYD_SOCKET").map(|socket| Ok(socket.into()));
    named.unwrap_or_else(|| Ok(Folders::find()?.socket())).map_err(Error::Connect)
}

/// Returns once a daemon answers.
pub async fn start_daemon(hello: &Hello) -> Result<()> {
    let mut start = tokio::process::Command::new("memoryd");
    start.arg("start").stdin(Stdio::null()).kill_on_drop(true);
    start.envs(hello.token.iter().map(|token| ("MEMORYD_TOKEN", &**token)));
    let output = tokio::time::timeout(START_TIMEOUT, start.output()).await;
    let problem = match output.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            "none is running; run `memoryd start`, or put `memoryd` on the PATH".into()
        }
        Err(error) => error.to_string(),
    };
    Err(Error::Connect(io::Error::other(problem)))
}
