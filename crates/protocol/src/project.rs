//! A user's projects. The daemon only keeps the list; clients decide which project a folder belongs to.

use std::collections::HashSet;

use crate::{Error, Member, Name, Result, arguments, reply};

const COLLECTION_PREFIX: &str = "project:";

arguments! {
    /// A folder in which a project has been seen.
    pub struct Checkout {
        /// This stays the same when the folder moves.
        pub id: Name,
        pub folder: Name,
        /// The repository that it was cloned from: a URL's host and path, or another checkout's id.
        pub origin: Option<Name>,
    }
}

arguments! {
    pub struct Project checked by Project::check {
        pub name: Name,
        /// New memories go to the first, which is `project:NAME`. A rename or a merge adds the others.
        pub collections: Vec<Name>,
        /// The most recently seen comes last.
        pub checkouts: Vec<Checkout>,
        /// An early commit, which every clone of the repository has.
        pub commit: Option<Name>,
        /// Whether hooks and imported transcripts store its conversations.
        pub capture: bool,
    }
}

impl Project {
    /// Returns the project that a name stands for while nothing is saved about it.
    pub fn named(name: &str) -> Self {
        let collections = vec![Self::collection_of(name)];
        Self { name: name.into(), collections, checkouts: Vec::new(), commit: None, capture: true }
    }

    pub fn collection_of(name: &str) -> Name {
        format!("{COLLECTION_PREFIX}{name}").into()
    }

    /// Returns the NAME of a collection `project:NAME`.
    pub fn name_in(collection: &str) -> Option<&str> {
        collection.strip_prefix(COLLECTION_PREFIX)
    }

    /// Checks a name that a person has chosen. One with a slash could be taken for a folder.
    pub fn check_name(name: &str) -> Result<()> {
        if name.trim().is_empty() || name.contains('/') || [".", ".."].contains(&name) {
            let problem = format!("{:?} is neither a folder nor a name for a project", Error::excerpt(name));
            return Err(Error::invalid(problem));
        }
        Ok(())
    }

    /// Returns the collection that new memories go to.
    pub fn collection(&self) -> Name {
        Self::collection_of(&self.name)
    }

    /// Whether the project has this name now, or had it before a rename or a merge.
    pub fn answers_to(&self, name: &str) -> bool {
        self.collections.iter().any(|collection| Self::name_in(collection) == Some(name))
    }

    /// Takes over another project's memories and folders. Capture stays off if it is off in either.
    pub fn absorb(&mut self, mut other: Self) {
        other.collections.retain(|collection| !self.collections.contains(collection));
        other.checkouts.retain(|checkout| !self.checkouts.contains(checkout));
        self.collections.append(&mut other.collections);
        self.checkouts.splice(..0, other.checkouts);
        self.commit = self.commit.take().or(other.commit);
        self.capture &= other.capture;
    }

    fn check(&self) -> Result<()> {
        let are_of_projects = self.collections.iter().all(|collection| Self::name_in(collection).is_some());
        if self.collections.first() != Some(&self.collection()) || !are_of_projects {
            let rule = "`collections` must start with `project:NAME`, and each must start with `project:`";
            return Err(Error::invalid(rule));
        }
        Ok(())
    }
}

/// Adds the projects of a backup or an export. Projects that share a collection become one.
pub fn add_projects(projects: &mut Vec<Project>, added: Vec<Project>) {
    for mut project in added {
        let collections = project.collections.clone();
        let overlaps = |other: &mut Project| other.collections.iter().any(|it| collections.contains(it));
        for mut known in projects.extract_if(.., overlaps).collect::<Vec<_>>() {
            // The one that has the other's name among its earlier names was renamed later.
            if known.answers_to(&project.name) {
                std::mem::swap(&mut known, &mut project);
            }
            project.absorb(known);
        }
        projects.push(project);
    }
    projects.sort_by(|a, b| a.name.cmp(&b.name));
}

arguments! {
    #[derive(Default)]
    pub struct ListProjects {}
}

arguments! {
    pub struct ConfigureProjects checked by ConfigureProjects::check {
        /// These replace all of the user's projects. No memory is changed.
        pub projects: Vec<Project>,
        /// The `version` that `project.list` returned.
        pub if_version: Option<Name>,
        pub request_key: Option<Name>,
    }
}

impl ConfigureProjects {
    fn check(&self) -> Result<()> {
        let mut seen = HashSet::new();
        match self.projects.iter().flat_map(|it| &it.collections).find(|it| !seen.insert(*it)) {
            Some(twice) => Err(Error::invalid(format!(
                "`projects` has the collection {:?} twice",
                Error::excerpt(twice)
            ))),
            None => Ok(()),
        }
    }
}

reply! {
    pub struct ProjectInfo {
        /// The folder in which it was last seen.
        pub folder: Option<Name>,
        pub memories: u64,
        ..project: Project,
    }
}

reply! {
    pub struct Projects {
        pub projects: Vec<ProjectInfo>,
        pub version: Name,
    }
}
