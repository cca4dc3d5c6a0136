//! [`Engine`], the interface of this crate. Each method only calls the function that does the work.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use jiff::tz::TimeZone;
use memoryd_db::{Db, DbSetup, Dispatch, Distribution, Freshness};
use memoryd_embed::{Embedder, Reranker};
use memoryd_protocol::{
    Alert, Analysis, Analytics, Chain, Compacted, ConfigureCollection, ConfigureContext, ConfigureDiscovery,
    ConfigureProjects, ConfigureQuota, Conflicts, Context, Count, Counted, CreateIndex, CreateToken,
    CreatedToken, Cypher, DaemonInfo, DescribeSession, DropIndex, Error, Figures, FindConflicts, Forget,
    ForgetPreview, Found, Get, History, Id, Indexes, List, ListNoteFiles, ListSessions, ListUsers, Maintain,
    Maintained, Millis, Name, Packed, Page, PreviewForget, Projects, Prompt, Put, QuotaUse, Recall, Recalled,
    Related, Relatives, Result, RotateKey, Rotated, Rows, SavedSettings, SessionInfo, Sessions, Settle,
    Settled, Similar, Stats, Stored, SyncedFiles, TokenInfo, Tokens, UserId, Users, Verified, Verify, Watch,
};
use memoryd_records::{Clock, Config, KeyHome, MasterKeyStore, StoreSetup};
use memoryd_seal::MasterKeys;

use crate::models::Models;
use crate::monitor::connections::ConnectionGuard;
use crate::monitor::health::{Health, check_health};
use crate::monitor::state::Monitor;
use crate::monitor::stopwatch::Stopwatch;
use crate::monitor::{info, stats};
use crate::ops::admin::access::{Credential, Grant};
use crate::ops::admin::{access, erasure, quota, reconfigure, rotation, verify};
use crate::ops::read::{
    analytics, conflicts, cypher, forget_preview, get, history, list, note_files, recall, related, sessions,
};
use crate::ops::watch::Watcher;
use crate::ops::write::request::{Caller, Write};
use crate::ops::write::submit::Prepared;
use crate::ops::write::{configure, forget, submit};
use crate::ops::{context, projects, put_similar, watch};
use crate::tasks::leases;
use crate::tasks::status::TaskStatus;
use crate::tasks::supervisor::Tasks;
use crate::ticker::Ticker;

pub struct Setup {
    /// Each tier must be in exactly one store.
    pub stores: Vec<StoreSetup>,
    pub keys: MasterKeys,
    pub key_home: KeyHome,
    pub embedder: Box<dyn Embedder>,
    pub reranker: Reranker,
    pub clock: Clock,
    pub config: Config,
    /// Asks the allocator to return its free memory to the system.
    pub release_memory: fn(),
}

#[derive(Clone)]
pub struct Engine {
    db: Db,
    models: Arc<Models>,
    tasks: Arc<Tasks>,
    monitor: Arc<Monitor>,
    /// Decides where the days that a query names begin and end.
    time_zone: TimeZone,
    /// Lets one compaction run at a time.
    compacting: Arc<tokio::sync::Mutex<()>>,
    /// Lets one key rotation run at a time.
    rotating: Arc<tokio::sync::Mutex<()>>,
}

impl Engine {
    /// Opens the stores and starts the background tasks. It blocks, and must be called within a tokio runtime.
    pub fn open(setup: Setup) -> Result<Self> {
        let Setup { stores, keys, key_home, embedder, reranker, clock, config, release_memory } = setup;
        let master_keys = MasterKeyStore::new(keys, key_home);
        let model_name = embedder.name().to_owned();
        let db = Db::open(DbSetup { stores, master_keys, model_name, clock, config, release_memory })?;
        let models = Arc::new(Models { embedder, reranker });
        let status = Arc::new(TaskStatus::default());
        Ok(Self {
            monitor: Arc::new(Monitor::new(Arc::clone(&status))),
            tasks: Tasks::start(db.clone(), Arc::clone(&models), status, Ticker::start()?),
            db,
            models,
            time_zone: TimeZone::system(),
            compacting: Arc::default(),
            rotating: Arc::default(),
        })
    }

    pub(crate) fn db(&self) -> &Db {
        &self.db
    }

    pub fn ticker(&self) -> &Ticker {
        &self.tasks.ticker
    }

    pub fn now(&self) -> Millis {
        self.db.clock().now()
    }

    /// Ends the background tasks, and cuts short every wait for them. Requests still work.
    pub fn begin_stopping(&self) {
        self.db.stopping().cancel();
    }

    /// Waits for the background tasks and the writers. The stores close when the last clone is dropped.
    pub async fn stop(self) {
        self.tasks.shut_down().await
    }

