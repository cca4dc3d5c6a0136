//! `ui`: serves the viewer until the command is interrupted.

use anyhow::Result;
use memoryd_protocol::Info;
use memoryd_ui::{Daemon, Viewer};

use super::context::Context;
use crate::connect::Role;
use crate::{cli, output};

pub async fn run(context: &Context, cli::Ui { port, no_open }: cli::Ui) -> Result<()> {
    // An invalid token fails here, in the terminal, where the user can change it.
    context.client().await?.info(&Info {}).await?;
    let hello = Role::agent("memoryd-ui").hello(&context.settings);
    let viewer =
        Viewer::listen(port.unwrap_or(0), Daemon { socket: context.settings.sockets.chosen.clone(), hello })
            .await?;
    context.show(&serde_json::json!({"link": viewer.link}), |_| Ok(viewer.link.clone()))?;
    output::note("this link works in one browser only; press Ctrl-C to close the viewer");
    if !no_open && open::that_detached(&viewer.link).is_err() {
        output::note("no browser could be started; open the link in one");
    }
    match viewer.serve().await {}
}
