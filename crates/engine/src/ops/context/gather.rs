//! Finds the memories that each section could hold. No memory is chosen twice.

use std::cmp::Reverse;

use foldhash::HashSet;
use jiff::tz::TimeZone;
use memoryd_db::{Projection, ReadResult, Reader};
use memoryd_index::{Criteria, Index, Query, Row, SearchRequest, Table, Timeline, VersionRef, unit};
use memoryd_protocol::{Context, Id, Memory, Millis, Origin, Result, Section, Selection, Tier, limits};
use roaring::RoaringBitmap;

use super::render::content_of;
use crate::models::Models;
use crate::ops::read::search::{embed_query, probe_for, rescore};
use crate::ops::read::select::Selector;

/// At most this many user memories and this many discoveries are chosen, each with at least
/// `LEAST_RELEVANCE`.
const RELEVANT: usize = 10;
const LEAST_RELEVANCE: f64 = 0.1;

/// A query's background is the start of this many of the last turns, and of this many working memories.
const BACKGROUND_ITEMS: usize = 3;
const BACKGROUND_BYTES: usize = 300;
/// The background's weight against the query's 1: for a self-contained query, and for one that refers back.
const BACKGROUND_WEIGHTS: [f64; 2] = [0.25, 0.75];

/// Past this much content, further memories are left out unread.
const READ_BYTES: usize = 24 << 20;

/// A group of memories that are included together or not at all.
pub struct Unit {
    pub section: Section,
    pub memories: Vec<Memory>,
    /// This is above 1 for memories that are included whatever the query is.
    pub relevance: f64,
}

#[derive(Default)]
pub struct Gathered {
    /// The sets of short-term memory come newest first.
    pub units: Vec<Unit>,
    pub unread: Vec<(Section, Id)>,
    bytes: usize,
}

const ALWAYS: f64 = 2.0;

type VersionRefs = Vec<VersionRef>;

/// Tracks the chosen memories, so that each is chosen once, together with any partners of its tool call.
struct Chosen {
    ids: HashSet<Id>,
    now: Millis,
}

impl Chosen {
    fn take(&mut self, table: &Table, row: &Row) -> VersionRefs {
        let partners = row.call().into_iter().flat_map(|call| table.by_call(&call));
        let partners = partners.filter(|partner| {
            partner.is_visible(self.now) && !partner.derived.is_unsearchable && !partner.is_superseded
        });
        [row]
            .into_iter()
            .chain(partners.take(limits::CONTEXT_SECTION))
            .filter(|row| self.ids.insert(row.id))
            .map(Row::version_ref)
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
        open.extend(chosen.take(table, row));
        if stands_alone || is_persons_message(row) {
            sets.extend(Some(std::mem::take(&mut open)).filter(|set| !set.is_empty()));
        }
    }
    sets.extend(Some(open).filter(|set| !set.is_empty()));
    sets
}

/// Returns whether the query depends on the conversation, because it is short or has a word such as "its".
fn points_back(query: &str) -> bool {
    const WORDS: [&str; 17] = [
        "it", "its", "they", "them", "their", "this", "that", "these", "those", "he", "him", "his", "she",
        "her", "one", "same", "else",
    ];
    let words: Vec<&str> =
        query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.len() <= 4
        || words.iter().any(|word| WORDS.iter().any(|pointer| word.eq_ignore_ascii_case(pointer)))
}

pub struct Gatherer<'a> {
    reader: &'a Reader<'a>,
    models: &'a Models,
    time_zone: &'a TimeZone,
    context: &'a Context,
    /// Selects by the request's collections and filter.
    selector: Selector,
}

impl<'a> Gatherer<'a> {
    pub fn new(
        reader: &'a Reader<'a>,
        models: &'a Models,
        time_zone: &'a TimeZone,
        context: &'a Context,
    ) -> Result<Self> {
        let selection = Selection {
            collections: context.collections.clone(),
            r#where: context.r#where.clone(),
            ..Selection::default()
        };
        Ok(Self { reader, models, time_zone, context, selector: Selector::new(&selection)? })
    }

    pub fn gather(&mut self) -> ReadResult<Gathered> {
        let reader = self.reader;
        let options = &self.context.options;
        let mut gathered = Gathered::default();
        let mut chosen = Chosen { ids: HashSet::default(), now: reader.now() };

        let own = self.of_session(&reader.index(), &mut chosen);
        for (section, refs) in own {
            gathered.add(reader, section, refs, ALWAYS)?;
        }
        let search_request = self.search_request(&gathered);

        let searches = [
            (Section::User, Tier::User, RELEVANT),
            (
                Section::Discoveries,
                Tier::Discovery,
                if options.include_discoveries == Some(true) { RELEVANT } else { 0 },
            ),
            (Section::LongTerm, Tier::Session, options.long_term.unwrap_or(0) as usize),
        ];
        let (due_and_pinned, shortlists) = self.selector.select(reader, chosen.now, |index, mut slots| {
            let table = index.table();
            slots -= table.unsearchable();
            let due_and_pinned =
                due_and_pinned(table, &slots, options.include_discoveries == Some(true), &mut chosen);
            slots -= chosen.ids.iter().filter_map(|&id| table.slot(id)).collect::<RoaringBitmap>();
            let shortlists = searches.map(|(_, tier, wanted)| match (&search_request, table.in_tier(tier)) {
                (Some(search_request), Some(in_tier)) if wanted > 0 => {
                    index.shortlist(search_request, &(in_tier & &slots), wanted)
                }
                _ => Vec::new(),
            });
            Ok((due_and_pinned, shortlists))
        })?;
        for refs in due_and_pinned {
            gathered.add(reader, Section::User, refs, ALWAYS)?;
        }

        let Some(search_request) = search_request else { return Ok(gathered) };
        for ((section, _, wanted), shortlist) in searches.into_iter().zip(shortlists) {
            for hit in rescore(reader, &search_request, shortlist, wanted)? {
                if section == Section::LongTerm || hit.score() >= LEAST_RELEVANCE {
                    let index = reader.index();
                    let refs = index
                        .table()
                        .by_id(hit.candidate.version_ref.id)
                        .map(|row| chosen.take(index.table(), row));
                    drop(index);
                    gathered.add(reader, section, refs.unwrap_or_default(), hit.score())?;
                }
            }
        }
        Ok(gathered)
    }