    /// Applies other daemons' commits as far as `freshness` requires, or fails.
    pub async fn catch_up_to(&self, freshness: Freshness) -> Result<()> {
        self.db.catch_up_to(freshness).await
    }

    // Writes

    pub async fn prepare(&self, caller: Caller, write: Write) -> Result<Prepared> {
        submit::prepare(&self.db, caller, write).await
    }

    /// Returns once the write has its place in the order. The returned future yields the reply.
    pub async fn submit(
        &self,
        prepared: Prepared,
        dispatch: Dispatch,
    ) -> impl Future<Output = Result<Packed>> + use<> {
        submit::submit(&self.db, &self.models, prepared, dispatch).await
    }

    pub async fn put_similar(&self, caller: Caller, args: Put) -> Result<Stored> {
        put_similar::put_similar(&self.db, &self.models, caller, args).await
    }

    pub async fn forget(&self, user: &UserId, args: Forget) -> Result<Packed> {
        forget::forget(&self.db, user, args).await
    }

    pub async fn configure_collection(&self, user: &UserId, args: ConfigureCollection) -> Result<Packed> {
        configure::configure_collection(&self.db, user, args).await
    }

    pub async fn configure_context(&self, user: &UserId, args: ConfigureContext) -> Result<Packed> {
        configure::configure_context(&self.db, user, args).await
    }

    pub async fn configure_discovery(&self, user: &UserId, args: ConfigureDiscovery) -> Result<Packed> {
        configure::configure_discovery(&self.db, user, args).await
    }

    pub async fn configure_projects(&self, user: &UserId, args: ConfigureProjects) -> Result<Projects> {
        projects::configure(&self.db, user, args).await
    }

    pub async fn create_index(&self, user: &UserId, args: CreateIndex) -> Result<Packed> {
        configure::create_index(&self.db, user, args).await
    }

    pub async fn drop_index(&self, user: &UserId, args: DropIndex) -> Result<Packed> {
        configure::drop_index(&self.db, user, args).await
    }

    // Reads

    pub async fn get(&self, user: &UserId, args: Get) -> Result<Found> {
        get::get(&self.db, user, args).await
    }

    pub async fn count(&self, user: &UserId, args: Count) -> Result<Counted> {
        get::count(&self.db, user, args).await
    }

    pub async fn list(&self, user: &UserId, args: List) -> Result<Page> {
        list::list(&self.db, user, args).await
    }

    pub async fn recall(&self, user: &UserId, args: Recall) -> Result<Recalled> {
        recall::recall(&self.db, &self.models, &self.time_zone, user, args).await
    }

    pub async fn similar(&self, user: &UserId, args: Similar) -> Result<Recalled> {
        recall::similar(&self.db, &self.models, user, args).await
    }

    pub async fn context(&self, user: &UserId, args: Context) -> Result<Prompt> {
        context::context(&self.db, self.models.clone(), self.time_zone.clone(), user, args).await
    }

    pub async fn related(&self, user: &UserId, args: Related) -> Result<Relatives> {
        related::related(&self.db, user, args).await
    }

    pub async fn history(&self, user: &UserId, args: History) -> Result<Chain> {
        history::history(&self.db, user, args).await
    }

    pub async fn preview_forget(&self, user: &UserId, args: PreviewForget) -> Result<ForgetPreview> {
        forget_preview::preview_forget(&self.db, user, args).await
    }

    pub async fn conflicts(&self, user: &UserId, args: FindConflicts) -> Result<Conflicts> {
        conflicts::conflicts(&self.db, &self.models, user, args).await
    }

    pub async fn describe_session(&self, user: &UserId, args: DescribeSession) -> Result<SessionInfo> {
        sessions::describe_session(&self.db, user, args).await
    }

    pub async fn list_sessions(&self, user: &UserId, args: ListSessions) -> Result<Sessions> {
        sessions::list_sessions(&self.db, user, args).await
    }

    pub async fn analytics(&self, user: &UserId, args: Analytics) -> Result<Analysis> {
        analytics::analytics(&self.db, self.time_zone.clone(), user, args).await
    }

    pub async fn cypher(&self, args: Cypher) -> Result<Rows> {
        cypher::cypher(&self.db, args).await
    }

    pub async fn watch(&self, user: &UserId, args: Watch) -> Result<Watcher> {
        watch::watch(&self.db, self.monitor.alerts.subscribe(), user, args).await
    }

    pub async fn list_projects(&self, user: &UserId) -> Result<Projects> {
        projects::list(&self.db, user).await
    }

    pub async fn list_indexes(&self, user: &UserId) -> Result<Indexes> {
        configure::list_indexes(&self.db, user).await
    }

    pub async fn get_settings(&self, user: &UserId) -> Result<SavedSettings> {
        configure::get_settings(&self.db, user).await
    }

