//! What `changes`, the log and the notice say.

use crate::fixture::Project;

#[test]
fn calls_are_listed_newest_first_and_logged() {
    let project = Project::with("echo one >a; echo two >b; mkdir d; touch d/{1,2,3}");
    project.script("rm -r d");
    project.script("echo x >>a; rm b; echo y >c");
    assert_eq!(project.listed(), ["modified a", "deleted b", "created c"]);
    let text = project.run(&["changes"]).ok();
    let lines: Vec<String> =
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(lines[2..5], ["deleted b", "modified a", "created c"]);
    assert_eq!(lines[8], "deleted d/ (3 inside)");
    let (id, undone) = (project.latest(), project.undo(&[]).ok());
    assert!(undone.contains("over the network cannot be undone"));
    let logged: Vec<_> =
        project.records().into_iter().filter(|record| record["decision"] == "changed").collect();
    let of = |field: &str, value| {
        logged.iter().find(|record| record["context"][field] == value).unwrap()["context"].clone()
    };
    assert_eq!(of("call", serde_json::json!(id))["files"][0]["change"], "deleted");
    assert_eq!(of("undoes", serde_json::json!([id]))["files"].as_array().unwrap().len(), 3);
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn a_builds_output_is_one_line_and_the_log_is_bounded() {
    let project = Project::new();
    project.script("mkdir venv; touch venv/pyvenv.cfg venv/{1..200}");
    assert_eq!(project.listed(), ["created venv"]);
    project.script("touch venv/{150..300}");
    assert_eq!(project.listed(), ["rebuildable venv"]);
    project.script("touch {1..300}");
    let last = project.records().into_iter().rfind(|record| record["decision"] == "changed").unwrap();
    assert_eq!(
        (last["context"]["files"].as_array().unwrap().len(), &last["context"]["more_files"]),
        (50, &250.into())
    );
}

#[test]
fn a_diff_shows_what_the_call_did_though_later_calls_did_more() {
    let project = Project::with("printf 'same\\none\\n' >a; echo x >old; printf '\\0' >binary");
    project.script(
        "sed -i s/one/two/ a; mv old new; echo 1 >binary; printf '\\033[2Jtext\\n' >$'\\033[31mname'",
    );
    let first = project.latest();
    project.script("sed -i s/two/three/ a");
    let diff = project.run(&["changes", &first]).ok();
    for expected in [" same\n-one\n+two\n", "moved old to new", "a binary file", "+\\u{1b}[2Jtext"] {
        assert!(diff.contains(expected), "{expected:?} is not in {diff}");
    }
    assert!(project.run(&["changes", "--session", "s", "--diff"]).ok().contains("-one\n+three\n"));
    for text in [
        diff,
        project.run(&["changes"]).ok(),
        project.run(&["changes", "--json"]).ok(),
        project.undo(&[&first]).stdout,
    ] {
        assert!(!text.contains('\x1b'), "{text}");
    }
}

#[test]
fn a_secret_files_content_is_shown_only_on_a_terminal() {
    let project = Project::new();
    project.script("echo 'WORD=yellow bird' >.env");
    let piped = project.run(&["changes", "--diff"]).ok();
    assert!(piped.contains("created .env") && !piped.contains("yellow bird"), "{piped}");
    let on_terminal = project.sh(&format!(
        "PAGER='sed s/^/paged:/' python3 -c 'import pty; pty.spawn([\"{}\", \"changes\", \"--diff\"])'",
        crate::fixture::HEXWARD
    ));
    assert!(on_terminal.contains("paged:\x1b[32m+WORD=yellow bird"), "{on_terminal}");
}

#[test]
fn only_the_loss_of_what_git_lacks_is_announced() {
    let setup = "seq 100 >tracked; seq 200 >edited; git add -A; git commit -qm one; seq 300 >edited; seq 400 >untracked";
    for (script, lost) in [
        ("rm untracked tracked", Some("(untracked)")),
        (": >edited", Some("(edited)")),
        ("git checkout -q .", Some("(edited)")),
        ("rm -r .git/objects", Some("(.git)")),
        ("rm tracked; echo more >>edited; sed -i s/1/x/ untracked", None),
        ("echo more >>edited; git commit -qam two", None),
        ("mv untracked moved; echo more >>moved", None),
        ("git stash -qu; git gc -q", None),
        ("cp untracked copy; rm untracked; mv edited moved", None),
    ] {
        let project = Project::with(setup);
        let said = project.script(script);
        let notice = lost.map(|names| {
            let id = project.latest();
            format!("hexward: this call destroyed work that git cannot bring back {names}. To restore it: hexward undo {id}\n")
        });
        assert_eq!(said, notice.unwrap_or_default(), "{script}");
    }
}

#[test]
fn a_removed_checkout_loses_only_what_its_repository_lacks() {
    let setup = "seq 100 >tracked; git add -A; git commit -qm one; git worktree add -q --detach ../beside/x
        git init -q ../lib; seq 200 >../lib/own; git -C ../lib add -A; git -C ../lib commit -qm lib
        git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm two";
    for (script, lost) in [
        ("git worktree remove ../beside/x", None),
        ("git rm -q lib", None),
        ("git submodule -q deinit lib", None),
        ("git worktree remove --force ../beside/x", Some("../beside/x/draft")),
        ("git rm -qf lib", Some("lib/draft")),
    ] {
        let project = Project::with(setup);
        let writable = serde_json::json!({"allowWrite": [project.root.join("beside")]});
        project.user_settings(&serde_json::json!({"sandbox": {"filesystem": writable}}));
        lost.iter().for_each(|file| drop(project.write(file, "found nowhere else")));
        let said = project.script(script);
        let named = said.split_once("cannot bring back (").and_then(|(_, rest)| rest.split_once(')'));
        let names = named.map(|(names, _)| names.replace(project.root.to_str().unwrap(), ".."));
        assert_eq!(names.as_deref(), lost, "{script}: {said}");
    }
}

#[test]
fn without_a_yes_the_plan_is_only_shown() {
    let project = Project::with("echo one >a");
    project.script("rm a");
    assert!(project.run(&["undo", "--dry-run"]).ok().contains("restore     a"));
    assert!(project.run(&["undo"]).stderr.contains("add --yes"));
    assert!(!project.path("a").exists());
}
