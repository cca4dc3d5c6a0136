//! The advice that is the same whether or not a daemon is running.

use memoryd_embed::{Provider, Source};

use crate::settings::Settings;

pub const NO_MODEL: &str = "it is turned off, so recall is by keyword only";
pub const NOT_ENGLISH: &str = "this user's memories are mostly not English, and the model reads only English";
pub const FIX_LANGUAGE: &str = "run `memoryd model multilingual`, which downloads 470 MB";
pub const FIX_KEY: &str = "restore your copy of the key; without it, you can only start a new store";
pub const FIX_SERVER: &str =
    "check that the server runs, and that its URL and password in config.toml are right";
pub const FIX_STORE: &str =
    "follow that message; if the store is damaged, `memoryd salvage` recovers what is readable";

pub fn model_fix(settings: &Settings) -> &'static str {
    match settings.embedding.provider {
        Provider::Endpoint(_) => "check that `embedding.url` answers, and accepts this model and API key",
        Provider::Local(Source::Folder(_)) => {
            "set `embedding.model` to a folder with a sentence model's files"
        }
        _ => {
            "let the daemon reach huggingface.co, with HF_HUB_OFFLINE unset; or set `embedding.model` to a folder"
        }
    }
}
pub const FIX_DAMAGE: &str = "`memoryd verify --repair` lists all damage and repairs what it can; `memoryd restore` brings lost memories back";
