//! Maps each operation to its call in the engine, and decides how it is ordered with other requests.

use memoryd_engine::{Caller, Write};
use memoryd_protocol::{
    Analysis, Conflicts, Error, ForgetPreview, Memory, Recalled, Request, Sections, Step, Stopping, Stored,
};

use crate::connection::{Connection, RequestGuard};
use crate::rights::Permission;
use crate::{transfer, visibility};

// Each of these functions lists the memories in one type of reply. See `MemoriesOf`.

fn none<T>(_: &mut T) -> Vec<&mut Memory> {
    Vec::new()
}

fn hits(recalled: &mut Recalled) -> Vec<&mut Memory> {
    recalled.hits.iter_mut().map(|hit| &mut hit.memory).collect()
}

fn similar(stored: &mut Stored) -> Vec<&mut Memory> {
    stored.similar.iter_mut().flatten().map(|hit| &mut hit.memory).collect()
}

fn findings(preview: &mut ForgetPreview) -> Vec<&mut Memory> {
    preview.deleted_findings.memories.iter_mut().chain(&mut preview.kept_findings.memories).collect()
}

fn paired(conflicts: &mut Conflicts) -> Vec<&mut Memory> {
    conflicts.pairs.iter_mut().flat_map(|pair| [&mut pair.earlier, &mut pair.later]).collect()
}

fn sections(
    Sections { working, user, discoveries, long_term, short_term }: &mut Sections,
) -> Vec<&mut Memory> {
    [working, user, discoveries, long_term, short_term].into_iter().flatten().collect()
}

fn ranked(analysis: &mut Analysis) -> Vec<&mut Memory> {
    let recalled = analysis.most_recalled.iter_mut().map(|it| &mut it.memory);
    recalled.chain(&mut analysis.oldest_never_recalled).collect()
}

