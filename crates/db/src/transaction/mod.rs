//! Transactions: what a write can see and change before it is committed.

pub(crate) mod bounds;
pub(crate) mod changes;
pub(crate) mod txn;
