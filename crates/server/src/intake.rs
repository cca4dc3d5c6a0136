//! Reads frames, and takes RAM only for bytes that have arrived.

use std::sync::Arc;
use std::time::Duration;

use memoryd_protocol::{Error, frame};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::limits::STALL;
use crate::socket::Stream;

/// A frame up to this size needs no share of the budget, so large ones can never crowd it out.
pub const SMALL_FRAME_BYTES: usize = 64 << 10;
/// How long a large frame waits for a share of the budget.
const BUDGET_WAIT: Duration = Duration::from_secs(5);

pub struct Frame {
    pub body: Vec<u8>,
    /// Held until the request is done, since its decoded form is as large.
    pub budget: Vec<OwnedSemaphorePermit>,
}

/// Why no further frame can be read, and the `id` of the request if that much came.
pub struct Broken(pub Option<u64>, pub Error);

pub struct Intake<'a> {
    stream: BufReader<&'a Stream>,
    budget: &'a Arc<Semaphore>,
}

fn cut_short() -> Error {
    Error::invalid(format!("the frame ended early, or took more than {} seconds to come", STALL.as_secs()))
}

impl<'a> Intake<'a> {
    pub fn new(stream: &'a Stream, budget: &'a Arc<Semaphore>) -> Self {
        Self { stream: BufReader::new(stream), budget }
    }

    pub fn is_drained(&self) -> bool {
        self.stream.buffer().is_empty()
    }

    /// `None` when the client has closed its side between frames.
    pub async fn next(&mut self) -> Result<Option<Frame>, Broken> {
        if self.stream.fill_buf().await.map_or(true, <[u8]>::is_empty) {
            return Ok(None);
        }
        let mut frame = Frame { body: Vec::new(), budget: Vec::new() };
        match timeout(STALL, self.read_frame(&mut frame)).await.unwrap_or_else(|_| Err(cut_short())) {
            Ok(()) => Ok(Some(frame)),
            Err(error) => Err(Broken(frame::id_of(&frame.body), error)),
        }
    }

    async fn read_frame(&mut self, frame: &mut Frame) -> Result<(), Error> {
        let mut header = [0; frame::HEADER_BYTES];
        self.fill(&mut header).await?;
        let length = frame::body_length(header)?;
        while frame.body.len() < length {
            // Doubling keeps what is set aside within twice what has come.
            let start = frame.body.len();
            let more = start.max(SMALL_FRAME_BYTES).min(length - start);
            if start > 0 {
                let share =
                    timeout(BUDGET_WAIT, Arc::clone(self.budget).acquire_many_owned(more as u32)).await;
                let is_busy = || Error::unavailable("too many large requests are in flight; try again");
                frame.budget.push(share.ok().and_then(Result::ok).ok_or_else(is_busy)?);
            }
            frame.body.reserve_exact(more);
            frame.body.resize(start + more, 0);
            self.fill(&mut frame.body[start..]).await?;
        }
        Ok(())
    }

    async fn fill(&mut self, buffer: &mut [u8]) -> Result<(), Error> {
        self.stream.read_exact(buffer).await.map(drop).map_err(|_| cut_short())
    }
}
