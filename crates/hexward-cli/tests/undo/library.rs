//! Undo in a program that embeds hexward.

use hexward::sandbox::RunOptions;
use hexward::undo::{ChangeKind, Target};
use hexward::{Answer, Guard, Places, ToolCall};
use hexward_testkit::wait_until;
use hexward_undo::{Call, Intent, Ticket};

use crate::fixture::Project;

/// A person says yes to every ask.
pub fn guard(project: &Project) -> Guard {
    let places = Places::new(&project.work, project.env.clone()).unwrap();
    Guard::builder().places(places).asker(|_| Answer::Once).open().unwrap()
}

#[test]
fn the_file_tools_save_first() {
    let project = Project::with("echo one >a; echo one >b");
    let (before, guard) = (project.tree(), guard(&project));
    guard.write(project.path("a"), "two").unwrap();
    guard.edit(project.path("b"), "one", "three").unwrap();
    guard.write(project.path("new/deep/c"), "four").unwrap();
    let changes = guard.changes().unwrap();
    let kinds: Vec<Vec<_>> =
        changes.iter().map(|call| call.files().iter().map(|file| file.change).collect()).collect();
    assert_eq!(kinds, [vec![ChangeKind::Created; 3], vec![ChangeKind::Modified], vec![ChangeKind::Modified]]);
    let outcome = guard.undo(Target::Session(guard.session().id().to_string())).unwrap();
    assert_eq!((outcome.done, outcome.conflicts.len()), (5, 0));
    project.assert_tree(&before, "the file tools");
}

#[test]
fn a_file_tool_keeps_hard_links_whole_unless_a_name_may_not_be_written() {
    let project = Project::with(
        "echo one >a; ln a b; echo one >../outside; ln ../outside c; mkdir .claude; echo one >.claude/x; ln .claude/x d",
    );
    let (before, guard) = (project.tree(), guard(&project));
    guard.write(project.path("a"), "2\n").unwrap();
    assert_eq!(project.read("b"), "2\n");
    guard.undo(Target::Latest).unwrap();
    project.assert_tree(&before, "both names");
    ["c", "d"].iter().for_each(|name| guard.write(project.path(name), "2\n").unwrap());
    assert_eq!(project.sh("cat c d ../outside .claude/x | xargs"), "2 2 one one");
}

#[test]
fn what_background_jobs_change_is_listed_while_they_run() {
    let project = Project::with("echo one >a; echo one >b; echo one >held");
    project.write("job.sh", "exec 3<>held; rm a; (until [ -e ../project/go ]; do sleep 0.02; done; echo two >&3; rm b go; sleep 600) >/dev/null 2>&1 &");
    let (before, guard) = (project.tree(), guard(&project));
    let permit = guard.authorize(&ToolCall::bash("bash job.sh"), guard.session()).unwrap();
    let options = RunOptions::new().keep_background(std::process::id());
    assert!(guard.sandbox().unwrap().wrap_execution(permit, options).unwrap().wait().unwrap().success());
    assert_eq!(project.listed(), ["deleted a"]);
    project.write("go", "");
    wait_until("the job's changes are listed", || project.listed().contains(&"deleted b".into()));
    assert_eq!(project.calls()[0]["in_background"], true);
    assert!(guard.undo(Target::Latest).unwrap().conflicts.is_empty());
    guard.end_session().unwrap();
    project.sh("rm go");
    project.assert_tree(&before, "the command and its job");
}

#[test]
fn a_recording_is_finished_by_another_process() {
    let project = Project::with("echo one >a");
    let (before, guard) = (project.tree(), guard(&project));
    let store = guard.undo_store().unwrap();
    let ticket = Ticket { agent: "", call: "1".into() };
    let mut first = store.record(Call::new("s", "a tool", &project.work));
    first.before(Intent::Write(&project.path("a"))).unwrap();
    first.park(&ticket).unwrap();
    assert!(project.calls().is_empty());
    project.sh("echo two >a");
    assert_eq!(store.finish_parked("s", &ticket).unwrap().unwrap().summary().modified, 1);
    project.undo(&["--session", "s"]).ok();
    project.assert_tree(&before, "the recording");
}
