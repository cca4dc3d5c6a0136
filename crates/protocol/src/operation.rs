//! The list of operations.

use serde::Serialize;

use crate::{Code, Decode, Error, Raw, Result};
use crate::{
    access::*, admin::*, analytics::*, backup::*, context::*, cypher::*, keys::*, link::*, notes::*,
    preferences::*, project::*, read::*, review::*, session::*, stats::*, watch::*, write::*,
};

/// Calls `$then!` with every operation: its name on the wire, its client method, and its types.
#[macro_export]
macro_rules! for_each_operation {
    ($then:ident) => {
        $then! {
            /// Opens a connection and names its user.
            "hello" hello(Hello) -> Welcome;
            /// Stores a memory, or replaces the one with its key.
            "put" put(Put) -> Stored;
            /// Reads one memory.
            "get" get(Get) -> Found;
            /// Changes some fields of a memory.
            "update" update(Update) -> Updated;
            /// Deletes one memory.
            "delete" delete(Delete) -> Deleted;
            /// Applies several writes, all or none.
            "batch" batch(Batch) -> BatchResults;
            /// Imports memories, all or none, and skips those that are already stored.
            "import" import(Import) -> Imported;
            /// Brings the memories of some files into step with the notes that those files now hold.
            "notes.sync" notes_sync(SyncNotes) -> NotesSynced;
            /// Lists the files that the user has notes from.
            "notes.list" notes_list(ListNoteFiles) -> SyncedFiles;
            /// Reads a page of a selection, in time order.
            "list" list(List) -> Page;
            /// Counts a selection.
            "count" count(Count) -> Counted;
            /// Deletes a selection.
            "forget" forget(Forget) -> Deleted;
            /// Tells what deleting a selection would remove, and changes nothing.
            "forget.preview" forget_preview(PreviewForget) -> ForgetPreview;
            /// Finds the memories that best match a query or vector.
            "recall" recall(Recall) -> Recalled;
            /// Waits until the user's texts are embedded.
            "settle" settle(Settle) -> Settled;
            /// Builds the text for an agent's next prompt.
            "context" context(Context) -> Prompt;
            /// Saves the user's defaults for `context`.
            "context.configure" context_configure(ConfigureContext) -> ContextDefaults;
            /// Lists sessions, with the most recently active first.
            "session.list" session_list(ListSessions) -> Sessions;
            /// Describes one session.
            "session.info" session_info(DescribeSession) -> SessionInfo;
            /// Deletes all but a session's last turns.
            "session.prune" session_prune(PruneSession) -> Deleted;
            /// Clears a session's working memory, and keeps its history.
            "session.end" session_end(EndSession) -> Cleared;
            /// Limits a collection's size, or keeps it out of searches.
            "collection.configure" collection_configure(ConfigureCollection) -> CollectionSettings;
            /// Sets the rules of the discovery tier.
            "discovery.configure" discovery_configure(ConfigureDiscovery) -> DiscoveryRules;
            /// Lists the user's projects.
            "project.list" project_list(ListProjects) -> Projects;
            /// Replaces the list of the user's projects.
            "project.configure" project_configure(ConfigureProjects) -> Projects;
            /// Links one memory to another.
            "link" link(Link) -> Linked;
            /// Removes links from one memory to another.
            "unlink" unlink(Unlink) -> Deleted;
            /// Follows links from a memory.
            "related" related(Related) -> Relatives;
            /// Lists what a memory has superseded and what has superseded it, oldest first.
            "history" history(History) -> Chain;
            /// Finds the memories nearest to a stored one.
            "similar" similar(Similar) -> Recalled;
            /// Finds pairs of current facts that are so alike that one may outdate the other.
            "conflicts" conflicts(FindConflicts) -> Conflicts;
            /// Runs a read-only query on a graph backend.
            "cypher" cypher(Cypher) -> Rows;
            /// Opens a stream of events on this connection.
            "watch" watch(Watch) -> Watching;
            /// Closes a stream of events.
            "unwatch" unwatch(Unwatch) -> Unwatched;
            /// Indexes a path of `meta` or `value`.
            "index.create" index_create(CreateIndex) -> Indexes;
            /// Lists the user's indexes.
            "index.list" index_list(ListIndexes) -> Indexes;
            /// Drops an index.
            "index.drop" index_drop(DropIndex) -> Indexes;
            /// Returns the settings and indexes that the user has saved.
            "settings.get" settings_get(GetSettings) -> SavedSettings;
            /// Runs the background tasks now.
            "maintain" maintain(Maintain) -> Maintained;
            /// Decrypts every record, and checks the indexes and links against the records.
            "verify" verify(Verify) -> Verified;
            /// Erases from the store, now, what was deleted or edited away, and frees its disk space.
            "compact" compact(Compact) -> Compacted;
            /// Replaces the master key.
            "key.rotate" key_rotate(RotateKey) -> Rotated;
            /// Begins a backup or an archive on this connection.
            "backup.begin" backup_begin(BeginBackup) -> BackupBegun;
            /// Returns the next bytes of the backup or archive.
            "backup.read" backup_read(ReadBackup) -> BackupPart;
            /// Confirms that the backup that was read is safely stored.
            "backup.confirm" backup_confirm(ConfirmBackup) -> BackupConfirmed;
            /// Begins a restore on this connection.
            "restore.begin" restore_begin(BeginRestore) -> RestoreBegun;
            /// Sends the next bytes of a backup to restore, or of an archive that is being read back.
            "backup.write" backup_write(WriteBackup) -> BackupWritten;
            /// Creates a token.
            "token.create" token_create(CreateToken) -> CreatedToken;
            /// Lists the tokens.
            "token.list" token_list(ListTokens) -> Tokens;
            /// Revokes a token, including on connections that are open.
            "token.revoke" token_revoke(RevokeToken) -> TokenInfo;
            /// Lists the users who have memories.
            "user.list" user_list(ListUsers) -> Users;
            /// Limits how much the user may store.
            "quota.configure" quota_configure(ConfigureQuota) -> QuotaUse;
            /// Describes the daemon, its model and its backends.
            "info" info(Info) -> DaemonInfo;
            /// Returns the user's statistics, or the whole daemon's statistics and alerts.
            "stats" stats(Stats) -> Figures;
            /// Reports what the user's memories are about, and when and how they are used.
            "analytics" analytics(Analytics) -> Analysis;
            /// Asks the daemon to finish its requests and exit.
            "stop" stop(Stop) -> Stopping;
        }
    };
}

/// Ties an operation's arguments to its name and its reply.
pub trait Operation: Serialize + Decode {
    const NAME: &str;
    type Reply: Serialize + Decode;
}

macro_rules! declare {
    ($($(#[$doc:meta])* $name:literal $method:ident($arguments:ident) -> $reply:ident;)*) => {
        $(impl Operation for $arguments {
            const NAME: &str = $name;
            type Reply = $reply;
        })*

        /// Any operation, with arguments that have passed its checks.
        #[derive(Debug)]
        pub enum Request {
            $($(#[$doc])* $arguments($arguments),)*
        }

        impl Request {
            pub const NAMES: &[&str] = &[$($name),*];

            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$arguments(_) => $name,)*
                }
            }

            pub(crate) fn decode(op: &str, arguments: Raw<'_>) -> Result<Self> {
                match op {
                    $($name => $arguments::decode(arguments).map(Self::$arguments),)*
                    _ => Err(Error::new(
                        Code::Unsupported,
                        format!("unknown `op` {:?}; this daemon has {}", Error::excerpt(op), Self::NAMES.join(", ")),
                    )),
                }
            }
        }
    };
}

for_each_operation!(declare);
