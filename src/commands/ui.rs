//! `ui`: serves the viewer until the command is interrupted.

use std::time::Duration;

use anyhow::Result;
use memoryd_protocol::Info;
use memoryd_ui::{Daemon, Invocation, Viewer};

use super::context::Context;
use crate::connect::Role;
use crate::hook::recent_failures;
use crate::settings::Settings;
use crate::{cli, output};

/// A launcher that is still running after this time has opened a browser.
const LAUNCH_TIMEOUT: Duration = Duration::from_secs(3);

/// Returns what a command needs in another terminal to reach the same daemon and user as this one.
fn invocation(settings: &Settings) -> Result<Invocation> {
    let quoted = |prefix: &str, value: &str| shlex::try_quote(value).map(|value| format!("{prefix}{value}"));
    let flag = |name: &str, value: &str| {
        let is_given = settings.resolved.iter().any(|setting| setting.name == name && setting.is_override());
        is_given.then(|| quoted(&format!("--{name}="), value))
    };
    // A server's URL may hold a password, which the page must not show.
    let backend = settings.backend_override.as_deref().filter(|backend| !backend.contains("://"));
    let socket = flag("socket", &settings.sockets.chosen.to_string_lossy());
    let home = std::env::var_os("MEMORYD_HOME").and_then(|home| std::path::absolute(home).ok());
    Ok(Invocation {
        user: settings.user.as_str().into(),
        variable: home.map(|home| quoted("MEMORYD_HOME=", &home.to_string_lossy())).transpose()?,
        daemon_flags: socket
            .into_iter()
            .chain(backend.and_then(|it| flag("backend", it)))
            .collect::<Result<_, _>>()?,
        user_flag: flag("user", settings.user.as_str()).transpose()?,
    })
}

pub async fn run(context: &Context, cli::Ui { port, no_open }: cli::Ui) -> Result<()> {
    // An invalid token fails here, in the terminal, where the user can change it.
    context.client().await?.info(&Info {}).await?;
    let settings = &context.settings;
    let daemon = Daemon {
        socket: settings.sockets.chosen.clone(),
        hello: Role::agent("memoryd-ui").hello(settings),
        invocation: invocation(settings)?,
        agent_collections: settings.agents.collections.clone(),
        hook_failures: || recent_failures().iter().map(ToString::to_string).collect(),
    };
    let viewer = Viewer::listen(port.unwrap_or(0), daemon).await?;
    context.show(&serde_json::json!({"link": viewer.link}), |_| Ok(viewer.link.clone()))?;
    output::note("this link works in one browser only; press Ctrl-C to close the viewer");
    if !no_open {
        let link = viewer.link.clone();
        // The page is served meanwhile, since a launcher may wait for the browser.
        tokio::task::spawn_blocking(move || {
            if open::that_detached_with_timeout(link, LAUNCH_TIMEOUT).is_err() {
                output::note("no browser could be started; open the link in one");
            }
        });
    }
    match viewer.serve().await {}
}
