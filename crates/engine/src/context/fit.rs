//! Chooses what goes within `max_tokens`.
//!
//! What gives way, in order: the length of tool results; whole memories of the other sections, by
//! `prioritise`; and last the oldest sets of short-term memory.

use memoryd_protocol::{
    ContextOptions, Cut, Id, Memory, Message, Omission, Prioritise, Prompt, Role, Section, SectionTokens,
    Sections, limits,
};

use super::gather::{Gathered, Unit};
use super::render::{self, SHOWN_BYTES};
use super::tokens::Counter;

/// Tool results are shortened down to this many tokens before any memory is left out.
const LEAST_TOOL_RESULT: usize = 64;
/// With less room than this, a shortened memory says too little to be worth it, if there are others.
const LEAST_SHORTENED: usize = 32;
/// Hardly any token is longer, so a text of more bytes than this for each one cannot fit.
const BYTES_PER_TOKEN: usize = 24;

struct Item {
    section: Section,
    memory: Memory,
    label: String,
    content: String,
    line: String,
    cost: usize,
    /// How many bytes of `content` the line has.
    shown: usize,
}

impl Item {
    fn new(section: Section, memory: Memory, counter: &Counter) -> Self {
        let (label, content) = (render::label(section, &memory), render::content_of(&memory));
        let mut item = Self { section, memory, label, content, line: String::new(), cost: 0, shown: 0 };
        item.show(SHOWN_BYTES.min(BYTES_PER_TOKEN * counter.budget), counter);
        item
    }

    fn show(&mut self, bytes: usize, counter: &Counter) {
        self.shown = self.content.floor_char_boundary(bytes);
        self.line = render::line(&self.label, &self.content[..self.shown], self.shown < self.content.len());
        self.cost = counter.cost(&self.line);
    }

    /// Shows as much as `room` holds. False if that is nothing at all.
    fn shorten(&mut self, room: usize, counter: &Counter) -> bool {
        if self.cost <= room {
            return true;
        }
        let (mut fits, mut too_long) = (0, self.content.len().min(SHOWN_BYTES).min(BYTES_PER_TOKEN * room));
        while fits + 1 < too_long {
            let middle = fits.midpoint(too_long);
            self.show(middle, counter);
            *if self.cost <= room { &mut fits } else { &mut too_long } = middle;
        }
        self.show(fits, counter);
        self.content.floor_char_boundary(fits) > 0
    }
}

type Group = Vec<Item>;

fn cost_of<'a>(items: impl IntoIterator<Item = &'a Item>) -> usize {
    items.into_iter().map(|item| item.cost).sum()
}

/// The highest cap under which `costs` add up to no more than `room`.
fn level(mut costs: Vec<usize>, mut room: usize) -> usize {
    costs.sort_unstable();
    for (done, &cost) in costs.iter().enumerate() {
        let share = room / (costs.len() - done);
        if cost > share {
            return share;
        }
        room -= cost;
    }
    usize::MAX
}

/// A set's turns, newest first, with each tool call still beside its results.
fn split(set: Group) -> Vec<Group> {
    let mut parts: Vec<Group> = Vec::new();
    for item in set.into_iter().rev() {
        let call = render::call_id(&item.memory);
        match parts.iter().position(|part| call.is_some() && render::call_id(&part[0].memory) == call) {
            Some(position) => parts[position].push(item),
            None => parts.push(vec![item]),
        }
    }
    parts
}

struct Page {
    counter: Counter,
    room: usize,
    items: Vec<Item>,
    dropped: Vec<(Section, Id)>,
}

impl Page {
    fn room_for(&self, group: &Group) -> usize {
        let section = group[0].section;
        let has_heading = self.items.iter().rev().any(|item| item.section == section);
        self.room.saturating_sub(if has_heading {
            0
        } else {
            self.counter.tokens(render::heading(section)) + 1
        })
    }

    /// Gives the group back if it does not fit.
    fn add(&mut self, group: Group) -> Option<Group> {
        let Some(left) = self.room_for(&group).checked_sub(cost_of(&group)) else { return Some(group) };
        self.room = left;
        self.items.extend(group);
        None
    }

    /// Shortens the group's longest memories until it fits, or else leaves it out.
    fn squeeze(&mut self, mut group: Group) {
        let room = self.room_for(&group);
        let cap = level(group.iter().map(|item| item.cost).collect(), room);
        let is_worth_it = room >= LEAST_SHORTENED || self.items.is_empty();
        let fits = is_worth_it && group.iter_mut().all(|item| item.shorten(cap, &self.counter));
        let left_over = if fits { self.add(group) } else { Some(group) };
        self.leave_out(left_over);
    }

    fn leave_out(&mut self, groups: impl IntoIterator<Item = Group>) {
        self.dropped.extend(groups.into_iter().flatten().map(|item| (item.section, item.memory.id)));
    }

