//! Finds the days that a query names, such as "last week" or "in May 2023".

use std::ops::Range;

use jiff::civil::{Date, Weekday};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan};
use memoryd_protocol::Millis;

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
pub struct Period(pub(crate) Vec<Range<Millis>>);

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
    let in_words = (1..).zip(in_words).find(|(_, name)| *name == word || word == "a").map(|(count, _)| count);
    in_words.or(word.parse().ok()).filter(|count| (1..1000).contains(count))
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
    let number =
        ["st", "nd", "rd", "th"].into_iter().find_map(|expiry_cause| word.strip_suffix(expiry_cause));
    number.unwrap_or(word).parse().ok().filter(|day| (1..=31).contains(day))
}

fn year(word: &str) -> Option<i16> {
    word.parse().ok().filter(|year| (1970..2200).contains(year))
}

/// Parses a calendar date at word `at`. Returns its days, and the number of words to skip.
fn calendar_date(words: &[&str], at: usize, today: Date) -> Option<(Vec<Range<Date>>, usize)> {
    let word =
        |offset: isize| at.checked_add_signed(offset).and_then(|at| words.get(at)).map_or("", |word| word);
    if let Some(year) = year(word(0)) {
        // The date looks like 2023-05-08, 2023-05 or 2023.
        let numbers =
            [1, 2].map(|offset| word(offset).parse::<i8>().ok().filter(|_| word(offset).len() == 2));
        let (unit, month, day) = match numbers {
            [Some(month), Some(day)] => (Unit::Day, month, day),
            [Some(month), None] => (Unit::Month, month, 1),
            _ => (Unit::Year, 1, 1),
        };
        return Some((vec![unit.around(Date::new(year, month, day).ok()?)], 1));
    }
    let month = month(word(0))?;
    let day_after = day_of_month(word(1));
    let day = day_after.or(day_of_month(word(if word(-1) == "of" { -2 } else { -1 })));
    let year_at = 1 + isize::from(day_after.is_some() || word(1) == "of");
    let year = year(word(year_at));
    // Without a day, a year or one of these words, "may", "march" and "Jan" are probably not months.
    if day.is_none()
        && year.is_none()
        && !matches!(word(-1), "in" | "of" | "during" | "last" | "this" | "early" | "late")
    {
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
        ["yesterday", ..] => Some(Unit::Day.back(1, today)),
        [number, unit, "ago", ..] => Some(Unit::named(unit)?.back(parse_count(number)?, today)),
        ["last" | "past", number, unit, ..] if parse_count(number).is_some() => {
            Some(so_far(Unit::named(unit)?, parse_count(number)?))
        }
        ["past", unit, ..] => Some(so_far(Unit::named(unit)?, 1)),
        ["this", unit, ..] => Some(Unit::named(unit)?.around(today)),
        ["last", unit, ..] if Unit::named(unit).is_some() => Some(Unit::named(unit)?.back(1, today)),
        ["last" | "on", day, ..] => Some(Unit::Day.around(today.nth_weekday(-1, weekday(day)?).ok()?)),
        _ => None,
    }
}

impl Period {
    /// A calendar date takes precedence, because a "last week" beside it is relative to that date.
    pub fn named_in(query: &str, now: Millis, zone: &TimeZone) -> Option<Self> {
        let query = query.to_lowercase();
        let today = zone.to_datetime(Timestamp::from_millisecond(now).ok()?).date();
        let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let words: Vec<&str> = words.take(MAX_WORDS).collect();
        let mut dates = Vec::new();
        let mut at = 0;
        while at < words.len() && dates.len() < MAX_DATES {
            let (days, taken) = calendar_date(&words, at, today).unzip();
            dates.extend(days);
            at += taken.unwrap_or(1);
        }
        if dates.is_empty() {
            dates.push(
                (0..words.len())
                    .filter_map(|at| relative_date(&words[at..], today))
                    .take(MAX_DATES)
                    .collect(),
            );
        }
        let midnight = |day: Date| Some(zone.to_timestamp(day.into()).ok()?.as_millisecond());
        let spans =
            dates.into_iter().flatten().filter_map(|days| Some(midnight(days.start)?..midnight(days.end)?));
        Some(Self(spans.collect())).filter(|period| !period.0.is_empty())
    }

    /// Returns 1 for a time within the period, and decays towards 0 with the distance from it.
    pub(crate) fn nearness(&self, time: Millis) -> f32 {
        let half_lives = |span: &Range<Millis>| {
            let [early, late] = [span.start - time, time - span.end].map(|ms| ms.max(0) as f32 / DAY_MS);
            early / HALF_LIFE_DAYS_BEFORE + late / HALF_LIFE_DAYS_AFTER
        };
        let nearest = self.0.iter().map(half_lives).fold(f32::MAX, f32::min);
        if nearest < 5.0 { (-nearest).exp2() } else { 0.0 }
    }
}
