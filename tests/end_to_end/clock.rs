//! A clock that is wrong for a while costs no memory, and changes no session's order.

use crate::support::*;

const YEAR: i64 = 365 * DAY;

fn say(wire: &mut Wire, text: &str) {
    wire.put(json!({"session": "s", "text": text}));
}

#[test]
fn a_ttl_frees_nothing_while_the_clock_is_a_year_ahead() {
    let (mut home, mut wire) = start_with_clock();
    wire.put(json!({"session": "s", "text": "for two weeks", "ttl_ms": 14 * DAY}));
    for restarts in [false, true] {
        home.set_clock(START + YEAR);
        if restarts {
            wire = home.crash_and_restart();
        }
        assert_eq!(wire.ok("maintain", json!({}))["expired"], 0);
        wire.ok("session.prune", json!({"session": "s", "keep_last": 5}));
        assert_eq!(wire.count(json!({})), 0);
        home.set_clock(START + 3000);
        assert_eq!(wire.listed(json!({}), "text"), ["for two weeks"]);
    }
}

#[test]
fn a_ttl_frees_its_memory_once_the_new_time_has_lasted_a_week() {
    let (home, mut wire) = start_with_clock();
    wire.put(json!({"text": "for two weeks", "ttl_ms": 14 * DAY}));
    for (now, hidden) in [(START + YEAR, 1), (START + YEAR + 7 * DAY - 1, 1), (START + YEAR + 7 * DAY, 0)] {
        home.set_clock(now);
        wire.ok("maintain", json!({}));
        assert_eq!(wire.ok("info", json!({}))["expired"], hidden);
    }
}

#[test]
fn a_reminder_that_a_wrong_clock_announced_is_announced_again_when_it_is_due() {
    let (home, mut wire) = start_with_clock();
    let mut watcher = home.connect("default");
    watcher.ok("watch", json!({"events": ["due"]}));
    let id = wire.put(json!({"text": "call back", "due_at": START + 10 * DAY}));
    for now in [START + YEAR, START + 10 * DAY] {
        home.set_clock(now);
        assert_eq!(watcher.receive().unwrap()["event"]["id"], id);
        home.set_clock(START + 3000);
        wire.ok("maintain", json!({}));
    }
}

#[test]
fn a_turn_from_the_wrong_year_is_dated_anew_by_the_next_turn() {
    let (mut home, mut wire) = start_with_clock();
    say(&mut wire, "first");
    home.set_clock(START + YEAR);
    say(&mut wire, "second");
    say(&mut wire, "third");
    home.set_clock(START + 3000);
    let mut wire = home.crash_and_restart();
    say(&mut wire, "fourth");
    assert_eq!(wire.listed(json!({}), "text"), ["first", "second", "third", "fourth"]);
    assert_eq!(wire.listed(json!({}), "observed_at"), [START, START + 3000, START + 3000, START + 3000]);
}

#[test]
fn turns_keep_their_order_and_their_dates_when_the_clock_falls_behind() {
    for behind in [1000, HOUR, YEAR] {
        let (home, mut wire) = start_with_clock();
        say(&mut wire, "first");
        home.set_clock(START - behind);
        say(&mut wire, "second");
        wire.ok("session.prune", json!({"session": "s", "keep_last": 1}));
        say(&mut wire, "third");
        home.set_clock(START + 1);
        say(&mut wire, "fourth");
        assert_eq!(wire.listed(json!({}), "text"), ["second", "third", "fourth"]);
        assert_eq!(wire.listed(json!({}), "observed_at"), [START, START, START + 1]);
    }
}

#[test]
fn a_date_that_the_caller_gave_is_kept() {
    let (home, mut wire) = start_with_clock();
    wire.put(json!({"session": "s", "text": "planned", "observed_at": START + YEAR}));
    home.set_clock(START - 1000);
    say(&mut wire, "now");
    assert_eq!(wire.listed(json!({}), "observed_at"), [START - 1000, START + YEAR]);
}
