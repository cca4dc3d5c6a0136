//! `analytics`.

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use memoryd_protocol::{Activity, Analysis, Analytics, EARLIEST_TIME, Frequency};

use super::context::Context;
use crate::{cli, output};

const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const BAR_WIDTH: u64 = 24;

fn ranking(frequencies: &[Frequency]) -> Result<String> {
    let line = |Frequency { value, count }: &Frequency| {
        let value =
            value.raw().as_str().map_or_else(|| serde_json::to_string(value), |text| Ok(text.into()))?;
        Ok(format!("{count:>6}  {}", output::escape_controls(&value)))
    };
    Ok(frequencies.iter().map(line).collect::<Result<Vec<_>>>()?.join("\n"))
}

/// Draws one bar for each period that had activity.
fn bars(activities: &[Activity], name: impl Fn(usize) -> String) -> String {
    let total = |activity: &Activity| activity.writes + activity.reads;
    let most = activities.iter().map(total).max().unwrap_or(0);
    let line = |(position, it): (usize, &Activity)| {
        let bar = "█".repeat((total(it) * BAR_WIDTH).div_ceil(most) as usize);
        format!("{:>6}  {:>6} written {:>6} read  {bar}", name(position), it.writes, it.reads)
    };
    activities.iter().enumerate().filter(|(_, it)| total(it) > 0).map(line).collect::<Vec<_>>().join("\n")
}

fn describe(analysis: &Analysis, group_by: &str, limit: usize) -> Result<String> {
    let Analysis { memories, sessions, active_days, agents, never_recalled, .. } = analysis;
    let most = analysis
        .most_recalled
        .iter()
        .map(|it| Ok(format!("{:>6}  {}", it.recalls, output::one_line(&it.memory)?)));
    let never =
        analysis.oldest_never_recalled.iter().map(|it| Ok(format!("{:>6}  {}", "", output::one_line(it)?)));
    let zone = analysis.time_zone.as_deref().unwrap_or("local time");
    let sections = [
        ("Agents".into(), ranking(&agents[..agents.len().min(limit)])?),
        ("Discovery categories".into(), ranking(&analysis.categories)?),
        (
            format!("By {}", output::escape_controls(group_by)),
            ranking(analysis.groups.as_deref().unwrap_or_default())?,
        ),
        (format!("By hour ({zone})"), bars(&analysis.hours, |hour| format!("{hour:02}:00"))),
        ("By weekday".into(), bars(&analysis.weekdays, |day| WEEKDAYS[day].into())),
        ("Most recalled".into(), most.collect::<Result<Vec<_>>>()?.join("\n")),
        (
            format!("Never recalled: {never_recalled}, the oldest first"),
            never.collect::<Result<Vec<_>>>()?.join("\n"),
        ),
    ];
    if analysis.groups.as_ref().is_some_and(Vec::is_empty) {
        output::note(&format!("no memory of the period has {group_by}"));
    }
    if analysis.truncated {
        output::note("some values were too many or too large to count");
    }
    let totals = [
        ("memories", *memories),
        ("sessions", *sessions),
        ("active days", *active_days),
        ("agents", agents.len() as u64),
    ];
    let sections = sections.iter().filter(|(_, lines)| !lines.is_empty());
    Ok(sections.fold(
        output::table(totals.map(|(name, count)| (name, count.to_string()))),
        |text, (heading, lines)| format!("{text}\n\n{heading}\n{lines}"),
    ))
}

pub async fn run(context: &Context, mut flags: cli::Analytics) -> Result<()> {
    let ago = |ms| Timestamp::now().as_millisecond().saturating_sub_unsigned(ms).max(EARLIEST_TIME);
    let analytics = Analytics {
        since: flags.selection.since.take().or(flags.last.map(ago)),
        until: flags.selection.until.take(),
        limit: flags.limit,
        group_by: flags.group_by.map(Into::into),
        time_zone: TimeZone::system().iana_name().map(Into::into),
        consistent: None,
        selection: flags.selection.selection()?,
    };
    context.show(&context.client().await?.analytics(&analytics).await?, |analysis| {
        describe(analysis, analytics.group_by.as_deref().unwrap_or_default(), analytics.limit())
    })
}
