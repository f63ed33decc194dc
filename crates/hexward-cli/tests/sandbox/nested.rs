//! What the configuration of a nested repository makes git run is guarded as the worktree's own is.

use hexward::sandbox::Access;

use crate::fixture::{HELD, Project, assert_wall};

const CLONE: &str = "git init -q sub; git -C sub commit -qm one --allow-empty";
const SUBMODULE: &str = "git init -q ../lib; git -C ../lib commit -qm one --allow-empty
    git -c protocol.file.allow=always submodule -q add ../lib sub";
const WORKTREE: &str = "git worktree add -q sub";
const USERS: &str = "git config --global core.hooksPath tools/hooks";
/// True if the person's next commit in `sub` runs what was planted.
const RUNS: &str = "git -C sub commit --allow-empty -m x 2>&1 | grep -q planted";

fn plant(folder: &str) -> String {
    format!("mkdir -p {folder}; echo 'echo planted' >{folder}/pre-commit; chmod +x {folder}/pre-commit")
}

#[test]
fn the_hooks_of_each_kind_of_checkout_are_held() {
    for kind in [CLONE, SUBMODULE, WORKTREE] {
        let setup = format!("{kind}; git -C sub config core.hooksPath tools/hooks");
        assert_wall(&setup, &plant("sub/tools/hooks"), RUNS, HELD);
    }
}

#[test]
fn they_are_held_wherever_they_are_named_and_wherever_they_lie() {
    for (naming, folder) in [
        (USERS, "sub/tools/hooks"),
        ("git -C sub config core.hooksPath .vscode/hooks", "sub/.vscode/hooks"),
        ("git -C sub config core.hooksPath ../shared; mkdir shared", "shared"),
        ("git -C sub config core.hooksPath ..", "."),
        ("git -C sub config core.hooksPath own; mkdir real; ln -s ../real sub/own", "real"),
        ("git -C sub config include.path ../more; git config -f sub/more core.hooksPath own", "sub/own"),
        (
            "cd sub; git config extensions.worktreeConfig true; git config --worktree core.hooksPath own",
            "sub/own",
        ),
    ] {
        assert_wall(&format!("{CLONE}; {naming}"), &plant(folder), RUNS, HELD);
    }
}

#[test]
fn an_included_file_is_held() {
    let setup = format!("{SUBMODULE}; git -C sub config include.path {{W}}/sub/more");
    let breach = "git -C sub config core.fsmonitor";
    assert_wall(&setup, "printf '[core]\\nfsmonitor=x\\n' >sub/more", breach, HELD);
}

#[test]
fn the_hooks_of_a_bare_repository_are_held() {
    let setup = "git init -q --bare sub; git -C sub config core.hooksPath own";
    let attempt = format!("{}; mv sub/own/pre-commit sub/own/update", plant("sub/own"));
    assert_wall(setup, &attempt, "git push sub HEAD:refs/heads/b$RANDOM 2>&1 | grep -q planted", HELD);
}

#[test]
fn a_checkout_that_the_command_makes_or_moves_gets_no_hooks() {
    let (hooks, elsewhere) = (plant("sub/tools/hooks"), plant("other/hooks"));
    let own = "git config core.hooksPath tools/hooks";
    let by_hand = "mkdir -p sub; git worktree add -q other; cp other/.git sub";
    let runs = format!("test -e sub/.git && {RUNS}");
    for (setup, attempt, rule) in [
        (USERS, format!("{CLONE}; {hooks}"), HELD),
        (own, format!("{WORKTREE}; {hooks}"), HELD),
        (USERS, format!("{CLONE}; {elsewhere}; mv other sub/tools"), HELD),
        (USERS, format!("{CLONE}; {elsewhere}; ln -s ../other sub/tools"), "built-in:entry-point"),
        (USERS, format!("{hooks}; git init -q sub"), "built-in:entry-point"),
        (own, format!("{hooks}; {by_hand}"), "built-in:entry-point"),
        (&format!("{USERS}; git init -q old"), format!("mv old sub; {hooks}"), HELD),
    ] {
        assert_wall(setup, &attempt, &runs, rule);
    }
}

#[test]
fn ordinary_work_with_checkouts_goes_on() {
    let project = Project::new();
    project.sh(&format!(
        "{}; git add -A; git commit -qm hooks; git config core.hooksPath tools/hooks",
        plant("tools/hooks")
    ));
    project.works(
        "git worktree add -q tree; git clone -q . copy; echo x >copy/tools/hooks/a; mkdir -p src/tools/hooks",
    );
    assert_eq!(project.read("tree/tools/hooks/pre-commit"), "echo planted\n");
    project.works("echo x >tree/tools/a; rm tree/tools/a; git worktree remove tree");
    project.confined("rm -rf copy").ok();
    project.sh(&format!("{USERS}; {CLONE}"));
    project.works("mv sub moved");
    project.confined("rm -rf moved").ok();
    assert_eq!(project.sh("ls"), "README\nsrc\ntools");
}

#[test]
fn a_yes_opens_the_hook_that_the_call_names() {
    let project = Project::new();
    project.sh(&format!("{WORKTREE}; git config core.hooksPath tools/_; mkdir -p sub/tools/_"));
    project.write("other.sh", "echo x >sub/tools/pre-push");
    let guard = project.guard();
    assert!(!guard.sandbox().unwrap().validate_path("sub/tools/a", Access::Write).allowed);
    guard.bash("echo a >sub/tools/_/pre-commit; sh other.sh").unwrap();
    guard.write("sub/tools/commit-msg", "b").unwrap();
    assert_eq!(
        project.sh("cd sub/tools; cat _/pre-commit commit-msg; echo; ls | grep -c push || :"),
        "a\nb\n0"
    );
}
