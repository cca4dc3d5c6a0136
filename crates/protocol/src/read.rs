//! The operations that read memories, and their replies.

use crate::checks::{check_count, check_fields};
use crate::memory::check_vector_has_model;
use crate::{
    Address, Error, Explanation, Id, Member, Memory, Millis, Name, Result, Selection, Vector, arguments,
    limits, reply, text_enum,
};

arguments! {
    #[derive(Default)]
    pub struct Get checked by Get::check {
        pub with_vector: Option<bool>,
        /// Keeps this read from counting as a use of the memory.
        pub peek: Option<bool>,
        /// Makes the read see every write that other daemons have acknowledged, at the cost of a call to the
        /// server.
        pub consistent: Option<bool>,
        ..address: Address,
    }
}

impl Get {
    fn check(&self) -> Result<()> {
        self.address.check()
    }
}

arguments! {
    #[derive(Default)]
    pub struct List checked by List::check {
        pub limit: Option<u64>,
        pub cursor: Option<Name>,
        /// The number of memories to skip first.
        pub offset: Option<u64>,
        pub newest_first: Option<bool>,
        /// Keeps only the memories that a `recall` with this `as_of` would search.
        pub as_of: Option<Millis>,
        pub with_vector: Option<bool>,
        /// The large fields to read and return. The other large fields are left out.
        pub fields: Option<Vec<Name>>,
        pub consistent: Option<bool>,
        ..selection: Selection,
    }
}

impl List {
    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(100) as usize
    }

    fn check(&self) -> Result<()> {
        check_fields(&self.fields)?;
        check_count("limit", self.limit, limits::PAGE_MEMORIES)
    }
}

arguments! {
    #[derive(Default)]
    pub struct Count {
        /// Keeps only the memories that a `recall` with this `as_of` would search.
        pub as_of: Option<Millis>,
        pub consistent: Option<bool>,
        ..selection: Selection,
    }
}

text_enum! {
    pub enum Mode {
        Hybrid = "hybrid",
        Semantic = "semantic",
        Keyword = "keyword",
    }
}

arguments! {
    /// How much a hit's age counts beside its relevance.
    #[derive(Default)]
    pub struct Weighting checked by Weighting::check {
        pub relevance: Option<f64>,
        pub recency: Option<f64>,
        pub half_life_ms: Option<f64>,
    }
}

impl Weighting {
    pub fn relevance(&self) -> f64 {
        self.relevance.unwrap_or(1.0)
    }

    pub fn recency(&self) -> f64 {
        self.recency.unwrap_or(0.0)
    }

    pub fn half_life_ms(&self) -> f64 {
        self.half_life_ms.unwrap_or(7.0 * 24.0 * 60.0 * 60.0 * 1000.0)
    }

    fn check(&self) -> Result<()> {
        if self.relevance() < 0.0 || self.recency() < 0.0 || !(self.relevance() + self.recency()).is_normal()
        {
            return Err(Error::invalid(
                "needs a `relevance` and `recency` of 0 or more, one of them above 0",
            ));
        }
        if self.half_life_ms() <= 0.0 {
            return Err(Error::invalid("`half_life_ms` must be above 0"));
        }
        Ok(())
    }
}

arguments! {
    #[derive(Default)]
    pub struct Recall checked by Recall::check {
        pub query: Option<String>,
        pub vector: Option<Vector>,
        pub model: Option<Name>,
        pub limit: Option<u64>,
        pub mode: Option<Mode>,
        pub weighting: Option<Weighting>,
        pub min_score: Option<f64>,
        /// Returns only the hits that are relevant to the query, as `context` judges it. There may be none.
        pub only_relevant: Option<bool>,
        /// Searches the memories that were observed by this time, less those superseded by one of them.
        pub as_of: Option<Millis>,
        pub overfetch: Option<u64>,
        /// Compares the query with every full vector, instead of with the quantised codes.
        pub exact: Option<bool>,
        /// Returns the parts of each hit's score.
        pub explain: Option<bool>,
        /// Reorders the best candidates with a cross-encoder, which reads each one together with the query.
        pub rerank: Option<bool>,
        pub peek: Option<bool>,
        pub with_vector: Option<bool>,
        /// The large fields to read and return. The other large fields are left out.
        pub fields: Option<Vec<Name>>,
        pub consistent: Option<bool>,
        ..selection: Selection,
    }
}

