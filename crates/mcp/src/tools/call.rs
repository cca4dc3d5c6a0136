//! What one call may reach. No argument names a user, or a collection that the settings do not.

use anyhow::{Context as _, Result, bail};
use memoryd_client::protocol::{Address, DEFAULT_COLLECTION, Get, Memory, Name, Selection};
use memoryd_projects::Collections;

use super::parameters::{Scope, unless_blank};
use crate::daemon::Daemon;

pub fn listed(names: &[Name]) -> String {
    names.iter().map(|name| &**name).collect::<Vec<_>>().join(", ")
}

pub struct Call<'a> {
    pub daemon: &'a Daemon,
    pub collections: Collections,
    /// Whether the call has no project only because no folder is known.
    pub lacks_folder: bool,
    pub redacts_secrets: bool,
}

impl Call<'_> {
    /// Returns the collections that a scope or a name stands for, if either is given. New memories go to the first.
    pub fn chosen(&self, scope: Option<Scope>, collection: &Option<String>) -> Result<Option<Vec<Name>>> {
        let named = &self.collections.named;
        Ok(match (unless_blank(collection), scope) {
            (Some(name), _) => match named.iter().find(|known| &***known == name) {
                Some(known) => Some(vec![known.clone()]),
                None if named.is_empty() => {
                    bail!(
                        "leave `collection` out; the user has named none under [agents] in memoryd's settings"
                    )
                }
                None => bail!("`collection` must be one of: {}", listed(named)),
            },
            (None, Some(Scope::Global)) => Some(vec![DEFAULT_COLLECTION.into()]),
            (None, Some(Scope::Project)) if self.collections.project.is_none() => {
                let or_folder = if self.lacks_folder { "give its `folder`, or " } else { "" };
                bail!("there is no project here; {or_folder}set `scope` to global")
            }
            (None, Some(Scope::Project)) => Some(self.collections.of_project().to_vec()),
            (None, None) => None,
        })
    }

    pub fn select(&self, scope: Option<Scope>, collection: &Option<String>) -> Result<Selection> {
        let collections = self.chosen(scope, collection)?.unwrap_or_else(|| self.collections.all());
        Ok(Selection { collections: Some(collections), ..Selection::default() })
    }

    pub async fn find(&self, id: &str) -> Result<Memory> {
        let get = Get { address: Address::id(id.trim_matches(['[', ']', ' '])), ..Get::default() };
        let found = self.daemon.call(&get).await?.memory;
        let own = found.filter(|memory| self.collections.all().contains(&memory.collection));
        own.context(
            "there is no memory with that id; take `id` from what `recall` returns, with the same `folder`",
        )
    }

    /// Returns a memory's id and place, as in `[ID] (project shop)`.
    pub fn label(&self, memory: &Memory) -> String {
        format!("[{}] ({})", memory.id, self.collections.describe(&memory.collection))
    }
}
