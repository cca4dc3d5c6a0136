//! `context`: the text for an agent's next prompt.

use crate::checks::check_count;
use crate::{Id, Member, Memory, Millis, Name, Packed, Result, arguments, limits, reply, text_enum};

text_enum! {
    /// Decides which memories are kept when not all of them fit.
    pub enum Prioritise {
        Relevance = "relevance",
        Recency = "recency",
    }
}

text_enum! {
    pub enum Tokenizer {
        O200k = "o200k_base",
        Cl100k = "cl100k_base",
    }
}

arguments! {
    /// The arguments that a user can save as their defaults.
    #[derive(Default)]
    pub struct ContextOptions {
        pub max_tokens: Option<u64>,
        /// The number of recent sets of turns to include. A set runs from one message of a person to the
        /// next.
        pub short_term: Option<u64>,
        /// The number of other turns to include, which are chosen by relevance. If it is not given, the
        /// context has as many relevant turns as fit.
        pub long_term: Option<u64>,
        pub prioritise: Option<Prioritise>,
        pub include_discoveries: Option<bool>,
        pub tokenizer: Option<Tokenizer>,
    }
}

impl ContextOptions {
    pub const BUILT_IN: Self = Self {
        max_tokens: Some(4000),
        short_term: Some(10),
        long_term: None,
        prioritise: Some(Prioritise::Relevance),
        include_discoveries: Some(true),
        tokenizer: Some(Tokenizer::O200k),
    };

    pub fn or(&self, other: &Self) -> Self {
        Self {
            max_tokens: self.max_tokens.or(other.max_tokens),
            short_term: self.short_term.or(other.short_term),
            long_term: self.long_term.or(other.long_term),
            prioritise: self.prioritise.or(other.prioritise),
            include_discoveries: self.include_discoveries.or(other.include_discoveries),
            tokenizer: self.tokenizer.or(other.tokenizer),
        }
    }

    fn check(&self) -> Result<()> {
        let counts = [
            ("max_tokens", self.max_tokens, limits::CONTEXT_TOKENS),
            ("short_term", self.short_term, limits::CONTEXT_SECTION),
            ("long_term", self.long_term, limits::CONTEXT_SECTION),
        ];
        counts
            .into_iter()
            .try_for_each(|(name, count, limit)| check_count(name, count.filter(|&n| n > 0), limit))
    }
}

arguments! {
    #[derive(Default)]
    pub struct Context checked by Context::check {
        pub query: Option<String>,
        pub session: Option<Name>,
        pub collections: Option<Vec<Name>>,
        /// Filters the searched memories. It does not apply to the session's working memory and last turns.
        pub r#where: Option<Packed>,
        /// Uses the memories that were observed by this time, less those superseded by one of them.
        pub as_of: Option<Millis>,
        /// Also returns the text as chat messages.
        pub messages: Option<bool>,
        pub peek: Option<bool>,
        pub consistent: Option<bool>,
        ..options: ContextOptions,
    }
}

impl Context {
    fn check(&self) -> Result<()> {
        self.options.check()
    }
}

arguments! {
    #[derive(Default)]
    pub struct ConfigureContext checked by ConfigureContext::check {
        /// Resets each option that is not given to its default, instead of leaving it unchanged.
        pub reset: Option<bool>,
        pub request_key: Option<Name>,
        ..options: ContextOptions,
    }
}

impl ConfigureContext {
    fn check(&self) -> Result<()> {
        self.options.check()
    }
}

reply! {
    pub struct ContextDefaults {
        ..options: ContextOptions,
    }
}

text_enum! {
    /// The sections, in the order in which they appear in the text.
    pub enum Section {
        Working = "working",
        User = "user",
        Discoveries = "discoveries",
        LongTerm = "long_term",
        ShortTerm = "short_term",
    }
}

reply! {
    #[derive(Default)]
    pub struct Sections {
        pub working: Vec<Memory>,
        pub user: Vec<Memory>,
        pub discoveries: Vec<Memory>,
        pub long_term: Vec<Memory>,
        pub short_term: Vec<Memory>,
    }
}

impl Sections {
    pub fn of(&mut self, section: Section) -> &mut Vec<Memory> {
        match section {
            Section::Working => &mut self.working,
            Section::User => &mut self.user,
            Section::Discoveries => &mut self.discoveries,
            Section::LongTerm => &mut self.long_term,
            Section::ShortTerm => &mut self.short_term,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Memory> {
        [&self.working, &self.user, &self.discoveries, &self.long_term, &self.short_term]
            .into_iter()
            .flatten()
    }
}

reply! {
    #[derive(Default)]
    pub struct SectionTokens {
        pub working: u64,
        pub user: u64,
        pub discoveries: u64,
        pub long_term: u64,
        pub short_term: u64,
    }
}

text_enum! {
    pub enum Cut {
        Dropped = "dropped",
        Shortened = "shortened",
    }
}

reply! {
    pub struct Omission {
        pub id: Id,
        pub section: Section,
        pub reason: Cut,
    }
}

text_enum! {
    pub enum Role {
        System = "system",
        User = "user",
        Assistant = "assistant",
    }
}

reply! {
    pub struct Message {
        pub role: Role,
        pub content: String,
    }
}

reply! {
    /// How the text shows one memory, where that is not plain from the memory.
    pub struct Note {
        pub id: Id,
        /// The part of the memory that is shown, if that is not all of it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub excerpt: Option<String>,
        /// The memory of which this one is a later close neighbour.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub later_than: Option<Id>,
    }
}

reply! {
    #[derive(Default)]
    pub struct Prompt {
        /// The text is at most [`limits::TEXT_BYTES`] long.
        pub text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub messages: Option<Vec<Message>>,
        pub tokens: u64,
        /// The tokens of each section, which add up to `tokens`.
        pub section_tokens: SectionTokens,
        /// The token budget that applied.
        pub max_tokens: u64,
        pub sections: Sections,
        pub notes: Vec<Note>,
        /// The memories that were dropped or shortened to fit `max_tokens`.
        pub omitted: Vec<Omission>,
    }
}
