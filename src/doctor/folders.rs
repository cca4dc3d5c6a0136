//! Checks that processes with and without the XDG variables use the same files.

use memoryd_client::folders::{KEY_FILE, SETTINGS_FILE};

use super::report::Report;
use crate::output::shell_quoted;
use crate::settings::{KeySource, Settings, check_store_is_reachable, second_store};

/// Returns the commands that move this process's memories into the store that all other processes use.
fn merge_commands(settings: &Settings) -> String {
    let backup = shell_quoted(&settings.data.with_file_name("merged.backup"));
    let set_aside = |path: &std::path::Path| {
        let new_name = shell_quoted(&path.with_added_extension("merged"));
        (format!("mv {} {new_name}", shell_quoted(path)), new_name)
    };
    let mut commands =
        vec![format!("memoryd backup {backup}"), "memoryd stop".into(), set_aside(&settings.data).0];
    let mut restore = format!("memoryd restore {backup}");
    if let KeySource::File(key) = &settings.key {
        let mut key_file = shell_quoted(key);
        if settings.folders.config.conflicting_folder(KEY_FILE).is_some() {
            let (command, new_name) = set_aside(key);
            commands.push(command);
            key_file = new_name;
        }
        restore += &format!(" --key-file {key_file}");
    }
    commands.push(restore);
    commands.join(" && ")
}

pub fn check(settings: &Settings, report: &mut Report) {
    let folders = &settings.folders;
    if let Err(error) = check_store_is_reachable(folders) {
        report.fault("folders", error, "mount that folder's disk, or remove the link");
    } else if let Some(other) = second_store(folders) {
        let (own, other) = (settings.data.display(), other.display());
        let detail =
            format!("this shell uses the store in {own}, and programs without XDG_DATA_HOME use {other}");
        report.fault("folders", detail, &merge_commands(settings));
    } else if folders.config.moved().is_some() || folders.config.conflicting_folder(KEY_FILE).is_some() {
        for file in [SETTINGS_FILE, KEY_FILE] {
            let Some(other) = folders.config.conflicting_folder(file) else { continue };
            let detail =
                format!("programs without XDG_CONFIG_HOME read another file, {}", other.join(file).display());
            report.warn("folders", detail, "keep one of the two files, and move the other away");
        }
    }
}
