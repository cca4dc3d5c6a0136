//! Restores the settings of an export. What the user has already set here stays as it is.

use memoryd_client::{Client, Error, Result};
use memoryd_formats::UserSettings;
use memoryd_protocol::{
    Code, CollectionSettings, ConfigureCollection, ConfigureContext, ConfigureDiscovery, ConfigureProjects,
    ContextOptions, Count, CreateIndex, DiscoveryRules, GetSettings, ListProjects, Project, Selection,
    add_projects,
};

use super::report::Report;

enum Outcome {
    Unchanged,
    Restored,
    /// This is worded to follow the setting's name.
    Kept(&'static str),
}

const SET_HERE: Outcome = Outcome::Kept("are set differently here, and were left as they are");

async fn context(client: &Client, here: &ContextOptions, given: &ContextOptions) -> Result<Outcome> {
    let options = here.or(given);
    let outcome = match (options == given.or(here), options == *here) {
        (false, _) => SET_HERE,
        (true, true) => Outcome::Unchanged,
        (true, false) => Outcome::Restored,
    };
    if options != *here {
        client.context_configure(&ConfigureContext { options, ..ConfigureContext::default() }).await?;
    }
    Ok(outcome)
}

async fn discovery(client: &Client, here: &DiscoveryRules, given: DiscoveryRules) -> Result<Outcome> {
    if given == *here || given == DiscoveryRules::default() {
        return Ok(Outcome::Unchanged);
    }
    if *here != DiscoveryRules::default() {
        return Ok(SET_HERE);
    }
    let request = ConfigureDiscovery {
        min_confidence: Some(given.min_confidence),
        categories: Some(given.categories),
        schemas: given.schemas,
        reference_collection: given.reference_collection,
        detect: Some(given.detect),
        ..ConfigureDiscovery::default()
    };
    client.discovery_configure(&request).await?;
    Ok(Outcome::Restored)
}

async fn collection(
    client: &Client,
    here: &[CollectionSettings],
    given: &CollectionSettings,
) -> Result<Outcome> {
    if let Some(own) = here.iter().find(|it| (it.tier, &it.collection) == (given.tier, &given.collection)) {
        return Ok(if own == given { Outcome::Unchanged } else { SET_HERE });
    }
    let CollectionSettings { tier, collection, max_items, max_bytes, max_age_ms, evict, searchable } =
        given.clone();
    let selection = Selection {
        tiers: Some(vec![tier]),
        collections: Some(vec![collection.clone()]),
        ..Selection::default()
    };
    let has_limits = max_items.or(max_bytes).or(max_age_ms).is_some();
    if has_limits && client.count(&Count { selection, ..Count::default() }).await?.count > 0 {
        return Ok(Outcome::Kept(
            "have limits that could delete memories which are already here, and were not set",
        ));
    }
    // A limit of 0 removes one that the collection has by default.
    let request = ConfigureCollection {
        tier: Some(tier),
        collection: Some(collection),
        max_items: max_items.or(Some(0)),
        max_bytes: max_bytes.or(Some(0)),
        max_age_ms: max_age_ms.or(Some(0)),
        evict: Some(evict),
        searchable: Some(searchable),
        ..ConfigureCollection::default()
    };
    client.collection_configure(&request).await?;
    Ok(Outcome::Restored)
}

async fn projects(client: &Client, given: Vec<Project>) -> Result<Outcome> {
    let listed = client.project_list(&ListProjects {}).await?;
    let here: Vec<Project> = listed.projects.into_iter().map(|it| it.project).collect();
    let mut projects = here.clone();
    add_projects(&mut projects, given.into_iter().filter(|project| !here.contains(project)).collect());
    if projects == here {
        return Ok(Outcome::Unchanged);
    }
    client
        .project_configure(&ConfigureProjects {
            projects,
            if_version: Some(listed.version),
            request_key: None,
        })
        .await?;
    Ok(Outcome::Restored)
}

pub async fn restore(client: &Client, given: UserSettings, file: &str, report: &mut Report) -> Result<()> {
    let here = client.settings_get(&GetSettings {}).await?;
    let mut record = |name: &str, outcome: Result<Outcome>| {
        match outcome {
            Ok(Outcome::Unchanged) => {}
            Ok(Outcome::Restored) => report.settings += 1,
            Ok(Outcome::Kept(why)) => report.warn(file, &format!("{name} {why}")),
            // A setting that is no longer accepted must not keep the memories out.
            Err(Error::Refused(error)) if matches!(error.code, Code::InvalidRequest | Code::TooLarge) => {
                report.warn(file, &format!("{name} were not restored: {}", error.message));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    };
    record("the defaults of `context`", context(client, &here.context, &given.saved.context).await)?;
    record("the rules for discoveries", discovery(client, &here.discovery, given.saved.discovery).await)?;
    for settings in &given.saved.collections {
        let name = format!("the settings of the collection {}", settings.collection);
        record(&name, collection(client, &here.collections, settings).await)?;
    }
    for index in given.saved.indexes.into_iter().filter(|index| !here.indexes.contains(index)) {
        let request = CreateIndex { path: index.path, r#type: Some(index.r#type), request_key: None };
        record("some indexes", client.index_create(&request).await.map(|_| Outcome::Restored))?;
    }
    record("the projects", projects(client, given.projects).await)
}
