//! Finds the time that a query names, such as "last week", "in May 2023" or "the past 24 hours".

use std::ops::Range;

use jiff::civil::{Date, Weekday};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan};
use memoryd_protocol::{EARLIEST_TIME, Millis};

use crate::words::english::{asks_for_events, is_stop_word};

const DAY_MS: f32 = 86_400_000.0;
/// People mention events after they happen, so nearness decays slowly after a period and quickly before it.
const HALF_LIFE_DAYS_AFTER: f32 = 7.0;
const HALF_LIFE_DAYS_BEFORE: f32 = 1.0;
/// A date without a year matches that date in each of this many past years.
const YEARS_BACK: i16 = 20;
/// Only the first `MAX_WORDS` words are searched, and at most `MAX_DATES` dates are used.
const MAX_WORDS: usize = 128;
const MAX_DATES: usize = 4;

/// One or more ranges of time.
#[derive(Debug)]
pub struct Period {
    pub(crate) spans: Vec<Range<Millis>>,
    /// The number of the query's other words that name a subject. "What did I do yesterday?" has none.
    pub(crate) subject_words: usize,
}

#[derive(Clone, Copy)]
enum Unit {
    Day,
    Week,
    Month,
    Year,
}

impl Unit {
    fn named(word: &str) -> Option<Self> {
        match word.strip_suffix('s').unwrap_or(word) {
            "day" | "night" | "morning" | "afternoon" | "evening" => Some(Self::Day),
            "week" | "weekend" => Some(Self::Week),
            "month" => Some(Self::Month),
            "year" => Some(Self::Year),
            _ => None,
        }
    }

    fn times(self, count: i16) -> Span {
        match self {
            Self::Day => count.days(),
            Self::Week => count.weeks(),
            Self::Month => count.months(),
            Self::Year => count.years(),
        }
    }

    /// Returns the day, week, month or year that contains `day`. Weeks start on Monday.
    fn around(self, day: Date) -> Range<Date> {
        let start = match self {
            Self::Day => day,
            Self::Week => day.saturating_sub(day.weekday().to_monday_zero_offset().days()),
            Self::Month => day.first_of_month(),
            Self::Year => day.first_of_year(),
        };
        start..start.saturating_add(self.times(1))
    }

    fn back(self, count: i16, today: Date) -> Range<Date> {
        self.around(today.saturating_sub(self.times(count)))
    }
}

fn parse_count(word: &str) -> Option<i16> {
    let in_words = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"];
    match word {
        "a" | "an" => Some(1),
        "couple" => Some(2),
        "few" | "several" => Some(4),
        _ => {
            (1..).zip(in_words).find(|(_, name)| *name == word).map(|(count, _)| count).or(word.parse().ok())
        }
    }
    .filter(|count| (1..1000).contains(count))
}

/// Parses the name of a month or weekday, written in full or in three letters.
fn read_name(word: &str, formats: [&str; 2]) -> Option<strtime::BrokenDownTime> {
    formats.into_iter().find_map(|format| strtime::parse(format, word).ok())
}

fn month(word: &str) -> Option<i8> {
    let could_be =
        word.starts_with(['j', 'f', 'm', 'a', 's', 'o', 'n', 'd']) && (3..=9).contains(&word.len());
    read_name(Some(word).filter(|_| could_be)?, ["%B", "%b"])?.month()
}

fn weekday(word: &str) -> Option<Weekday> {
    read_name(word, ["%A", "%a"])?.weekday()
}

fn day_of_month(word: &str) -> Option<i8> {
    let number = ["st", "nd", "rd", "th"].into_iter().find_map(|suffix| word.strip_suffix(suffix));
    number.unwrap_or(word).parse().ok().filter(|day| (1..=31).contains(day))
}

fn year(word: &str) -> Option<i16> {
    word.parse().ok().filter(|year| (1970..2200).contains(year))
}