    pub async fn list_note_files(&self, user: &UserId, args: ListNoteFiles) -> Result<SyncedFiles> {
        note_files::list_note_files(&self.db, user, args).await
    }

    // Access

    pub fn credential(&self, token: Option<&str>) -> Credential {
        access::credential(&self.db, token)
    }

    /// Calls `then` with what the credential allows. Fails if it allows nothing.
    pub fn with_grant<T>(
        &self,
        credential: Credential,
        then: impl FnOnce(Grant<'_>) -> Result<T>,
    ) -> Result<T> {
        access::with_grant(&self.db, credential, then)
    }

    /// Runs `check` whenever rights may have changed, and returns its first error.
    pub async fn until_refused(&self, check: impl Fn() -> Result<()>) -> Error {
        access::until_refused(&self.db, check).await
    }

    pub async fn create_token(&self, args: CreateToken) -> Result<CreatedToken> {
        access::create_token(&self.db, args).await
    }

    pub fn list_tokens(&self) -> Tokens {
        access::list_tokens(&self.db)
    }

    pub async fn revoke_token(&self, id: Id) -> Result<TokenInfo> {
        access::revoke_token(&self.db, id).await
    }

    pub fn list_users(&self, credential: Credential, args: &ListUsers) -> Result<Users> {
        access::list_users(&self.db, credential, args)
    }

    pub async fn configure_quota(&self, user: &UserId, args: ConfigureQuota) -> Result<QuotaUse> {
        quota::configure_quota(&self.db, user, args).await
    }

    // Maintenance

    pub async fn maintain(&self, args: Maintain) -> Result<Maintained> {
        self.tasks.maintain(args).await
    }

    pub async fn verify(&self, args: Verify) -> Result<Verified> {
        verify::verify(&self.db, args).await
    }

    pub async fn compact(&self) -> Result<Compacted> {
        erasure::compact(&self.db, &self.compacting).await
    }

    pub fn compacted_at(&self) -> Option<Millis> {
        self.db.settings().access().compacted_at
    }

    pub async fn rotate_key(&self, args: RotateKey) -> Result<Rotated> {
        rotation::rotate_key(&self.db, &self.rotating, args).await
    }

    /// The cache's settings and `allow_volatile` take effect only at a start.
    pub async fn reconfigure(&self, config: Config) -> Result<()> {
        reconfigure::reconfigure(&self.db, config).await
    }

    /// Runs a scheduled job, or returns `None` if another daemon is running it.
    pub async fn run_with_lease<T>(
        &self,
        name: &'static str,
        job: impl Future<Output = T>,
    ) -> Result<Option<T>> {
        leases::run_with_lease(&self.db, name, job).await
    }

    // Monitoring

    pub async fn info(&self, user: &UserId) -> Result<DaemonInfo> {
        info::info(&self.db, self.models.clone(), self.monitor.clone(), user).await
    }

    pub async fn settle(&self, user: &UserId, args: Settle) -> Result<Settled> {
        info::settle(&self.db, &self.models, user, args).await
    }

    pub async fn stats(&self, user: &UserId, args: Stats) -> Result<Figures> {
        stats::stats(&self.db, self.monitor.clone(), user, args).await
    }

    pub async fn health(&self) -> Result<Health> {
        check_health(&self.db, &self.monitor).await
    }

    pub fn register_connection(&self, user: Option<UserId>, agent: Option<Name>) -> ConnectionGuard {
        self.monitor.connections.add(user, agent)
    }

    pub fn stopwatch(&self, op: &'static str, user: &UserId, started: Instant) -> Option<Stopwatch> {
        Stopwatch::start(&self.db, op, user, started)
    }

    /// Returns the latencies of the whole daemon, by operation.
    pub fn distributions(&self) -> BTreeMap<&'static str, Distribution> {
        self.db.metrics().distributions()
    }

    /// Sets the alerts that `stats` shows, and tells watchers what has changed.
    pub fn set_alerts(&self, alerts: Vec<Alert>) {
        self.monitor.alerts.send_replace(alerts);
    }

    /// Sets the reasons that `info` shows for why the configuration file is not wholly in force.
    pub fn set_notices(&self, notices: Vec<String>) {
        *self.monitor.notices.lock() = notices;
    }

    /// Records the result of a job that runs outside the engine, for `info` to show.
    pub fn report_task(&self, name: &str, outcome: Result<String, String>) {
        self.monitor.tasks.report(name, self.now(), outcome);
    }

    /// Removes a job from `info`, because it is no longer in the settings.
    pub fn remove_task(&self, name: &str) {
        self.monitor.tasks.remove(name);
    }

    /// Removes a failed job from `info`, because it no longer runs on this daemon.
    pub fn clear_task_failure(&self, name: &str) {
        self.monitor.tasks.clear_task_failure(name);
    }
}
