//! Creates and revokes tokens, and decides what a credential allows.

use memoryd_db::{Committer, Db, StoreEdit};
use memoryd_protocol::{
    Code, CreateToken, CreatedToken, Digest, Error, Id, ListUsers, Result, Rights, TokenInfo, Tokens, UserId,
    Users, limits,
};
use memoryd_records::{AccessTable, Token};

const TOKEN_PREFIX: &str = "mdt_";

/// The proof of identity that a connection has given.
#[derive(Clone, Copy)]
pub enum Credential {
    None,
    /// The connection holds the master key.
    Owner,
    Token(Digest),
}

/// What a credential allows at this moment.
pub struct Grant<'a> {
    pub rights: Rights,
    /// `None` means all users.
    pub users: Option<&'a [UserId]>,
}

impl Grant<'_> {
    pub fn has_user(&self, user: &UserId) -> bool {
        self.users.is_none_or(|users| users.contains(user))
    }
}

pub fn credential(db: &Db, token: Option<&str>) -> Credential {
    // Only hashes are compared, so the time taken reveals nothing about a token.
    match token.map(Digest::of) {
        None => Credential::None,
        Some(hash) if hash == Digest::of(&db.master_keys().owner_token()) => Credential::Owner,
        Some(hash) => Credential::Token(hash),
    }
}

/// Fails if the credential allows nothing.
pub fn with_grant<T>(
    db: &Db,
    credential: Credential,
    then: impl FnOnce(Grant<'_>) -> Result<T>,
) -> Result<T> {
    let refuse = |problem| Err(Error::new(Code::Unauthorized, problem));
    match credential {
        Credential::None if db.settings().requires_token() => refuse(
            "this daemon requires a token; make one with `memoryd token create`, and set MEMORYD_TOKEN",
        ),
        Credential::None | Credential::Owner => then(Grant { rights: Rights::Admin, users: None }),
        Credential::Token(hash) => match db.settings().access().tokens.iter().find(|it| it.hash == hash) {
            Some(Token { info, .. }) => then(Grant { rights: info.rights, users: info.users.as_deref() }),
            None => refuse("the token is unknown, or has been revoked"),
        },
    }
}

/// Runs `check` whenever rights may have changed, and returns its first error.
pub async fn until_refused(db: &Db, check: impl Fn() -> Result<()>) -> Error {
    let mut changes = db.settings().subscribe_to_access();
    loop {
        match check() {
            Ok(()) => drop(changes.changed().await),
            Err(error) => return error,
        }
    }
}

pub async fn create_token(
    db: &Db,
    CreateToken { rights, users, name, .. }: CreateToken,
) -> Result<CreatedToken> {
    let token = format!("{TOKEN_PREFIX}{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>());
    let created_at = db.clock().now();
    let hash = Digest::of(&token);
    let info =
        TokenInfo { id: Id::default().next(created_at, rand::random()), name, rights, users, created_at };
    edit_access_table(db, move |AccessTable { tokens, .. }| {
        if tokens.len() >= limits::TOKENS {
            return Err(Error::too_large(format!(
                "the store has reached its limit of {} tokens",
                limits::TOKENS
            )));
        }
        tokens.push(Token { hash, info: info.clone() });
        Ok(CreatedToken { token, info })
    })
    .await
}

pub fn list_tokens(db: &Db) -> Tokens {
    Tokens { tokens: db.settings().access().tokens.iter().map(|token| token.info.clone()).collect() }
}

pub async fn revoke_token(db: &Db, id: Id) -> Result<TokenInfo> {
    edit_access_table(db, move |AccessTable { tokens, .. }| {
        let position = tokens.iter().position(|token| token.info.id == id);
        let missing = || Error::new(Code::NotFound, format!("there is no token with the id {id}"));
        Ok(tokens.remove(position.ok_or_else(missing)?).info)
    })
    .await
}

/// Lists the users who have memories and whom the credential may access.
pub fn list_users(db: &Db, credential: Credential, list: &ListUsers) -> Result<Users> {
    let limit = list.limit.unwrap_or(100) as usize;
    if !(1..=limits::PAGE_MEMORIES).contains(&limit) {
        let code = if limit == 0 { Code::InvalidRequest } else { Code::TooLarge };
        return Err(Error::new(code, format!("`limit` must be from 1 to {}", limits::PAGE_MEMORIES)));
    }
    let mut users = db.stores().users_where(|pending_work| {
        !pending_work.tiers.is_empty() && Some(pending_work.user.as_str()) > list.cursor.as_deref()
    });
    with_grant(db, credential, |grant| {
        users.retain(|user| grant.has_user(user));
        let cursor = users.get(limit).map(|_| users[limit - 1].as_str().into());
        users.truncate(limit);
        Ok(Users { users, cursor })
    })
}

/// Commits an edit of the access table.
pub async fn edit_access_table<T: Send + 'static>(
    db: &Db,
    edit: impl FnOnce(&mut AccessTable) -> Result<T> + Clone + Send + 'static,
) -> Result<T> {
    let commit = |committer: &mut Committer<'_>| {
        let mut access = AccessTable::clone(&committer.settings().access());
        let answer = edit(&mut access)?;
        committer.commit_edit(StoreEdit { access: Some(access), ..StoreEdit::default() })?;
        Ok(answer)
    };
    db.exclusive(db.stores().home_position(), commit).await
}
