//! The private copy, for calls that announce nothing. The test makes their changes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use hexward_testkit::wait_until;
use hexward_undo::{Baseline, Call, Config, Filter, Intent, Record, Recording, Store};

use crate::fixture::{Project, STORE};

const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55";

struct Running(Recording, Baseline);

fn store(project: &Project) -> Store {
    Store::at(project.path(STORE), Config::default())
}

fn start(project: &Project, command: &str) -> Running {
    let mut recording = store(project).record(Call::new("s", command, &project.work));
    let baseline = recording.baseline(&project.work, &[]).unwrap().unwrap();
    Running(recording, baseline)
}

fn end(Running(mut recording, mut baseline): Running) -> Vec<String> {
    recording.compare(&mut baseline, false).unwrap();
    baseline.release();
    recording.finish().unwrap().iter().flat_map(lines).collect()
}

fn lines(record: &Record) -> Vec<String> {
    let top = &record.summary().call.project;
    let files = record.files().into_iter();
    files
        .map(|file| format!("{} {}", file.change.as_str(), file.path.strip_prefix(top).unwrap().display()))
        .collect()
}

fn run(project: &Project, script: &str) -> Vec<String> {
    let running = start(project, script);
    project.sh(script);
    end(running)
}

/// Their inodes, which are kept from being used again.
fn copies(project: &Project) -> Vec<(u64, fs::File)> {
    let found = project.sh(&project.fill(&format!("find {STORE}/copies -path '*/files/*'")));
    found.lines().map(|copy| (fs::metadata(copy).unwrap().ino(), fs::File::open(copy).unwrap())).collect()
}

#[test]
fn every_kind_of_change_is_taken_back() {
    let project = Project::with(
        "mkdir -p src/deep empty; for f in a b c src/deep/d; do seq 50 >$f; done; ln a twin; ln -s b link; mkfifo pipe",
    );
    for script in [
        "rm -rf .git src empty link pipe",
        "echo x >>a; chmod 600 b; chmod 700 src; ln -sf c link",
        "touch -r b stamp; printf 9 | dd of=b conv=notrunc status=none; touch -r stamp b",
        "rm c; mkdir c; echo x >c/inner; rm -r src; echo x >src",
        "mv src lib; echo x >lib/pyvenv.cfg",
        "mkdir -p venv/lib; echo x >venv/pyvenv.cfg; echo x >venv/lib/y",
        "echo x >src/deep/d; chmod 0 src/deep/d src/deep",
    ] {
        let before = project.tree();
        assert!(!run(&project, script).is_empty(), "{script}");
        let said = project.undo(&[]).ok();
        project.assert_tree(&before, &format!("{script}\n{said}"));
    }
}

#[test]
fn only_what_has_changed_is_copied_again_and_rebuildable_folders_never() {
    let project = Project::with(&format!(
        "rm -rf .git; echo 1 >a; echo 2 >b; mkdir -p target/deep; echo '{TAG}' >target/CACHEDIR.TAG; echo 3 >target/deep/c"
    ));
    assert_eq!(run(&project, "true"), [""; 0]);
    let first = copies(&project);
    assert_eq!(first.len(), 2);
    assert_eq!(
        run(&project, "echo 4 >a; sleep 0.05; echo 5 >target/deep/c"),
        ["modified a", "rebuildable target"]
    );
    assert_eq!(run(&project, "true"), [""; 0]);
    let second = copies(&project);
    let kept = second.iter().filter(|(copy, _)| first.iter().any(|(earlier, _)| earlier == copy));
    assert_eq!((second.len(), kept.count()), (2, 1));
}

#[test]
fn a_sign_that_a_call_has_planted_does_not_count() {
    let project = Project::with("mkdir src; echo one >src/a");
    run(&project, &format!("echo '{TAG}' >src/CACHEDIR.TAG"));
    assert_eq!(run(&project, "rm src/a"), ["deleted src/a"]);
    project.undo(&[]).ok();
    assert_eq!(project.read("src/a"), "one\n");
}

