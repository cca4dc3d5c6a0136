//! `ui`: serves the viewer until the command is interrupted.

use anyhow::Result;
use memoryd_protocol::Info;
use memoryd_ui::{Daemon, Viewer};

use super::Context;
use crate::connect::Role;
use crate::{cli, output};

impl Context {
    pub(super) async fn ui(&self, cli::Ui { port, no_open }: cli::Ui) -> Result<()> {
        // A token that is not for this user fails here, where it can be changed.
        self.client().await?.info(&Info {}).await?;
        let hello = Role::agent("memoryd-ui").hello(&self.settings);
        let viewer =
            Viewer::listen(port.unwrap_or(0), Daemon { socket: self.settings.sockets.chosen.clone(), hello })
                .await?;
        self.show(&serde_json::json!({"link": viewer.link}), |_| Ok(viewer.link.clone()))?;
        output::note("this link lets in one browser; press Ctrl-C to close the viewer");
        if !no_open && open::that_detached(&viewer.link).is_err() {
            output::note("no browser could be started; open the link in one");
        }
        match viewer.serve().await {}
    }
}
