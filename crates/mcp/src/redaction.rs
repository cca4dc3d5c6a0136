//! Takes credentials and private text out of what a tool is about to store, and tells the model.

use anyhow::{Result, ensure};
use memoryd_client::protocol::limits;

pub struct Redaction {
    replaces_secrets: bool,
    secrets: usize,
    had_private: bool,
}

impl Redaction {
    pub fn new(replaces_secrets: bool) -> Self {
        Self { replaces_secrets, secrets: 0, had_private: false }
    }

    pub fn apply(&mut self, text: &mut String) -> Result<()> {
        ensure!(
            text.len() <= limits::MEMORY_BYTES,
            "a text is longer than the limit of {} bytes",
            limits::MEMORY_BYTES
        );
        let public = memoryd_secrets::without_private(text);
        if public != *text {
            ensure!(
                !public.trim().is_empty(),
                "nothing was saved, because a whole text is inside <private> tags"
            );
            (*text, self.had_private) = (public.trim().into(), true);
        }
        if self.replaces_secrets {
            let redacted = memoryd_secrets::redact(text);
            self.secrets += redacted.count;
            *text = redacted.text.into();
        }
        Ok(())
    }

    pub fn notes(&self) -> impl Iterator<Item = String> + use<> {
        let private = self.had_private.then(|| "Note: the text inside <private> tags was not saved.".into());
        private
            .into_iter()
            .chain((self.secrets > 0).then(|| format!("Note: {}.", memoryd_secrets::describe(self.secrets))))
    }
}
