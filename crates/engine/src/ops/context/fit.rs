//! Chooses what fits within `max_tokens`.
//!
//! To make room, tool results are shortened first. Then the memories that the search found are dropped, in the
//! order that `prioritise` gives, then working memory, and then the oldest sets of short-term memory. Pinned
//! memories and due reminders go last.

use memoryd_protocol::{
    ContextOptions, Cut, Id, Message, Note, Omission, Prioritise, Prompt, Role, Section, SectionTokens,
    Sections, limits,
};

use super::gather::{Gathered, Priority, Unit};
use super::item::Item;
use super::render;
use super::tokens::Counter;

/// Tool results are shortened down to this many tokens before any memory is left out.
const LEAST_TOOL_RESULT: usize = 64;
/// With fewer tokens of room than this, a memory is dropped instead of shortened, unless it is the only one.
const LEAST_SHORTENED: usize = 32;
/// A long memory starts with this many bytes of its matching passages, and gets more if room is left.
const PASSAGE_BYTES: usize = 600;

type Group = Vec<Item>;

fn cost_of<'a>(items: impl IntoIterator<Item = &'a Item>) -> usize {
    items.into_iter().map(|item| item.cost).sum()
}

/// Returns the highest cap on each cost that keeps their sum within `room`.
fn highest_cap(mut costs: Vec<usize>, mut room: usize) -> usize {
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

/// Splits a set into turns, newest first, and keeps each tool call with its results.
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

    /// Returns the group if it does not fit.
    fn add(&mut self, group: Group) -> Option<Group> {
        let Some(left) = self.room_for(&group).checked_sub(cost_of(&group)) else { return Some(group) };
        self.room = left;
        self.items.extend(group);
        None
    }

    /// Shortens the group's longest memories until it fits, or else leaves it out.
    fn add_shortened(&mut self, group: Group) {
        self.add_within(self.room_for(&group), group);
    }

    fn add_within(&mut self, room: usize, mut group: Group) {
        let cap = highest_cap(group.iter().map(|item| item.cost).collect(), room);
        let is_worth_it = room >= LEAST_SHORTENED || self.items.is_empty();
        let fits = is_worth_it && group.iter_mut().all(|item| item.shorten(cap, &self.counter));
        let left_over = if fits { self.add(group) } else { Some(group) };
        self.leave_out(left_over);
    }

    fn leave_out(&mut self, groups: impl IntoIterator<Item = Group>) {
        self.dropped.extend(groups.into_iter().flatten().map(|item| (item.section, item.memory.id)));
    }

    /// The shortest are added whole. Each of the others is shortened to an equal share of the room that is left,
    /// and one such share stays free if there are other memories.
    fn add_pinned_and_due(&mut self, groups: Vec<Group>, has_others: bool) {
        let mut too_large = Vec::new();
        let cap = highest_cap(groups.iter().map(cost_of).collect(), self.room).max(LEAST_SHORTENED);
        for group in groups {
            too_large.extend(if cost_of(&group) <= cap { self.add(group) } else { Some(group) });
        }
        let shares = too_large.len() + usize::from(has_others);
        for (done, group) in too_large.into_iter().enumerate() {
            let room = self.room_for(&group);
            self.add_within((room / (shares - done)).max(LEAST_SHORTENED).min(room), group);
        }
    }

    /// Adds the groups that fit, and fills the rest of the room with the best of those that do not.
    fn add_by_priority(&mut self, groups: Vec<Group>) {
        let mut too_large =
            groups.into_iter().filter_map(|group| self.add(group)).collect::<Vec<_>>().into_iter();
        if let Some(best) = too_large.next() {
            self.add_shortened(best);
        }
        self.leave_out(too_large);
        for item in &mut self.items {
            if self.room >= LEAST_SHORTENED {
                self.room = item.lengthen(self.room, &self.counter);
            }
        }
    }

    fn has_short_term(&self) -> bool {
        self.items.last().is_some_and(|item| item.section == Section::ShortTerm)
    }

    /// Adds sets, newest first and without gaps. Returns false if any had to be shortened or dropped.
    fn add_short_term(&mut self, sets: Vec<Group>) -> bool {
        let mut sets = sets.into_iter();
        let Some(too_large) = sets.find_map(|set| self.add(set)) else { return true };
        if !self.has_short_term() || too_large.len() == 1 {
            let mut parts = split(too_large).into_iter();
            if let Some(part) = parts.find_map(|part| self.add(part)) {
                self.add_shortened(part);
            }
            self.leave_out(parts);
        } else {
            self.leave_out([too_large]);
        }
        self.leave_out(sets);
        false
    }

    fn write(mut self) -> Prompt {
        // Turns are sorted by time. The other sections stay in order of priority.
        let is_turn = |item: &Item| matches!(item.section, Section::LongTerm | Section::ShortTerm);
        self.items.sort_by_key(|item| {
            (item.section, is_turn(item).then_some((item.memory.observed_at, item.memory.id)))
        });
        let mut text = String::new();
        let mut sections = Sections::default();
        let mut omitted = Vec::new();
        let mut notes = Vec::new();
        let mut turns = Vec::new();
        let mut before_turns = 0;
        let mut spans = [const { 0..0 }; 5];
        for item in self.items {
            let (section, id) = (item.section, item.memory.id);
            if sections.of(section).is_empty() {
                spans[section as usize].start = text.len();
                text += render::heading(section);
            }
            text += &item.line;
            spans[section as usize].end = text.len();
            if section == Section::ShortTerm {
                turns.push(render::message(&item.memory, item.shown()));
            } else {
                before_turns = text.len();
            }
            let Item { memory, excerpt, later_than, .. } = item;
            omitted.extend(excerpt.is_some().then_some(Omission { id, section, reason: Cut::Shortened }));
            if excerpt.is_some() || later_than.is_some() {
                notes.push(Note { id, excerpt, later_than });
            }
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
            notes,
            omitted,
        }
    }
}

