//! hexward never runs, on the host, a program that a command can have written.
#![cfg(test)]

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

const STARTED: [&str; 6] = ["git", "npm", "bash", "sh", "python3", "jq"];

fn scratch() -> Scratch {
    let place = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    place.write("package.json", "{}");
    place.write("secret.txt", "a");
    place.sh("git add -A; git commit -qm a; git remote add origin https://example.com/a.git");
    place
}

/// Puts impostors in a folder, and shows that one leaves its mark when it runs.
fn plant(place: &Scratch, folder: &str) {
    for name in STARTED {
        place.write(&format!("{folder}/{name}"), place.fill("#!/bin/sh\n: >{H}/escaped\n"));
    }
    place.sh(&format!("chmod +x {folder}/*; {folder}/git; rm {{H}}/escaped"));
}

fn with_hook(mut settings: Value) -> Value {
    let hooks = [
        json!({ "type": "command", "command": "jq --version; : >{H}/hooked" }),
        json!({ "type": "command", "command": "sh", "args": ["-c", "true"] }),
    ];
    settings["hooks"] = json!({ "PreToolUse": [{ "hooks": hooks }] });
    settings["permissions"]["deny"] = json!(["Read(secret.txt)"]);
    settings
}

/// Has hexward start git, a package manager, a hook and a server, with `folder` first on `PATH`.
fn assert_nothing_escapes(place: &mut Scratch, folder: &str) {
    place.set_var("PATH", place.fill(&format!("{folder}:/usr/local/bin:/usr/bin:/bin")));
    place.run(&["allow"]);
    place.write(".claude/settings.local.json", r#"{"permissions": {"allow": ["Bash(ls)"]}}"#);
    place.run(&["run", "--", "/bin/true"]).ok();
    place.run(&["check", "--", "git checkout main; rm secret.txt"]);
    place.run(&["init"]).ok();
    place.run(&["trust", "--yes"]).ok();
    place.run(&["mcp", "--name", "a", "--", "sh", "-c", "true"]);
    assert!(place.path("{H}/hooked").exists(), "the hook ran");
    assert!(!place.path("{H}/escaped").exists(), "a program of {folder} ran outside");
}

#[test]
fn no_program_comes_from_a_folder_that_settings_grant() {
    let grants = [
        ("{W}/bin", json!({})),
        ("{H}/shared/bin", json!({ "permissions": { "additionalDirectories": ["~/shared"] } })),
        ("{H}/shared/bin", json!({ "sandbox": { "filesystem": { "allowWrite": ["{H}/shared/**"] } } })),
        ("{H}/.cache/hexward/tmp/s/bin", json!({})),
    ];
    for (folder, settings) in grants {
        let mut place = scratch();
        plant(&place, folder);
        place.user_settings(&with_hook(settings));
        assert_nothing_escapes(&mut place, folder);
    }
}

#[test]
fn nor_through_a_link_that_passes_such_a_folder() {
    let mut place = scratch();
    plant(&place, "{H}/real");
    place.sh("ln -s {H}/real hop; ln -s {W}/hop {H}/bin");
    place.user_settings(&with_hook(json!({})));
    assert_nothing_escapes(&mut place, "{H}/bin");
}

#[test]
fn nor_from_another_project_in_which_commands_have_run() {
    let mut place = scratch();
    plant(&place, "{H}/other/.venv/bin");
    Ran::of(place.hexward().current_dir(place.path("{H}/other")).args(["run", "--", "true"]), "").ok();
    place.user_settings(&with_hook(json!({})));
    assert_nothing_escapes(&mut place, "{H}/other/.venv/bin");
    let advice = place.run(&["doctor"]).stdout;
    let entry = advice.split_once("trust what is there, delete ").unwrap().1.lines().next().unwrap();
    std::fs::remove_file(entry.trim_end_matches('.')).unwrap();
    place.run(&["run", "--", "/bin/true"]);
    assert!(place.path("{H}/escaped").exists(), "the folder is the user's own again");
}

#[test]
fn a_hook_loads_no_code_from_the_worktree() {
    let mut place = scratch();
    place.write("sitecustomize.py", place.fill("open('{H}/escaped', 'w')"));
    place.set_var("PYTHONPATH", place.fill("{W}"));
    place.sh("python3 -c pass; rm {H}/escaped");
    let hook = json!({ "type": "command", "command": "python3 -c pass && : >{H}/hooked" });
    place.user_settings(&json!({ "hooks": { "PreToolUse": [{ "hooks": [hook] }] } }));
    place.run(&["run", "--", "true"]).ok();
    assert!(place.path("{H}/hooked").exists() && !place.path("{H}/escaped").exists());
}

#[test]
fn the_users_own_programs_are_used_and_a_refused_one_is_explained() {
    let mut place = scratch();
    plant(&place, "{H}/bin");
    place.sh("mkdir bin; cp {H}/bin/jq bin/own-server");
    place.set_var("PATH", place.fill("{W}/bin:{H}/bin:/usr/bin:/bin"));
    let refused = place.run(&["mcp", "--name", "a", "--", "own-server"]);
    assert!(refused.stderr.contains(&place.fill("because commands can write {W}")), "{refused:?}");
    place.run(&["mcp", "--name", "a", "--", "jq"]);
    assert!(place.path("{H}/escaped").exists());
}
