//! The line of an export that holds the user's settings.

use memoryd_protocol::{Project, SavedSettings, reply};

reply! {
    #[derive(Default)]
    pub struct UserSettings {
        pub projects: Vec<Project>,
        ..saved: SavedSettings,
    }
}
