//! The broker's calls give what the kernel's own would: results, errors and trees.

use std::process::Command;

use hexward_testkit::Ran;

use crate::fixture::{Project, assert_wall};

/// Runs a script as a user whom modes bind. For root that is a user in a namespace of its own.
pub fn as_ordinary_user(project: &Project, command: &Command) -> Ran {
    let mut outer = project.command("env");
    if rustix::process::geteuid().is_root() {
        outer.args(["unshare", "--map-user=1000", "--map-group=1000"]);
    }
    Ran::of(outer.arg(command.get_program()).args(command.get_args()), "")
}

/// `FILE_CALL_SEEDS="FIRST COUNT"` tries other sequences.
#[test]
fn random_file_calls_end_alike_inside_and_outside() {
    let seeds = std::env::var("FILE_CALL_SEEDS").unwrap_or_else(|_| "0 100".into());
    let [outside, inside] = [false, true].map(|is_confined| {
        let project = Project::new();
        project.write("file_calls.py", include_str!("file_calls.py"));
        project.sh(&format!(
            "python3 -c 'import os, sys
first, count = map(int, sys.argv[1:])
for top in (f\"{{seed}}/1/2/3\" for seed in range(first, first + count)):
    os.makedirs(top + \"/d\")
    for name in \"ab\": open(top + \"/\" + name, \"w\").write(name)
    os.link(top + \"/a\", top + \"/d/a\")' {seeds}"
        ));
        let script = format!("python3 file_calls.py {seeds} >calls");
        let mut plain = project.command("bash");
        plain.args(["-c", &script]);
        let ran = as_ordinary_user(
            &project,
            &if is_confined { project.confined_with(&[], &script) } else { plain },
        );
        assert_eq!((ran.status, ran.stderr.as_str()), (0, ""));
        project.read("calls")
    });
    assert!(outside.matches("= 0\n").count() > outside.lines().count() / 20, "too few calls succeed");
    let mut differences: Vec<_> =
        outside.lines().zip(inside.lines()).filter(|(one, other)| one != other).collect();
    // What follows a seed's first difference says nothing new.
    differences.dedup_by_key(|(line, _)| line.split(' ').next());
    differences.truncate(12);
    assert!(outside == inside, "outside and inside: {differences:#?}");
}

#[test]
fn a_file_stays_one_unless_a_name_of_it_may_not_be_written() {
    let project = Project::new();
    project.sh("mkdir deep; echo one >a; ln a deep/b");
    assert_eq!(project.works("mv deep moved; echo two >>a; chmod +x a; tail -1 moved/b"), "two");
    assert!(project.holds("test a -ef moved/b"));
    let shared = "echo one >~/store; ln ~/store a; ln a b";
    assert_wall(shared, "echo two >>a", "grep -q two ~/store", "was a hard link");
    assert_wall(shared, "ln a c; rm b; echo two >c", "grep -q two ~/store", "was a hard link");
    assert_wall(shared, "chmod +x a", "test -x ~/store", "was a hard link");
    assert_wall(shared, "exec 3<a; rm a b; echo two >/dev/fd/3", "grep -q two ~/store", "Permission denied");
}

#[test]
fn a_removed_file_or_folder_is_still_reached_by_its_descriptor() {
    let project = Project::new();
    let script = "exec 3>scratch; rm scratch; echo kept >/proc/$$/fd/3; cat /dev/fd/3
        mkdir build; cd build; rmdir ../build; mkdir ../build; cd ../build; rmdir ../build";
    assert_eq!(project.works(script), "kept");
    assert_eq!(project.sh("git status --short"), "");
}

#[test]
fn threads_that_make_the_same_folders_never_meet_a_refusal() {
    let script = r#"python3 -c '
import os
from concurrent.futures import ThreadPoolExecutor
def make(path):
    try: os.mkdir(path)
    except FileExistsError: pass
    except FileNotFoundError: make(os.path.dirname(path)); make(path)
list(ThreadPoolExecutor(8).map(make, (f"out/{n // 8}/a/b/c" for n in range(800))))'; ls out | wc -l"#;
    assert_eq!(Project::new().works(script), "100");
}

#[test]
fn opening_a_pipe_waits_for_a_reader_or_a_signal() {
    let script = r#"mkfifo p; echo through >p & cat p; python3 -c '
import signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
try: signal.setitimer(signal.ITIMER_REAL, 0.1); open("p", "w")
except KeyboardInterrupt: print("interrupted")'"#;
    assert_eq!(Project::new().works(script), "through\ninterrupted");
}
