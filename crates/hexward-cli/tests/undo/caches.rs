//! The upkeep of the private package caches, and what `doctor` says of them and of the store.

use hexward_testkit::{json_lines, wait_until};
use serde_json::json;

use crate::fixture::Project;

const CACHES: &str = "{H}/.cache/hexward/projects";

fn add_cache(project: &Project, name: &str, age: &str) {
    project.write(&format!("{CACHES}/{name}/cache/closed/file"), vec![b'x'; 600 << 10]);
    project.sh(&project
        .fill(&format!("chmod 500 {CACHES}/{name}/cache/closed; touch -d '{age} ago' {CACHES}/{name}")));
}

fn has(project: &Project, name: &str) -> bool {
    project.path(&format!("{CACHES}/{name}")).exists()
}

#[test]
fn old_caches_go_and_then_the_least_recently_used_until_the_rest_fits() {
    for (settings, expected) in
        [(json!({}), [false, true, true]), (json!({"undo": {"maxSizeMB": 1}}), [false, false, true])]
    {
        let project = Project::with("true");
        project.user_settings(&settings);
        let ages = [("old", "30 days"), ("older-of-two", "3 days"), ("newer", "2 days")];
        ages.iter().for_each(|(name, age)| add_cache(&project, name, age));
        project.script("true");
        assert_eq!(ages.map(|(name, _)| has(&project, name)), expected);
    }
}

#[test]
fn a_cache_stays_while_a_command_uses_it() {
    let project = Project::with("true");
    let script =
        "echo kept >~/.cache/file; touch started; timeout 60 sh -c 'until [ -e done ]; do sleep 0.1; done'";
    let mut running = project.call(&[], script).spawn().unwrap();
    wait_until("the command runs", || project.path("started").exists());
    add_cache(&project, "unused", "1 day");
    project.sh(&project.fill(&format!("touch -d '30 days ago' {CACHES}/* {CACHES}-pruned")));
    project.script("touch done");
    assert!(running.wait().unwrap().success() && !has(&project, "unused"));
    assert_eq!(project.script("cat ~/.cache/file >&2"), "kept\n");
}

#[test]
fn doctor_shows_what_both_take() {
    let project = Project::with("head -c 2500000 /dev/urandom >large");
    project.script("cp large ~/.cache; rm large");
    let findings = json_lines(&project.run(&["doctor", "--json"]).stdout);
    for (subject, start) in
        [("undo", "1 call in 3 MB, of 10240 MB"), ("caches", "1 project's package caches in 3 MB")]
    {
        let finding = findings.iter().find(|finding| finding["subject"] == subject).unwrap();
        assert!(finding["message"].as_str().unwrap().starts_with(start), "{finding}");
    }
}