impl Recall {
    pub fn query(query: impl Into<String>) -> Self {
        Self { query: Some(query.into()), ..Self::default() }
    }

    /// Returns the query, unless it is blank.
    pub fn text(&self) -> Option<&str> {
        self.query.as_deref().filter(|query| !query.trim().is_empty())
    }

    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(8) as usize
    }

    pub fn mode(&self) -> Mode {
        self.mode.unwrap_or(if self.text().is_some() { Mode::Hybrid } else { Mode::Semantic })
    }

    /// Returns how many of the most relevant memories the weighting chooses from.
    pub fn candidates(&self) -> usize {
        self.limit().saturating_mul(self.overfetch.unwrap_or(8) as usize)
    }

    fn check(&self) -> Result<()> {
        if self.text().is_none() && self.vector.is_none() {
            return Err(Error::invalid("`query` or `vector` is required, and a query cannot be blank"));
        }
        if self.text().is_none() && self.mode() == Mode::Keyword {
            return Err(Error::invalid("`query` is required in keyword mode"));
        }
        if self.text().is_none() && self.rerank == Some(true) {
            return Err(Error::invalid("`query` is required with `rerank`"));
        }
        check_vector_has_model(&self.vector, &self.model)?;
        check_fields(&self.fields)?;
        check_count("limit", self.limit, limits::PAGE_MEMORIES)?;
        check_count("overfetch", self.overfetch, limits::RECALL_CANDIDATES / self.limit())
    }
}

arguments! {
    #[derive(Default)]
    pub struct Settle checked by Settle::check {
        pub timeout_ms: Option<u64>,
    }
}

impl Settle {
    pub fn timeout_ms(&self) -> u64 {
        self.timeout_ms.unwrap_or(30_000)
    }

    fn check(&self) -> Result<()> {
        check_count("timeout_ms", self.timeout_ms.filter(|&ms| ms > 0), limits::SETTLE_MS as usize)
    }
}

reply! {
    pub struct Found {
        pub memory: Option<Memory>,
    }
}

reply! {
    pub struct Page {
        pub memories: Vec<Memory>,
        /// The start of the next page, or `None` after the last page.
        pub cursor: Option<Name>,
        /// On the last page, the user's memories that are known to be damaged. No page has them.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub damaged: Option<Vec<Id>>,
    }
}

reply! {
    pub struct Counted {
        pub count: u64,
    }
}

reply! {
    pub struct Hit {
        pub memory: Memory,
        pub score: f64,
        /// The exact cosine, if vectors were compared.
        pub similarity: Option<f64>,
        /// Another hit of the reply, of which this memory is a later close neighbour. It may outdate that hit.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub later_than: Option<Id>,
        /// The passages of a long text that match the query. ` […] ` stands for each part that is left out.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub excerpt: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub explanation: Option<Explanation>,
        /// The query's words that the memory contains. This is set only with `explain`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub matched: Option<Vec<String>>,
    }
}

reply! {
    pub struct Recalled {
        pub hits: Vec<Hit>,
        /// The number of selected memories whose text is not embedded yet.
        pub unembedded: u64,
        /// The mode that was used. It is `keyword` if the model is unavailable.
        pub mode: Mode,
        /// The reason why `mode` differs from the mode that was asked for.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub notice: Option<String>,
    }
}

reply! {
    pub struct Settled {
        pub unembedded: u64,
    }
}
