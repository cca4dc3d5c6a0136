//! `link`, `unlink`, `related`, `history` and `watch`.

use anyhow::{Context as _, Result, ensure};
use memoryd_protocol::{Direction, Event, History, Link, Related, Relative, Unlink, Watch};

use super::context::Context;
use crate::{cli, output};

fn describe(event: &Event) -> Result<String> {
    if let Some(alert) = &event.alert {
        return Ok(output::escape_controls(&format!(
            "{:<11} {} {}: {}",
            event.r#type, alert.kind, alert.state, alert.message
        )));
    }
    let id = event.id.map(|id| id.to_string());
    let names = [event.user.as_ref().map(|user| user.as_str()), event.session.as_deref(), id.as_deref()];
    let line = format!(
        "{:<11} {}",
        event.r#type,
        output::escape_controls(&names.into_iter().flatten().collect::<Vec<_>>().join(" · "))
    );
    Ok(event
        .memory
        .as_ref()
        .map(output::one_line)
        .transpose()?
        .map_or(line.clone(), |one_line| format!("{line}  {one_line}")))
}

pub async fn link(context: &Context, from: String, r#type: String, to: String) -> Result<()> {
    let link = Link { from: from.into(), to: to.into(), r#type: r#type.into(), request_key: None };
    context.show(&context.client().await?.link(&link).await?, |linked| {
        Ok(if linked.created { "Linked" } else { "Already linked" }.into())
    })
}

pub async fn unlink(context: &Context, from: String, to: String, r#type: Option<String>) -> Result<()> {
    let unlink =
        Unlink { from: from.into(), to: to.into(), r#type: r#type.map(Into::into), request_key: None };
    context.show(&context.client().await?.unlink(&unlink).await?, |unlinked| {
        ensure!(unlinked.deleted > 0, "there is no such link");
        Ok("Unlinked".into())
    })
}

pub async fn related(
    context: &Context,
    cli::Related { address, r#type, direction, depth, limit }: cli::Related,
) -> Result<()> {
    let related = Related {
        consistent: None,
        address: address.address(),
        r#type: r#type.map(Into::into),
        direction,
        depth,
        limit,
        fields: None,
    };
    context.show(&context.client().await?.related(&related).await?, |found| {
        if found.truncated {
            output::note("there are more; raise --limit");
        }
        let show = |it: &Relative| {
            let arrow = if it.direction == Direction::In { "<-" } else { "->" };
            output::summary(
                &format!("{} {arrow} {}  ", it.depth, output::escape_controls(&it.r#type)),
                &it.memory,
            )
        };
        Ok(found.related.iter().map(show).collect::<Result<Vec<_>>>()?.join("\n"))
    })
}

pub async fn history(context: &Context, address: &cli::AddressFlags) -> Result<()> {
    let history = History { address: address.address(), ..History::default() };
    context.show(&context.client().await?.history(&history).await?, |chain| {
        if chain.truncated {
            output::note("the history is too long to show whole");
        }
        let summaries = chain.memories.iter().map(|memory| output::summary("", memory));
        Ok(summaries.collect::<Result<Vec<_>>>()?.join("\n"))
    })
}

pub async fn watch(context: &Context, watch: cli::Watch) -> Result<()> {
    let watch = Watch {
        position: watch.position.map(Into::into),
        events: Some(watch.event).filter(|events| !events.is_empty()),
        all_users: Some(watch.all_users),
        selection: watch.selection.selection()?,
    };
    let mut events = context.client().await?.watch(&watch).await?;
    output::note(&format!("watching from position {}", events.position));
    loop {
        let event = events.next().await;
        context.show(
            &event
                .with_context(|| format!("the watch ended; continue with --position {}", events.position))?,
            describe,
        )?;
    }
}