#[test]
fn calls_that_overlap_record_each_change_once() {
    let project = Project::with("echo one >a; echo one >b; echo one >c");
    let before = project.tree();
    let long = start(&project, "long");
    project.sh("rm a");
    assert_eq!(run(&project, "echo two >b"), ["modified b"]);
    let mut announced = store(&project).record(Call::new("s", "Write c", &project.work));
    announced.before(Intent::Write(&project.path("c"))).unwrap();
    project.write("c", "two");
    announced.finish().unwrap();
    project.sh("echo three >b");
    assert_eq!(end(long), ["deleted a", "modified b"]);
    project.undo(&["--session", "s"]).ok();
    project.assert_tree(&before, "the session");
}

#[test]
fn a_listing_finishes_a_call_whose_process_has_gone() {
    let project = Project::with("echo one >a; echo one >b");
    let before = project.tree();
    let killed = start(&project, "killed");
    project.sh("rm a; echo two >b; echo new >c");
    drop(killed);
    wait_until("its lock is free", || !project.calls().is_empty());
    assert_eq!(project.listed(), ["deleted a", "modified b", "created c"]);
    assert_eq!(store(&project).records(&Filter::default()).unwrap().count(), 1);
    project.undo(&[]).ok();
    project.assert_tree(&before, "the killed call");
}

#[test]
fn an_edit_long_after_a_kill_is_kept() {
    let project = Project::with("echo one >a; echo one >b");
    drop(start(&project, "killed"));
    project.sh(&project
        .fill(&format!("rm a; touch -d '1 minute ago' {STORE}/copies/*/calls/*; echo mine | tee b c")));
    assert_eq!(project.undo(&[]).status, 1);
    assert_eq!(project.sh("cat a b c | xargs"), "one mine mine");
}

#[test]
fn an_edit_beside_a_background_job_is_kept() {
    let project = Project::with("echo one >a; echo one >b");
    let Running(mut recording, mut baseline) = start(&project, "serve &");
    recording.compare(&mut baseline, true).unwrap();
    project.sh("rm a; echo mine | tee b c");
    assert_eq!(run(&project, "true"), [""; 0]);
    assert_eq!(end(Running(recording, baseline)), ["deleted a", "modified b"]);
    assert_eq!(project.undo(&[]).status, 1);
    assert_eq!(project.sh("cat a b c | xargs"), "one mine mine");
}

#[test]
fn copies_count_towards_the_store_and_go_when_old_and_unused() {
    let project = Project::with("head -c 2000000 /dev/urandom >large");
    let running = start(&project, "true");
    assert!(store(&project).usage().unwrap().copies > 2_000_000);
    let forgetful = Store::at(project.path(STORE), Config { retention: Duration::ZERO, ..Config::default() });
    forgetful.prune().unwrap();
    assert!(store(&project).usage().unwrap().copies > 2_000_000);
    end(running);
    wait_until("the copy has gone", || forgetful.prune().is_ok() && forgetful.usage().unwrap().copies == 0);
}

#[test]
fn a_command_that_a_person_lets_out_of_the_sandbox_is_taken_back_too() {
    let project = Project::with("echo one >a");
    project.user_settings(&serde_json::json!({"sandbox": {"excludedCommands": ["rm"]}}));
    let guard = crate::library::guard(&project);
    let permit = guard.authorize(&hexward::ToolCall::bash("rm a"), guard.session()).unwrap();
    let options = hexward::sandbox::RunOptions::new();
    assert!(guard.sandbox().unwrap().wrap_execution(permit, options).unwrap().wait().unwrap().success());
    assert!(project.records().iter().any(|record| record["context"]["backend"] == "outside"));
    assert_eq!(project.listed(), ["deleted a"]);
    project.undo(&[]).ok();
    assert_eq!(project.read("a"), "one\n");
}
