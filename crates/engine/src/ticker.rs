//! Runs the daemon's periodic checks on one thread, which wakes once a second for all of them.
//!
//! With a timer for each, an idle daemon would wake dozens of times a second. The futures that run here must leave
//! all slow work to other threads, since each holds up the others.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};

use memoryd_protocol::{Error, Result};
use memoryd_records::internal;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

pub const TICK: Duration = Duration::from_secs(1);

type Job = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The thread ends within a tick after the last clone is dropped.
#[derive(Clone)]
pub struct Ticker {
    /// Each job has a caller who waits for it, which bounds this queue.
    jobs: mpsc::Sender<Job>,
    waker: Waker,
    ticks: watch::Receiver<()>,
}

struct Unparker {
    thread: Thread,
    /// A job that blocks may use up the thread's own flag.
    is_woken: Arc<AtomicBool>,
}

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::SeqCst);
        self.thread.unpark();
    }
}

impl Ticker {
    /// The jobs use the caller's tokio runtime for their timers and their blocking work.
    pub(crate) fn start() -> Result<Self> {
        let (jobs, queued) = mpsc::channel();
        let (tick, ticks) = watch::channel(());
        let (runtime, is_woken) = (Handle::current(), Arc::<AtomicBool>::default());
        let flag = Arc::clone(&is_woken);
        let started = std::thread::Builder::new().spawn(move || {
            let _runtime = runtime.enter();
            poll_jobs(&queued, &tick, flag);
        });
        let started =
            started.map_err(|error| Error::unavailable(format!("cannot start a thread: {error}")))?;
        let waker = Arc::new(Unparker { thread: started.thread().clone(), is_woken }).into();
        Ok(Self { jobs, waker, ticks })
    }

    /// Runs `future` on the ticker's thread, for as long as the caller waits. A panic becomes an error.
    pub async fn run<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        let (mut answer, answered) = oneshot::channel();
        let job = async move {
            tokio::select! {
                done = future => drop(answer.send(done)),
                () = answer.closed() => {}
            }
        };
        self.jobs.send(Box::pin(job)).ok();
        self.waker.wake_by_ref();
        answered.await.map_err(|_| internal())
    }

    /// Waits for the next tick. This wakes another thread, unless it is called within [`Self::run`].
    pub async fn tick(&self) {
        let mut ticks = self.ticks.clone();
        ticks.mark_unchanged();
        ticks.changed().await.ok();
    }
}

fn poll_jobs(queued: &mpsc::Receiver<Job>, tick: &watch::Sender<()>, is_woken: Arc<AtomicBool>) {
    let waker =
        Waker::from(Arc::new(Unparker { thread: std::thread::current(), is_woken: Arc::clone(&is_woken) }));
    let mut context = Context::from_waker(&waker);
    let (mut jobs, mut next_tick) = (Vec::new(), Instant::now() + TICK);
    while !tick.is_closed() {
        if Instant::now() >= next_tick {
            tick.send_replace(());
            next_tick = Instant::now() + TICK;
        }
        if !is_woken.swap(false, Ordering::SeqCst) {
            std::thread::park_timeout(next_tick.saturating_duration_since(Instant::now()));
            continue;
        }
        jobs.extend(queued.try_iter());
        jobs.retain_mut(|job| {
            catch_unwind(AssertUnwindSafe(|| job.as_mut().poll(&mut context)))
                .is_ok_and(|poll| poll.is_pending())
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_job_that_panics_or_is_given_up_ends_alone() {
        let ticker = Ticker::start().unwrap();
        let (release, released) = oneshot::channel::<u8>();
        let (held, dropped) = oneshot::channel::<()>();
        let others = async {
            ticker.run(async { panic!("on purpose") }).await.unwrap_err();
            tokio::select! {
                biased;
                _ = ticker.run(async move { (std::future::pending::<()>().await, held) }) => unreachable!(),
                () = async {} => {}
            }
            dropped.await.unwrap_err();
            release.send(7).unwrap();
        };
        assert_eq!(tokio::join!(ticker.run(released), others).0.unwrap(), Ok(7));
    }
}
