//! An agent's main loop: it asks for context, replies, and stores both turns.
//!
//! `cargo run --example agent_loop` chats on standard input.
//! Run it twice, and the second session remembers the first.

use std::io::BufRead;

use anyhow::Result;
use memoryd_client::Client;
use memoryd_client::protocol::{Context, EndSession, Hello, Name, Origin, Prompt, Put, Tier};

/// A real agent sends `prompt.text` and the message to its model here. This one quotes its best memory.
fn reply(prompt: &Prompt) -> String {
    let earlier = prompt.sections.user.iter().chain(&prompt.sections.long_term);
    let mut said = earlier.filter(|memory| memory.content.origin != Some(Origin::Intention));
    match said.find_map(|memory| memory.content.text.as_ref()) {
        Some(text) => format!("From {} tokens of context, I remember {text:?}", prompt.tokens),
        None => "Noted.".into(),
    }
}

fn turn(session: &Name, origin: Origin, text: &str) -> Put {
    let mut put = Put::text(text);
    put.fields.place.session = Some(session.clone());
    put.fields.content.origin = Some(origin);
    put
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let hello =
        Hello { user: Some("example".parse()?), agent: Some("agent-loop".into()), ..Hello::default() };
    let memory = Client::open(hello).await?;
    let session = Name::from(jiff::Timestamp::now().to_string());

    let mut task = Put::text("Chatting on the terminal");
    (task.fields.place.tier, task.fields.place.session) = (Some(Tier::Working), Some(session.clone()));
    memory.put(&task).await?;

    for message in std::io::stdin().lock().lines() {
        let message = message?;
        if message.trim().is_empty() {
            continue;
        }
        let mut context =
            Context { query: Some(message.clone()), session: Some(session.clone()), ..Context::default() };
        context.options.long_term = Some(2);
        let answer = reply(&memory.context(&context).await?);
        println!("{answer}");
        memory.put(&turn(&session, Origin::Observation, &message)).await?;
        memory.put(&turn(&session, Origin::Intention, &answer)).await?;
    }
    memory.session_end(&EndSession { session, request_key: None }).await?;
    Ok(())
}
