//! PostgreSQL. A commit is one statement, so a daemon that dies holds no lock.

mod settings;
mod tls;

use std::sync::LazyLock;
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Pool, PoolError};
use memoryd_store::{
    Backend, Batch, Bytes, Change, Durability, Error, Guard, GuardedCommits, GuardedOutcome, Head, Info,
    Leases, Outcome, PAGE_BYTES, Result, WRITE_LEASE, consecutive_changes, scan_end, scan_start,
};
use tokio_postgres::Row;
use tokio_postgres::error::Severity;
use tokio_postgres::types::ToSql;

use crate::encoding::{decode, encode};
use crate::remote::{
    CALL_TIMEOUT, Failure, MAINTENANCE_TIMEOUT, Remote, RemoteResult, commit_timeout, with_causes,
};
use crate::revision_field::Templates;
use crate::server_url::ServerUrl;

const CONNECTIONS: usize = 8;

/// Each statement is planned once, since the server would otherwise plan every commit again. Only index scans are
/// allowed, because a plan that is made while the tables are small must still be fast when they are large.
const SESSION_SETUP: &str = "
    SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// In every statement, `@` is replaced with the prefix of the store's table names.
const SCHEMA: &str = "
    SELECT pg_advisory_xact_lock(hashtext('@'));
    CREATE TABLE IF NOT EXISTS @records (key bytea PRIMARY KEY, value bytea NOT NULL);
    ALTER TABLE @records ALTER value SET STORAGE EXTERNAL;
    CREATE TABLE IF NOT EXISTS @log (revision bigint PRIMARY KEY, change bytea NOT NULL);
    CREATE TABLE IF NOT EXISTS @leases (name text PRIMARY KEY, holder text NOT NULL, until timestamptz NOT NULL);
    CREATE TABLE IF NOT EXISTS @head (one boolean PRIMARY KEY CHECK (one), head bytea NOT NULL, keyring bytea)";

/// The part of a commit that writes its records, if `won` has a row.
const WRITE_RECORDS: &str = "
    put AS (
        INSERT INTO @records SELECT key, value FROM won, unnest($3::bytea[], $4::bytea[]) AS new (key, value)
        ON CONFLICT (key) DO UPDATE SET value = excluded.value
    ), deleted AS (
        DELETE FROM @records WHERE key = ANY ($5) AND EXISTS (SELECT FROM won)
    )";

const IS_UNLEASED: &str =
    "NOT EXISTS (SELECT FROM @leases WHERE name = $1 AND holder <> $2 AND until > clock_timestamp())";

/// The lock on the head's row serialises commits.
static COMMIT: LazyLock<String> = LazyLock::new(|| {
    format!(
        "WITH won AS (
            UPDATE @head SET head = $7, keyring = coalesce($8, keyring) WHERE one AND head = $6 AND {IS_UNLEASED}
            RETURNING one
        ), {WRITE_RECORDS}, logged AS (
            INSERT INTO @log SELECT $9, $10 FROM won
        ), released AS (
            DELETE FROM @leases WHERE name = $1 AND holder = $2 AND EXISTS (SELECT FROM won)
        )
        SELECT FROM won"
    )
});

/// A statement sees later commits only in the rows that it locks. So it locks the head, and then the guard's rows.
///
/// An upsert locks the head, because `UPDATE` and `FOR UPDATE` run a costly recheck (EvalPlanQual) after a wait.
/// The guard's subquery refers to `last.one` so that it runs after that lock is taken. Before PostgreSQL 18,
/// `RETURNING` cannot see the old row, so the old head is passed to it in a transaction-local setting.
static GUARDED_COMMIT: LazyLock<String> = LazyLock::new(|| {
    let revision = "('x' || lpad(encode(substr(last.head, $8, $9), 'hex'), 16, '0'))::bit(64)::int8";
    format!(
        "WITH won AS (
            INSERT INTO @head AS last SELECT one, head FROM @head WHERE one
            ON CONFLICT (one) DO UPDATE
            SET head = overlay($6::bytea PLACING substr(int8send({revision} + 1), 9 - $9) FROM $8)
            WHERE length(last.head) = length($6) AND {revision} >= $10 AND {revision} < $11 AND {IS_UNLEASED}
                AND cardinality($12::bytea[]) = (SELECT count(*) FROM (
                    SELECT FROM @records AS stored, unnest($12, $13::bytea[]) AS guard (key, value)
                    WHERE last.one AND stored.key = ANY ($12) AND stored.key = guard.key AND stored.value = guard.value
                    FOR UPDATE OF stored
                ) AS held)
                AND set_config('memoryd.old_head', encode(last.head, 'hex'), true) IS NOT NULL
            RETURNING {revision} AS next, substr(head, $8, $9) AS field,
                decode(current_setting('memoryd.old_head'), 'hex') AS old_head
        ), {WRITE_RECORDS}, logged AS (
            INSERT INTO @log SELECT next, overlay($7::bytea PLACING field FROM $8 + 1) FROM won
        )
        SELECT old_head FROM won"
    )
});