fn shorten_tool_results<'a>(groups: impl Iterator<Item = &'a mut Group>, counter: &Counter) {
    let headings: usize =
        Section::ALL.iter().map(|&section| counter.tokens(render::heading(section)) + 1).sum();
    let (results, others): (Vec<_>, Vec<_>) =
        groups.flatten().partition(|item| render::is_tool_result(&item.memory));
    let room = counter.budget.saturating_sub(headings + cost_of(others.iter().map(|item| &**item)));
    let cap = highest_cap(results.iter().map(|item| item.cost).collect(), room).max(LEAST_TOOL_RESULT);
    for result in results {
        result.shorten(cap, counter);
    }
}

/// Every field of `options` must be set.
pub fn fit(Gathered { mut units, unread, .. }: Gathered, options: &ContextOptions) -> Prompt {
    if units.is_empty() && unread.is_empty() {
        // Returning early avoids loading the tokenizer.
        return Prompt {
            messages: Some(Vec::new()),
            max_tokens: options.max_tokens.unwrap_or(0),
            ..Prompt::default()
        };
    }
    let counter = Counter::new(options);

    let order = |unit: &Unit| match (unit.priority, options.prioritise) {
        (Priority::Found(_), Some(Prioritise::Recency)) => {
            (Priority::Found(0.0), unit.entries.last().map(|entry| entry.memory.stated_at()))
        }
        (priority, _) => (priority, None),
    };
    units.sort_by(|a, b| order(b).partial_cmp(&order(a)).unwrap_or(std::cmp::Ordering::Equal));
    let with_items = |Unit { section, entries, priority, is_spare }| {
        let items = entries.into_iter().map(|entry| Item::new(section, entry, PASSAGE_BYTES, &counter));
        (priority, is_spare, items.collect())
    };
    let mut groups: Vec<(Priority, bool, Group)> = units.into_iter().map(with_items).collect();
    let needed = groups.iter_mut().filter(|(_, is_spare, _)| !is_spare);
    shorten_tool_results(needed.map(|(_, _, group)| group), &counter);

    let (mut pinned_and_due, mut sets, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for (priority, _, group) in groups {
        match (priority, group[0].section) {
            (Priority::PinnedOrDue, _) => pinned_and_due.push(group),
            (_, Section::ShortTerm) => sets.push(group),
            _ => others.push(group),
        }
    }
    let mut page = Page { room: counter.budget, counter, items: Vec::new(), dropped: unread };
    page.add_pinned_and_due(pinned_and_due, !sets.is_empty() || !others.is_empty());
    if page.add_short_term(sets) || !page.has_short_term() {
        page.add_by_priority(others);
    } else {
        page.leave_out(others);
    }
    page.write()
}
