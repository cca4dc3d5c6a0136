//! Says what the damaged records have cost, and how to fix each loss.

use foldhash::HashMap;
use memoryd_protocol::{Damage, Id, UserId};

use crate::layout::{ACCESS_TABLE_KEY, PENDING_WORK_PREFIX, RecordKind, parse_key};
use crate::stores::Stores;

/// Something that the daemon cannot make again from other records.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    Memory(Id),
    Settings,
    UserName,
    AccessTable,
}

impl Loss {
    fn of(key: &[u8]) -> Option<Self> {
        match parse_key(key) {
            Some((_, RecordKind::Fields, id)) => Some(Self::Memory(id)),
            Some((_, RecordKind::Preferences, _)) => Some(Self::Settings),
            None if key == ACCESS_TABLE_KEY => Some(Self::AccessTable),
            None if key.starts_with(PENDING_WORK_PREFIX) => Some(Self::UserName),
            _ => None,
        }
    }

    /// The text names no user, so that it can go into an alert.
    pub fn problem(self) -> String {
        match self {
            Self::Memory(id) => {
                format!("memory {id} is damaged; restore a backup, or give it up with `memoryd forget {id}`")
            }
            Self::Settings => "a user's settings are damaged, so the defaults apply; \
                restore a backup, or give them up with `memoryd verify --repair`"
                .into(),
            Self::UserName => "a user's name is damaged, so backups leave that user out; \
                any request as that user fixes it"
                .into(),
            Self::AccessTable => "the tokens and quotas are damaged, so none is in force; \
                create them again, or give them up with `memoryd verify --repair`"
                .into(),
        }
    }

    pub fn to_damage(self, user: Option<UserId>) -> Damage {
        let id = if let Self::Memory(id) = self { Some(id) } else { None };
        Damage { user, id, problem: self.problem(), repaired: false }
    }
}

/// Returns the losses that reads have found so far, each with its user if that is known.
pub fn known_losses(stores: &Stores) -> Vec<(Option<UserId>, Loss)> {
    let mut losses = Vec::new();
    for store in stores.iter() {
        let damaged = store.damaged.under(b"");
        if damaged.is_empty() {
            continue;
        }
        let keyring = store.keyring();
        let users: HashMap<_, _> = store
            .users_with(|_| true)
            .into_iter()
            .map(|user| (keyring.prefix(user.as_str()), user))
            .collect();
        for (key, _) in damaged {
            let user = parse_key(&key).and_then(|(prefix, ..)| users.get(prefix)).cloned();
            losses.extend(Loss::of(&key).map(|loss| (user, loss)));
        }
    }
    losses
}
