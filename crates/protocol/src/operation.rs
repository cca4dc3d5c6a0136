//! The list of operations.

use serde::Serialize;

use crate::*;

/// Calls `$then!` with every operation: its name on the wire, its client method, and its types.
#[macro_export]
macro_rules! for_each_operation {
    ($then:ident) => {
        $then! {
            /// Opens a connection and names its user.
            "hello" hello(Hello) -> Welcome;
            /// Stores a memory, or replaces the one with its key.
            "put" put(Put) -> Stored;
            /// Reads one memory.
            "get" get(Get) -> Found;
            /// Changes some fields of a memory.
            "update" update(Update) -> Updated;
            /// Deletes one memory.
            "delete" delete(Delete) -> Deleted;
            /// Applies several writes, all or none.
            "batch" batch(Batch) -> BatchResults;
            /// Stores memories from elsewhere, all or none, skipping those stored before.
            "import" import(Import) -> Imported;
            /// Reads a page of a selection, in time order.
            "list" list(List) -> Page;
            /// Counts a selection.
            "count" count(Count) -> Counted;
            /// Deletes a selection.
            "forget" forget(Forget) -> Deleted;
            /// Finds the memories that best match a query or vector.
            "recall" recall(Recall) -> Recalled;
            /// Waits until the user's texts are embedded.
            "settle" settle(Settle) -> Settled;
            /// Describes the daemon, its model and its backends.
            "info" info(Info) -> DaemonInfo;
            /// Asks the daemon to finish its requests and exit.
            "stop" stop(Stop) -> Stopping;
        }
    };
}

/// Ties an operation's arguments to its name and its reply.
pub trait Operation: Serialize + Decode {
    const NAME: &str;
    type Reply: Serialize + Decode;
}

macro_rules! declare {
    ($($(#[$doc:meta])* $name:literal $method:ident($arguments:ident) -> $reply:ident;)*) => {
        $(impl Operation for $arguments {
            const NAME: &str = $name;
            type Reply = $reply;
        })*

        /// Any operation, with arguments that have passed its checks.
        #[derive(Debug)]
        pub enum Request {
            $($(#[$doc])* $arguments($arguments),)*
        }

        impl Request {
            pub const NAMES: &[&str] = &[$($name),*];

            pub(crate) fn decode(op: &str, arguments: Raw<'_>) -> Result<Self> {
                match op {
                    $($name => $arguments::decode(arguments).map(Self::$arguments),)*
                    _ => Err(Error::new(
                        Code::Unsupported,
                        format!("unknown `op` {:?}; this daemon has {}", Error::excerpt(op), Self::NAMES.join(", ")),
                    )),
                }
            }
        }
    };
}

for_each_operation!(declare);
