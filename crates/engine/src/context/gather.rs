//! Finds the memories that each section could hold. None is found twice.

use std::cmp::Reverse;

use foldhash::HashSet;
use memoryd_index::{Criteria, Index, Probe, Query, Row, Table, Timeline, VersionRef, unit};
use memoryd_protocol::{Context, Id, Memory, Millis, Origin, Result, Section, Selection, Tier, limits};
use roaring::RoaringBitmap;

use super::render::content_of;
use crate::read::{Attempt, Reader, Selector, Shape};

/// How many user memories, and how many discoveries, are chosen by relevance, and the least that counts.
const RELEVANT: usize = 10;
const LEAST_RELEVANCE: f64 = 0.1;

/// What a query may refer to: this many of the last turns and of the working memories, so much of each.
const BACKGROUND_ITEMS: usize = 3;
const BACKGROUND_BYTES: usize = 300;
/// Beside a query's own weight of 1: for one that stands alone, and one that points back.
const BACKGROUND_WEIGHTS: [f64; 2] = [0.25, 0.75];

/// Past this much content, further memories are left out unread.
const READ_BYTES: usize = 24 << 20;

/// Memories that go in together or not at all.
pub struct Unit {
    pub section: Section,
    pub memories: Vec<Memory>,
    /// Above 1 for those that are there whatever the query.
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

type Picks = Vec<VersionRef>;

/// Hands out each memory once, and with it any partner of its tool call.
struct Taken {
    ids: HashSet<Id>,
    now: Millis,
}

impl Taken {
    fn take(&mut self, table: &Table, row: &Row) -> Picks {
        let partners = row.call().into_iter().flat_map(|call| table.by_call(&call));
        let partners = partners.filter(|partner| {
            partner.is_visible(self.now) && !partner.books.is_unsearchable && !partner.is_superseded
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

/// The last sets of a session, newest first.
fn last_sets(table: &Table, turns: &RoaringBitmap, count: usize, taken: &mut Taken) -> Vec<Picks> {
    let (mut sets, mut open) = (Vec::<Picks>::new(), Picks::new());
    for row in table.rows(table.in_order(turns, None, true).take(limits::CONTEXT_SECTION)) {
        let stands_alone = row.origin.is_none();
        if stands_alone {
            sets.extend(Some(std::mem::take(&mut open)).filter(|set| !set.is_empty()));
        }
        if sets.len() >= count {
            break;
        }
        open.extend(taken.take(table, row));
        if stands_alone || is_persons_message(row) {
            sets.extend(Some(std::mem::take(&mut open)).filter(|set| !set.is_empty()));
        }
    }
    sets.extend(Some(open).filter(|set| !set.is_empty()));
    sets
}

/// Words such as "its" leave a query's subject to the conversation.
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
    context: &'a Context,
    /// The collections and the filter.
    selector: Selector,
}

impl<'a> Gatherer<'a> {
    pub fn new(reader: &'a Reader<'a>, context: &'a Context) -> Result<Self> {
        let selection = Selection {
            collections: context.collections.clone(),
            r#where: context.r#where.clone(),
            ..Selection::default()
        };
        Ok(Self { reader, context, selector: Selector::new(&selection)? })
    }

    pub fn gather(&mut self) -> Attempt<Gathered> {
        let (reader, options) = (self.reader, &self.context.options);
        let (mut gathered, mut taken) =
            (Gathered::default(), Taken { ids: HashSet::default(), now: reader.core.clock.now() });

        let own = self.of_session(&reader.user.index.read(), &mut taken);
        for (section, picks) in own {
            gathered.add(reader, section, picks, ALWAYS)?;
        }
        let probe = self.probe(&gathered);

        let searches = [
            (Section::User, Tier::User, RELEVANT),
            (
                Section::Discoveries,
                Tier::Discovery,
                if options.include_discoveries == Some(true) { RELEVANT } else { 0 },
            ),
            (Section::LongTerm, Tier::Session, options.long_term.unwrap_or(0) as usize),
        ];
        let (standing, shortlists) = self.selector.select(reader, taken.now, |index, mut slots| {
            let table = index.table();
            slots -= table.unsearchable();
            let standing = standing(table, &slots, options.include_discoveries == Some(true), &mut taken);
            slots -= taken.ids.iter().filter_map(|&id| table.slot(id)).collect::<RoaringBitmap>();
            let shortlists = searches.map(|(_, tier, wanted)| match (&probe, table.in_tier(tier)) {
                (Some(probe), Some(in_tier)) if wanted > 0 => {
                    index.shortlist(probe, &(in_tier & &slots), wanted)
                }
                _ => Vec::new(),
            });
            Ok((standing, shortlists))
        })?;
        for picks in standing {
            gathered.add(reader, Section::User, picks, ALWAYS)?;
        }

        let Some(probe) = probe else { return Ok(gathered) };
        for ((section, _, wanted), shortlist) in searches.into_iter().zip(shortlists) {
            for hit in reader.rescore(&probe, shortlist, wanted)? {
                if section == Section::LongTerm || hit.score() >= LEAST_RELEVANCE {
                    let index = reader.user.index.read();
                    let picks =
                        index.table().by_id(hit.candidate.pick.id).map(|row| taken.take(index.table(), row));
                    drop(index);
                    gathered.add(reader, section, picks.unwrap_or_default(), hit.score())?;
                }
            }
        }
        Ok(gathered)
    }

    /// The session's last sets and its working memory, newest first.
    fn of_session(&self, index: &Index, taken: &mut Taken) -> Vec<(Section, Picks)> {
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
            table.select(&criteria, taken.now).matches - table.unsearchable()
        });
        let sets = last_sets(table, &turns, options.short_term.unwrap_or(0) as usize, taken);
        let mut working: Vec<&Row> = table.rows(working).collect();
        working.sort_by_key(|row| Reverse((row.updated_at, row.id)));
        let working = working
            .into_iter()
            .take(limits::CONTEXT_SECTION)
            .map(|row| (Section::Working, taken.take(table, row)));
        sets.into_iter().map(|set| (Section::ShortTerm, set)).chain(working).collect()
    }

    /// The query, leaning towards what the session is about; with no query, that alone.
    fn probe(&self, gathered: &Gathered) -> Option<Probe> {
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

        let embed = |text: &str| self.reader.embed_query(text).ok().flatten();
        let subject = self.reader.user.index.read().subject_of(&query);
        let mut vector = embed(&subject);
        if let Some(((_, vector), (_, leaning))) = vector.as_mut().zip(background.as_deref().and_then(embed))
        {
            let weight = BACKGROUND_WEIGHTS[usize::from(points_back(&query))];
            *vector = unit(
                &vector.iter().zip(leaning).map(|(own, other)| own + weight * other).collect::<Vec<_>>(),
            );
        }
        Some(Probe {
            background: background.as_deref().map(Query::new),
            vector,
            ..self.reader.probe_for(&query)
        })
    }
}

/// Reminders that are due, of any tier, and pinned user memories.
fn standing(table: &Table, slots: &RoaringBitmap, with_discoveries: bool, taken: &mut Taken) -> Vec<Picks> {
    let now = taken.now;
    let due = table.along(Timeline::Due).take_while(|(due_at, _)| *due_at <= now).map(|(_, row)| row);
    let due = due.filter(|row| {
        table.slot(row.id).is_some_and(|slot| slots.contains(slot))
            && (with_discoveries || row.tier != Tier::Discovery)
    });
    let pinned = table.rows((table.pinned() & slots).into_iter().rev()).filter(|row| row.tier == Tier::User);
    due.chain(pinned).take(limits::CONTEXT_SECTION).map(|row| taken.take(table, row)).collect()
}

impl Gathered {
    fn add(&mut self, reader: &Reader<'_>, section: Section, picks: Picks, relevance: f64) -> Attempt<()> {
        let mut memories = Vec::new();
        for &pick in &picks {
            if self.bytes > READ_BYTES {
                self.unread.extend(picks.iter().map(|pick| (section, pick.id)));
                return Ok(());
            }
            let mut memory = reader.open(pick, Shape::LIGHT)?;
            if memory.content.searchable_text().is_none() && memory.content.value.is_none() {
                // Its large value is all that there is to show.
                memory = reader.open(pick, Shape { large_value: true, ..Shape::LIGHT })?;
            }
            self.bytes += memory.wire_size();
            memories.push(memory);
        }
        memories.sort_by_key(|memory| (memory.observed_at, memory.id));
        self.units.extend((!memories.is_empty()).then_some(Unit { section, memories, relevance }));
        Ok(())
    }
}
