//! Reads request frames, and allocates RAM only as their bytes arrive.

use std::sync::Arc;
use std::time::Duration;

use memoryd_protocol::{Error, frame};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::limits::STALL_TIMEOUT;
use crate::stream::Stream;

/// A frame up to this size needs no share of the budget, so large frames can never block it.
pub const SMALL_FRAME_BYTES: usize = 64 << 10;
/// How long a large frame waits for a share of the budget.
const BUDGET_WAIT: Duration = Duration::from_secs(5);

pub struct Frame {
    pub body: Vec<u8>,
    /// The request holds these permits until it is done, since its decoded form is as large as the frame.
    pub budget: Vec<OwnedSemaphorePermit>,
}

/// The reason why no further frame can be read.
pub struct ReadError {
    /// The request's `id`, if enough of the frame arrived.
    pub id: Option<u64>,
    pub error: Error,
}

pub struct FrameReader<'a> {
    stream: BufReader<&'a Stream>,
    budget: &'a Arc<Semaphore>,
}

fn incomplete_frame_error() -> Error {
    Error::invalid(format!(
        "the frame ended early, or took more than {} seconds to arrive",
        STALL_TIMEOUT.as_secs()
    ))
}

impl<'a> FrameReader<'a> {
    pub fn new(stream: &'a Stream, budget: &'a Arc<Semaphore>) -> Self {
        Self { stream: BufReader::new(stream), budget }
    }

    pub fn is_drained(&self) -> bool {
        self.stream.buffer().is_empty()
    }

    /// Returns `None` if the client has closed its side between frames.
    pub async fn next(&mut self) -> Result<Option<Frame>, ReadError> {
        if self.stream.fill_buf().await.map_or(true, <[u8]>::is_empty) {
            return Ok(None);
        }
        let mut frame = Frame { body: Vec::new(), budget: Vec::new() };
        match timeout(STALL_TIMEOUT, self.read_frame(&mut frame))
            .await
            .unwrap_or_else(|_| Err(incomplete_frame_error()))
        {
            Ok(()) => Ok(Some(frame)),
            Err(error) => Err(ReadError { id: frame::id_of(&frame.body), error }),
        }
    }

    async fn read_frame(&mut self, frame: &mut Frame) -> Result<(), Error> {
        let mut header = [0; frame::HEADER_BYTES];
        self.fill(&mut header).await?;
        let length = frame::body_length(header)?;
        while frame.body.len() < length {
            // Doubling keeps the allocation within twice the bytes that have arrived.
            let start = frame.body.len();
            let more = start.max(SMALL_FRAME_BYTES).min(length - start);
            if start > 0 {
                let share =
                    timeout(BUDGET_WAIT, Arc::clone(self.budget).acquire_many_owned(more as u32)).await;
                let busy_error = || Error::unavailable("too many large requests are in flight; try again");
                frame.budget.push(share.ok().and_then(Result::ok).ok_or_else(busy_error)?);
            }
            frame.body.reserve_exact(more);
            frame.body.resize(start + more, 0);
            self.fill(&mut frame.body[start..]).await?;
        }
        Ok(())
    }

    async fn fill(&mut self, buffer: &mut [u8]) -> Result<(), Error> {
        self.stream.read_exact(buffer).await.map(drop).map_err(|_| incomplete_frame_error())
    }
}