/// Parses a calendar date at word `at`. Returns its days, and the number of words to skip.
fn calendar_date(words: &[&str], at: usize, today: Date) -> Option<(Vec<Range<Date>>, usize)> {
    let word =
        |offset: isize| at.checked_add_signed(offset).and_then(|at| words.get(at)).map_or("", |word| word);
    // "May", "Jan" and "2049" have other meanings, so alone they count as dates only after a word such as "in".
    let follows_time_word =
        matches!(word(-1), "in" | "of" | "during" | "last" | "this" | "early" | "late" | "between")
            || Bound::named(word(-1)).is_some()
            || (word(-1) == "and" && word(-3) == "between");
    if let Some(number) = year(word(0)) {
        let is_year = follows_time_word
            || matches!(
                word(-1),
                "from" | "mid" | "year" | "spring" | "summer" | "autumn" | "fall" | "winter"
            )
            || (matches!(word(-1), "and" | "or" | "to") && year(word(-2)).is_some())
            || [-2, -1].into_iter().all(|offset| day_of_month(word(offset)).is_some());
        // The date looks like 2023-05-08, 2023-05 or 2023.
        let numbers =
            [1, 2].map(|offset| word(offset).parse::<i8>().ok().filter(|_| word(offset).len() == 2));
        let (unit, month, day) = match numbers {
            [Some(month), Some(day)] => (Unit::Day, month, day),
            [Some(month), None] => (Unit::Month, month, 1),
            _ if is_year => (Unit::Year, 1, 1),
            _ => return None,
        };
        return Some((vec![unit.around(Date::new(number, month, day).ok()?)], 1));
    }
    let month = month(word(0))?;
    let day_after = day_of_month(word(1));
    let day = day_after.or(day_of_month(word(if word(-1) == "of" { -2 } else { -1 })));
    let year_at = 1 + isize::from(day_after.is_some() || word(1) == "of");
    let year = year(word(year_at));
    if day.is_none() && year.is_none() && !follows_time_word {
        return None;
    }
    let years = year.map_or(today.year() - YEARS_BACK..=today.year(), |year| year..=year);
    let dates = years.rev().filter_map(|year| Date::new(year, month, day.unwrap_or(1)).ok());
    let days = dates.map(|date| if day.is_some() { Unit::Day } else { Unit::Month }.around(date));
    Some((days.collect(), if year.is_some() { year_at as usize + 1 } else { 1 }))
}

/// Parses a date that is relative to today, such as "two weeks ago", at the start of `words`.
fn relative_date(words: &[&str], today: Date) -> Option<Range<Date>> {
    let so_far = |unit: Unit, count| today.saturating_sub(unit.times(count))..Unit::Day.around(today).end;
    match words {
        ["today" | "tonight", ..] => Some(Unit::Day.around(today)),
        ["day", "before", "yesterday", ..] => Some(Unit::Day.back(2, today)),
        ["yesterday", ..] => Some(Unit::Day.back(1, today)),
        [number, unit, "ago", ..] => Some(Unit::named(unit)?.back(parse_count(number)?, today)),
        ["last" | "past", number, unit, ..] if parse_count(number).is_some() => {
            Some(so_far(Unit::named(unit)?, parse_count(number)?))
        }
        ["past", unit, ..] => Some(so_far(Unit::named(unit)?, 1)),
        ["this", unit, ..] => Some(Unit::named(unit)?.around(today)),
        ["last", unit, ..] if Unit::named(unit).is_some() => Some(Unit::named(unit)?.back(1, today)),
        ["last" | "on" | "since" | "before" | "after" | "until", day, ..] => {
            Some(Unit::Day.around(today.nth_weekday(-1, weekday(day)?).ok()?))
        }
        _ => None,
    }
}

/// Parses a time in hours or minutes, such as "past 24 hours" or "an hour ago", at the start of `words`.
fn recent_time(words: &[&str], now: Millis) -> Option<Range<Millis>> {
    let length = |unit: &str| match unit.strip_suffix('s').unwrap_or(unit) {
        "hour" | "hr" | "h" => Some(3_600_000),
        "minute" | "min" => Some(60_000),
        _ => None,
    };
    let times = |number, unit| Some(Millis::from(parse_count(number)?) * length(unit)?);
    match *words {
        // People round such a time, so half of it is allowed on each side.
        [number, unit, "ago", ..] => times(number, unit).map(|ms| now - ms * 3 / 2..now - ms / 2),
        ["last" | "past", unit, ..] if length(unit).is_some() => Some(now - length(unit)?..now + 1),
        ["last" | "past", short, ..]
            if short.ends_with('h') && parse_count(&short[..short.len() - 1]).is_some() =>
        {
            Some(now - times(&short[..short.len() - 1], "h")?..now + 1)
        }
        ["last" | "past", number, unit, ..] => Some(now - times(number, unit)?..now + 1),
        _ => None,
    }
}

/// A word that turns a time into one end of a period.
#[derive(Clone, Copy)]
enum Bound {
    Before,
    Until,
    Since,
    After,
}

impl Bound {
    fn named(word: &str) -> Option<Self> {
        match word {
            "before" => Some(Self::Before),
            "until" | "till" => Some(Self::Until),
            "since" => Some(Self::Since),
            "after" => Some(Self::After),
            _ => None,
        }
    }

