//! The values to write in a service's files. They include variables, since a service does not inherit a
//! shell's.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::files::binary;
use crate::settings::Settings;

/// These variables choose the store. Installing again without one removes it.
pub const STORE_VARIABLES: [&str; 3] = ["MEMORYD_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"];
/// These variables name a file or a folder, and are made absolute.
const PATH_VARIABLES: [&str; 4] = ["XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "SSL_CERT_FILE"];
const OTHER_VARIABLES: [&str; 13] = [
    "PATH",
    "HF_ENDPOINT",
    "HF_HUB_OFFLINE",
    "SSL_CERT_DIR",
    "AWS_PROFILE",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
];

pub struct ServiceSpec {
    pub(super) binary: String,
    pub(super) socket: String,
    pub(super) variables: Vec<(&'static str, String)>,
    pub(super) credential: Option<String>,
}

/// The values in the files of an installed service.
#[derive(Default)]
pub struct Installed {
    pub program: Option<String>,
    pub socket: Option<String>,
    pub variables: Vec<(String, String)>,
}

impl Installed {
    pub fn variable(&self, wanted: &str) -> Option<&str> {
        self.variables.iter().find(|(name, _)| name == wanted).map(|(_, value)| &**value)
    }
}

/// Returns the absolute path as text. Neither a unit nor a property list can hold a control character.
fn text_of(path: &Path) -> Result<String> {
    let path = std::path::absolute(path)?;
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    Ok(text.with_context(|| format!("{} cannot be written in a service's file", path.display()))?.into())
}

fn path_variable(name: &str) -> Result<Option<String>> {
    let path = std::env::var_os(name).filter(|path| !path.is_empty());
    // A relative XDG variable has no effect here, and must have none in the service.
    let path = path.filter(|path| !name.starts_with("XDG_") || Path::new(path).is_absolute());
    path.map(|path| text_of(path.as_ref())).transpose()
}

impl ServiceSpec {
    pub fn new(settings: &Settings, credential: Option<&Path>) -> Result<Self> {
        ensure!(
            settings.backend_override.is_none(),
            "a service takes its backend from config.toml; set it there"
        );
        let socket = text_of(&settings.sockets.chosen)?;
        let mut variables = vec![("MEMORYD_SOCKET", socket.clone())];
        for name in STORE_VARIABLES.into_iter().chain(PATH_VARIABLES) {
            variables.extend(path_variable(name)?.map(|path| (name, path)));
        }
        for name in OTHER_VARIABLES {
            let value = std::env::var(name).ok().filter(|value| !value.contains(char::is_control));
            variables.extend(value.map(|value| (name, value)));
        }
        let credential = credential.map(text_of).transpose()?;
        Ok(Self { binary: text_of(binary()?)?, socket, variables, credential })
    }
}