const SCAN: &str = "
    SELECT key, value FROM (
        SELECT key, value, sum(length(value)) OVER (ORDER BY key) - length(value) AS bytes_before
        FROM (SELECT * FROM @records WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3) AS page
    ) AS measured WHERE bytes_before < $4 ORDER BY key";

const CHANGES: &str = "
    SELECT head, ARRAY(SELECT change FROM @log WHERE revision > $1 ORDER BY revision LIMIT $2)
    FROM @head WHERE one";

/// A lease need not survive a crash of the server, so this statement does not wait for the disk.
const LEASE: &str = "
    INSERT INTO @leases AS old VALUES ($1, $2, clock_timestamp() + make_interval(secs => $3))
    ON CONFLICT (name) DO UPDATE SET holder = $2, until = excluded.until
    WHERE old.holder = $2 OR old.until <= clock_timestamp()
    RETURNING set_config('synchronous_commit', 'off', true)";

const DESCRIBE: &str = "
    SELECT current_setting('server_version'), current_setting('fsync') = 'on', to_regclass('@head') IS NOT NULL";

type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            // Only the message is kept, because the error's detail would quote keys and records.
            Some(reported) if reported.parsed_severity() == Some(Severity::Error) => {
                Self::Refused(reported.message().into())
            }
            _ => Self::Broken(with_causes(&error)),
        }
    }
}

impl From<PoolError> for Failure {
    fn from(error: PoolError) -> Self {
        Self::Refused(match &error {
            PoolError::Backend(cause) => with_causes(cause),
            other => with_causes(other),
        })
    }
}

async fn run(pool: Pool, statement: &str, parameters: Parameters<'_>) -> RemoteResult<Vec<Row>> {
    let client = pool.get().await?;
    Ok(client.query(&client.prepare_cached(statement).await?, parameters).await?)
}

fn column<'a, T: tokio_postgres::types::FromSql<'a>>(row: Option<&'a Row>, position: usize) -> Result<T> {
    let cell = row.and_then(|row| row.try_get(position).ok());
    cell.ok_or_else(|| Error::Corrupt("its tables do not have the format that memoryd writes".into()))
}

fn record(row: &Row) -> Result<(Bytes, Bytes)> {
    Ok((column::<Vec<u8>>(Some(row), 0)?.into(), column::<Vec<u8>>(Some(row), 1)?.into()))
}

fn count(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}

pub struct PostgresBackend {
    remote: Remote<Pool>,
    table_prefix: String,
    info: Info,
}

impl PostgresBackend {
    pub fn open(address: &ServerUrl) -> Result<Self> {
        let (config, tls) =
            settings::read(address).map_err(|problem| Error::Unavailable(format!("{address}: {problem}")))?;
        let remote = Remote::new(address, move || {
            let set_up = Hook::async_fn(|client, _| {
                Box::pin(async { client.batch_execute(SESSION_SETUP).await.map_err(HookError::Backend) })
            });
            let pool = Pool::builder(Manager::new(config.clone(), tls.clone()));
            let pool = pool.max_size(CONNECTIONS).post_create(set_up).build();
            async {
                let pool = pool.map_err(|error| Failure::Refused(error.to_string()))?;
                drop(pool.get().await?);
                Ok(pool)
            }
        })?;
        let info = Info { url: Some(remote.url.clone()), ..Info::durable("postgres", "") };
        let mut backend = Self { remote, table_prefix: format!("memoryd_{}_", address.store), info };

        let server = backend.query(DESCRIBE, &[])?;
        backend.info.version = column::<&str>(server.first(), 0)?.split(' ').take(1).collect();
        if !column::<bool>(server.first(), 1)? {
            backend.info.durability = Durability::Delayed("the server has fsync off".into());
        }
        // The schema is created only if it is missing, so that a role without that right can use existing
        // tables.
        if !column::<bool>(server.first(), 2)? {
            backend.execute(SCHEMA)?;
        }
        let empty = encode(&Head::default());
        backend.query("INSERT INTO @head VALUES (true, $1) ON CONFLICT DO NOTHING", &[&empty])?;
        Ok(backend)
    }

    fn query(&self, statement: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        let statement = statement.replace('@', &self.table_prefix);
        self.remote.call(CALL_TIMEOUT, async |pool| run(pool, &statement, parameters).await)
    }

