//! The threads that run a model. Requests have their own, so that they never wait behind the backlog.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use rten::ThreadPool;

/// A small model gains little from more threads.
const MAX_THREADS: usize = 4;
/// A shorter input is not worth dividing, since its threads would mostly wait for each other.
const MIN_DIVIDED_TOKENS: usize = 48;

/// How much of the machine the backlog may use.
#[derive(Clone, Copy, PartialEq)]
pub enum Cores {
    /// Leaves room for requests.
    Half,
    All,
}

fn cores() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

impl Cores {
    pub(crate) fn threads(self) -> usize {
        (if self == Self::All { cores() } else { cores() / 2 }).clamp(1, MAX_THREADS)
    }
}

/// Each has one thread.
fn single_threads() -> Vec<Arc<ThreadPool>> {
    (0..Cores::All.threads()).map(|_| Arc::new(ThreadPool::with_num_threads(1))).collect()
}

pub struct Workers {
    for_long_requests: Arc<ThreadPool>,
    for_short_requests: Vec<Arc<ThreadPool>>,
    short_requests: AtomicUsize,
    for_backlog: Vec<Arc<ThreadPool>>,
}

impl Workers {
    pub fn start() -> Self {
        // On Linux each thread has its own priority, which new threads inherit. At this one, the backlog gets two
        // fifths of a core that another program also wants.
        let at_low_priority = std::thread::spawn(|| {
            #[cfg(target_os = "linux")]
            rustix::process::nice(2).ok();
            single_threads()
        });
        Self {
            for_long_requests: Arc::new(ThreadPool::with_num_threads(Cores::All.threads())),
            for_short_requests: single_threads(),
            short_requests: AtomicUsize::default(),
            for_backlog: at_low_priority.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        }
    }

    pub fn run_request<T>(&self, tokens: usize, work: impl FnOnce(&Arc<ThreadPool>) -> T) -> T {
        if tokens >= MIN_DIVIDED_TOKENS {
            return work(&self.for_long_requests);
        }
        let running = self.short_requests.fetch_add(1, Ordering::Relaxed);
        let done = work(&self.for_short_requests[running % self.for_short_requests.len()]);
        self.short_requests.fetch_sub(1, Ordering::Relaxed);
        done
    }

    /// Runs `work` on each job, and returns the results in order. A thread takes the next job when it is free.
    pub fn run_backlog<J: Sync, T: Send>(
        &self,
        jobs: &[J],
        cores: Cores,
        work: impl Fn(&J, &Arc<ThreadPool>) -> T + Sync,
    ) -> Vec<T> {
        let (next, results) = (AtomicUsize::default(), Mutex::new(BTreeMap::new()));
        let take_jobs = |pool: &Arc<ThreadPool>| {
            pool.run(|| {
                while let position = next.fetch_add(1, Ordering::Relaxed)
                    && let Some(job) = jobs.get(position)
                {
                    let result = work(job, pool);
                    results.lock().insert(position, result);
                }
            })
        };
        std::thread::scope(|scope| {
            for pool in self.for_backlog[1..cores.threads()].iter().take(jobs.len().saturating_sub(1)) {
                scope.spawn(|| take_jobs(pool));
            }
            take_jobs(&self.for_backlog[0]);
        });
        results.into_inner().into_values().collect()
    }
}