    /// Newest first and with no hole. False if any of it had to give way.
    fn add_short_term(&mut self, sets: Vec<Group>) -> bool {
        let mut sets = sets.into_iter();
        let Some(too_large) = sets.find_map(|set| self.add(set)) else { return true };
        if self.items.is_empty() || too_large.len() == 1 {
            let mut parts = split(too_large).into_iter();
            if let Some(part) = parts.find_map(|part| self.add(part)) {
                self.squeeze(part);
            }
            self.leave_out(parts);
        } else {
            self.leave_out([too_large]);
        }
        self.leave_out(sets);
        false
    }

    fn write(mut self) -> Prompt {
        // Conversation reads in time order. The other sections stay in the order of their claim to be here.
        let is_turn = |item: &Item| matches!(item.section, Section::LongTerm | Section::ShortTerm);
        self.items.sort_by_key(|item| {
            (item.section, is_turn(item).then_some((item.memory.observed_at, item.memory.id)))
        });
        let (mut text, mut sections, mut omitted) = (String::new(), Sections::default(), Vec::new());
        let (mut turns, mut before_turns, mut spans) = (Vec::new(), 0, [const { 0..0 }; 5]);
        for Item { section, memory, line, content, shown, .. } in self.items {
            let is_shortened = shown < content.len();
            if sections.of(section).is_empty() {
                spans[section as usize].start = text.len();
                text += render::heading(section);
            }
            text += &line;
            spans[section as usize].end = text.len();
            if section == Section::ShortTerm {
                turns.push(render::message(&memory, &content[..shown], is_shortened));
            } else {
                before_turns = text.len();
            }
            omitted.extend(is_shortened.then_some(Omission {
                id: memory.id,
                section,
                reason: Cut::Shortened,
            }));
            sections.of(section).push(memory);
        }
        let dropped =
            self.dropped.into_iter().map(|(section, id)| Omission { id, section, reason: Cut::Dropped });
        omitted.extend(dropped.take(limits::PAGE_MEMORIES.saturating_sub(omitted.len())));
        let system =
            (before_turns > 0).then(|| Message { role: Role::System, content: text[..before_turns].into() });
        let messages = Some(system.into_iter().chain(turns).collect());
        let tokens = spans.map(|span| self.counter.tokens(&text[span]) as u64);
        let [working, user, discoveries, long_term, short_term] = tokens;
        Prompt {
            tokens: tokens.iter().sum(),
            section_tokens: SectionTokens { working, user, discoveries, long_term, short_term },
            max_tokens: self.counter.budget as u64,
            text,
            messages,
            sections,
            omitted,
        }
    }
}

fn shorten_tool_results(groups: &mut [Group], counter: &Counter) {
    let headings: usize =
        Section::ALL.iter().map(|&section| counter.tokens(render::heading(section)) + 1).sum();
    let (results, others): (Vec<_>, Vec<_>) =
        groups.iter_mut().flatten().partition(|item| render::is_tool_result(&item.memory));
    let room = counter.budget.saturating_sub(headings + cost_of(others.iter().map(|item| &**item)));
    let cap = level(results.iter().map(|item| item.cost).collect(), room).max(LEAST_TOOL_RESULT);
    for result in results {
        result.shorten(cap, counter);
    }
}

/// `options` has every one set.
pub fn fit(Gathered { mut units, unread, .. }: Gathered, options: &ContextOptions) -> Prompt {
    if units.is_empty() && unread.is_empty() {
        // Which spares loading the tokenizer.
        return Prompt {
            messages: Some(Vec::new()),
            max_tokens: options.max_tokens.unwrap_or(0),
            ..Prompt::default()
        };
    }
    let counter = Counter::new(options);

    let sets = units.iter().take_while(|unit| unit.section == Section::ShortTerm).count();
    let worth = |unit: &Unit| match options.prioritise {
        Some(Prioritise::Recency) if unit.relevance <= 1.0 => {
            (0.0, unit.memories.last().map(|memory| memory.observed_at))
        }
        _ => (unit.relevance, None),
    };
    units[sets..].sort_by(|a, b| worth(b).partial_cmp(&worth(a)).unwrap_or(std::cmp::Ordering::Equal));
    let items = |unit: Unit| {
        unit.memories.into_iter().map(|memory| Item::new(unit.section, memory, &counter)).collect()
    };
    let mut groups: Vec<Group> = units.into_iter().map(items).collect();
    shorten_tool_results(&mut groups, &counter);

    let others = groups.split_off(sets);
    let mut page = Page { room: counter.budget, counter, items: Vec::new(), dropped: unread };
    if page.add_short_term(groups) || page.items.is_empty() {
        let mut too_large =
            others.into_iter().filter_map(|group| page.add(group)).collect::<Vec<_>>().into_iter();
        too_large.next().into_iter().for_each(|best| page.squeeze(best));
        page.leave_out(too_large);
    } else {
        page.leave_out(others);
    }
    page.write()
}
