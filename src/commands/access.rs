//! `token`, `user` and `quota`.

use anyhow::{Result, ensure};
use memoryd_protocol::{
    ConfigureQuota, CreateToken, ListTokens, ListUsers, Quota, RevokeToken, TokenInfo, UserId, Users, limits,
};

use super::Context;
use crate::connect::{self, Role};
use crate::{cli, output, time};

fn describe(token: &TokenInfo) -> String {
    let names = |users: &Vec<UserId>| users.iter().map(UserId::as_str).collect::<Vec<_>>().join(", ");
    let users = token.users.as_ref().map_or_else(|| "all users".into(), names);
    let name = token.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let day = time::local(token.created_at, "%Y-%m-%d");
    output::harmless(&format!("{}{name}: {} rights over {users}, made {day}", token.id, token.rights))
}

impl Context {
    pub(super) async fn token(&self, command: cli::Token) -> Result<()> {
        let client = connect::or_start(&self.settings, Role::owner()).await?;
        match command {
            cli::Token::Create { rights, all_users, name } => {
                let named = self.named_users()?;
                ensure!(!all_users || named.is_none(), "--all-users cannot go with --user");
                let users = (!all_users).then(|| named.unwrap_or_else(|| vec![self.settings.user.clone()]));
                let create =
                    CreateToken { rights, users, all_users: Some(all_users), name: name.map(Into::into) };
                self.show(&client.token_create(&create).await?, |created| {
                    output::note(&format!("{}. It is shown this once; give it in MEMORYD_TOKEN", describe(&created.info)));
                    if !self.settings.engine.require_token {
                        output::note("until config.toml has require_token = true, a client with no token may do anything");
                    }
                    Ok(created.token.clone())
                })
            }
            cli::Token::List => self.show(&client.token_list(&ListTokens {}).await?, |list| {
                Ok(list.tokens.iter().map(describe).collect::<Vec<_>>().join("\n"))
            }),
            cli::Token::Revoke { id } => self.show(&client.token_revoke(&RevokeToken { id }).await?, |it| {
                Ok(format!("Revoked {}", describe(it)))
            }),
        }
    }

    pub(super) async fn list_users(&self) -> Result<()> {
        let (client, mut all) = (self.client().await?, Users { users: Vec::new(), cursor: None });
        loop {
            let page = client
                .user_list(&ListUsers { limit: Some(limits::PAGE_MEMORIES as u64), cursor: all.cursor })
                .await?;
            all.users.extend(page.users);
            all.cursor = page.cursor;
            if all.cursor.is_none() {
                let line = |user: &UserId| output::harmless(user.as_str());
                return self.show(&all, |all| Ok(all.users.iter().map(line).collect::<Vec<_>>().join("\n")));
            }
        }
    }

    pub(super) async fn quota(
        &self,
        cli::Quota { max_memories, max_bytes, reset }: cli::Quota,
    ) -> Result<()> {
        let configure =
            ConfigureQuota { reset: reset.then_some(true), quota: Quota { max_memories, max_bytes } };
        self.show(&self.client().await?.quota_configure(&configure).await?, |it| {
            let of = |used: u64, most: Option<u64>| {
                most.map_or(format!("{used}, with no bound"), |most| format!("{used} of {most}"))
            };
            Ok(output::table([
                ("memories", of(it.memories, it.max_memories)),
                ("bytes", of(it.bytes, it.max_bytes)),
            ]))
        })
    }
}
