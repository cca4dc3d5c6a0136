//! The connection, which sends whole frames and passes each reply to the call with its id.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memoryd_protocol::{Decode, frame};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, oneshot};

use crate::error::{Error, Result};

/// The limit on requests that are queued for sending. Further calls wait for room.
const QUEUE: usize = 64;

/// The calls that await a reply. It is `None` once the connection has closed.
type Waiting = Arc<Mutex<Option<HashMap<u64, oneshot::Sender<Vec<u8>>>>>>;

pub struct Connection {
    requests: mpsc::Sender<Vec<u8>>,
    waiting: Waiting,
    next_id: AtomicU64,
}

impl Connection {
    pub fn start(stream: UnixStream) -> Self {
        let (reader, writer) = stream.into_split();
        let (requests, queue) = mpsc::channel(QUEUE);
        let waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        tokio::spawn(send(writer, queue));
        tokio::spawn(receive(BufReader::new(reader), Arc::clone(&waiting)));
        Self { requests, waiting, next_id: AtomicU64::new(1) }
    }

    /// Sends the frame that `request` makes for an id, and returns the body of its reply.
    pub async fn exchange(
        &self,
        request: impl FnOnce(u64) -> memoryd_protocol::Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let permit = self.requests.reserve().await.map_err(|_| Error::Disconnected)?;
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let request = request(id)?;
        let (answer, answered) = oneshot::channel();
        self.waiting.lock().as_mut().ok_or(Error::Disconnected)?.insert(id, answer);
        permit.send(request);
        answered.await.map_err(|_| Error::Disconnected)
    }
}

/// Runs as a separate task, so that a dropped call cannot leave half a frame on the socket.
async fn send(mut writer: OwnedWriteHalf, mut queue: mpsc::Receiver<Vec<u8>>) {
    while let Some(request) = queue.recv().await {
        if writer.write_all(&request).await.is_err() {
            return;
        }
    }
}

async fn receive(mut reader: BufReader<OwnedReadHalf>, waiting: Waiting) {
    let mut fatal_error = None;
    while let Some(body) = read_frame(&mut reader).await {
        let Some(id) = frame::id_of(&body) else {
            // An error with no id ends the connection, and is the answer to every open call.
            fatal_error = Some(body);
            break;
        };
        if let Some(answer) = waiting.lock().as_mut().and_then(|calls| calls.remove(&id)) {
            drop(answer.send(body));
        }
    }
    let open_calls = waiting.lock().take();
    if let Some(body) = fatal_error {
        for (_, answer) in open_calls.unwrap_or_default() {
            drop(answer.send(body.clone()));
        }
    }
}

pub async fn read_frame(reader: &mut (impl AsyncRead + Unpin)) -> Option<Vec<u8>> {
    let mut header = [0; frame::HEADER_BYTES];
    reader.read_exact(&mut header).await.ok()?;
    let mut body = vec![0; frame::body_length(header).ok()?];
    reader.read_exact(&mut body).await.ok().map(|_| body)
}

/// Decodes the part of a frame that is under `key`, or the error that the frame holds instead.
pub fn read<T: Decode>(body: &[u8], key: &str) -> Result<T> {
    Ok(frame::read_reply(body, key).map_err(|error| Error::Unreadable(error.message))??)
}
