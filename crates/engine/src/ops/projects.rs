//! `project.list` and `project.configure`. The list of projects is one of a user's preferences.

use foldhash::HashMap;
use memoryd_db::Db;
use memoryd_protocol::{
    Code, ConfigureProjects, Digest, Error, Name, Packed, Project, ProjectInfo, Projects, Result, UserId,
};
use memoryd_records::{Preferences, claim};

use super::write::configure::edit_preferences;

fn version(preferences: &Preferences) -> Name {
    Digest::of(preferences.projects()).to_hex().into()
}

pub async fn list(db: &Db, user: &UserId) -> Result<Projects> {
    db.read(&db.user(user).await?, |reader| {
        let (policy, index) = (reader.policy(), reader.index());
        let visible = index.table().visible(reader.now());
        let mut counts: HashMap<&str, u64> = index
            .table()
            .collections()
            .filter_map(|(name, slots)| Some((Project::name_in(name)?, slots.intersection_len(&visible))))
            .collect();
        let mut projects = Vec::new();
        for project in policy.preferences.projects() {
            let names = project.collections.iter().filter_map(|it| Project::name_in(it));
            let memories = names.filter_map(|name| counts.remove(name)).sum();
            let folder = project.checkouts.last().map(|checkout| checkout.folder.clone());
            projects.push(ProjectInfo { folder, memories, project: project.clone() });
        }
        // A collection `project:NAME` that no saved project has is a project too.
        let unsaved = counts.into_iter().filter(|&(_, memories)| memories > 0);
        projects.extend(unsaved.map(|(name, memories)| ProjectInfo {
            folder: None,
            memories,
            project: Project::named(name),
        }));
        projects.sort_by(|a, b| a.project.name.cmp(&b.project.name));
        Ok(Projects { projects, version: version(&policy.preferences) })
    })
    .await
}

pub async fn configure(db: &Db, user: &UserId, configure: ConfigureProjects) -> Result<Projects> {
    let save = edit_preferences(db, user, claim(&configure.request_key, &configure), move |preferences| {
        if configure.if_version.is_some_and(|expected| expected != version(preferences)) {
            return Err(Error::new(Code::Conflict, "the projects have changed since that `if_version`"));
        }
        preferences.set_projects(configure.projects);
        Packed::new(&())
    });
    save.await?;
    list(db, user).await
}
