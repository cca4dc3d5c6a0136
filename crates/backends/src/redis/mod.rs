//! The backend for Redis and compatible servers. Each commit runs as one script.

use std::time::Duration;

use memoryd_store::{
    Backend, Batch, Bytes, Change, Durability, Error, Guard, GuardedCommits, GuardedOutcome, Head, Info,
    Leases, Outcome, PAGE_BYTES, Result, WRITE_LEASE, consecutive_changes, scan_end, scan_start,
};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, InfoDict, RedisError, cmd};

use crate::encoding::{decode, encode};
use crate::remote::{CALL_TIMEOUT, Failure, Remote, commit_timeout};
use crate::revision_field::Templates;
use crate::server_url::ServerUrl;

const COMMIT: &str = concat!(include_str!("write.lua"), include_str!("commit.lua"));
const GUARDED_COMMIT: &str = concat!(include_str!("write.lua"), include_str!("guarded_commit.lua"));

const SCAN: &str = "
    local page, room = {}, tonumber(ARGV[4])
    for _, key in ipairs(redis.call('ZRANGEBYLEX', KEYS[3], '[' .. ARGV[1], '(' .. ARGV[2], 'LIMIT', 0, ARGV[3])) do
      local value = redis.call('HGET', KEYS[2], key)
      page[#page + 1], room = {key, value}, room - #value
      if room <= 0 then break end
    end
    return page";

const CHANGES: &str = "
    local found = {}
    for revision = ARGV[1] + 1, ARGV[1] + ARGV[2] do
      local change = redis.call('HGET', KEYS[4], string.format('%d', revision))
      if not change then break end
      found[#found + 1] = change
    end
    return {redis.call('HGET', KEYS[1], 'head'), found}";

/// Trims one batch of the log, since a script blocks the server. It returns 1 if more may be left.
const TRIM: &str = "
    local done = tonumber(redis.call('HGET', KEYS[1], 'trimmed') or 0)
    local last = math.min(tonumber(ARGV[1]), done + 1000)
    if last <= done then return 0 end
    for revision = done + 1, last do redis.call('HDEL', KEYS[4], string.format('%d', revision)) end
    redis.call('HSET', KEYS[1], 'trimmed', string.format('%d', last))
    return 1";

/// The script deletes before it sets, because a full server lets a script write once it has freed memory.
const LEASE: &str = "
    if (redis.call('GET', KEYS[5]) or ARGV[1]) ~= ARGV[1] then return 0 end
    redis.call('DEL', KEYS[5])
    if ARGV[2] ~= '0' then redis.call('SET', KEYS[5], ARGV[1], 'PX', ARGV[2]) end
    return 1";

impl From<RedisError> for Failure {
    fn from(error: RedisError) -> Self {
        match error.code() {
            // After a failover, a new connection may reach the new primary.
            Some("READONLY") | None => Self::Broken(error.to_string()),
            Some(_) => Self::Refused(error.to_string()),
        }
    }
}

/// `setting` returns `None` on a server that hides its settings.
fn durability(server: &InfoDict, setting: impl Fn(&str) -> Option<String>) -> Durability {
    let policy: String = server.get("maxmemory_policy").unwrap_or_else(|| "unknown".into());
    // A volatile policy evicts only keys with a TTL. Those are the leases, on which no commit depends for safety.
    if policy != "noeviction" && !policy.starts_with("volatile-") {
        return Durability::Volatile(format!(
            "its maxmemory-policy is {policy}, so it may evict; it needs noeviction or a volatile policy"
        ));
    }
    if server.get("aof_enabled") == Some(1) {
        return match setting("appendfsync").as_deref().unwrap_or("not told") {
            "always" => Durability::Durable,
            other => {
                Durability::Delayed(format!("its appendfsync is {other}, and only `always` loses nothing"))
            }
        };
    }
    match setting("save").filter(|schedule| !schedule.is_empty()) {
        Some(_) => Durability::Delayed(
            "appendonly is off, so a crash loses every write since its last snapshot".into(),
        ),
        None => Durability::Volatile("it does not persist; it needs appendonly yes".into()),
    }
}

pub struct RedisBackend {
    remote: Remote<MultiplexedConnection>,
    /// The prefix of all the store's Redis keys.
    prefix: String,
    info: Info,
}

impl RedisBackend {
    pub fn open(address: &ServerUrl) -> Result<Self> {
        let client =
            Client::open(address.url()).map_err(|error| Error::Unavailable(format!("{address}: {error}")))?;
        let remote = Remote::new(address, move || {
            let client = client.clone();
            // `Remote` enforces the timeouts.
            let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
            async move { Ok(client.get_multiplexed_async_connection_with_config(&config).await?) }
        })?;
        let info = Info { url: Some(remote.url.clone()), ..Info::durable("redis", "") };
        let mut backend = Self { remote, prefix: format!("memoryd:{{{}}}:", address.store), info };
        let server: InfoDict = backend.query(&cmd("INFO"))?;
        let setting =
            |name: &str| backend.query::<Vec<String>>(cmd("CONFIG").arg("GET").arg(name)).ok()?.pop();
        backend.info.durability = durability(&server, setting);
        backend.info.version = server.get("redis_version").unwrap_or_default();
        Ok(backend)
    }

    fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.remote
            .call(CALL_TIMEOUT, async |mut connection| Ok(command.query_async(&mut connection).await?))
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// Every script gets the same keys, and the last one is a lease.
    fn script(&self, source: &str, lease: &str) -> Cmd {
        let keys = ["state", "records", "order", "log", &format!("lease:{lease}")].map(|name| self.key(name));
        let mut command = cmd("EVAL");
        command.arg(source).arg(keys.len()).arg(&keys[..]);
        command
    }

    /// Adds the arguments that `write.lua` reads.
    fn commit_script(&self, source: &str, batch: &Batch) -> Cmd {
        let mut script = self.script(source, WRITE_LEASE);
        let (put, deleted): (Vec<_>, Vec<_>) = batch.records.iter().partition(|(_, value)| value.is_some());
        script.arg(&self.remote.holder).arg(batch.only_deletes).arg(put.len()).arg(deleted.len());
        for (key, value) in put.into_iter().chain(deleted) {
            script.arg(&key[..]).arg(value.as_ref().map(|value| &value[..]));
        }
        script
    }

    fn state(&self, field: &str) -> Result<Option<Vec<u8>>> {
        self.query(cmd("HGET").arg(self.key("state")).arg(field))
    }
}

fn head_from(stored: Option<Vec<u8>>) -> Result<Head> {
    stored.map_or(Ok(Head::default()), |head| decode(&head))
}

impl Backend for RedisBackend {
    fn head(&self) -> Result<Head> {
        head_from(self.state("head")?)
    }

    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let keys: Vec<&[u8]> = keys.iter().map(|key| &key[..]).collect();
        let values: Vec<Option<Vec<u8>>> = self.query(cmd("HMGET").arg(self.key("records")).arg(keys))?;
        Ok(values.into_iter().map(|value| value.map(Bytes::from)).collect())
    }

    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        let mut script = self.script(SCAN, WRITE_LEASE);
        script.arg(scan_start(prefix, after)).arg(scan_end(prefix)).arg(limit.min(1 << 30)).arg(PAGE_BYTES);
        let page: Vec<[Vec<u8>; 2]> = self.query(&script)?;
        Ok(page.into_iter().map(|[key, value]| (key.into(), value.into())).collect())
    }

    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        let head = expected.after(batch);
        let mut script = self.commit_script(COMMIT, batch);
        script.arg(encode(&expected)).arg(encode(&head)).arg(encode(&Head::default()));
        script.arg(head.revision).arg(encode(&batch.change(head.revision)));
        script.arg(batch.keyring.as_ref().map_or(&[][..], |it| it));
        self.remote.commit(commit_timeout(batch), async |mut connection| {
            Ok(script.query_async(&mut connection).await?)
        })
    }

    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        let (head, found): (_, Vec<Vec<u8>>) =
            self.query(self.script(CHANGES, WRITE_LEASE).arg(after).arg(limit))?;
        let found = found.iter().map(|change| decode(change)).collect::<Result<_>>()?;
        Ok(consecutive_changes(after, limit, head_from(head)?.revision, found))
    }

    fn trim(&self, revision: u64) -> Result<()> {
        while self.query(self.script(TRIM, WRITE_LEASE).arg(revision))? {}
        Ok(())
    }

    fn keyring(&self) -> Result<Option<Bytes>> {
        Ok(self.state("keyring")?.map(Bytes::from))
    }

    /// Returns the store's size in the server's RAM.
    fn stored_bytes(&self) -> Result<u64> {
        let size = |name| {
            self.query::<Option<u64>>(cmd("MEMORY").arg("USAGE").arg(self.key(name)).arg("SAMPLES").arg(1000))
        };
        ["records", "order", "log"].into_iter().map(|name| Ok(size(name)?.unwrap_or(0))).sum()
    }

    fn info(&self) -> Info {
        self.info.clone()
    }

    fn leases(&self) -> Option<&dyn Leases> {
        Some(self)
    }

    fn guarded(&self) -> Option<&dyn GuardedCommits> {
        Some(self)
    }
}

impl GuardedCommits for RedisBackend {
    fn commit_guarded(&self, guard: &Guard, batch: &Batch) -> Result<GuardedOutcome> {
        let Templates { head, change, start, width, last } = Templates::new(guard, batch);
        let mut script = self.commit_script(GUARDED_COMMIT, batch);
        script.arg(head).arg(change).arg(start).arg(width).arg(guard.revision).arg(last);
        for (key, value) in &guard.records {
            script.arg(&key[..]).arg(&value[..]);
        }
        self.remote.commit_guarded(commit_timeout(batch), async |mut connection| {
            Ok(script.query_async(&mut connection).await?)
        })
    }
}

impl Leases for RedisBackend {
    fn lease(&self, name: &str, time: Duration) -> Result<bool> {
        self.query(self.script(LEASE, name).arg(&self.remote.holder).arg(time.as_millis() as u64))
    }
}
