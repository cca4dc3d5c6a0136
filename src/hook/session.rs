//! The session that an event belongs to, with its project.

use anyhow::Result;
use memoryd_client::Client;
use memoryd_hosts::Event;
use memoryd_projects::{Certainty, Collections};
use memoryd_protocol::{Content, Fields, Name, Packed, Place, Put, Selection, Tier};

use crate::connect::{self, Role};
use crate::settings::Settings;

/// The hooks keep their own state in this collection of a session's working memory.
pub const STATE_COLLECTION: &str = "hooks";

pub struct Session<'a> {
    pub event: &'a Event,
    pub settings: &'a Settings,
    pub client: Client,
    pub collections: Collections,
}

pub async fn connect(event: &Event, settings: &Settings) -> Result<Client> {
    connect::or_start(settings, Role::agent(event.host.as_str())).await
}

impl<'a> Session<'a> {
    pub async fn open(event: &'a Event, settings: &'a Settings) -> Result<Self> {
        let client = connect(event, settings).await?;
        let project = match &event.folder {
            // The agent may just have moved or deleted its folder.
            Some(folder) => memoryd_projects::of_past_folder(&client, folder, None).await?,
            None => {
                memoryd_projects::of_folder(&client, &std::env::current_dir()?, Certainty::Guessed).await?
            }
        };
        let collections = Collections { project, named: settings.agents.collections.clone() };
        Ok(Self { event, settings, client, collections })
    }

    pub fn id(&self) -> &Name {
        &self.event.session
    }

    pub fn is_captured(&self) -> bool {
        self.collections.project.as_ref().is_none_or(|project| project.capture)
    }

    pub fn state_place(&self, key: &str) -> Place {
        Place {
            key: Some(key.into()),
            tier: Some(Tier::Working),
            session: Some(self.id().clone()),
            collection: Some(STATE_COLLECTION.into()),
        }
    }

    pub fn state_put(&self, key: &str, value: Packed, ttl_ms: u64) -> Put {
        let content = Content { value: Some(value), ..Content::default() };
        let fields =
            Fields { ttl_ms: Some(ttl_ms), place: self.state_place(key), content, ..Fields::default() };
        Put { fields, ..Put::default() }
    }

    pub fn select_state(&self, r#where: Option<Packed>) -> Selection {
        let collections = Some(vec![STATE_COLLECTION.into()]);
        Selection { tiers: Some(vec![Tier::Working]), collections, session: Some(self.id().clone()), r#where }
    }
}
