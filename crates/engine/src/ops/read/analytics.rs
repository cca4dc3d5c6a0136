//! `analytics`: computed from the memories and their use counts, so it stores nothing that must be forgotten.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashSet;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use memoryd_db::{Db, PREFETCH_RECORDS, Projection, ReadResult, Reader};
use memoryd_index::{Index, ValueCounts, VersionRef};
use memoryd_protocol::{
    ActiveDay, Activity, Analysis, Analytics, Error, Memory, Millis, Recollection, Result, Tier, UserId,
    limits,
};
use memoryd_records::Parts;
use roaring::RoaringBitmap;

use super::select::Selector;

/// The most bytes that the memories of both rankings may add up to.
const RANKED_BYTES: usize = 16 << 20;

/// Activity in local time.
struct Calendar<'a> {
    zone: &'a TimeZone,
    hours: [Activity; 24],
    weekdays: [Activity; 7],
    days: BTreeMap<Date, Activity>,
}

impl Calendar<'_> {
    fn add(&mut self, time: Millis, more: Activity) {
        let Ok(time) = Timestamp::from_millisecond(time) else { return };
        let local = self.zone.to_datetime(time);
        let hour = local.hour() as usize;
        let weekday = local.weekday().to_monday_zero_offset() as usize;
        for total in
            [&mut self.hours[hour], &mut self.weekdays[weekday], self.days.entry(local.date()).or_default()]
        {
            total.writes += more.writes;
            total.reads += more.reads;
        }
    }
}

/// The counts that the index alone can supply.
struct IndexCounts<'a> {
    calendar: Calendar<'a>,
    memories: u64,
    earlier: u64,
    sessions: u64,
    agents: ValueCounts,
    categories: ValueCounts,
    groups: Option<ValueCounts>,
    /// The memories whose records must be read to group them.
    ungrouped: Vec<VersionRef>,
    most_recalled: Vec<(VersionRef, u64, Millis)>,
    never_recalled: u64,
    oldest_never_recalled: Vec<VersionRef>,
}

fn count<'a>(
    reader: &Reader<'_>,
    request: &Analytics,
    zone: &'a TimeZone,
    index: &Index,
    slots: &RoaringBitmap,
) -> Result<IndexCounts<'a>> {
    let table = index.table();
    let period = request.period();
    let uses = reader.user().usage().all();
    let groups = request
        .group_by
        .as_deref()
        .map(ValueCounts::new)
        .transpose()
        .map_err(|it| it.in_field("group_by"))?;
    let never = table.rows(table.in_order(slots, None, false)).filter(|row| !uses.contains_key(&row.id));
    let mut count = IndexCounts {
        calendar: Calendar {
            zone,
            hours: Default::default(),
            weekdays: Default::default(),
            days: BTreeMap::new(),
        },
        memories: 0,
        earlier: 0,
        sessions: 0,
        agents: ValueCounts::new("agent")?,
        categories: ValueCounts::new("category")?,
        groups,
        ungrouped: Vec::new(),
        most_recalled: Vec::new(),
        never_recalled: 0,
        oldest_never_recalled: never.take(request.limit()).map(|row| row.version_ref()).collect(),
    };
    let mut sessions = HashSet::default();
    for slot in slots {
        let row = table.row(slot);
        match uses.get(&row.id) {
            Some(&(recalls, last)) => count.most_recalled.push((row.version_ref(), recalls, last)),
            None => count.never_recalled += 1,
        }
        count.earlier += u64::from(row.observed_at < period.start);
        if !period.contains(&row.observed_at) {
            continue;
        }
        count.memories += 1;
        count.calendar.add(row.observed_at, Activity { writes: 1, reads: 0 });
        sessions.extend(row.session.clone());
        count.agents.add_row(table, slot);
        if row.tier == Tier::Discovery {
            count.categories.add_row(table, slot);
        }
        if count.groups.as_mut().is_some_and(|groups| !groups.add_row(table, slot)) {
            count.ungrouped.push(row.version_ref());
        }
    }
    count.sessions = sessions.len() as u64;
    count
        .most_recalled
        .sort_unstable_by_key(|&(version_ref, recalls, last)| (Reverse((recalls, last)), version_ref.id));
    count.most_recalled.truncate(request.limit());
    Ok(count)
}

fn analyse(reader: &Reader<'_>, request: &Analytics, mut count: IndexCounts<'_>) -> ReadResult<Analysis> {
    if let Some(groups) = &mut count.groups {
        let parts = Parts::value_if(groups.reads_value());
        for refs in count.ungrouped.chunks(PREFETCH_RECORDS) {
            reader.each_record(refs, parts, |record| groups.add_memory(&record.memory))?;
        }
    }
    for (time, reads) in reader.user().usage().reads_within(request.period()) {
        count.calendar.add(time, Activity { writes: 0, reads });
    }

    let mut bytes = 0;
    let mut open = |version_ref| -> ReadResult<Option<Memory>> {
        let memory =
            (bytes <= RANKED_BYTES).then(|| reader.open(version_ref, Projection::LIGHT)).transpose()?;
        bytes += memory.as_ref().map_or(0, Memory::wire_size);
        Ok(memory)
    };
    let mut most_recalled = Vec::new();
    let mut oldest_never_recalled = Vec::new();
    for &(version_ref, recalls, last_recalled_at) in &count.most_recalled {
        most_recalled.extend(open(version_ref)?.map(|memory| Recollection {
            memory,
            recalls,
            last_recalled_at,
        }));
    }
    for &version_ref in &count.oldest_never_recalled {
        oldest_never_recalled.extend(open(version_ref)?);
    }

    let Calendar { zone, hours, weekdays, days } = count.calendar;
    let surplus_days = days.len().saturating_sub(limits::PAGE_MEMORIES);
    Ok(Analysis {
        time_zone: zone.iana_name().map(Into::into),
        memories: count.memories,
        earlier: count.earlier,
        sessions: count.sessions,
        active_days: days.len() as u64,
        agents: count.agents.most_frequent(limits::REPORT_ITEMS)?,
        categories: count.categories.most_frequent(request.limit())?,
        groups: count.groups.as_ref().map(|groups| groups.most_frequent(request.limit())).transpose()?,
        hours: hours.into(),
        weekdays: weekdays.into(),
        days: days
            .into_iter()
            .skip(surplus_days)
            .map(|(day, activity)| ActiveDay { day: day.to_string(), activity })
            .collect(),
        most_recalled,
        never_recalled: count.never_recalled,
        oldest_never_recalled,
        truncated: bytes > RANKED_BYTES
            || surplus_days > 0
            || [count.agents, count.categories]
                .iter()
                .chain(&count.groups)
                .any(|value_counts| value_counts.is_truncated),
    })
}

pub async fn analytics(db: &Db, local_zone: TimeZone, user: &UserId, request: Analytics) -> Result<Analysis> {
    db.read(&db.user(user).await?, move |reader| {
        let zone = request.time_zone.as_deref().map_or(Ok(local_zone), TimeZone::get);
        let zone = zone.map_err(|_| {
            Error::invalid("`time_zone` must be an IANA name that this machine knows, such as Europe/Lisbon")
        })?;
        let mut selector = Selector::new(&request.selection)?;
        reader.consistently(|| {
            let now = reader.now();
            let count =
                selector.select(reader, now, |index, slots| count(reader, &request, &zone, index, &slots))?;
            analyse(reader, &request, count)
        })
    })
    .await
}
