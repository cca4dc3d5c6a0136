//! Records that a loaded user's policy or index no longer matches the store.

use parking_lot::Mutex;

/// What must be read from the store again.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Refresh {
    #[default]
    Nothing,
    Policy,
    PolicyAndIndex,
}

/// What must be refreshed, and how many times that has been asked for.
#[derive(Default)]
pub(crate) struct Outdated(Mutex<(Refresh, u64)>);

impl Outdated {
    pub fn set(&self, refresh: Refresh) {
        let mut state = self.0.lock();
        *state = (state.0.max(refresh), state.1 + 1);
    }

    pub fn is_set(&self) -> bool {
        self.0.lock().0 != Refresh::Nothing
    }

    /// Runs `refresh` if it is needed. The mark stays if that fails, or if it is set again meanwhile.
    pub fn clear_with<E>(&self, refresh: impl FnOnce(Refresh) -> Result<(), E>) -> Result<(), E> {
        let before = *self.0.lock();
        if before.0 != Refresh::Nothing {
            refresh(before.0)?;
            let mut state = self.0.lock();
            if *state == before {
                state.0 = Refresh::Nothing;
            }
        }
        Ok(())
    }
}