    /// Returns the session's last sets and its working memory, newest first.
    fn of_session(&self, index: &Index, chosen: &mut Chosen) -> Vec<(Section, VersionRefs)> {
        let (table, Context { session: session @ Some(_), collections, options, .. }) =
            (index.table(), self.context)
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
            table.select(&criteria, chosen.now).matches - table.unsearchable()
        });
        let sets = last_sets(table, &turns, options.short_term.unwrap_or(0) as usize, chosen);
        let mut working: Vec<&Row> = table.rows(working).collect();
        working.sort_by_key(|row| Reverse((row.updated_at, row.id)));
        let working = working
            .into_iter()
            .take(limits::CONTEXT_SECTION)
            .map(|row| (Section::Working, chosen.take(table, row)));
        sets.into_iter().map(|set| (Section::ShortTerm, set)).chain(working).collect()
    }

    /// Builds the search from the query, biased towards the session's subject. With no query, it uses that
    /// subject.
    fn search_request(&self, gathered: &Gathered) -> Option<SearchRequest> {
        let latest = |section| {
            let units = gathered.units.iter().filter(move |unit| unit.section == section);
            units.flat_map(|unit| unit.memories.iter().rev()).take(BACKGROUND_ITEMS)
        };
        let start = |text: String| text[..text.floor_char_boundary(BACKGROUND_BYTES)].to_owned();
        let background = latest(Section::ShortTerm)
            .chain(latest(Section::Working))
            .map(|memory| start(content_of(memory)));
        let background =
            Some(background.collect::<Vec<_>>().join("\n")).filter(|text| !text.trim().is_empty());
        let (query, background) = match self.context.query.as_deref().filter(|query| !query.trim().is_empty())
        {
            Some(query) => (query.to_owned(), background),
            None => (background?, None),
        };

        let embed = |text: &str| embed_query(self.reader, self.models, text).ok().flatten();
        let subject = self.reader.index().text_to_embed(&query);
        let mut vector = embed(&subject);
        if let Some(((_, vector), (_, background))) =
            vector.as_mut().zip(background.as_deref().and_then(embed))
        {
            let weight = BACKGROUND_WEIGHTS[usize::from(points_back(&query))];
            *vector = unit(
                &vector.iter().zip(background).map(|(own, other)| own + weight * other).collect::<Vec<_>>(),
            );
        }
        Some(SearchRequest {
            background: background.as_deref().map(Query::new),
            vector,
            ..probe_for(self.reader, self.time_zone, &query)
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
    let now = chosen.now;
    let due = table.timeline(Timeline::Due).take_while(|(due_at, _)| *due_at <= now).map(|(_, row)| row);
    let due = due.filter(|row| {
        table.slot(row.id).is_some_and(|slot| slots.contains(slot))
            && (with_discoveries || row.tier != Tier::Discovery)
    });
    let pinned = table.rows((table.pinned() & slots).into_iter().rev()).filter(|row| row.tier == Tier::User);
    due.chain(pinned).take(limits::CONTEXT_SECTION).map(|row| chosen.take(table, row)).collect()
}

impl Gathered {
    fn add(
        &mut self,
        reader: &Reader<'_>,
        section: Section,
        refs: VersionRefs,
        relevance: f64,
    ) -> ReadResult<()> {
        let mut memories = Vec::new();
        for &version_ref in &refs {
            if self.bytes > READ_BYTES {
                self.unread.extend(refs.iter().map(|version_ref| (section, version_ref.id)));
                return Ok(());
            }
            let mut memory = reader.open(version_ref, Projection::LIGHT)?;
            if memory.content.searchable_text().is_none() && memory.content.value.is_none() {
                // The memory has nothing to show but its large value.
                memory = reader.open(version_ref, Projection { large_value: true, ..Projection::LIGHT })?;
            }
            self.bytes += memory.wire_size();
            memories.push(memory);
        }
        memories.sort_by_key(|memory| (memory.observed_at, memory.id));
        self.units.extend((!memories.is_empty()).then_some(Unit { section, memories, relevance }));
        Ok(())
    }
}
