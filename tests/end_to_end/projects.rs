//! A project is its repository, wherever that is.

use crate::support::*;

/// The shell's id keeps two first commits of one second apart.
const NEW: &str = "new() { git init -q $1; git -C $1 commit -q --allow-empty -m \"Start $1 $$\"; };";

/// Returns what an agent that starts in `folder` is told.
fn briefing(station: &Workstation, folder: &str) -> String {
    let mut server = station.program(binary(), BARE);
    McpHost::start(server.arg("mcp").current_dir(station.home.join(folder)))
        .call("context", json!({}))
        .unwrap()
}

#[track_caller]
fn assert_shares(station: &Workstation, same: &[&str], other: &[&str]) {
    for folder in same.iter().chain(other) {
        assert_eq!(briefing(station, folder).contains("Builds use make"), same.contains(folder), "{folder}");
    }
}

fn with_a_fact(before: &str) -> Workstation {
    let station = Workstation::new();
    station.shell(&format!("{NEW} {before}; memoryd remember --project ./shop 'Builds use make'"));
    station
}

#[test]
fn it_survives_a_move_a_work_tree_and_a_local_clone() {
    let station = with_a_fact("new shop");
    station.shell(&format!(
        "{NEW} git clone -q shop early; mv shop webshop; new shop; mkdir webshop/src; git -C webshop worktree add -q ../tree
         git clone -q webshop late; git clone -q late later"
    ));
    assert_shares(&station, &["later", "early", "webshop/src", "tree", "late"], &["shop"]);
    assert_eq!(each(&station.json(&["project", "list"])["projects"], "name"), ["shop", "shop-2"]);
}

#[test]
fn clones_by_any_url_are_one_project_and_keep_no_password() {
    let station =
        with_a_fact("new shop; git -C shop remote add origin https://me:hunter22@Example.com/acme/shop.git");
    station.shell(&format!(
        "{NEW} for name in ssh scp other; do new $name; done
         git -C ssh remote add origin ssh://git@example.com:22/acme/shop/
         git -C scp remote add github git@example.com:acme/shop.git
         git -C other remote add origin git@example.com:rival/shop.git"
    ));
    assert_shares(&station, &["ssh", "scp"], &["other"]);
    let without_git = format!("PATH=/missing {} list --project ./ssh", binary());
    assert!(station.shell(&without_git).contains("Builds use make"));
    assert!(!station.run(BARE, &["project", "list", "--json"]).contains("hunter22"));
}

#[test]
fn repositories_from_one_template_stay_apart() {
    let station = with_a_fact(
        "new template; for name in shop blog bare; do git clone -q template $name; done
         git -C shop remote set-url origin git@example.com:acme/shop.git",
    );
    station.shell(
        "git -C blog remote set-url origin git@example.com:acme/blog.git; git -C bare remote remove origin",
    );
    assert_shares(&station, &["shop"], &["blog", "bare", "template"]);
}

#[test]
fn a_first_commit_and_a_first_remote_change_nothing() {
    let station = with_a_fact("mkdir shop");
    for step in [
        "git init -q",
        "git commit -q --allow-empty -m Start",
        "git remote add origin git@example.com:acme/store",
    ] {
        station.shell(&format!("cd shop; {step}"));
        assert_shares(&station, &["shop"], &[]);
    }
}

#[test]
fn memories_under_a_path_are_found_also_after_a_move() {
    let station = Workstation::new();
    station.shell(&format!(
        "{NEW} new shop; memoryd remember --collection \"project:$(pwd -P)/shop\" 'Builds use make'"
    ));
    assert_shares(&station, &["shop"], &[]);
    station.shell(&format!("{NEW} mv shop webshop; new shop"));
    assert_shares(&station, &["webshop"], &["shop"]);
}

#[test]
fn projects_are_renamed_merged_and_forgotten() {
    let station = with_a_fact("new shop; new blog; memoryd remember 'Builds are quiet'");
    station.shell(
        "memoryd remember --project ./blog --key tool 'Builds use hugo'; memoryd remember --project notes 'Builds are slow'
         memoryd project rename shop store; memoryd project merge blog store
         memoryd remember --project store --key tool 'Builds use zola'",
    );
    assert_shares(&station, &["shop", "blog"], &[]);
    assert_eq!(station.listed("text", &["--project", "store"]), ["Builds use make", "Builds use zola"]);
    let hits = station.run(BARE, &["recall", "builds", "--project", "store"]);
    assert!(
        hits.matches("project:store").count() == 2 && hits.contains("quiet") && !hits.contains("slow"),
        "{hits}"
    );

    for (arguments, cause) in [
        (&["project", "rename", "notes", "blog"][..], "has or had that name"),
        (&["project", "merge", "shop", "store"], "the same project"),
        (&["project", "forget", "store"], "--yes"),
        (&["forget", "--yes", "--project", "typo"], "no project \"typo\""),
        (&["remember", "x", "--project", "./missing"], "neither a folder"),
    ] {
        let output = station.program(binary(), BARE).args(arguments).output().unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
    station.run(BARE, &["project", "forget", "store", "--yes"]);
    assert_eq!(station.listed("text", &[]), ["Builds are quiet", "Builds are slow"]);
    assert_eq!(each(&station.json(&["project", "list"])["projects"], "name"), ["notes"]);
}

#[test]
fn a_backup_brings_its_projects() {
    let station = with_a_fact("new shop");
    station.shell("memoryd project rename shop store; memoryd backup saved; mv shop webshop; memoryd stop");
    station.shell("find . -type d -name data -prune -exec rm -r {} +; memoryd restore saved");
    assert!(briefing(&station, "webshop").contains("project store) Builds use make"));
}
