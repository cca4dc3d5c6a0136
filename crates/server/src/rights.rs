//! The permission that each operation requires. The match has no default, so none can be left out.

use memoryd_engine::{Credential, Engine};
use memoryd_protocol::{Code, Error, Extent, Request, Result, Rights, UserId};

/// A level of rights over the listed users, or over all users if the list is `None`.
#[derive(Clone)]
pub struct Permission(Rights, Option<Vec<UserId>>);

impl Permission {
    /// `transfer` is the permission that the connection's backup or restore required when it began.
    pub fn of(request: &Request, user: &UserId, transfer: &Self) -> Self {
        let own = |rights| Self::for_user(rights, user);
        let over = |extent: &Extent| Self(Rights::Admin, extent.users.clone());
        match request {
            Request::Hello(_) | Request::Unwatch(_) => Self::rights_only(Rights::Read),

            Request::Watch(watch) if watch.all_users == Some(true) || watch.wants_alerts() => {
                Self(Rights::Admin, None)
            }
            Request::Stats(stats) if stats.all_users == Some(true) => Self(Rights::Admin, None),
            Request::Get(_)
            | Request::List(_)
            | Request::Count(_)
            | Request::Recall(_)
            | Request::Similar(_)
            | Request::Related(_)
            | Request::History(_)
            | Request::PreviewForget(_)
            | Request::FindConflicts(_)
            | Request::Context(_)
            | Request::Settle(_)
            | Request::Watch(_)
            | Request::ListSessions(_)
            | Request::DescribeSession(_)
            | Request::ListIndexes(_)
            | Request::GetSettings(_)
            | Request::ListNoteFiles(_)
            | Request::ListProjects(_)
            | Request::Stats(_)
            | Request::Analytics(_)
            | Request::Info(_) => own(Rights::Read),

            Request::Put(_)
            | Request::Update(_)
            | Request::Delete(_)
            | Request::Batch(_)
            | Request::Import(_)
            | Request::SyncNotes(_)
            | Request::Forget(_)
            | Request::Link(_)
            | Request::Unlink(_)
            | Request::PruneSession(_)
            | Request::EndSession(_)
            | Request::ConfigureContext(_)
            | Request::ConfigureCollection(_)
            | Request::ConfigureDiscovery(_)
            | Request::ConfigureProjects(_)
            | Request::CreateIndex(_)
            | Request::DropIndex(_) => own(Rights::Write),

            Request::ConfigureQuota(_) => own(Rights::Admin),
            Request::ListUsers(_) => Self::rights_only(Rights::Admin),
            Request::BeginBackup(begin) => over(&begin.extent),
            Request::BeginRestore(begin) => over(&begin.extent),
            Request::ReadBackup(_) | Request::ConfirmBackup(_) | Request::WriteBackup(_) => transfer.clone(),

            Request::Maintain(_)
            | Request::Cypher(_)
            | Request::Verify(_)
            | Request::Compact(_)
            | Request::RotateKey(_)
            | Request::CreateToken(_)
            | Request::ListTokens(_)
            | Request::RevokeToken(_)
            | Request::Stop(_) => Self(Rights::Admin, None),
        }
    }

    pub fn for_user(rights: Rights, user: &UserId) -> Self {
        Self(rights, Some(vec![user.clone()]))
    }

    /// Requires the rights, but no access to any particular user.
    pub fn rights_only(rights: Rights) -> Self {
        Self(rights, Some(Vec::new()))
    }

    pub fn check(&self, engine: &Engine, credential: Credential) -> Result<()> {
        let Self(rights, users) = self;
        engine.with_grant(credential, |grant| {
            let problem = match users.iter().flatten().find(|user| !grant.has_user(user)) {
                Some(user) => format!("the token is not for user {:?}", Error::excerpt(user.as_str())),
                None if grant.rights < *rights => {
                    format!("this takes {rights} rights, and the token has {} rights", grant.rights)
                }
                None if users.is_none() && grant.users.is_some() => "this takes a token for all users".into(),
                None => return Ok(()),
            };
            Err(Error::new(Code::Unauthorized, problem))
        })
    }
}
