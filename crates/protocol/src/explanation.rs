//! The explanation of a hit's score.

use crate::reply;

macro_rules! parts {
    ($($(#[$doc:meta])* $part:ident,)*) => {
        reply! {
            /// The parts of a score, which add up to it.
            #[derive(Copy, Default)]
            pub struct Explanation {
                $($(#[$doc])* pub $part: f64,)*
            }
        }

        impl Explanation {
            pub fn parts(&self) -> impl Iterator<Item = (&'static str, f64)> {
                [$((stringify!($part), self.$part)),*].into_iter()
            }

            pub fn total(&self) -> f64 {
                0.0 $(+ self.$part)*
            }

            pub fn scale(&mut self, factor: f64) {
                $(self.$part *= factor;)*
            }
        }
    };
}

parts! {
    /// The memory contains the query's words.
    words,
    /// The memory's vector is near the query's.
    meaning,
    /// The turns around the memory match the query.
    neighbours,
    /// Another turn of the memory's session matches better.
    session,
    /// The memory is long, so its best passage may match by chance. This is 0 or less.
    length,
    /// The memory is an agent's reply, which mostly restates what it was told. This is 0 or less.
    reply,
    /// The memory brings up the query's words, which the turns before it lack.
    topic,
    /// The memory is a standing instruction or a preference.
    instruction,
    /// The query names the memory's author.
    author,
    /// The memory was observed in or near a period that the query names.
    date,
    /// The query asks when, and the memory mentions a time.
    when,
    /// The memory contains the query's names and codes exactly as written.
    exact,
    /// The memory is a copy of a better hit. This is 0 or less.
    repeat,
    /// The memory is later than a close hit, which it may outdate.
    later,
    /// The cross-encoder finds that the memory answers the query.
    rerank,
    recency,
}
