//! `context`: the text for an agent's next prompt.
//!
//! `gather` finds what could go in, `fit` chooses what does, and `render` writes it.

mod fit;
mod gather;
mod render;

use memoryd_protocol::{Context, ContextOptions, Prompt, Result, UserId};

use self::gather::Gatherer;
use crate::Engine;

impl Engine {
    pub async fn context(&self, user: &UserId, mut context: Context) -> Result<Prompt> {
        let user = self.user(user).await?;
        self.catch_up(&user).await;
        self.read(&user, move |reader| {
            context.options =
                context.options.or(&reader.user.policy().preferences.context).or(&ContextOptions::BUILT_IN);
            let mut gatherer = Gatherer::new(reader, &context)?;
            let prompt = fit::fit(reader.consistently(|| gatherer.gather())?, &context.options);
            reader.user.usage.note(prompt.sections.all().map(|memory| memory.id), reader.core.clock.now());
            Ok(prompt)
        })
        .await
    }
}
