//! Which of the engine's calls each operation is, and how it takes its turn.

use memoryd_engine::{Caller, Write};
use memoryd_protocol::{Analysis, Error, Memory, Recalled, Request, Sections, Step, Stopping};

use crate::connection::{Connection, Ticket};
use crate::rights::Need;
use crate::transfer;

fn none<T>(_: &mut T) -> Vec<&mut Memory> {
    Vec::new()
}

fn hits(recalled: &mut Recalled) -> Vec<&mut Memory> {
    recalled.hits.iter_mut().map(|hit| &mut hit.memory).collect()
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

impl Connection<'_> {
    pub async fn dispatch(&mut self, id: u64, caller: Caller, need: Need, request: Request, ticket: Ticket) {
        let (engine, user) = (&self.server.engine, &caller.user);
        let write = match request {
            Request::Put(put) => Write::One(Step::Put(put).into()),
            Request::Update(update) => Write::One(Step::Update(update).into()),
            Request::Delete(delete) => Write::One(Step::Delete(delete).into()),
            Request::Batch(batch) => Write::Batch(batch),
            Request::Import(import) => Write::Import(import),
            Request::Link(link) => Write::Link(link),
            Request::Unlink(unlink) => Write::Unlink(unlink),
            Request::PruneSession(prune) => Write::PruneSession(prune),
            Request::EndSession(end) => Write::EndSession(end),

            Request::Get(args) => {
                return self.in_turn(id, engine.get(user, args), |it| it.memory.iter_mut().collect()).await;
            }
            Request::List(args) => {
                return self
                    .in_turn(id, engine.list(user, args), |it| it.memories.iter_mut().collect())
                    .await;
            }
            Request::Recall(args) => return self.in_turn(id, engine.recall(user, args), hits).await,
            Request::Similar(args) => return self.in_turn(id, engine.similar(user, args), hits).await,
            Request::Context(args) => {
                return self.in_turn(id, engine.context(user, args), |it| sections(&mut it.sections)).await;
            }
            Request::Related(args) => {
                let related = engine.related(user, args);
                return self
                    .in_turn(id, related, |it| it.related.iter_mut().map(|it| &mut it.memory).collect())
                    .await;
            }
            Request::Count(args) => return self.in_turn(id, engine.count(user, args), none).await,
            Request::Forget(args) => return self.in_turn(id, engine.forget(user, args), none).await,
            Request::ListSessions(args) => {
                return self.in_turn(id, engine.list_sessions(user, args), none).await;
            }
            Request::DescribeSession(args) => {
                return self.in_turn(id, engine.describe_session(user, args), none).await;
            }
            Request::ConfigureContext(args) => {
                return self.in_turn(id, engine.configure_context(user, args), none).await;
            }
            Request::ConfigureCollection(args) => {
                return self.in_turn(id, engine.configure_collection(user, args), none).await;
            }
            Request::ConfigureDiscovery(args) => {
                return self.in_turn(id, engine.configure_discovery(user, args), none).await;
            }
            Request::CreateIndex(args) => {
                return self.in_turn(id, engine.create_index(user, args), none).await;
            }
            Request::DropIndex(args) => return self.in_turn(id, engine.drop_index(user, args), none).await,
            Request::ListIndexes(_) => return self.in_turn(id, engine.list_indexes(user), none).await,
            Request::Info(_) => return self.in_turn(id, engine.info(user), none).await,
            Request::Stats(args) => return self.in_turn(id, engine.stats(user, args), none).await,
            Request::Analytics(args) => return self.in_turn(id, engine.analytics(user, args), ranked).await,
            Request::Maintain(args) => return self.in_turn(id, engine.maintain(args), none).await,
            Request::Verify(args) => return self.in_turn(id, engine.verify(args), none).await,
            Request::Cypher(args) => return self.in_turn(id, engine.cypher(args), none).await,
            Request::Compact(_) => return self.in_turn(id, engine.compact(), none).await,
            Request::RotateKey(args) => return self.in_turn(id, engine.rotate_key(args), none).await,
            Request::CreateToken(args) => return self.in_turn(id, engine.create_token(args), none).await,
            Request::ListTokens(_) => return self.reply(id, Ok(engine.list_tokens())).await,
            Request::RevokeToken(args) => return self.in_turn(id, engine.revoke_token(args.id), none).await,
            Request::ListUsers(args) => {
                return self.in_turn(id, async { engine.list_users(self.credential, &args) }, none).await;
            }
            Request::ConfigureQuota(args) => {
                return self.in_turn(id, engine.configure_quota(user, args), none).await;
            }

            Request::BeginBackup(args) => {
                return self.transfer(id, need, transfer::Step::BeginBackup(args)).await;
            }
            Request::BeginRestore(args) => {
                return self.transfer(id, need, transfer::Step::BeginRestore(args)).await;
            }
            Request::ReadBackup(_) => return self.transfer(id, need, transfer::Step::Read).await,
            Request::ConfirmBackup(_) => {
                let confirmed = self.transfer.confirm(engine).await;
                return self.reply(id, confirmed).await;
            }
            Request::WriteBackup(args) => return self.transfer(id, need, transfer::Step::Write(args)).await,

            Request::Settle(settle) => return self.start_settle(id, caller, settle, ticket).await,
            Request::Watch(watch) => return self.start_watch(id, caller, need, watch).await,
            Request::Unwatch(unwatch) => return self.end_watch(id, unwatch.watch).await,
            Request::Stop(_) => {
                self.server.shutdown.cancel();
                return self.reply(id, Ok(Stopping { pid: std::process::id().into() })).await;
            }
            Request::Hello(_) => {
                return self.fail(id, Error::invalid("`hello` comes once on a connection")).await;
            }
        };
        self.start_write(id, caller, write, ticket).await;
    }
}
