//! Finds the memories that each section could hold. No memory is chosen twice.

use std::cmp::Reverse;

use foldhash::HashSet;
use memoryd_db::{Projection, ReadResult, Reader};
use memoryd_index::{Criteria, Excerpt, Index, Relation, Row, SearchRequest, Table, Timeline, VersionRef};
use memoryd_protocol::{Context, Id, Memory, Millis, Origin, Result, Section, Selection, Tier, limits};
use memoryd_records::Parts;
use roaring::RoaringBitmap;

use super::render::content_of;
use crate::models::Models;
use crate::ops::read::search::{Ranked, matching_passages, rescore};
use crate::ops::read::select::Selector;

/// A search for turns asks for one for each so many tokens of the budget, which is about a short turn's line.
const TOKENS_PER_TURN: usize = 25;
/// A search for user memories or discoveries asks for fewer, so that similar facts leave room for the turns.
const TOKENS_PER_FACT: usize = 100;
/// Each search asks for at least this many. Hits beyond them only use room that is otherwise free.
const BEST_HITS: usize = 10;

/// A longer text is shown by its passages that match.
const WHOLE_BYTES: usize = 1000;

/// A query's background is the start of this many of the last turns, and of this many working memories.
const BACKGROUND_ITEMS: usize = 3;
const BACKGROUND_BYTES: usize = 300;

/// Past this much content, further memories are left out unread.
const READ_BYTES: usize = 24 << 20;

pub struct Entry {
    pub memory: Memory,
    /// A discovery's confidence and short fields.
    pub details: String,
    /// The passages of a long text that match the query.
    pub passages: Option<Excerpt>,
    pub later_than: Option<Id>,
}

/// The reason why a unit is in the context. When room is short, the lowest goes first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Priority {
    /// The search found it, with this score.
    Found(f64),
    Session,
    PinnedOrDue,
}

/// A group of memories that are included together or not at all.
pub struct Unit {
    pub section: Section,
    pub entries: Vec<Entry>,
    pub priority: Priority,
    /// Whether it is beyond its section's best hits, so that no tool result is shortened for its sake.
    pub is_spare: bool,
}

#[derive(Default)]
pub struct Gathered {
    /// The sets of short-term memory come newest first.
    pub units: Vec<Unit>,
    pub unread: Vec<(Section, Id)>,
    bytes: usize,
}

type VersionRefs = Vec<VersionRef>;

/// Tracks the chosen memories, so that each is chosen once, together with any partners of its tool call.
struct Chosen {
    ids: HashSet<Id>,
    now: Millis,
    as_of: Option<Millis>,
}

impl Chosen {
    fn new(reader: &Reader<'_>, context: &Context) -> Self {
        Self { ids: HashSet::default(), now: reader.now(), as_of: context.as_of }
    }

    fn is_due(&self, due_at: Millis) -> bool {
        due_at <= self.as_of.unwrap_or(self.now)
    }

    fn take(&mut self, table: &Table, row: &Row) -> VersionRefs {
        let partners = row.call().into_iter().flat_map(|call| table.by_call(&call));
        let partners = partners
            .filter(|partner| partner.is_visible(self.now) && table.is_searchable(partner, self.as_of));
        [row.clone()]
            .into_iter()
            .chain(partners.take(limits::CONTEXT_SECTION))
            .filter(|row| self.ids.insert(row.id))
            .map(|row| row.version_ref())
            .collect()
    }
}

fn is_persons_message(row: &Row) -> bool {
    row.origin == Some(Origin::Observation) && row.call().is_none()
}

/// Returns the last `count` sets of a session's turns, newest first.
fn last_sets(table: &Table, turns: &RoaringBitmap, count: usize, chosen: &mut Chosen) -> Vec<VersionRefs> {
    let mut sets = Vec::<VersionRefs>::new();
    let mut open = VersionRefs::new();
    for row in table.rows(table.in_order(turns, None, true).take(limits::CONTEXT_SECTION)) {
        let stands_alone = row.origin.is_none();
        if stands_alone {
            sets.extend(Some(std::mem::take(&mut open)).filter(|set| !set.is_empty()));
        }
        if sets.len() >= count {
            break;
        }
        open.extend(chosen.take(table, &row));
        if stands_alone || is_persons_message(&row) {
            sets.extend(Some(std::mem::take(&mut open)).filter(|set| !set.is_empty()));
        }
    }
    sets.extend(Some(open).filter(|set| !set.is_empty()));
    sets
}

