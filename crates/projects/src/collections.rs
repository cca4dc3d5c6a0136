//! The collections that one agent may use.

use memoryd_client::protocol::{DEFAULT_COLLECTION, Name, Project};

#[derive(Clone)]
pub struct Collections {
    pub project: Option<Project>,
    /// The other collections that the user has opened to agents in the settings.
    pub named: Vec<Name>,
}

impl Collections {
    pub fn of_project(&self) -> &[Name] {
        self.project.as_ref().map_or(&[], |project| &project.collections)
    }

    /// Returns the collections that every project shares.
    pub fn shared(&self) -> Vec<Name> {
        self.named.iter().cloned().chain([DEFAULT_COLLECTION.into()]).collect()
    }

    pub fn all(&self) -> Vec<Name> {
        [self.of_project(), &self.shared()].concat()
    }

    /// Returns the collection for a new memory, which is `default` if there is no project.
    pub fn for_writing(&self) -> Name {
        self.project.as_ref().map_or_else(|| DEFAULT_COLLECTION.into(), Project::collection)
    }

    /// Says where a memory of `collection` is: `global`, `project NAME` or `collection NAME`.
    pub fn describe(&self, collection: &Name) -> String {
        match &self.project {
            Some(project) if project.collections.contains(collection) => format!("project {}", project.name),
            _ if &**collection == DEFAULT_COLLECTION => "global".into(),
            _ => format!("collection {collection}"),
        }
    }
}
