//! `context`: builds the text for an agent's next prompt.
//!
//! `subject` builds the search, `gather` finds the candidates, `fit` chooses those that fit the budget, and
//! `render` writes them as text.

mod fit;
mod gather;
mod item;
mod render;
mod subject;
mod tokens;

use std::sync::Arc;

use jiff::tz::TimeZone;
use memoryd_db::Db;
use memoryd_protocol::{Context, ContextOptions, Prompt, Result, UserId};

use self::gather::{Gatherer, background};
use self::subject::search_request;
use crate::models::Models;

pub async fn context(
    db: &Db,
    models: Arc<Models>,
    time_zone: TimeZone,
    user: &UserId,
    mut context: Context,
) -> Result<Prompt> {
    let user = db.user(user).await?;
    models.wait_for_embeddings(db, &user).await;
    context.options = context.options.or(&user.policy().preferences.context).or(&ContextOptions::BUILT_IN);
    if !tokens::is_loaded(&context.options) {
        db.evict(tokens::MB_TO_LOAD).await?;
    }
    let background = match context.session {
        Some(_) => {
            db.read_in_place(&user, |reader| reader.consistently(|| background(reader, &context))).await?
        }
        None => None,
    };
    let search =
        db.run_model(&user, |reader| Ok(search_request(reader, &models, &time_zone, &context, background)));
    let search = search.await?;
    db.read(&user, move |reader| {
        let mut gatherer = Gatherer::new(reader, &models, &context, search.as_ref())?;
        let mut prompt = fit::fit(reader.consistently(|| gatherer.gather())?, &context.options);
        prompt.messages.take_if(|_| context.messages != Some(true));
        let used = prompt.sections.all().map(|memory| memory.id).filter(|_| context.peek != Some(true));
        reader.note_use(used, reader.now());
        Ok(prompt)
    })
    .await
}
