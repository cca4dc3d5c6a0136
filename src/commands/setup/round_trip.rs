//! Tests the commands that the hosts were given: one session states a fact, and another must be shown it.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context as _, Result, bail, ensure};
use memoryd_hosts::Host;
use memoryd_hosts::settings::Program;
use memoryd_protocol::{Forget, Put, Recall, Selection};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::commands::context::Context;
use crate::connect::DAEMON_TIMEOUT;
use crate::hook::recent_failures;

/// Runs memoryd as a host in the home folder would, so that no project is created. Returns its output.
async fn exchange(program: &Program, arguments: &[&str], home: &Path, messages: &[Value]) -> Result<String> {
    let words = program.words(arguments);
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .current_dir(home)
        .env_remove("CLAUDE_PROJECT_DIR")
        .env_remove("WORKSPACE_FOLDER_PATHS");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().with_context(|| format!("cannot run {}", words[0]))?;
    let input: String = messages.iter().map(|message| format!("{message}\n")).collect();
    child.stdin.take().context("it has no input")?.write_all(input.as_bytes()).await?;
    let output = tokio::time::timeout(DAEMON_TIMEOUT, child.wait_with_output())
        .await
        .context("it did not answer")??;
    ensure!(
        output.status.success(),
        "`{}` failed: {}",
        words.join(" "),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

struct Trial<'a> {
    program: &'a Program,
    home: &'a Path,
    /// The session that states the fact, and the one that asks for it.
    sessions: [String; 2],
    fact: String,
    question: String,
}

impl Trial<'_> {
    async fn through_hooks(&self, hosts: [Host; 2]) -> Result<()> {
        let mut answer = String::new();
        for ((host, session), prompt) in hosts.iter().zip(&self.sessions).zip([&self.fact, &self.question]) {
            let event = json!({"hook_event_name": "UserPromptSubmit", "session_id": session, "cwd": self.home, "prompt": prompt});
            answer = exchange(self.program, &["hook", host.as_str()], self.home, &[event]).await?;
        }
        match recent_failures().first() {
            _ if answer.contains(&self.fact) => Ok(()),
            Some(failure) => bail!("{failure}"),
            None => bail!("a hook did not show what another had stored"),
        }
    }

    async fn through_mcp(&self) -> Result<()> {
        let client = json!({"name": "memoryd-setup", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        let recall = json!({"name": "recall", "arguments": {"query": self.question}});
        let messages = [
            json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
            json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": recall}),
        ];
        let answers = exchange(self.program, &["mcp"], self.home, &messages).await?;
        ensure!(answers.contains(&self.fact), "the MCP server did not find a stored fact");
        Ok(())
    }
}

/// Returns a sentence about what was tested. The test's memories are deleted again.
pub async fn run(context: &Context, program: &Program, hosts: &[Host], home: &Path) -> Result<&'static str> {
    let code = format!("setup-{}", jiff::Timestamp::now().as_microsecond());
    let trial = Trial {
        program,
        home,
        sessions: [format!("{code}-a"), format!("{code}-b")],
        fact: format!("The colour of the test {code} is green"),
        question: format!("Which colour has the test {code}?"),
    };
    let client = context.client().await?;
    // A hook does not wait for a large index to load.
    client.recall(&Recall { peek: Some(true), ..Recall::query(&*trial.question) }).await?;
    let with_hooks: Vec<Host> = hosts.iter().copied().filter(|host| host.has_hooks()).collect();
    let tested = async {
        let Some((&first, &last)) = with_hooks.first().zip(with_hooks.last()) else {
            let mut put = Put::text(&*trial.fact);
            put.fields.place.session = Some(trial.sessions[0].as_str().into());
            client.put(&put).await?;
            return trial.through_mcp().await.map(|()| "Tested: the MCP server found a stored fact");
        };
        trial.through_hooks([first, last]).await?;
        trial
            .through_mcp()
            .await
            .map(|()| "Tested: a hook stored a fact, and a new session and the MCP server both got it")
    };
    let tested = tested.await;
    for session in &trial.sessions {
        let selection = Selection { session: Some(session.as_str().into()), ..Selection::default() };
        client.forget(&Forget { selection, ..Forget::default() }).await?;
    }
    tested
}
