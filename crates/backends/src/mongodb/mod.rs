//! MongoDB. A commit is a transaction with a majority write, and each read uses one snapshot.

mod documents;

use std::collections::HashMap;
use std::time::Duration;

use memoryd_store::{
    Backend, Batch, Bytes, Change, Error, Head, Info, Leases, Outcome, PAGE_BYTES, Result, WRITE_LEASE,
    consecutive_changes, scan_end, scan_start,
};
use mongodb::bson::{Document, doc};
use mongodb::error::{ErrorKind, TRANSIENT_TRANSACTION_ERROR};
use mongodb::options::{ClientOptions, ReadConcern, ReadPreference, ReturnDocument, WriteConcern};
use mongodb::{Client, ClientSession, Collection, Database, IndexModel};

use self::documents::{Documents, IDS_PER_QUERY, binary, field, is_large};
use crate::encoding::{decode, encode};
use crate::remote::{CALL_TIMEOUT, Failure, MAINTENANCE_TIMEOUT, Remote, RemoteResult, commit_timeout};
use crate::server_url::{ServerUrl, percent_decode};

const DEFAULT_DATABASE: &str = "memoryd";
const CONNECTIONS: u32 = 16;
const SELECTION_TIMEOUT: Duration = Duration::from_secs(2);
/// A transaction that is idle for this long belongs to a dead daemon. The server itself would wait a minute
/// before it aborts one.
const ABANDONED_AFTER: Duration = Duration::from_secs(2);

/// The id of the document that holds the head. That document also holds the write lease.
const HEAD: &str = "head";
const KEYRING: &str = "k";

const WRITE_CONFLICT: i32 = 112;
const MAX_TIME_EXPIRED: i32 = 50;

fn record_id(key: &[u8]) -> String {
    format!("r{}", hex::encode(key))
}

fn change_id(revision: u64) -> String {
    format!("l{revision:016x}")
}

fn code(error: &mongodb::error::Error) -> Option<i32> {
    match &*error.kind {
        ErrorKind::Command(failure) => Some(failure.code),
        _ => None,
    }
}

impl From<mongodb::error::Error> for Failure {
    fn from(error: mongodb::error::Error) -> Self {
        // Only the kind is kept, because the whole error would quote the server's reply.
        let reason = error.kind.to_string();
        match code(&error).is_some() && !error.contains_label(TRANSIENT_TRANSACTION_ERROR) {
            true => Self::Refused(reason),
            false => Self::Broken(reason),
        }
    }
}

/// Builds the condition that `holder` already has a lease, or that the lease has expired.
fn is_free_for(holder: &str) -> Document {
    doc! {"$or": [{"$eq": ["$holder", holder]}, {"$lte": [{"$ifNull": ["$until", "$$NOW"]}, "$$NOW"]}]}
}

pub struct MongoBackend {
    remote: Remote<Database>,
    /// The prefix of the store's collection names, and the application name of its connections.
    name: String,
    info: Info,
}

async fn connect(url: String, database: String, name: String) -> RemoteResult<Database> {
    let mut options = ClientOptions::parse(url).await?;
    options.app_name = Some(name);
    options.max_pool_size.get_or_insert(CONNECTIONS);
    options.server_selection_timeout = Some(SELECTION_TIMEOUT);
    options.selection_criteria = Some(ReadPreference::Primary.into());
    options.read_concern = None;
    options.write_concern = Some(WriteConcern::builder().w(WriteConcern::majority().w).journal(true).build());
    let database = Client::with_options(options)?.database(&database);
    Ok(database.run_command(doc! {"ping": 1}).await.map(|_| database)?)
}

impl MongoBackend {
    pub fn open(address: &ServerUrl) -> Result<Self> {
        let database =
            if address.path.is_empty() { DEFAULT_DATABASE.into() } else { percent_decode(&address.path) };
        let url = address.url();
        let name = format!("memoryd_{}", address.store);
        let app_name = name.clone();
        let remote = Remote::new(address, move || connect(url.clone(), database.clone(), app_name.clone()))?;
        let info = Info { url: Some(remote.url.clone()), ..Info::durable("mongodb", "") };
        let mut backend = Self { remote, name, info };
        backend.info.version =
            backend.remote.call(MAINTENANCE_TIMEOUT, async |it| backend.set_up(it).await)?;
        Ok(backend)
    }