/// Returns the session's last sets and its working memory, newest first.
fn of_session(index: &Index, context: &Context, chosen: &mut Chosen) -> Vec<(Section, VersionRefs)> {
    let (table, Context { session: session @ Some(_), collections, options, .. }) = (index.table(), context)
    else {
        return Vec::new();
    };
    let [turns, working] = [Tier::Session, Tier::Working].map(|tier| {
        let criteria = Criteria {
            tiers: Some(vec![tier]),
            collections: collections.clone(),
            session: session.clone(),
            filter: None,
        };
        table.searchable(table.select(&criteria, chosen.now).matches, chosen.as_of)
    });
    let sets = last_sets(table, &turns, options.short_term.unwrap_or(0) as usize, chosen);
    let mut working: Vec<Row> = table.rows(working).collect();
    working.sort_by_key(|row| Reverse((row.updated_at, row.id)));
    let working = working
        .into_iter()
        .take(limits::CONTEXT_SECTION)
        .map(|row| (Section::Working, chosen.take(table, &row)));
    sets.into_iter().map(|set| (Section::ShortTerm, set)).chain(working).collect()
}

fn open(reader: &Reader<'_>, version_ref: VersionRef) -> ReadResult<Memory> {
    let memory = reader.open(version_ref, Projection::LIGHT)?;
    if memory.content.searchable_text().is_some() || memory.content.value.is_some() {
        return Ok(memory);
    }
    // The memory has nothing to show but its large value.
    reader.open(version_ref, Projection { large_value: true, ..Projection::LIGHT })
}

/// Returns the start of the session's last turns and working memories, which tell what it is about.
pub fn background(reader: &Reader<'_>, context: &Context) -> ReadResult<Option<String>> {
    let own = of_session(&reader.index(), context, &mut Chosen::new(reader, context));
    let mut starts = Vec::new();
    for section in [Section::ShortTerm, Section::Working] {
        let refs = own.iter().filter(|(of, _)| *of == section).flat_map(|(_, refs)| refs);
        for &version_ref in refs.take(BACKGROUND_ITEMS) {
            let text = content_of(&open(reader, version_ref)?);
            starts.push(text[..text.floor_char_boundary(BACKGROUND_BYTES)].to_owned());
        }
    }
    Ok(Some(starts.join("\n")).filter(|text| !text.trim().is_empty()))
}

pub struct Gatherer<'a> {
    reader: &'a Reader<'a>,
    models: &'a Models,
    context: &'a Context,
    search: Option<&'a SearchRequest>,
    /// Selects by the request's collections and filter.
    selector: Selector,
    chosen: Chosen,
    gathered: Gathered,
}

impl<'a> Gatherer<'a> {
    pub fn new(
        reader: &'a Reader<'a>,
        models: &'a Models,
        context: &'a Context,
        search: Option<&'a SearchRequest>,
    ) -> Result<Self> {
        let selection = Selection {
            collections: context.collections.clone(),
            r#where: context.r#where.clone(),
            ..Selection::default()
        };
        let (selector, chosen) = (Selector::new(&selection)?, Chosen::new(reader, context));
        Ok(Self { reader, models, context, search, selector, chosen, gathered: Gathered::default() })
    }

    pub fn gather(&mut self) -> ReadResult<Gathered> {
        let Self { reader, context, search, .. } = *self;
        let options = &context.options;
        (self.chosen, self.gathered) = (Chosen::new(reader, context), Gathered::default());

        let own = of_session(&reader.index(), context, &mut self.chosen);
        let [facts, turns] = [TOKENS_PER_FACT, TOKENS_PER_TURN].map(|each| {
            (options.max_tokens.unwrap_or(0) as usize / each).clamp(BEST_HITS, limits::CONTEXT_SECTION)
        });
        let with_discoveries = options.include_discoveries == Some(true);
        let searches = [
            (Section::User, Tier::User, facts),
            (Section::Discoveries, Tier::Discovery, if with_discoveries { facts } else { 0 }),
            (Section::LongTerm, Tier::Session, options.long_term.map_or(turns, |count| count as usize)),
        ];
        let chosen = &mut self.chosen;
        let (due_and_pinned, shortlists) = self.selector.select(reader, chosen.now, |index, slots| {
            let table = index.table();
            let mut slots = table.searchable(slots, context.as_of);
            slots -= chosen.ids.iter().filter_map(|&id| table.slot(id)).collect::<RoaringBitmap>();
            // Pinned memories are searched too, so that their later neighbours come with them.
            let shortlists = searches.map(|(_, tier, wanted)| match (search, table.in_tier(tier)) {
                (Some(search), Some(in_tier)) if wanted > 0 => {
                    index.shortlist(search, &(in_tier & &slots), wanted)
                }
                _ => Vec::new(),
            });
            Ok((due_and_pinned(table, &slots, with_discoveries, chosen), shortlists))
        })?;
        for refs in due_and_pinned {
            self.add(Section::User, refs, Priority::PinnedOrDue, None)?;
        }
        for (section, refs) in own {
            self.add(section, refs, Priority::Session, None)?;
        }

        for ((section, _, wanted), shortlist) in searches.into_iter().zip(shortlists) {
            let Some(search) = search else { break };
            let mut ranked = rescore(reader, search, shortlist, usize::MAX)?;
            let is_counted = section == Section::LongTerm && options.long_term.is_some();
            if is_counted {
                ranked.retain(|hit| !hit.candidate.is_copy());
            } else {
                Ranked::keep_relevant(&mut ranked, false);
            }
            Ranked::raise_later(&mut ranked, wanted);
            for (position, hit) in ranked.iter().enumerate() {
                let index = reader.index();
                let refs = index.table().by_id(hit.id()).map(|row| self.chosen.take(index.table(), &row));
                drop(index);
                let earlier = hit.candidate.later.and_then(|later| {
                    Some((later.relation, ranked.iter().find(|other| other.id() == later.than)?))
                });
                // A later fact takes the place after the earlier one, so that the two are read together.
                let score = match earlier {
                    Some((Relation::Neighbour { .. }, earlier)) if section != Section::LongTerm => {
                        earlier.score().next_down()
                    }
                    _ => hit.score(),
                };
                let found = Some((hit, earlier.map(|(_, earlier)| earlier.id())));
                if let Some(unit) =
                    self.add(section, refs.unwrap_or_default(), Priority::Found(score), found)?
                {
                    unit.is_spare = position >= BEST_HITS && !is_counted;
                }
            }
        }
        Ok(std::mem::take(&mut self.gathered))
    }