    /// Runs a commit's statement. The parameters that both kinds of commit have come before `own`.
    async fn run_commit(
        &self,
        pool: Pool,
        statement: &str,
        batch: &Batch,
        own: Parameters<'_>,
    ) -> RemoteResult<Vec<Row>> {
        let put = batch.records.iter().filter_map(|(key, value)| Some((&key[..], &value.as_ref()?[..])));
        let (keys, values): (Vec<_>, Vec<_>) = put.unzip();
        let deleted = batch.records.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| &key[..]);
        let common: Parameters<'_> =
            &[&WRITE_LEASE, &self.remote.holder, &keys, &values, &deleted.collect::<Vec<_>>()];
        run(pool, &statement.replace('@', &self.table_prefix), &[common, own].concat()).await
    }

    fn execute(&self, statements: &str) -> Result<()> {
        let statements = statements.replace('@', &self.table_prefix);
        self.remote
            .call(MAINTENANCE_TIMEOUT, async |pool| Ok(pool.get().await?.batch_execute(&statements).await?))
    }
}

impl Backend for PostgresBackend {
    fn head(&self) -> Result<Head> {
        decode(column(self.query("SELECT head FROM @head WHERE one", &[])?.first(), 0)?)
    }

    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        let select = "SELECT (SELECT value FROM @records WHERE key = wanted)
            FROM unnest($1::bytea[]) WITH ORDINALITY AS asked (wanted, place) ORDER BY place";
        let keys: Vec<&[u8]> = keys.iter().map(|key| &key[..]).collect();
        let value = |row| Ok(column::<Option<Vec<u8>>>(Some(row), 0)?.map(Bytes::from));
        self.query(select, &[&keys])?.iter().map(value).collect()
    }

    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        let (start, end) = (scan_start(prefix, after), scan_end(prefix));
        self.query(SCAN, &[&start, &end, &count(limit), &count(PAGE_BYTES)])?.iter().map(record).collect()
    }

    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        let head = expected.after(batch);
        let parameters: Parameters<'_> = &[
            &encode(&expected),
            &encode(&head),
            &batch.keyring.as_ref().map(|keyring| &keyring[..]),
            &(head.revision as i64),
            &encode(&batch.change(head.revision)),
        ];
        self.remote.commit(commit_timeout(batch), async |pool| {
            Ok(!self.run_commit(pool, &COMMIT, batch, parameters).await?.is_empty())
        })
    }

    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        let rows = self.query(CHANGES, &[&(after as i64), &count(limit)])?;
        let found = column::<Vec<&[u8]>>(rows.first(), 1)?.into_iter().map(decode).collect::<Result<_>>()?;
        Ok(consecutive_changes(after, limit, decode::<Head>(column(rows.first(), 0)?)?.revision, found))
    }

    fn trim(&self, revision: u64) -> Result<()> {
        self.execute(&format!("DELETE FROM @log WHERE revision <= {revision}"))
    }

    fn keyring(&self) -> Result<Option<Bytes>> {
        let rows = self.query("SELECT keyring FROM @head WHERE one", &[])?;
        Ok(column::<Option<Vec<u8>>>(rows.first(), 0)?.map(Bytes::from))
    }

    fn reclaim(&self) -> Result<()> {
        self.execute("VACUUM @records, @log, @head")
    }

    fn stored_bytes(&self) -> Result<u64> {
        let sizes = "SELECT pg_total_relation_size('@records') + pg_total_relation_size('@log')";
        Ok(column::<i64>(self.query(sizes, &[])?.first(), 0)? as u64)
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

impl GuardedCommits for PostgresBackend {
    fn commit_guarded(&self, guard: &Guard, batch: &Batch) -> Result<GuardedOutcome> {
        let Templates { head, change, start, width, last } = Templates::new(guard, batch);
        let (keys, values): (Vec<_>, Vec<_>) =
            guard.records.iter().map(|(key, it)| (&key[..], &it[..])).unzip();
        let parameters: Parameters<'_> = &[
            &head,
            &change,
            &(start as i32),
            &(width as i32),
            &(guard.revision as i64),
            &(last as i64),
            &keys,
            &values,
        ];
        self.remote.commit_guarded(commit_timeout(batch), async |pool| {
            let rows = self.run_commit(pool, &GUARDED_COMMIT, batch, parameters).await?;
            Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
        })
    }
}

impl Leases for PostgresBackend {
    fn lease(&self, name: &str, time: Duration) -> Result<bool> {
        Ok(!self.query(LEASE, &[&name, &self.remote.holder, &time.as_secs_f64()])?.is_empty())
    }
}
