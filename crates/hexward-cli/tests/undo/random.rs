//! Random changes, taken back: alone, in sessions, side by side, and with kills in between.
//!
//! `UNDO_SEEDS="FIRST COUNT"` tries other sequences.

use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::process::Stdio;

use hexward_testkit::{Ran, wait_until};

use crate::fixture::{HEXWARD, Project, STORE};

fn seeds(count: u64) -> Range<u64> {
    let given = std::env::var("UNDO_SEEDS").ok();
    let given = given.as_deref().and_then(|given| given.split_once(' '));
    given.map_or(0..count, |(first, count)| {
        let first: u64 = first.parse().unwrap();
        first..first + count.parse::<u64>().unwrap()
    })
}

/// The folders `one` and `two` are filled at random.
fn filled(seed: u64) -> Project {
    let project = Project::new();
    project.write("changes.py", include_str!("random_changes.py"));
    project.sh(&format!(
        "rm -r .git; for d in one two; do mkdir $d; (cd $d; python3 ../changes.py $d-{seed} 150); done"
    ));
    project
}

fn changing(folder: &str, seed: impl std::fmt::Display, count: usize) -> String {
    format!("cd {folder}; exec python3 ../changes.py {seed} {count}")
}

#[test]
fn random_file_calls_are_taken_back() {
    let (project, seeds) = (Project::new(), seeds(40));
    project.write("file_calls.py", include_str!("../sandbox/file_calls.py"));
    project.sh(&format!(
        "for seed in $(seq {} {}); do top=$seed/1/2/3; mkdir -p $top/d; echo a >$top/a; echo b >$top/b; ln $top/a $top/d/a; done",
        seeds.start,
        seeds.end - 1
    ));
    let before = project.tree();
    project.script(&format!("python3 file_calls.py {} {} >/dev/null", seeds.start, seeds.end - seeds.start));
    let after = project.tree();
    assert!(after.lines().count() > before.lines().count());
    for expected in [&before, &after] {
        project.undo(&[]).ok();
        project.assert_tree(expected, "file calls");
    }
}

#[test]
fn a_session_goes_back_call_by_call_or_at_once() {
    for seed in seeds(6) {
        let project = filled(seed);
        let mut history = Vec::new();
        for round in 0..3 {
            let before = project.tree();
            project.script(&changing("one", format!("{seed}-{round}"), 40));
            history.push((project.latest(), before));
        }
        let last = project.tree();
        project.undo(&["--session", "s"]).ok();
        project.assert_tree(&history[0].1, &format!("seed {seed}, the session"));
        project.undo(&[]).ok();
        project.assert_tree(&last, &format!("seed {seed}, the undo"));
        // An undo has made files anew, and a deleted hard link is not joined to such a one.
        let unlinked = |tree: &str| {
            tree.lines().map(|line| line.split(", './").next().unwrap().to_owned()).collect::<Vec<_>>()
        };
        for (id, before) in history.iter().rev() {
            project.undo(&[id]).ok();
            assert_eq!(unlinked(&project.tree()), unlinked(before), "seed {seed}, one call");
        }
    }
}

#[test]
fn a_kill_of_the_command_loses_nothing() {
    for seed in seeds(8) {
        let project = filled(seed);
        let before = project.tree();
        let mut call =
            project.call(&[], &changing("one", seed, 100_000)).stdout(Stdio::piped()).spawn().unwrap();
        let mut done = BufReader::new(call.stdout.take().unwrap()).lines();
        assert!(done.nth(10 + seed as usize * 37 % 120).is_some());
        call.kill().and_then(|()| call.wait()).unwrap();
        done.for_each(drop);
        project.undo(&[]).ok();
        project.assert_tree(&before, &format!("seed {seed}"));
    }
}

#[test]
fn a_killed_undo_is_finished_by_the_next() {
    let mut interrupted = 0;
    for seed in seeds(8) {
        let project = filled(seed);
        let before = project.tree();
        project.script(&format!("mv two one/moved; {}", changing("one", seed, 200)));
        let id = project.latest();
        for round in 0..2 {
            let mut undo =
                project.as_user(HEXWARD).args(["undo", "--yes", &id]).stdout(Stdio::null()).spawn().unwrap();
            let journals = || std::fs::read_dir(project.path(&format!("{STORE}/open"))).unwrap().flatten();
            let killed: Vec<_> = journals().map(|open| open.path()).collect();
            let written = || {
                let own = journals().filter(|open| !killed.contains(&open.path()));
                own.filter_map(|open| open.path().join("journal").metadata().ok())
                    .map(|file| file.len())
                    .sum::<u64>()
            };
            while written() < 500 + (seed * 2777 + round * 911) % 12_000 && undo.try_wait().unwrap().is_none()
            {
                std::thread::yield_now();
            }
            undo.kill().and_then(|()| undo.wait()).unwrap();
        }
        let is_unfinished = project.calls()[0]["interrupted"] == true;
        interrupted += usize::from(is_unfinished);
        if is_unfinished { project.undo(&[]) } else { project.undo(&[&id]) }.ok();
        // Where the kill falls decides whether all names of a file are joined again, as the manual says.
        let apart = |tree: &str| -> Vec<String> {
            tree.lines().map(|line| line.split(", './").next().unwrap().to_owned()).collect()
        };
        assert_eq!(apart(&project.tree()), apart(&before), "seed {seed}");
    }
    assert!(interrupted > 0, "no kill came in time");
}

#[test]
fn two_sessions_at_once_go_back_apart() {
    for seed in seeds(2) {
        let project = filled(seed);
        let before = project.tree();
        let start = |name: &str| {
            let script = format!(
                "touch {name}/ready; until [ -e one/ready -a -e two/ready ]; do sleep 0.01; done; mkdir {name}/in; mv {name}/[a-h] {name}/in"
            );
            let script =
                format!("{script} || true; cd {name}/in; python3 ../../changes.py {name}-{seed} 300");
            project
                .call(&["--session", name], &script)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap()
        };
        for mut call in [start("one"), start("two")] {
            assert!(call.wait().unwrap().success());
        }
        let (after, part) = (project.tree(), |tree: &str, name: &str| {
            tree.lines()
                .filter(|line| line.starts_with(&format!("('./{name}")))
                .collect::<Vec<_>>()
                .join("\n")
        });
        project.undo(&["--session", "one"]).ok();
        assert_eq!(
            (part(&project.tree(), "one"), part(&project.tree(), "two")),
            (part(&before, "one"), part(&after, "two"))
        );
        project.undo(&["--session", "two"]).ok();
        project.assert_tree(&before, &format!("seed {seed}"));
    }
}

#[test]
fn two_sessions_on_one_file_go_back_in_turn() {
    let project = Project::with("echo one >a");
    let mut first = project
        .call(&["--session", "first"], "echo two >a; until [ -e go ]; do sleep 0.02; done")
        .spawn()
        .unwrap();
    let noted = format!("cat {STORE}/open/*/journal 2>/dev/null | grep -c '\"after\"' || true");
    wait_until("the first has written", || project.sh(&noted) != "0");
    Ran::of(&mut project.call(&["--session", "second"], "echo three >a; touch go"), "").ok();
    assert!(first.wait().unwrap().success());
    assert_eq!((project.undo(&["--session", "first"]).status, project.read("a")), (1, "three\n".into()));
    project.undo(&["--session", "second"]).ok();
    project.undo(&["--session", "first"]).ok();
    assert_eq!(project.read("a"), "one\n");
}