    /// Reads a unit's memories. `found` is the hit that brought them, with the earlier hit that it may outdate.
    fn add(
        &mut self,
        section: Section,
        refs: VersionRefs,
        mut priority: Priority,
        found: Option<(&Ranked, Option<Id>)>,
    ) -> ReadResult<Option<&mut Unit>> {
        let mut entries = Vec::new();
        for &version_ref in &refs {
            if self.gathered.bytes > READ_BYTES {
                self.gathered.unread.extend(refs.iter().map(|version_ref| (section, version_ref.id)));
                return Ok(None);
            }
            let memory = open(self.reader, version_ref)?;
            self.gathered.bytes += memory.wire_size();
            let content = &memory.content;
            let is_kept =
                content.pinned == Some(true) || content.due_at.is_some_and(|at| self.chosen.is_due(at));
            if is_kept && section != Section::ShortTerm {
                priority = Priority::PinnedOrDue;
            }
            let (hit, later_than) = found.filter(|(hit, _)| hit.id() == memory.id).unzip();
            let query = self.search.and_then(|search| search.query.as_ref()).filter(|_| found.is_some());
            let long_text = content.searchable_text().filter(|text| text.len() > WHOLE_BYTES);
            let passages =
                long_text.zip(query).map(|(text, query)| matching_passages(self.models, query, text, hit));
            let details = self.details_of(version_ref, &memory)?;
            entries.push(Entry { memory, details, passages, later_than: later_than.flatten() });
        }
        if entries.is_empty() {
            return Ok(None);
        }
        entries.sort_by_key(|entry| (entry.memory.observed_at, entry.memory.id));
        self.gathered.units.push(Unit { section, entries, priority, is_spare: false });
        Ok(self.gathered.units.last_mut())
    }

    fn details_of(
        &self,
        version_ref: VersionRef,
        Memory { tier, content, .. }: &Memory,
    ) -> ReadResult<String> {
        Ok(match (tier, content.searchable_text(), &content.value) {
            (Tier::Discovery, Some(_), Some(_)) => content.short_fields(),
            // The value may be a large one, whose fields only the record has.
            (Tier::Discovery, Some(_), None) => {
                self.reader.fetch(version_ref, Parts::default())?.short_fields()
            }
            // Without a text, the line already shows the value.
            (Tier::Discovery, None, _) => {
                content.confidence.map(|it| format!("confidence: {it}")).unwrap_or_default()
            }
            _ => String::new(),
        })
    }
}

/// Returns the due reminders of any tier, and the pinned user memories.
fn due_and_pinned(
    table: &Table,
    slots: &RoaringBitmap,
    with_discoveries: bool,
    chosen: &mut Chosen,
) -> Vec<VersionRefs> {
    let now = chosen.as_of.unwrap_or(chosen.now);
    let due = table.timeline(Timeline::Due).take_while(|(due_at, _)| *due_at <= now).map(|(_, slot)| slot);
    let due = table.rows(due.filter(|&slot| slots.contains(slot)));
    let due = due.filter(|row| with_discoveries || row.tier != Tier::Discovery);
    let pinned = table.rows((table.pinned() & slots).into_iter().rev()).filter(|row| row.tier == Tier::User);
    due.chain(pinned).take(limits::CONTEXT_SECTION).map(|row| chosen.take(table, &row)).collect()
}
