//! Decides which project a folder belongs to.

use std::path::Path;

use memoryd_client::protocol::{Checkout, Digest, Name, Project};

use crate::identity::{Identity, checkout_id};
use crate::remote::repository_name;

/// A project remembers this many of its latest folders.
const CHECKOUTS: usize = 32;

fn position_of(projects: &[Project], is_wanted: impl Fn(&Checkout) -> bool) -> Option<usize> {
    projects.iter().position(|project| project.checkouts.iter().any(&is_wanted))
}

pub fn is_known(projects: &[Project], identity: &Identity) -> bool {
    position_of(projects, |known| known.id == identity.checkout.id).is_some()
}

/// Whether `known` is another checkout of the same repository: its origin, its clone, or a clone of its origin.
fn is_relative(known: &Checkout, Identity { checkout, ancestors, .. }: &Identity) -> bool {
    let is_ours = |origin: &Name| *origin == checkout.id || checkout.origin.as_ref() == Some(origin);
    known.id != checkout.id && (ancestors.contains(&known.id) || known.origin.as_ref().is_some_and(is_ours))
}

/// Finds the project of a clone whose origin is in no record. A shared commit is not enough, since repositories
/// from one template share theirs, so the origin must also have the project's folder or its name.
fn position_by_commit(projects: &[Project], identity: &Identity) -> Option<usize> {
    let repository = identity.repository.as_ref()?;
    let name = identity.checkout.origin.as_deref().and_then(repository_name);
    projects.iter().position(|project| {
        let was_at_origin =
            |known: &Checkout| identity.missing_origin.as_deref() == Some(Path::new(&*known.folder));
        let has_no_url =
            project.checkouts.iter().all(|it| it.origin.as_deref().and_then(repository_name).is_none());
        let has_name =
            |known: &Checkout| name.is_some_and(|name| folder_name(&known.folder).eq_ignore_ascii_case(name));
        project.checkouts.iter().any(|known| was_at_origin(known) || (has_no_url && has_name(known)))
            && project.commit.as_ref().is_some_and(|commit| repository.has_commit(commit))
    })
}

/// Whether a checkout whose origin was `old` has become a repository apart from the project's other checkouts.
/// That happens to a clone of a template. A first remote, a fork or a move to another host is no such change.
fn has_left(project: &Project, old: &Name, identity: &Identity) -> bool {
    let new = identity.checkout.origin.as_deref();
    let keeps_name = repository_name(old).is_some_and(|name| new.and_then(repository_name) == Some(name));
    project.checkouts.iter().any(|known| known.id != identity.checkout.id)
        && !project.checkouts.iter().any(|known| is_relative(known, identity))
        && new != Some(old)
        && !keeps_name
}

fn folder_name(folder: &str) -> &str {
    let mut names = folder.rsplit('/').filter(|name| !name.is_empty());
    let name = names.next().unwrap_or("project");
    // Work trees are often kept beside a bare repository of this name.
    if name == ".bare" { names.next().unwrap_or(name) } else { name.strip_suffix(".git").unwrap_or(name) }
}

/// Returns the id of a folder that was gone when a transcript named it.
fn id_of_missing(folder: &str) -> Name {
    checkout_id(Digest::of(folder))
}

/// Takes out the project that transcripts made for this path while nothing was there, as on a new machine. A
/// repository with no commit is too new to be that project.
fn take_awaiting(projects: &mut Vec<Project>, identity: &Identity) -> Option<Project> {
    let id = id_of_missing(&identity.checkout.folder);
    let position = position_of(projects, |known| known.id == id && known.origin.is_none())?;
    if identity.repository.as_ref().is_some_and(|it| it.early_commit().is_none()) {
        return None;
    }
    let mut project = projects.remove(position);
    project.checkouts.retain(|known| known.id != id);
    Some(project)
}

