//! What a store holds of a tier.

use memoryd_protocol::{Code, Digest, Error, Result, Tier};

use crate::record::Record;
use crate::register::Register;
use crate::store::Store;
use crate::vault::{Shelf, numbered};

#[derive(Default)]
pub struct TierContents {
    pub memories: u64,
    /// Users' settings, tokens and quotas, which go with the user tier.
    pub settings: u64,
    /// Changes with any of those.
    pub fingerprint: u128,
}

impl TierContents {
    pub fn is_empty(&self) -> bool {
        self.memories + self.settings == 0
    }

    fn add(&mut self, part: &impl serde::Serialize) {
        self.fingerprint ^= Digest::of(part).bits();
    }
}

impl Store {
    pub fn contents(&self, tier: Tier) -> Result<TierContents> {
        let mut holding = TierContents::default();
        // An agenda can still name a tier whose last memory has gone.
        for user in self.users_with(|agenda| agenda.tiers.contains(&tier)) {
            let Some(vault) = self.vault(&user) else { continue };
            vault.each_sealed(Shelf::Fields, |id, sealed| {
                let record: Record = vault.open(Shelf::Fields, id, sealed)?;
                if record.memory.tier == tier {
                    holding.memories += 1;
                    holding.add(&(&user, id, record.stamp));
                }
                Ok(())
            })?;
        }
        if tier == Tier::User {
            for user in self.users_with(|_| true) {
                let saved = self
                    .vault(&user)
                    .map_or(Ok(None), |vault| vault.plain(Shelf::Preferences, numbered(0)))?;
                holding.settings += u64::from(saved.is_some());
                saved.inspect(|saved| holding.add(&(&user, saved)));
            }
            let Register { tokens, quotas, .. } = Register::read(self)?;
            holding.settings += (tokens.len() + quotas.len()) as u64;
            holding.add(&(tokens, quotas));
        }
        Ok(holding)
    }

    /// Refuses a store that holds memories of a tier that is not its own.
    pub fn check_tiers(&self) -> Result<()> {
        let is_named = |tier: &&Tier| !self.users_with(|agenda| agenda.tiers.contains(tier)).is_empty();
        for &stray in Tier::ALL.iter().filter(|tier| !self.tiers.contains(tier)).filter(is_named) {
            if self.contents(stray)?.memories > 0 {
                let problem = format!(
                    "{} holds {stray} memories, which another backend for that tier would hide; \
                     change it back, or move them with `memoryd migrate`",
                    self.backend.info().name
                );
                return Err(Error::new(Code::UnsafeMemoryConfiguration, problem));
            }
        }
        Ok(())
    }
}
