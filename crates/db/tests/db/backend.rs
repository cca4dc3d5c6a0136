//! A backend in RAM that can hold a chosen call at a gate, or make a commit fail.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use memoryd_backends::MemoryBackend;
use memoryd_store::{Backend, Batch, Bytes, Change, Error, Head, Info, Leases, Outcome, Result};
use parking_lot::Mutex;

/// Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Commit,
    GetMany,
    Scan,
}

pub enum Fault {
    Refused,
    /// The commit is not stored, and its result is unknown.
    RequestLost,
    /// The commit is stored, but its result is unknown.
    AnswerLost,
}

/// Holds one call, before it takes effect, until the gate is opened or dropped.
pub struct Gate {
    reached: Receiver<()>,
    _closed: Sender<()>,
}

impl Gate {
    pub fn wait_until_reached(&self) {
        self.reached.recv_timeout(TIMEOUT).expect("no call reached the gate");
    }

    pub fn open(self) {}
}

struct ArmedGate {
    call: Call,
    calls_to_skip: usize,
    reached: Sender<()>,
    closed: Receiver<()>,
}

#[derive(Default)]
struct Script {
    gate: Option<ArmedGate>,
    faults: VecDeque<Fault>,
    calls: Vec<Call>,
    is_disk_full: bool,
}

#[derive(Clone, Default)]
pub struct TestBackend {
    data: Arc<MemoryBackend>,
    script: Arc<Mutex<Script>>,
    is_shared: bool,
}

impl TestBackend {
    /// Returns two daemons' connections to one server. Each has its own gates and faults.
    pub fn shared_pair() -> [Self; 2] {
        let data = Arc::<MemoryBackend>::default();
        [(); 2].map(|()| Self { data: Arc::clone(&data), script: Arc::default(), is_shared: true })
    }

    /// Puts a gate before the next `call`.
    pub fn gate(&self, call: Call) -> Gate {
        self.gate_after(call, 0)
    }

    pub fn gate_after(&self, call: Call, calls_to_skip: usize) -> Gate {
        let (reached_sender, reached) = channel();
        let (closed_sender, closed) = channel();
        self.script.lock().gate = Some(ArmedGate { call, calls_to_skip, reached: reached_sender, closed });
        Gate { reached, _closed: closed_sender }
    }

    /// Applies one fault to each of the next commits.
    pub fn fail_commits(&self, faults: impl IntoIterator<Item = Fault>) {
        self.script.lock().faults.extend(faults);
    }

    /// From now on, accepts only batches that add nothing.
    pub fn fill_disk(&self) {
        self.script.lock().is_disk_full = true;
    }

    pub fn count(&self, call: Call) -> usize {
        self.script.lock().calls.iter().filter(|&&made| made == call).count()
    }

    fn enter(&self, call: Call) {
        let mut script = self.script.lock();
        script.calls.push(call);
        let Some(mut gate) = script.gate.take_if(|gate| gate.call == call) else { return };
        if gate.calls_to_skip > 0 {
            gate.calls_to_skip -= 1;
            script.gate = Some(gate);
            return;
        }
        drop(script);
        gate.reached.send(()).ok();
        gate.closed.recv().ok();
    }
}

impl Backend for TestBackend {
    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        let lacks_space = self.script.lock().is_disk_full && !batch.only_deletes;
        let fault = self.script.lock().faults.pop_front().or(lacks_space.then_some(Fault::Refused));
        self.enter(Call::Commit);
        match fault {
            Some(Fault::Refused) => Err(Error::Unavailable("the disk is full".into())),
            Some(Fault::RequestLost) => Ok(Outcome::Unknown),
            Some(Fault::AnswerLost) => self.data.commit(expected, batch).map(|_| Outcome::Unknown),
            None => self.data.commit(expected, batch),
        }
    }

    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.enter(Call::GetMany);
        self.data.get_many(keys)
    }

    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        self.enter(Call::Scan);
        self.data.scan(prefix, after, limit)
    }

    fn head(&self) -> Result<Head> {
        self.data.head()
    }

    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        self.data.changes(after, limit)
    }

    fn trim(&self, revision: u64) -> Result<()> {
        self.data.trim(revision)
    }

    fn keyring(&self) -> Result<Option<Bytes>> {
        self.data.keyring()
    }

    fn info(&self) -> Info {
        self.data.info()
    }

    fn leases(&self) -> Option<&dyn Leases> {
        self.is_shared.then_some(self as &dyn Leases)
    }
}

/// Grants every lease, so that only the expected head protects the data.
impl Leases for TestBackend {
    fn lease(&self, _name: &str, _time: Duration) -> Result<bool> {
        Ok(true)
    }
}