/// Takes out the project that has this name and no folder yet, as `--project NAME` makes one.
fn take_unplaced(projects: &mut Vec<Project>, name: &str) -> Option<Project> {
    let position =
        projects.iter().position(|project| project.checkouts.is_empty() && project.answers_to(name))?;
    Some(projects.remove(position))
}

fn new_project(projects: &mut Vec<Project>, folder: &str) -> Project {
    let first = folder_name(folder);
    take_unplaced(projects, first).unwrap_or_else(|| {
        let mut names = [first.to_owned()].into_iter().chain((2..).map(|number| format!("{first}-{number}")));
        let free = names.find(|name| !projects.iter().any(|project| project.answers_to(name)));
        Project::named(&free.unwrap_or_default())
    })
}

/// Records the checkout in the project, and puts the project back into the list.
fn settle(projects: &mut Vec<Project>, mut project: Project, checkout: Checkout) -> Project {
    // A program may name the project by its folder's path, as the collection `project:PATH`.
    if let Some(by_path) = take_unplaced(projects, &checkout.folder) {
        project.absorb(by_path);
    }
    for known in project.checkouts.iter_mut().filter(|known| known.id == checkout.id) {
        known.origin.clone_from(&checkout.origin);
    }
    if !project.checkouts.contains(&checkout) {
        project.checkouts.push(checkout);
    }
    project.checkouts.drain(..project.checkouts.len().saturating_sub(CHECKOUTS));
    projects.insert(projects.partition_point(|other| other.name < project.name), project.clone());
    project
}

/// Returns the project of `identity`, and changes the list to record it.
pub fn place(projects: &mut Vec<Project>, identity: &Identity) -> Project {
    let mut checkout = identity.checkout.clone();
    let (mut own, mut is_unchanged) = (None, false);
    if let Some(position) = position_of(projects, |known| known.id == checkout.id) {
        let project = &mut projects[position];
        let old = project.checkouts.iter().find(|it| it.id == checkout.id).and_then(|it| it.origin.clone());
        if !identity.knows_origin {
            checkout.origin.clone_from(&old);
        }
        is_unchanged = old == checkout.origin;
        if !is_unchanged && old.is_some_and(|old| has_left(project, &old, identity)) {
            project.checkouts.retain(|known| known.id != checkout.id);
        } else {
            own = Some(projects.remove(position));
        }
    }
    let relative = (!is_unchanged).then(|| {
        position_of(projects, |known| is_relative(known, identity))
            .or_else(|| own.is_none().then(|| position_by_commit(projects, identity))?)
    });
    let mut project = match (own, relative.flatten().map(|position| projects.remove(position))) {
        (Some(mut own), Some(relative)) => {
            own.absorb(relative);
            own
        }
        (own, relative) => own
            .or(relative)
            .or_else(|| take_awaiting(projects, identity))
            .unwrap_or_else(|| new_project(projects, &checkout.folder)),
    };
    if project.commit.is_none() {
        project.commit = identity.repository.as_ref().and_then(|it| it.early_commit()).map(Into::into);
    }
    settle(projects, project, checkout)
}

/// Returns the project of a folder that no longer exists, by its remote or by where projects have been.
pub fn place_missing(projects: &mut Vec<Project>, folder: &Path, origin: Option<Name>) -> Project {
    let by_origin = position_of(projects, |known| origin.is_some() && known.origin == origin);
    // A folder that is no repository does not stand for the folders inside it.
    let was_in = |project: &Project, place: &Path| {
        (place == folder || project.commit.is_some())
            && project.checkouts.iter().any(|it| Path::new(&*it.folder) == place)
    };
    let by_folder = || folder.ancestors().find_map(|place| projects.iter().position(|it| was_in(it, place)));
    if let Some(position) = by_origin.or_else(by_folder) {
        return projects[position].clone();
    }
    let folder = folder.display().to_string();
    let project = new_project(projects, &folder);
    let id = id_of_missing(&folder);
    settle(projects, project, Checkout { id, folder: folder.into(), origin })
}
