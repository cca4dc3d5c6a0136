//! The writes that a connection can pipeline.

use memoryd_protocol::{
    Batch, EndSession, Import, Link, Name, PruneSession, Step, SyncNotes, Unlink, UserId,
};
use serde::Serialize;

/// The user and agent on whose behalf a request is made.
#[derive(Clone, Debug)]
pub struct Caller {
    pub user: UserId,
    pub agent: Option<Name>,
}

/// A write that commits atomically.
#[derive(Clone, Serialize)]
pub enum Write {
    One(Box<Step>),
    Batch(Batch),
    Import(Import),
    SyncNotes(SyncNotes),
    Link(Link),
    Unlink(Unlink),
    PruneSession(PruneSession),
    EndSession(EndSession),
}

impl Write {
    pub(crate) fn request_key(&self) -> Option<&Name> {
        match self {
            Self::One(step) => step.request_key(),
            Self::Batch(Batch { request_key, .. })
            | Self::Import(Import { request_key, .. })
            | Self::SyncNotes(SyncNotes { request_key, .. })
            | Self::Link(Link { request_key, .. })
            | Self::Unlink(Unlink { request_key, .. })
            | Self::PruneSession(PruneSession { request_key, .. })
            | Self::EndSession(EndSession { request_key, .. }) => request_key.as_ref(),
        }
    }
}
