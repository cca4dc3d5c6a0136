//! Tokens, and what each allows.

use memoryd_protocol::{
    Code, CreateToken, CreatedToken, Digest, Error, Id, ListUsers, Result, Rights, TokenInfo, Tokens, UserId,
    Users, limits,
};

use crate::Engine;
use crate::register::{Register, Token};

const TOKEN_PREFIX: &str = "mdt_";

/// What a connection has shown.
#[derive(Clone, Copy)]
pub enum Credential {
    None,
    /// That it holds the master key.
    Owner,
    Token(Digest),
}

/// What a credential allows at this moment.
pub struct Grant<'a> {
    pub rights: Rights,
    /// `None` for all.
    pub users: Option<&'a [UserId]>,
}

impl Grant<'_> {
    pub fn has_user(&self, user: &UserId) -> bool {
        self.users.is_none_or(|users| users.contains(user))
    }
}

impl Engine {
    pub fn credential(&self, token: Option<&str>) -> Credential {
        // Hashes are compared, so the time that it takes tells nothing of a token.
        match token.map(Digest::of) {
            None => Credential::None,
            Some(hash) if hash == Digest::of(&self.core.keys.read().current().owner_token()) => {
                Credential::Owner
            }
            Some(hash) => Credential::Token(hash),
        }
    }

    /// Fails if the credential allows nothing.
    pub fn with_grant<T>(
        &self,
        credential: Credential,
        then: impl FnOnce(Grant<'_>) -> Result<T>,
    ) -> Result<T> {
        let refuse = |problem| Err(Error::new(Code::Unauthorized, problem));
        match credential {
            Credential::None if self.core.tuning.read().config.require_token => refuse(
                "this daemon requires a token; make one with `memoryd token create`, and set MEMORYD_TOKEN",
            ),
            Credential::None | Credential::Owner => then(Grant { rights: Rights::Admin, users: None }),
            Credential::Token(hash) => {
                match self.core.register.borrow().tokens.iter().find(|it| it.hash == hash) {
                    Some(Token { info, .. }) => {
                        then(Grant { rights: info.rights, users: info.users.as_deref() })
                    }
                    None => refuse("the token is unknown, or has been revoked"),
                }
            }
        }
    }

    /// Ends with the error, once `check` fails. It is run again whenever a grant may have changed.
    pub async fn until_refused(&self, check: impl Fn() -> Result<()>) -> Error {
        let mut changes = self.core.register.subscribe();
        loop {
            match check() {
                Ok(()) => drop(changes.changed().await),
                Err(error) => return error,
            }
        }
    }

    pub async fn create_token(
        &self,
        CreateToken { rights, users, name, .. }: CreateToken,
    ) -> Result<CreatedToken> {
        let token = format!("{TOKEN_PREFIX}{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>());
        let (created_at, hash) = (self.now(), Digest::of(&token));
        let info =
            TokenInfo { id: Id::default().next(created_at, rand::random()), name, rights, users, created_at };
        self.edit_register(move |Register { tokens, .. }| {
            if tokens.len() >= limits::TOKENS {
                return Err(Error::too_large(format!(
                    "the store has its limit of {} tokens",
                    limits::TOKENS
                )));
            }
            tokens.push(Token { hash, info: info.clone() });
            Ok(CreatedToken { token, info })
        })
        .await
    }

    pub fn list_tokens(&self) -> Tokens {
        Tokens { tokens: self.core.register.borrow().tokens.iter().map(|token| token.info.clone()).collect() }
    }

    pub async fn revoke_token(&self, id: Id) -> Result<TokenInfo> {
        self.edit_register(move |Register { tokens, .. }| {
            let position = tokens.iter().position(|token| token.info.id == id);
            let missing = || Error::new(Code::NotFound, format!("there is no token with the id {id}"));
            Ok(tokens.remove(position.ok_or_else(missing)?).info)
        })
        .await
    }

    /// Those of the credential's users who have memories.
    pub fn list_users(&self, credential: Credential, list: &ListUsers) -> Result<Users> {
        let limit = list.limit.unwrap_or(100) as usize;
        if !(1..=limits::PAGE_MEMORIES).contains(&limit) {
            let code = if limit == 0 { Code::InvalidRequest } else { Code::TooLarge };
            return Err(Error::new(code, format!("`limit` must be from 1 to {}", limits::PAGE_MEMORIES)));
        }
        let mut users = self.core.users_where(|agenda| {
            !agenda.tiers.is_empty() && Some(agenda.user.as_str()) > list.cursor.as_deref()
        });
        self.with_grant(credential, |grant| {
            users.retain(|user| grant.has_user(user));
            let cursor = users.get(limit).map(|_| users[limit - 1].as_str().into());
            users.truncate(limit);
            Ok(Users { users, cursor })
        })
    }
}
