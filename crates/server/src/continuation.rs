//! Finishes a request on the thread that completes it.
//!
//! Waking a connection's thread only to send a write's reply costs more than the write does.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use parking_lot::Mutex;
use tokio::runtime::Handle;

type Work = Pin<Box<dyn Future<Output = ()> + Send>>;

struct Continuation {
    state: Mutex<State>,
    runtime: Handle,
}

enum State {
    /// The first poll is under way.
    Starting,
    Waiting(Work),
    Woken,
}

/// Polls `work` now, and again on the thread that wakes it. If it then has to wait again, it becomes a task.
///
/// So whoever wakes it first must hold no lock that it needs.
pub fn start(work: impl Future<Output = ()> + Send + 'static) {
    let mut work: Work = Box::pin(work);
    let continuation =
        Arc::new(Continuation { state: Mutex::new(State::Starting), runtime: Handle::current() });
    if work.as_mut().poll(&mut Context::from_waker(&Arc::clone(&continuation).into())).is_pending() {
        let mut state = continuation.state.lock();
        match *state {
            State::Starting => *state = State::Waiting(work),
            _ => drop(tokio::spawn(work)),
        }
    }
}

impl Wake for Continuation {
    fn wake(self: Arc<Self>) {
        let State::Waiting(mut work) = std::mem::replace(&mut *self.state.lock(), State::Woken) else {
            return;
        };
        let _runtime = self.runtime.enter();
        if work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            self.runtime.spawn(work);
        }
    }
}
