//! `context`: the text for an agent's next prompt.
//!
//! `gather` finds what could go in, `fit` chooses what does, and `render` writes it.

mod fit;
mod gather;
mod render;
mod tokens;

use memoryd_protocol::{Context, ContextOptions, Prompt, Result, UserId};

use self::gather::Gatherer;
use crate::Engine;

impl Engine {
    pub async fn context(&self, user: &UserId, mut context: Context) -> Result<Prompt> {
        let user = self.user(user).await?;
        self.catch_up(&user).await;
        context.options =
            context.options.or(&user.policy().preferences.context).or(&ContextOptions::BUILT_IN);
        if !tokens::is_loaded(&context.options) {
            self.shed(tokens::MB_TO_LOAD).await?;
        }
        self.read(&user, move |reader| {
            let mut gatherer = Gatherer::new(reader, &context)?;
            let mut prompt = fit::fit(reader.consistently(|| gatherer.gather())?, &context.options);
            prompt.messages.take_if(|_| context.messages != Some(true));
            let used = prompt.sections.all().map(|memory| memory.id).filter(|_| context.peek != Some(true));
            reader.note_use(used, reader.core.clock.now());
            Ok(prompt)
        })
        .await
    }
}
