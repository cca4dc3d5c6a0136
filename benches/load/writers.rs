//! Generates a load of durable puts. `writers SOCKET WRITERS PUTS USER` prints the puts per second.
//!
//! Each writer has a connection of its own, and waits for one reply before it sends the next.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use memoryd_client::Client;
use memoryd_protocol::{Hello, Put, UserId};
use tokio::task::JoinSet;

#[derive(Parser)]
struct Load {
    socket: PathBuf,
    writers: usize,
    puts: usize,
    user: UserId,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Load { socket, writers, puts, user } = Load::parse();
    let mut running = JoinSet::new();
    let started = Instant::now();
    for writer in 0..writers {
        let client = Client::connect(&socket, Hello { user: Some(user.clone()), ..Hello::default() }).await?;
        running.spawn(async move {
            for number in (writer..puts).step_by(writers) {
                let text = format!(
                    "Parcel {number} left the depot this morning and should reach the harbour by noon"
                );
                let mut put = Put::text(text);
                put.fields.place.key = Some(format!("parcel {number}").into());
                put.fields.content.embed = Some(false);
                client.put(&put).await?;
            }
            anyhow::Ok(())
        });
    }
    running.join_all().await.into_iter().collect::<Result<()>>()?;
    println!("{:.0}", puts as f64 / started.elapsed().as_secs_f64());
    Ok(())
}
