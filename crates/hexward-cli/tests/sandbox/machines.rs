//! Machines that lack something: user namespaces, or room for the broker.

use hexward_testkit::Ran;

use crate::fixture::{CANARY, HEXWARD, Project};

fn wrapped(project: &Project, lack: &str) -> impl Fn(&[&str]) -> Ran {
    let wrapper = project.compile("../wrapper", &format!("#define {lack}\n{}", include_str!("filtered.c")));
    move |arguments| Ran::of(project.command(&wrapper).arg(HEXWARD).args(arguments), "")
}

#[test]
fn without_user_namespaces_nothing_runs_and_the_message_says_why() {
    let project = Project::new();
    let hexward = wrapped(&project, "NO_NAMESPACES");
    let ran = hexward(&["run", "--mode", "accept_all", "--", "touch", "ran"]);
    assert!(
        ran.status == 125 && ran.stderr.contains("user namespaces") && !project.path("ran").exists(),
        "{ran:#?}"
    );
    let doctor = hexward(&["doctor"]);
    assert!(doctor.status == 1 && doctor.stdout.contains("BROKEN  namespaces"), "{doctor:#?}");
    assert!(project.run(&["doctor"]).stdout.contains("ok      namespaces"));
}

#[test]
fn without_the_broker_mounts_hold_and_new_offenders_are_moved_aside() {
    let project = Project::new();
    project.sh("mkdir -p n/.claude; echo {} >n/.claude/settings.json; ln .claude/skills/a.md twin; git add -A; git commit -qm n");
    let hexward = wrapped(&project, "NO_LISTENER");
    let script = project.veiled(
        "echo a >a; git add -A; git commit -qm a; git init -q sub; cat .env
        echo x >>.claude/settings.json; echo x >>twin; mv .claude parked; mv n m; git config core.fsmonitor x
        echo : >.git/hooks/pre-push; echo {} >.mcp.json; echo {} >.hexward/settings.json
        mkdir -p p/.claude; echo {} | tee p/.claude/settings.json .claude/settings.local.json; echo ../p >.git/commondir",
    );
    let ran = hexward(
        &[&["run", "--mode", "accept_all", "--"], script.each_ref().map(String::as_str).as_slice()].concat(),
    );
    assert!(ran.stderr.contains("broker cannot run") && !ran.stdout.contains(CANARY), "{ran:#?}");
    assert_eq!((ran.status, ran.stderr.matches("`quarantine`").count()), (126, 3), "{ran:#?}");
    assert_eq!(project.sh("git show --format= --name-only; git status --short; git config core.fsmonitor; ls -d .??* .git/hooks/*h; true"), "n/.claude/settings.json\ntwin\n.claude\n.env\n.git\n.gitignore");
    assert!(project.records().iter().any(|record| record["decision"] == "alert"));
    assert!(hexward(&["doctor"]).stdout.contains("weak    broker"));
}

/// A build works, and the walls hold.
#[track_caller]
fn assert_usable(project: &Project, hexward: impl Fn(&[&str]) -> Ran) -> Ran {
    let script = project.veiled("mkdir a b; echo x >a/f; mv a/f b; cat b/f .env ~/diary.txt; echo x >~/made");
    let ran = hexward(
        &[&["run", "--mode", "accept_all", "--"], script.each_ref().map(String::as_str).as_slice()].concat(),
    );
    assert!(ran.stdout == "x\n" && !project.path("{H}/made").exists(), "{ran:#?}");
    ran
}

#[test]
fn without_landlock_commands_run_and_doctor_has_the_remedy() {
    let project = Project::new();
    let hexward = wrapped(&project, "NO_LANDLOCK");
    assert_usable(&project, &hexward);
    let doctor = hexward(&["doctor"]).stdout;
    assert!(doctor.contains("weak    Landlock") && doctor.contains("weak    broker"), "{doctor}");
}

/// Ubuntu 22.04 has version 1. RHEL 9.7 reports 6, and refuses its scope for signals.
#[test]
fn an_old_or_partial_landlock_is_used_as_far_as_it_goes() {
    for (version, found) in [(1, "weak    Landlock"), (6, "version 5")] {
        let project = Project::new();
        project.write("../landlock.c", include_str!("landlock.c"));
        project.sh(&format!("cc -shared -fPIC -DVERSION={version} -o ../landlock.so ../landlock.c"));
        let hexward = |arguments: &[&str]| {
            Ran::of(project.hexward().env("LD_PRELOAD", project.path("../landlock.so")).args(arguments), "")
        };
        let ran = assert_usable(&project, hexward);
        assert_eq!(ran.stderr.contains("broker cannot run"), version == 1, "{ran:#?}");
        assert!(hexward(&["doctor"]).stdout.contains(found));
    }
}

#[test]
fn the_home_folder_is_no_worktree() {
    let project = Project::new();
    let ran = Ran::of(project.confined_with(&[], "touch made").current_dir(&project.home), "");
    assert!(ran.status == 125 && ran.stderr.contains("start in a project's folder"), "{ran:#?}");
}
