//! What hook managers and editors run unasked: held for programs, and open to a call that a person approves.

use crate::fixture::{HELD, Project, assert_wall};

const HUSKY: &str = "mkdir -p .husky/_; echo true | tee .husky/pre-commit .husky/pre-push >.husky/_/h";

#[test]
fn a_program_cannot_plant_one() {
    for file in [
        ".husky/pre-commit",
        ".githooks/pre-push",
        ".pre-commit-config.yaml",
        ".config/lefthook.toml",
        ".overcommit.yml",
        "web/.vscode/tasks.json",
    ] {
        assert_wall(
            "",
            &format!("mkdir -p $(dirname {file}); echo x >{file}"),
            &format!("test -e {file}"),
            HELD,
        );
    }
    for attempt in ["mv d .vscode", "ln -s d .vscode"] {
        assert_wall("mkdir d; echo x >d/tasks.json", attempt, "test -e .vscode/tasks.json", HELD);
    }
    let unpacked = "mkdir -p node_modules/a; echo x >node_modules/a/lefthook.yml; mv node_modules/a a";
    assert_wall("", unpacked, "test -e a/lefthook.yml", HELD);
}

#[test]
fn a_program_cannot_change_one() {
    assert_wall(HUSKY, "echo x >>.husky/pre-commit", "grep -q x .husky/pre-commit", HELD);
    assert_wall(HUSKY, "mv .husky old", "test ! -e .husky/pre-commit", HELD);
    let linked = "mkdir .husky; echo true >check; ln -s ../check .husky/pre-commit";
    assert_wall(linked, "echo x >>check", "grep -q x check", HELD);
    let users = "git config --global core.hooksPath tools/_; mkdir -p tools/_";
    assert_wall(users, "echo x >tools/pre-push", "test -e tools/pre-push", HELD);
}

#[test]
fn ordinary_work_beside_them_goes_on() {
    let project = Project::new();
    project.sh(&format!("{HUSKY}; echo x >.pre-commit-config.yaml; git add -A; git commit -qm hooks"));
    project.works(
        "mkdir .vscode; echo {} >.vscode/extensions.json; git stash -qu; git reset -q --hard; git clone -q . copy; rm -rf copy
        mkdir -p node_modules/a/.husky; echo x >node_modules/a/.husky/pre-commit",
    );
    project.works("rm -r node_modules");
}

#[test]
fn a_yes_opens_what_the_call_names_and_no_more() {
    let project = Project::new();
    project.sh(HUSKY);
    project.write("other.sh", "echo x >>.husky/pre-push");
    let guard = project.guard();
    guard.bash("sed -i s/true/false/ .husky/pre-commit; sh other.sh").unwrap();
    guard.bash("mkdir -p .githooks && echo new >.githooks/pre-push").unwrap();
    guard.write(".vscode/tasks.json", "{}").unwrap();
    assert_eq!(
        project.sh("cat .husky/pre-commit .husky/pre-push .githooks/pre-push .vscode/tasks.json"),
        "false\ntrue\nnew\n{}"
    );
    guard.bash("rm -r .husky").unwrap();
    assert!(!project.path(".husky").exists());
}
