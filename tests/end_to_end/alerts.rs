//! Each alert fires once, shows everywhere, and clears.

use std::fs;

use crate::support::*;

/// This command logs each call. No shell may interpret the message as a command.
const COMMAND: &str = r#"alerts.command = 'echo "$MEMORYD_ALERT $MEMORYD_ALERT_STATE $MEMORYD_ALERT_MESSAGE" >> "$MEMORYD_HOME/told"'"#;

struct Rig {
    home: Home,
    wire: Wire,
    watcher: Wire,
    now: i64,
}

impl Rig {
    fn start(mut home: Home, config: &str) -> Self {
        home = home.with_clock();
        home.write("config.toml", format!("{COMMAND}\n{config}"));
        let (wire, mut watcher) = (home.serve(), home.connect("default"));
        watcher.ok("watch", json!({"events": ["alert"]}));
        Self { home, wire, watcher, now: START }
    }

    fn configure(&self, config: &str) {
        fs::rename(self.home.write("draft", format!("{COMMAND}\n{config}")), self.home.path("config.toml"))
            .unwrap();
    }

    /// Advances the clock until the command has run `times` times.
    fn wait_for_calls(&mut self, times: usize) -> Vec<String> {
        let mut lines = Vec::new();
        eventually("the command is run", || {
            self.now += 2000;
            self.home.set_clock(self.now);
            lines = fs::read_to_string(self.home.path("told"))
                .unwrap_or_default()
                .lines()
                .map(Into::into)
                .collect();
            lines.len() >= times
        });
        lines
    }

    #[track_caller]
    fn fires_and_clears(mut self, kind: &str, said: &str, mend: impl FnOnce(&mut Self)) {
        self.wait_for_calls(1);
        let raised = self.watcher.receive().unwrap()["event"]["alert"].clone();
        assert_eq!(json!([raised["kind"], raised["state"]]), json!([kind, "raised"]));
        assert!(raised["message"].as_str().unwrap().contains(said), "{raised}");
        assert_eq!(self.wire.ok("stats", json!({"all_users": true}))["alerts"], json!([raised]));
        assert!(self.home.run(&["status"]).contains(&format!("{kind} since")));
        assert!(!self.home.command(&["doctor"]).output().unwrap().status.success());

        mend(&mut self);
        let message = raised["message"].as_str().unwrap();
        assert_eq!(
            self.wait_for_calls(2),
            ["raised", "cleared"].map(|state| format!("{kind} {state} {message}"))
        );
        assert_eq!(
            self.watcher.receive().unwrap()["event"]["alert"],
            with(&raised, json!({"state": "cleared"}))
        );
        assert_eq!(self.wire.ok("stats", json!({"all_users": true}))["alerts"], json!([]));
        let log = self.home.log();
        assert_eq!(["alert raised", "alert cleared"].map(|line| log.matches(line).count()), [1, 1], "{log}");
    }
}

#[test]
fn ram_pressure() {
    let rig = Rig::start(Home::offline(), "memory_limit_mb = 32\ngc_threshold = 0.1");
    rig.fires_and_clears("ram_pressure", "down to 3 MB", |rig| rig.configure(""));
}

#[test]
fn low_disk_space_which_a_later_admins_watch_is_told_of_too() {
    let rig = Rig::start(Home::offline(), "alerts.min_free_mb = 1_000_000_000");
    rig.fires_and_clears("low_disk", "MB free", |rig| {
        let (mut admin, mut user) = (rig.home.connect("default"), rig.home.connect("default"));
        admin.ok("watch", json!({"all_users": true}));
        user.ok("watch", json!({}));
        rig.wire.put(json!({"value": 1}));
        assert_eq!(
            [admin, user].map(|mut it| it.receive().unwrap()["event"]["type"].clone()),
            ["alert", "put"]
        );
        rig.configure("");
    });
}

#[test]
fn a_growing_backlog() {
    let mut rig = Rig::start(Home::offline(), "alerts.backlog = 3");
    let ids = rig.wire.put_all((0..3).map(|n| json!({"text": format!("text {n}")})));
    rig.fires_and_clears("backlog", "3 texts", |rig| drop(rig.wire.ok("delete", json!({"id": ids[0]}))));
}

#[test]
#[cfg(target_os = "linux")]
fn a_failing_task() {
    let mut rig = Rig::start(crate::faults::power::shimmed(Home::offline()), "compression.level = 0");
    rig.wire.put(json!({"value": "the same words again ".repeat(10_000)}));
    let fails_syncs = rig.home.write("shadow/fail", "");
    rig.configure("");
    rig.fires_and_clears("task_failing", "the compression task failed", |_| {
        fs::remove_file(fails_syncs).unwrap()
    });
}

#[test]
fn a_failed_backup() {
    let home = Home::offline();
    home.write("$(exit 1)", "a file, where a folder should be");
    let rig = Rig::start(home, "backup.to = '$(exit 1)/shelf'");
    rig.fires_and_clears("backup_failed", "$(exit 1)", |rig| {
        fs::remove_file(rig.home.path("$(exit 1)")).unwrap()
    });
}

#[test]
fn a_lost_key_file() {
    let rig = Rig::start(Home::offline(), "");
    fs::remove_file(rig.home.path("key")).unwrap();
    rig.fires_and_clears("key_missing", "is missing", |rig| drop(rig.home.run(&["key", "rotate"])));
}

#[test]
#[ignore = "needs Redis"]
fn an_unreachable_backend_with_redis() {
    let mut server = Database::started("redis", &[]);
    let rig = Rig::start(Home::offline().on(&server.url), "");
    server.crash();
    rig.fires_and_clears("backend_unreachable", "redis://", |rig| {
        assert!(!rig.home.log().contains(PASSWORD));
        server.start();
    });
}

#[test]
fn a_command_that_fails_is_logged() {
    let (home, _wire) = start_with_config("[alerts]\ncommand = 'exit 3'\nmin_free_mb = 1_000_000_000");
    eventually("it is logged", || {
        home.log().contains("`alerts.command` failed: it ended with exit status: 3")
    });
}