    /// Creates the store if it is new, and returns the server's version.
    async fn set_up(&self, database: Database) -> RemoteResult<String> {
        let server = database.run_command(doc! {"hello": 1}).await?;
        if !server.contains_key("setName") && !server.get_str("msg").is_ok_and(|it| it == "isdbgrid") {
            return Err(Failure::Refused(
                "the server is not in a replica set, which transactions need; one node is enough: \
                 start mongod with --replSet rs0, and run rs.initiate()"
                    .into(),
            ));
        }
        if self.state(&database).find_one(doc! {"_id": HEAD}).await?.is_none() {
            let Documents { values, pieces } = self.documents(&database);
            // Creating the index that every collection has is an idempotent way to create the collection.
            values.create_index(IndexModel::builder().keys(doc! {"_id": 1}).build()).await?;
            let by_owner = IndexModel::builder().keys(doc! {"of": 1, "number": 1});
            pieces.create_index(by_owner.build()).await?;
            let empty = doc! {"$setOnInsert": {"head": binary(&encode(&Head::default()))}};
            self.state(&database).update_one(doc! {"_id": HEAD}, empty).upsert(true).await?;
        }
        Ok(field(database.run_command(doc! {"buildInfo": 1}).await?.get_str("version"))?.into())
    }

    fn state(&self, database: &Database) -> Collection<Document> {
        database.collection(&format!("{}_state", self.name))
    }

    fn documents(&self, database: &Database) -> Documents {
        let [values, pieces] =
            ["values", "pieces"].map(|it| database.collection(&format!("{}_{it}", self.name)));
        Documents { values, pieces }
    }

    fn read<T>(&self, read: impl AsyncFn(&Database, &mut ClientSession) -> RemoteResult<T>) -> Result<T> {
        self.remote.call(CALL_TIMEOUT, async |database| {
            read(&database, &mut database.client().start_session().snapshot(true).await?).await
        })
    }

    async fn read_head(&self, database: &Database, session: &mut ClientSession) -> RemoteResult<Head> {
        let state = self.state(database).find_one(doc! {"_id": HEAD}).session(session).await?;
        Ok(decode(field(state.unwrap_or_default().get_binary_generic("head"))?)?)
    }

    fn values(&self, ids: &[String]) -> Result<Vec<Option<Bytes>>> {
        self.read(async |database, session| {
            let mut found = HashMap::new();
            for ids in ids.chunks(IDS_PER_QUERY) {
                found.extend(
                    self.documents(database).find(session, doc! {"$in": ids}, ids.len(), usize::MAX).await?,
                );
            }
            Ok(ids.iter().map(|id| found.get(id).cloned().map(Bytes::from)).collect())
        })
    }

    /// Makes the batch's writes in the open transaction. Returns false if the head is not `expected`, or if
    /// another daemon holds the write lease.
    async fn stage(
        &self,
        database: &Database,
        session: &mut ClientSession,
        expected: Head,
        batch: &Batch,
    ) -> mongodb::error::Result<bool> {
        let head = expected.after(batch);
        let change = encode(&batch.change(head.revision));
        let keyring = batch.keyring.as_ref();
        let records =
            batch.records.iter().map(|(key, value)| (record_id(key), value.as_ref().map(|it| &it[..])));
        let entries: Vec<_> = records
            .chain([(change_id(head.revision), Some(&change[..]))])
            .chain(keyring.map(|keyring| (KEYRING.into(), Some(&keyring[..]))))
            .collect();
        let can_commit =
            doc! {"_id": HEAD, "head": binary(&encode(&expected)), "$expr": is_free_for(&self.remote.holder)};
        let advance = doc! {
            "$set": {"head": binary(&encode(&head))},
            "$max": {"has_pieces": entries.iter().flat_map(|(_, value)| value).any(|value| is_large(value))},
            "$unset": {"holder": 1, "until": 1},
        };
        let Some(before) =
            self.state(database).find_one_and_update(can_commit, advance).session(&mut *session).await?
        else {
            return Ok(false);
        };
        let has_pieces = before.get_bool("has_pieces").is_ok_and(|has_pieces| has_pieces);
        self.documents(database).write(session, &entries, has_pieces).await.map(|()| true)
    }

    /// Aborting a transaction is always safe, and a database user needs no extra right to list and abort
    /// their own.
    async fn end_abandoned_transactions(&self, database: &Database) -> RemoteResult<()> {
        let admin = database.client().database("admin");
        let idle = doc! {"$gt": ABANDONED_AFTER.as_micros() as i64};
        let search = [
            doc! {"$currentOp": {"idleSessions": true}},
            doc! {"$match": {"appName": &self.name, "active": false, "transaction.timeInactiveMicros": idle}},
        ];
        let mut found = admin.aggregate(search).await?;
        while found.advance().await? {
            let session = field(found.deserialize_current()?.get_document("lsid"))?.get("id").cloned();
            admin.run_command(doc! {"killSessions": [{"id": session}]}).await?;
        }
        Ok(())
    }
}

impl Backend for MongoBackend {
    fn head(&self) -> Result<Head> {
        self.read(async |database, session| self.read_head(database, session).await)
    }