    /// Finds the bound that ends `words`, which precede a time. In "the week before 9 June" there is none,
    /// because that is a time near the date.
    fn ending(words: &[&str]) -> Option<Self> {
        let is_part_of_date =
            |word: &&&str| matches!(**word, "the" | "of" | "last") || day_of_month(word).is_some();
        let mut before = words.iter().rev().skip_while(is_part_of_date);
        let bound = Self::named(before.next()?)?;
        before
            .next()
            .is_none_or(|word| Unit::named(word).is_none() && weekday(word).is_none())
            .then_some(bound)
    }

    fn apply(self, time: &Range<Millis>, now: Millis) -> Range<Millis> {
        match self {
            Self::Before => EARLIEST_TIME..time.start,
            Self::Until => EARLIEST_TIME..time.end,
            Self::Since => time.start..time.end.max(now + 1),
            Self::After => time.end..time.end.max(now + 1),
        }
    }
}

fn is_part_of_time(word: &str) -> bool {
    #[rustfmt::skip]
    let is_listed = matches!(word,
        "today" | "tonight" | "yesterday" | "ago" | "last" | "past" | "during" | "between" | "over" | "within"
        | "early" | "earlier" | "late" | "hour" | "hours" | "minute" | "minutes");
    is_listed
        || word.starts_with(|c: char| c.is_ascii_digit())
        || Bound::named(word).is_some()
        || Unit::named(word).is_some()
        || parse_count(word).is_some()
        || month(word).is_some()
        || weekday(word).is_some()
}

impl Period {
    /// A calendar date takes precedence, because a "last week" beside it is relative to that date.
    pub fn named_in(query: &str, now: Millis, zone: &TimeZone) -> Option<Self> {
        let query = query.to_lowercase().replace("couple of", "couple");
        let today = zone.to_datetime(Timestamp::from_millisecond(now).ok()?).date();
        let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let words: Vec<&str> = words.take(MAX_WORDS).collect();
        let midnight = |day: Date| Some(zone.to_timestamp(day.into()).ok()?.as_millisecond());
        let span_of = |days: Range<Date>| Some(midnight(days.start)?..midnight(days.end)?);

        // Each time has the position of its first word, and its spans with the latest first.
        let mut times: Vec<(usize, Vec<Range<Millis>>)> = Vec::new();
        let mut at = 0;
        while at < words.len() && times.len() < MAX_DATES {
            let (days, taken) = calendar_date(&words, at, today).unzip();
            times.extend(days.map(|days| (at, days.into_iter().filter_map(span_of).collect())));
            at += taken.unwrap_or(1);
        }
        if times.is_empty() {
            let relative = |at: usize| {
                let rest = &words[at..];
                let span = recent_time(rest, now).or_else(|| span_of(relative_date(rest, today)?))?;
                // In "since Monday", the time starts at the second word.
                Some((at + usize::from(Bound::named(rest[0]).is_some()), vec![span]))
            };
            let starts =
                (0..words.len()).filter(|&at| !words[..=at].ends_with(&["day", "before", "yesterday"]));
            times.extend(starts.filter_map(relative).take(MAX_DATES));
        }

        let latest =
            |spans: &[Range<Millis>]| spans.iter().find(|it| it.start <= now).or(spans.last()).cloned();
        let mut spans = Vec::new();
        match &times[..] {
            [(at, from), (_, to)] if words[..*at].contains(&"between") => {
                let end = latest(to)?.end;
                spans.extend(from.iter().find(|it| it.start < end).map(|it| it.start..end));
            }
            _ => {
                for (at, own) in &times {
                    match Bound::ending(&words[..*at]) {
                        Some(bound) => spans.extend(latest(own).map(|time| bound.apply(&time, now))),
                        None => spans.extend_from_slice(own),
                    }
                }
            }
        }
        spans.retain(|span| !span.is_empty());
        let is_subject =
            |word: &&&str| !is_stop_word(word) && !is_part_of_time(word) && !asks_for_events(word);
        (!spans.is_empty()).then(|| Self { spans, subject_words: words.iter().filter(is_subject).count() })
    }

    /// Returns 1 for a time within the period, and decays towards 0 with the distance from it.
    pub(crate) fn nearness(&self, time: Millis) -> f32 {
        if self.spans.iter().any(|span| span.contains(&time)) {
            return 1.0;
        }
        let half_lives = |span: &Range<Millis>| {
            let [early, late] = [span.start - time, time - span.end].map(|ms| ms.max(0) as f32 / DAY_MS);
            early / HALF_LIFE_DAYS_BEFORE + late / HALF_LIFE_DAYS_AFTER
        };
        let nearest = self.spans.iter().map(half_lives).fold(f32::MAX, f32::min);
        if nearest < 5.0 { (-nearest).exp2().min(1.0 - f32::EPSILON) } else { 0.0 }
    }
}