pub async fn dispatch(
    connection: &mut Connection<'_>,
    id: u64,
    caller: Caller,
    permission: Permission,
    request: Request,
    guard: RequestGuard,
) {
    let engine = &connection.server.engine;
    let user = &caller.user;
    let write = match request {
        Request::Put(put) if put.wants_similar() => {
            return connection.run_in_order(id, engine.put_similar(caller.clone(), put), similar).await;
        }
        Request::Put(put) => Write::One(Step::Put(put).into()),
        Request::Update(update) => Write::One(Step::Update(update).into()),
        Request::Delete(delete) => Write::One(Step::Delete(delete).into()),
        Request::Batch(batch) => Write::Batch(batch),
        Request::Import(import) => Write::Import(import),
        Request::SyncNotes(sync) => Write::SyncNotes(sync),
        Request::Link(link) => Write::Link(link),
        Request::Unlink(unlink) => Write::Unlink(unlink),
        Request::PruneSession(prune) => Write::PruneSession(prune),
        Request::EndSession(end) => Write::EndSession(end),

        Request::Get(args) => {
            return connection
                .run_in_order(id, engine.get(user, args), |it| it.memory.iter_mut().collect())
                .await;
        }
        Request::List(args) => {
            return connection
                .run_in_order(id, engine.list(user, args), |it| it.memories.iter_mut().collect())
                .await;
        }
        Request::Recall(args) => return connection.run_in_order(id, engine.recall(user, args), hits).await,
        Request::Similar(args) => return connection.run_in_order(id, engine.similar(user, args), hits).await,
        Request::Context(args) => {
            return connection
                .run_in_order(id, engine.context(user, args), |it| sections(&mut it.sections))
                .await;
        }
        Request::Related(args) => {
            let related = engine.related(user, args);
            return connection
                .run_in_order(id, related, |it| it.related.iter_mut().map(|it| &mut it.memory).collect())
                .await;
        }
        Request::History(args) => {
            return connection
                .run_in_order(id, engine.history(user, args), |it| it.memories.iter_mut().collect())
                .await;
        }
        Request::PreviewForget(args) => {
            return connection.run_in_order(id, engine.preview_forget(user, args), findings).await;
        }
        Request::FindConflicts(args) => {
            return connection.run_in_order(id, engine.conflicts(user, args), paired).await;
        }
        Request::Count(args) => return connection.run_in_order(id, engine.count(user, args), none).await,
        Request::Forget(args) => return connection.run_in_order(id, engine.forget(user, args), none).await,
        Request::ListSessions(args) => {
            return connection.run_in_order(id, engine.list_sessions(user, args), none).await;
        }
        Request::DescribeSession(args) => {
            return connection.run_in_order(id, engine.describe_session(user, args), none).await;
        }
        Request::ConfigureContext(args) => {
            return connection.run_in_order(id, engine.configure_context(user, args), none).await;
        }
        Request::ConfigureCollection(args) => {
            return connection.run_in_order(id, engine.configure_collection(user, args), none).await;
        }
        Request::ConfigureDiscovery(args) => {
            return connection.run_in_order(id, engine.configure_discovery(user, args), none).await;
        }
        Request::ConfigureProjects(args) => {
            return connection.run_in_order(id, engine.configure_projects(user, args), none).await;
        }
        Request::ListProjects(_) => {
            return connection.run_in_order(id, engine.list_projects(user), none).await;
        }
        Request::CreateIndex(args) => {
            return connection.run_in_order(id, engine.create_index(user, args), none).await;
        }
        Request::DropIndex(args) => {
            return connection.run_in_order(id, engine.drop_index(user, args), none).await;
        }
        Request::ListIndexes(_) => return connection.run_in_order(id, engine.list_indexes(user), none).await,
        Request::GetSettings(_) => return connection.run_in_order(id, engine.get_settings(user), none).await,
        Request::ListNoteFiles(args) => {
            return connection.run_in_order(id, engine.list_note_files(user, args), none).await;
        }
        Request::Info(_) => {
            return connection
                .run_in_order(id, visibility::info(engine, connection.credential, user), none)
                .await;
        }
        Request::Stats(args) => {
            let stats = visibility::stats(engine, connection.credential, user, args);
            return connection.run_in_order(id, stats, none).await;
        }
        Request::Analytics(args) => {
            return connection.run_in_order(id, engine.analytics(user, args), ranked).await;
        }
        Request::Maintain(args) => return connection.run_in_order(id, engine.maintain(args), none).await,
        Request::Verify(args) => return connection.run_in_order(id, engine.verify(args), none).await,
        Request::Cypher(args) => return connection.run_in_order(id, engine.cypher(args), none).await,
        Request::Compact(_) => return connection.run_in_order(id, engine.compact(), none).await,
        Request::RotateKey(args) => return connection.run_in_order(id, engine.rotate_key(args), none).await,
        Request::CreateToken(args) => {
            return connection.run_in_order(id, engine.create_token(args), none).await;
        }
        Request::ListTokens(_) => return connection.reply(id, Ok(engine.list_tokens())).await,
        Request::RevokeToken(args) => {
            return connection.run_in_order(id, engine.revoke_token(args.id), none).await;
        }
        Request::ListUsers(args) => {
            return connection
                .run_in_order(id, async { engine.list_users(connection.credential, &args) }, none)
                .await;
        }
        Request::ConfigureQuota(args) => {
            return connection.run_in_order(id, engine.configure_quota(user, args), none).await;
        }

        Request::BeginBackup(args) => {
            return transfer::run(connection, id, permission, transfer::Step::BeginBackup(args)).await;
        }
        Request::BeginRestore(args) => {
            return transfer::run(connection, id, permission, transfer::Step::BeginRestore(args)).await;
        }
        Request::ReadBackup(_) => {
            return transfer::run(connection, id, permission, transfer::Step::Read).await;
        }
        Request::ConfirmBackup(_) => {
            let confirmed = connection.transfer.confirm(engine).await;
            return connection.reply(id, confirmed).await;
        }
        Request::WriteBackup(args) => {
            return transfer::run(connection, id, permission, transfer::Step::Write(args)).await;
        }

        Request::Settle(settle) => return connection.start_settle(id, caller, settle, guard).await,
        Request::Watch(watch) => return connection.start_watch(id, caller, permission, watch).await,
        Request::Unwatch(unwatch) => return connection.end_watch(id, unwatch.watch).await,
        Request::Stop(_) => {
            connection.server.shutdown.cancel();
            return connection.reply(id, Ok(Stopping { pid: std::process::id().into() })).await;
        }
        Request::Hello(_) => {
            return connection
                .fail(id, Error::invalid("`hello` may be sent only once on a connection"))
                .await;
        }
    };
    connection.start_write(id, caller, write, guard).await;
}
