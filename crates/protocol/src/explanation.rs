//! Why a hit has its score.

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
    /// It has the query's words.
    words,
    /// Its vector is near the query's.
    meaning,
    /// The turns around it match.
    neighbours,
    /// Another turn of its session matches better.
    session,
    /// The query names its author.
    author,
    /// It was observed in or near a period that the query names.
    date,
    /// The query asks when, and it mentions a time.
    when,
    /// It has the query's names and codes as written.
    exact,
    /// The cross-encoder finds that it answers the query.
    rerank,
    recency,
}
