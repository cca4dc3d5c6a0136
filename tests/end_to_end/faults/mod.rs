//! Crashes, disk faults and overload. `scripts/soak` runs the same tests for longer.

#[cfg(target_os = "linux")]
mod bulk;
mod crowds;
mod damage;
#[cfg(target_os = "linux")]
mod disk;
#[cfg(target_os = "linux")]
mod durable;
mod kills;
#[cfg(target_os = "linux")]
pub mod power;
#[cfg(target_os = "linux")]
mod upgrade;

use crate::support::*;

/// `MEMORYD_SOAK` is the percentage of the long form to run.
fn rounds(quick: u64, long: u64) -> u64 {
    std::env::var("MEMORYD_SOAK")
        .map_or(quick, |percent| quick.max(long * percent.parse::<u64>().unwrap() / 100))
}

#[test]
fn the_clock_jumps_a_year_ahead_and_back() {
    let (mut home, mut wire) = start_with_config("[retention]\nsession = '7d'\nuser = '30d'");
    let mut ids = Vec::new();
    for round in 0..rounds(3, 200) as i64 {
        for now in [START + round, START + 365 * DAY, START + round + 1] {
            home.set_clock(now);
            if (round + now) % 3 == 0 {
                wire = home.crash_and_restart();
            }
            ids.extend(wire.put_all([json!({"session": "s", "text": "turn"}), json!({"value": ids.len()})]));
            assert_eq!(wire.ok("maintain", json!({}))["past_retention"], 0);
        }
        assert_eq!(wire.count(json!({})), ids.len() as u64);
    }
    assert!(ids.is_sorted_by(|a, b| a.as_str() < b.as_str()));
    println!("clock: {} jumps, {} memories kept", 2 * ids.len() / 6, ids.len());
}
