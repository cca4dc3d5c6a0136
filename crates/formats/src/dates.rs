//! Parses dates and times in the forms that programs and people write.

use anyhow::{Context, Result, anyhow, bail};
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, fmt::rfc2822};
use memoryd_protocol::{Error, Millis};
use serde_json::Value;

use crate::options::DateOrder;

const HINT: &str = "write it like 2024-05-08T13:56:00Z";
const PLAIN_DATES: [&str; 9] = [
    "%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d %b %Y", "%d-%b-%Y", "%B %d %Y", "%b %d %Y",
    "%Y.%m.%d",
];
const TIMES: [&str; 5] = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"];

/// A time in an export must include its offset, or another machine would read it as a different moment.
pub fn parse_exact(text: &str) -> Result<Millis> {
    let time: Timestamp = text.trim().parse().ok().with_context(|| {
        let text = Error::excerpt(text);
        format!("is {text:?}; write it in RFC 3339 with an offset, like 2024-05-08T13:56:00Z")
    })?;
    Ok(time.as_millisecond())
}

/// Parses the time that a read looks back to. A date alone includes the whole of that day, in local time.
pub fn parse_as_of(text: &str) -> Result<Millis> {
    let text = text.trim();
    let time = from_text(text, None).ok().context("write it like 2024-05-08 or 2024-05-08T13:56:00Z")?;
    match civil(text, None) {
        Ok(day) if day.time() == Time::midnight() && !text.contains([':', 'T']) => {
            let next_day = day.date().tomorrow()?.to_datetime(Time::midnight());
            Ok(next_day.to_zoned_datetime(TimeZone::system())?.timestamp().as_millisecond() - 1)
        }
        _ => Ok(time),
    }
}

/// `%Y` also matches two digits, which could be a day, so such a year is refused.
fn parse_with_formats(text: &str, dates: &[&str]) -> Option<DateTime> {
    let formats = dates.iter().flat_map(|date| TIMES.map(|time| format!("{date}{time}")));
    formats.into_iter().find_map(|format| {
        let read = BrokenDownTime::parse(format, text).ok()?;
        let date = read.to_date().ok().filter(|date| date.year() >= 1000)?;
        Some(date.to_datetime(read.to_time().unwrap_or(Time::midnight())))
    })
}

/// Reads a date with a two-digit year, such as 5/13/24. Its year could also come first, so it needs `order`.
fn with_short_year(text: &str, order: Option<DateOrder>) -> Result<DateTime> {
    let day_first = parse_with_formats(text, &["%d/%m/%y", "%d-%m-%y", "%d.%m.%y"]);
    let month_first = parse_with_formats(text, &["%m/%d/%y", "%m-%d-%y", "%m.%d.%y"]);
    let named_month = parse_with_formats(text, &["%d-%b-%y", "%d %b %y"]);
    let read = match order {
        Some(DateOrder::DayFirst) => day_first.or(named_month),
        Some(DateOrder::MonthFirst) => month_first.or(named_month),
        None if day_first.or(month_first).or(named_month).is_some() => {
            bail!("is not a date with a four-digit year; give --date-order dmy or mdy to read it")
        }
        None => None,
    };
    read.with_context(|| format!("is not a date that can be read; {HINT}"))
}

fn civil(text: &str, order: Option<DateOrder>) -> Result<DateTime> {
    let text = text.replace(',', " ");
    let text = text.split_whitespace().filter(|word| *word != "at").collect::<Vec<_>>().join(" ");
    if let Some(time) = text.parse().ok().or_else(|| parse_with_formats(&text, &PLAIN_DATES)) {
        return Ok(time);
    }
    let day_first =
        parse_with_formats(&text, &["%d/%m/%Y", "%d-%m-%Y"]).filter(|_| order != Some(DateOrder::MonthFirst));
    let month_first =
        parse_with_formats(&text, &["%m/%d/%Y", "%m-%d-%Y"]).filter(|_| order != Some(DateOrder::DayFirst));
    match (day_first, month_first) {
        (Some(one), Some(other)) if one != other => {
            bail!("may have its day or its month first; give --date-order dmy or mdy")
        }
        _ => day_first.or(month_first).map_or_else(|| with_short_year(&text, order), Ok),
    }
}

fn from_number(number: f64) -> Result<Millis> {
    // For any time since 1973, the size of the number shows whether it is in seconds or milliseconds.
    match number {
        1e8..1e11 => Ok((number * 1000.0).round() as Millis),
        1e11..1e14 => Ok(number as Millis),
        _ => bail!("is neither seconds nor milliseconds since 1970; {HINT}"),
    }
}

fn from_text(text: &str, order: Option<DateOrder>) -> Result<Millis> {
    // Eight digits are a date, such as 20240508.
    if let Some(number) = text.parse().ok().filter(|_| text.len() != "20240508".len()) {
        return from_number(number);
    }
    let exact = text.parse().or_else(|_| rfc2822::DateTimeParser::new().parse_timestamp(text));
    let time = match (exact, text.strip_suffix("UTC").or(text.strip_suffix("GMT"))) {
        (Ok(time), _) => time,
        (_, Some(text)) => civil(text, order)?.to_zoned_datetime(TimeZone::UTC)?.timestamp(),
        _ => civil(text, order)?.to_zoned_datetime(TimeZone::system())?.timestamp(),
    };
    Ok(time.as_millisecond())
}

fn with_field_name<T>(name: &str, text: &str, read: Result<T>) -> Result<T> {
    read.map_err(|error| anyhow!("`{name}` is {:?}, which {error}", Error::excerpt(text)))
}

pub(crate) fn day(name: &str, text: &str, order: Option<DateOrder>) -> Result<Date> {
    Ok(with_field_name(name, text, civil(text, order))?.date())
}

/// Reads another program's time. A time without an offset is read as local time.
pub(crate) fn read_millis(name: &str, given: &Value, order: Option<DateOrder>) -> Result<Option<Millis>> {
    let text = match given {
        Value::Null => return Ok(None),
        Value::String(text) => text.trim().to_owned(),
        other => other.to_string(),
    };
    with_field_name(name, &text, from_text(&text, order)).map(Some)
}

/// Converts another program's time to memoryd's format.
pub(crate) fn read(name: &str, given: &Value, order: Option<DateOrder>) -> Result<Value> {
    let time = read_millis(name, given, order)?.map(Timestamp::from_millisecond).transpose()?;
    Ok(time.map(|time| time.to_string()).into())
}
