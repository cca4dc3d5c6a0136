//! The daemon's statistics, for Prometheus. Labels are fixed words, and never hold a user's data.

use anyhow::Result;
use memoryd_engine::{Distribution, Engine};
use memoryd_loopback::{Method, Request, Response, StatusCode, refuse, respond};
use memoryd_protocol::{AlertKind, Figures, Stats, UserId};
use prometheus::proto::{Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{TEXT_FORMAT, TextEncoder};

/// Buckets end at these powers of two of a microsecond: from 16 µs to 17 s.
const BUCKETS: std::ops::RangeInclusive<u32> = 4..=24;

fn sample(value: impl Sample) -> Metric {
    let mut metric = Metric::default();
    value.fill(&mut metric);
    metric
}

fn labelled((name, word): (&str, &str), value: impl Sample) -> Metric {
    let (mut metric, mut label) = (sample(value), LabelPair::default());
    label.set_name(name.into());
    label.set_value(word.into());
    metric.set_label(vec![label]);
    metric
}

trait Sample {
    fn fill(self, metric: &mut Metric);
}

/// This sets both the gauge and the counter. The family's type decides which one is written.
impl Sample for u64 {
    fn fill(self, metric: &mut Metric) {
        let (mut gauge, mut counter) = (Gauge::default(), Counter::default());
        gauge.set_value(self as f64);
        counter.set_value(self as f64);
        metric.set_gauge(gauge);
        metric.set_counter(counter);
    }
}

impl Sample for Distribution {
    fn fill(self, metric: &mut Metric) {
        let bucket = |power: u32| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(f64::from(1 << power) / 1e6);
            bucket.set_cumulative_count(self.count_below(1 << power));
            bucket
        };
        let mut histogram = Histogram::default();
        histogram.set_bucket(BUCKETS.map(bucket).collect());
        histogram.set_sample_count(self.count());
        histogram.set_sample_sum(self.total.as_secs_f64());
        metric.set_histogram(histogram);
    }
}

fn family(name: &str, help: &str, metrics: impl IntoIterator<Item = Metric>) -> Option<MetricFamily> {
    let mut family = MetricFamily::default();
    family.set_name(format!("memoryd_{name}"));
    family.set_help(help.into());
    family.set_field_type(match name {
        _ if name.ends_with("_total") => MetricType::COUNTER,
        _ if name.ends_with("_duration_seconds") => MetricType::HISTOGRAM,
        _ => MetricType::GAUGE,
    });
    family.set_metric(Some(Vec::from_iter(metrics)).filter(|metrics| !metrics.is_empty())?);
    Some(family)
}

fn render(engine: &Engine, stats: &Figures) -> Result<String> {
    let Figures { ram, cache, tasks, .. } = stats;
    let alerts_of = |kind| stats.alerts.iter().flatten().filter(|alert| alert.kind == kind).count() as u64;
    let alerts = AlertKind::ALL.iter().map(|&kind| labelled(("kind", kind.as_str()), alerts_of(kind)));
    let by_tier = stats.tiers.each().map(|(tier, count)| labelled(("tier", tier.as_str()), count));
    let by_kind = stats.kinds.each().map(|(kind, count)| labelled(("kind", kind.as_str()), count));
    let durations = engine.distributions().into_iter().map(|(op, times)| labelled(("op", op), times));
    let failures = tasks.iter().map(|task| labelled(("task", &task.name), task.failures));
    let connections = stats.agents.iter().map(|agent| agent.connections).sum::<u64>();
    let last_backup = stats.last_backup.map(|at| sample(at as u64 / 1000));
    let families = [
        family("memories", "Memories, by tier.", by_tier),
        family("memories_by_kind", "Memories, by kind.", by_kind),
        family("users", "Users who have memories.", [sample(stats.users)]),
        family("embedding_backlog", "Texts that wait to be embedded.", [sample(stats.unembedded)]),
        family(
            "stored_bytes",
            "The size of the encrypted memories, without their vectors.",
            [sample(stats.stored_bytes)],
        ),
        family("compression_saved_bytes", "Bytes saved by compression.", [sample(stats.saved_bytes)]),
        family("disk_bytes", "The disk space that the backends use.", stats.disk_bytes.map(sample)),
        family("ram_resident_bytes", "RAM in use.", [sample(ram.resident_mb << 20)]),
        family("ram_limit_bytes", "The limit on RAM.", [sample(ram.limit_mb << 20)]),
        family("cache_bytes", "RAM that the cache holds.", [sample(ram.cached_bytes)]),
        family("cache_hits_total", "Memories read from the cache.", [sample(cache.hits)]),
        family("cache_misses_total", "Memories read from a backend.", [sample(cache.misses)]),
        family("connections", "Clients that are connected.", [sample(connections)]),
        family("request_duration_seconds", "The time to answer, by operation.", durations),
        family("task_failures_total", "Failed runs, by background task.", failures),
        family("last_backup_timestamp_seconds", "When the last complete backup started.", last_backup),
        family("alerts", "Active alerts, by kind.", alerts),
    ];
    Ok(TextEncoder::new().encode_to_string(&Vec::from_iter(families.into_iter().flatten()))?)
}

pub async fn answer(engine: Engine, request: Request) -> Response {
    if (request.method(), request.uri().path()) != (&Method::GET, "/metrics") {
        return refuse(StatusCode::NOT_FOUND, "There is only GET /metrics.");
    }
    let stats = engine.stats(&UserId::default(), Stats { all_users: Some(true) }).await;
    match stats.map_err(Into::into).and_then(|stats| render(&engine, &stats)) {
        Ok(text) => respond(StatusCode::OK, TEXT_FORMAT, text),
        Err(error) => refuse(StatusCode::SERVICE_UNAVAILABLE, &error.to_string()),
    }
}