    fn get_many(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.values(&keys.iter().map(|key| record_id(key)).collect::<Vec<_>>())
    }

    fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<(Bytes, Bytes)>> {
        let ids = doc! {"$gte": record_id(&scan_start(prefix, after)), "$lt": record_id(&scan_end(prefix))};
        let page = self.read(async |database, session| {
            self.documents(database).find(session, ids.clone(), limit, PAGE_BYTES).await
        });
        let key = |id: String| {
            hex::decode(&id[1..])
                .map_err(|_| Error::Corrupt("a document has an id that memoryd did not write".into()))
        };
        page?.into_iter().map(|(id, value)| Ok((key(id)?.into(), value.into()))).collect()
    }

    fn commit(&self, expected: Head, batch: &Batch) -> Result<Outcome> {
        self.remote.commit(commit_timeout(batch), async |database| {
            let mut session = database.client().start_session().await?;
            session.start_transaction().read_concern(ReadConcern::snapshot()).await?;
            match self.stage(&database, &mut session, expected, batch).await {
                Ok(true) => {
                    let committed = session.commit_transaction().await;
                    committed.map(|()| true).map_err(|error| Failure::Broken(error.kind.to_string()))
                }
                Err(error) if code(&error) != Some(WRITE_CONFLICT) => Err(error.into()),
                _ => Ok(session.abort_transaction().await.map(|()| false)?),
            }
        })
    }

    fn changes(&self, after: u64, limit: usize) -> Result<Option<Vec<Change>>> {
        self.read(async |database, session| {
            let ids = doc! {"$gt": change_id(after), "$lte": change_id(u64::MAX)};
            let found = self.documents(database).find(session, ids, limit, usize::MAX).await?;
            let found: Vec<_> = found.iter().map(|(_, change)| decode(change)).collect::<Result<_>>()?;
            let head =
                if found.is_empty() { self.read_head(database, session).await?.revision } else { u64::MAX };
            Ok(consecutive_changes(after, limit, head, found))
        })
    }

    fn trim(&self, revision: u64) -> Result<()> {
        self.remote.call(MAINTENANCE_TIMEOUT, async |database| {
            let Documents { values, pieces } = self.documents(&database);
            let old = doc! {"$gte": change_id(0), "$lte": change_id(revision)};
            // This delete is not atomic. `changes` reports any gap that it meets as a trim.
            values.delete_many(doc! {"_id": &old}).await?;
            Ok(pieces.delete_many(doc! {"of": old}).await.map(drop)?)
        })
    }

    fn keyring(&self) -> Result<Option<Bytes>> {
        Ok(self.values(&[KEYRING.into()])?.pop().flatten())
    }

    fn stored_bytes(&self) -> Result<u64> {
        self.remote.call(CALL_TIMEOUT, async |database| {
            let Documents { values, pieces } = self.documents(&database);
            let mut bytes = 0;
            let size = doc! {"$project": {"size": {"$toLong": "$storageStats.totalSize"}}};
            for collection in [values, pieces] {
                let mut shards =
                    collection.aggregate([doc! {"$collStats": {"storageStats": {}}}, size.clone()]).await?;
                while shards.advance().await? {
                    bytes += field(shards.deserialize_current()?.get_i64("size"))? as u64;
                }
            }
            Ok(bytes)
        })
    }

    fn info(&self) -> Info {
        self.info.clone()
    }

    fn leases(&self) -> Option<&dyn Leases> {
        Some(self)
    }
}

impl Leases for MongoBackend {
    fn lease(&self, name: &str, time: Duration) -> Result<bool> {
        let holder = self.remote.holder.as_str();
        let id = if name == WRITE_LEASE { HEAD } else { name };
        let take = doc! {"$set": {
            "holder": {"$cond": [is_free_for(holder), holder, "$holder"]},
            "until": {"$cond": [is_free_for(holder), {"$add": ["$$NOW", time.as_millis() as i64]}, "$until"]},
        }};
        self.remote.call(CALL_TIMEOUT, async |database| {
            let state = self.state(&database);
            let update = state.find_one_and_update(doc! {"_id": id}, vec![take.clone()]).upsert(id != HEAD);
            let update = update.return_document(ReturnDocument::After).write_concern(WriteConcern::nodes(1));
            match update.max_time(ABANDONED_AFTER / 2).await {
                // The update timed out because an open transaction has locked the document.
                Err(error) if code(&error) == Some(MAX_TIME_EXPIRED) => {
                    self.end_abandoned_transactions(&database).await.map(|()| false)
                }
                after => Ok(after?.is_some_and(|lease| lease.get_str("holder").is_ok_and(|it| it == holder))),
            }
        })
    }
}
