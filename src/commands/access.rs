//! `token`, `user` and `quota`.

use anyhow::{Result, ensure};
use memoryd_protocol::{
    ConfigureQuota, CreateToken, ListTokens, ListUsers, Quota, RevokeToken, TokenInfo, UserId, Users, limits,
};

use super::context::Context;
use crate::connect::{self, Role};
use crate::{cli, output, time};

fn describe(token: &TokenInfo) -> String {
    let names = |users: &Vec<UserId>| users.iter().map(UserId::as_str).collect::<Vec<_>>().join(", ");
    let users = token.users.as_ref().map_or_else(|| "all users".into(), names);
    let name = token.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let day = time::local(token.created_at, "%Y-%m-%d");
    output::escape_controls(&format!("{}{name}: {} rights over {users}, made {day}", token.id, token.rights))
}

pub async fn token(context: &Context, command: cli::Token) -> Result<()> {
    let client = connect::or_start(&context.settings, Role::owner()).await?;
    match command {
        cli::Token::Create { rights, all_users, name } => {
            let named = context.named_users()?;
            ensure!(!all_users || named.is_none(), "--all-users cannot go with --user");
            let users = (!all_users).then(|| named.unwrap_or_else(|| vec![context.settings.user.clone()]));
            let create =
                CreateToken { rights, users, all_users: Some(all_users), name: name.map(Into::into) };
            context.show(&client.token_create(&create).await?, |created| {
                output::note(&format!(
                    "{}. It is shown only once; pass it in MEMORYD_TOKEN",
                    describe(&created.info)
                ));
                if !context.settings.engine.require_token {
                    output::note(
                        "until config.toml has require_token = true, a client with no token may do anything",
                    );
                }
                Ok(created.token.clone())
            })
        }
        cli::Token::List => context.show(&client.token_list(&ListTokens {}).await?, |list| {
            Ok(list.tokens.iter().map(describe).collect::<Vec<_>>().join("\n"))
        }),
        cli::Token::Revoke { id } => context.show(&client.token_revoke(&RevokeToken { id }).await?, |it| {
            Ok(format!("Revoked {}", describe(it)))
        }),
    }
}

pub async fn list_users(context: &Context) -> Result<()> {
    let (client, mut all) = (context.client().await?, Users { users: Vec::new(), cursor: None });
    loop {
        let page = client
            .user_list(&ListUsers { limit: Some(limits::PAGE_MEMORIES as u64), cursor: all.cursor })
            .await?;
        all.users.extend(page.users);
        all.cursor = page.cursor;
        if all.cursor.is_none() {
            let line = |user: &UserId| output::escape_controls(user.as_str());
            return context.show(&all, |all| Ok(all.users.iter().map(line).collect::<Vec<_>>().join("\n")));
        }
    }
}

pub async fn quota(
    context: &Context,
    cli::Quota { max_memories, max_bytes, reset }: cli::Quota,
) -> Result<()> {
    let configure = ConfigureQuota { reset: reset.then_some(true), quota: Quota { max_memories, max_bytes } };
    context.show(&context.client().await?.quota_configure(&configure).await?, |it| {
        let of = |used: u64, most: Option<u64>| {
            most.map_or(format!("{used}, with no limit"), |most| format!("{used} of {most}"))
        };
        Ok(output::table([
            ("memories", of(it.memories, it.max_memories)),
            ("bytes", of(it.bytes, it.max_bytes)),
        ]))
    })
}
