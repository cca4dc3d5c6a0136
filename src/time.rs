//! Parses and formats times and durations for people.

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, civil};
use memoryd_formats::parse_exact;
use memoryd_protocol::Millis;

/// Parses a time in a flag. If it leaves out the offset or the time of day, it is local time.
pub fn parse_local(text: &str) -> Result<Millis> {
    parse_exact(text).or_else(|_| {
        let local: civil::DateTime = text
            .trim()
            .parse()
            .ok()
            .context("write it like 2024-05-08, 2024-05-08T13:56 or 2024-05-08T13:56:00Z")?;
        Ok(local.to_zoned_datetime(TimeZone::system())?.timestamp().as_millisecond())
    })
}

pub fn parse_duration(text: &str) -> Result<u64> {
    let hint = "write it like 90s, 5m, 12h, 30d or 2w; months and years have no fixed length";
    let span: Span = text.trim().to_lowercase().parse().ok().context(hint)?;
    let ms = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok().context(hint)?.as_millis();
    ensure!(ms > 0, "it must be 1 ms or more");
    Ok(ms.try_into()?)
}

fn timestamp(time: Millis) -> Timestamp {
    // The protocol keeps times within this range.
    Timestamp::from_millisecond(time).unwrap_or(Timestamp::MAX)
}

pub fn rfc3339(time: Millis) -> String {
    timestamp(time).to_string()
}

pub fn local(time: Millis, format: &str) -> String {
    timestamp(time).to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}
