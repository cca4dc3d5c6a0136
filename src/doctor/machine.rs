//! The checks that are the same whether or not a daemon runs.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{SocketAddr, UnixStream};

use memoryd_client::Client;
use memoryd_protocol::{Code, Error};
use rustix::fs::Access;

use super::report::Report;
use crate::connect::{self, NoResponse, Role};
use crate::daemon::free_mb;
use crate::output::shell_quoted;
use crate::service::Manager;
use crate::settings::{KeySource, Settings};

const ANOTHER_SOCKET: &str = "set `socket` in config.toml to another path";

pub async fn check_socket(settings: &Settings, report: &mut Report) -> Option<Client> {
    let (socket, path) = (&settings.sockets.chosen, settings.sockets.chosen.display());
    if SocketAddr::from_pathname(socket).is_err() {
        let fix = "set `socket` in config.toml to a path of under 100 bytes";
        report.fault("socket", format!("{path} is too long for a socket"), fix);
        return None;
    }
    if socket.metadata().is_ok_and(|file| !file.file_type().is_socket()) {
        report.fault(
            "socket",
            format!("{path} is not a socket"),
            &format!("move that file, or {ANOTHER_SOCKET}"),
        );
        return None;
    }
    match (connect::to_running(settings, Role::owner().with_short_timeout()).await, settings.running_daemon())
    {
        (Ok(Some(client)), _) => {
            report.ok("socket", format!("a daemon answers on {path}"));
            return Some(client);
        }
        (Err(error), daemon) if !error.is::<NoResponse>() => {
            let advice = match (error.downcast_ref::<Error>().map(|refusal| refusal.code), daemon) {
                (Some(Code::Unavailable), _) => "fix that cause; `memoryd status` shows who is connected",
                (_, Some(_)) => "set MEMORYD_TOKEN to a valid token, or unset it and restore the key",
                (_, None) => ANOTHER_SOCKET,
            };
            report.fault("socket", error, advice);
        }
        (_, Some(holder)) => {
            let end = holder.pid().map_or_else(|| "end it".into(), |pid| format!("run `kill {pid}`"));
            let fix =
                format!("if it is not just starting or stopping, {end}; the next command starts another");
            report.fault("socket", format!("{holder} is running, and does not answer on {path}"), &fix);
        }
        (_, None) if UnixStream::connect(socket).is_ok() => {
            let fix = format!(
                "if that is the service, fix what prevents it from starting; otherwise {ANOTHER_SOCKET}"
            );
            report.fault("socket", format!("a program listens on {path}, and no daemon answers there"), &fix);
        }
        _ => report.ok("socket", format!("no daemon is running; the next command starts one on {path}")),
    }
    None
}

pub fn check_permissions(settings: &Settings, report: &mut Report) {
    let own_uid = rustix::process::geteuid().as_raw();
    let all = Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK;
    let key_file = match &settings.key {
        KeySource::File(path) => Some(path.as_path()),
        _ => None,
    };
    // Each path comes with the access that the daemon needs, and the mode bits that must be off. Anyone who can
    // write the settings can make the daemon run a command.
    let places = [
        (Some(settings.data.as_path()), all, 0o077),
        (key_file, Access::READ_OK, 0o077),
        (Some(settings.file.as_path()), Access::READ_OK, 0o002),
        (settings.sockets.chosen.parent(), all, 0),
        (Some(settings.log.as_path()), Access::WRITE_OK, 0o002),
    ];
    for (path, needed, forbidden_bits) in
        places.into_iter().filter_map(|(path, needed, forbidden_bits)| Some((path?, needed, forbidden_bits)))
    {
        // If a folder does not exist yet, the daemon needs access to its nearest existing ancestor.
        let depth = if needed == all { usize::MAX } else { 1 };
        let Some((found, file)) = path.ancestors().take(depth).find_map(|it| Some((it, it.metadata().ok()?)))
        else {
            continue;
        };
        let (shown, name) = (found.display(), shell_quoted(found));
        if file.is_dir() != (needed == all) {
            let wanted = if file.is_dir() { "a file" } else { "a folder" };
            report.fault("permissions", format!("{shown} is not {wanted}"), "move it out of the way");
        } else if rustix::fs::access(found, needed).is_err() {
            let fix = if file.uid() == own_uid {
                format!("chmod u+rwX {name}")
            } else {
                format!("sudo chown -R {own_uid} {name}")
            };
            report.fault("permissions", format!("this OS user may not use {shown}"), &fix);
        } else if found == path && file.mode() & forbidden_bits != 0 {
            let detail = format!("{shown} is open to other OS users");
            let bits = if forbidden_bits == 0o002 { "o-w" } else { "go=" };
            report.fault("permissions", detail, &format!("chmod {bits} {name}"));
        }
    }
    if !report.has("permissions") {
        report.ok("permissions", "the store, the key and the settings are this OS user's alone");
    }
}

pub fn check_disk(settings: &Settings, report: &mut Report) {
    let Some(free_mb) = free_mb(&settings.data) else { return };
    let detail = format!("{free_mb} MB free for {}", settings.data.display());
    if free_mb < settings.alerting.min_free_mb {
        report.fault(
            "disk",
            detail,
            "free some space; `memoryd compact` frees the space of deleted memories",
        );
    } else {
        report.ok("disk", detail);
    }
}

pub fn check_service(settings: &Settings, report: &mut Report) {
    match Manager::for_store(settings).map(|manager| manager.check(settings)) {
        None => report.ok("service", "none is installed, so commands start the daemon"),
        Some(Ok(())) => report.ok("service", "it is installed and enabled"),
        Some(Err(error)) => {
            report.fault(
                "service",
                error,
                "run `memoryd service install` again, or `memoryd service uninstall`",
            );
        }
    }
}
