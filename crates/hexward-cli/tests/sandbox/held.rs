//! A program's changes to protected files succeed, and reach the host only by a person's review.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use hexward_testkit::{Ran, json_lines};
use serde_json::{Value, json};

use crate::fixture::{CANARY, HELD, Project, assert_hidden};
use crate::like_the_kernel::as_ordinary_user;

/// Every name with its kind, whether it can be run, and its content or target.
const TREE: &str = "find . -name .git -prune -o -type l -printf '%p -> %l\\n' -o -type f -perm -100 -printf '%p runs\\n' | sort
    find . -name .git -prune -o -type f ! -name .env -print0 | sort -z | xargs -0 sha256sum";
const GUARDED: &str = "find .claude .husky .mcp.json lefthook.yml .git/hooks -printf '%p %y %m %s %T@\\n' 2>/dev/null | grep -v ' d ' | sort";

/// `topic` changes, adds, deletes and renames every kind of protected file, in two commits. `main` has moved on too.
const BRANCHES: &str = "mkdir -p .claude/commands .husky; echo old | tee .claude/commands/{a,b,gone}.md .claude/NOTES.md >.husky/pre-push
    echo '{}' >.mcp.json; git add -A; git commit -qm base; git switch -qc topic
    echo new | tee .claude/commands/a.md README >lefthook.yml; echo '{\"model\": \"new\"}' >.claude/settings.json
    git rm -q .mcp.json .claude/commands/gone.md; chmod +x .husky/pre-push; git add -A; git commit -qm one
    echo new >.claude/commands/b.md; mkdir -p .claude/agents/deep web/.vscode; git mv .claude/NOTES.md .claude/agents/deep/
    echo '{}' >web/.vscode/tasks.json; ln -s commands/a.md .claude/link; git rm -rq .claude/skills; git add -A; git commit -qm two
    git switch -q main; echo more >other; git add -A; git commit -qm main";

fn with_branches() -> Project {
    let project = Project::new();
    project.sh(BRANCHES);
    project
}

#[track_caller]
fn succeeds(project: &Project, script: &str) -> Ran {
    let ran = as_ordinary_user(project, &project.confined_with(&[], &format!("set -e\n{script}")));
    assert!(
        ran.status == 0 && !ran.stderr.contains("refused") && !ran.stderr.contains("error"),
        "{script}: {ran:#?}"
    );
    ran
}

fn waiting(project: &Project) -> Vec<Value> {
    json_lines(&project.run(&["review", "--json"]).ok())
}

fn waiting_names(project: &Project) -> Vec<String> {
    let top = format!("{}/", project.work.display());
    let name = |change: &Value| {
        format!(
            "{} {}",
            change["change"].as_str().unwrap(),
            change["path"].as_str().unwrap().replace(&top, "")
        )
    };
    waiting(project).iter().map(name).collect()
}

/// Runs `first`, and `then` when its input is closed.
fn paused(project: &Project, first: &str, then: &str) -> Child {
    let mut command = project.confined_with(&[], &format!("set -e; {first}; echo ready; cat; {then}"));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

fn resumed(child: Child) -> String {
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.success());
    String::from_utf8(ended.stdout).unwrap()
}

#[test]
fn git_ends_as_it_does_outside_and_a_review_brings_the_host_there() {
    for script in [
        "git checkout -q topic",
        "git merge -q --no-edit topic",
        "git cherry-pick main..topic",
        "git rebase -q main topic",
        "git reset -q --hard topic",
        "git status; git diff main...topic | git apply --index; git commit -qm applied",
        "git checkout -q topic; git revert --no-edit HEAD",
    ] {
        let (project, outside) = (with_branches(), with_branches());
        outside.sh(script);
        let (before, expected) = (project.sh(GUARDED), outside.sh(TREE));
        let ran = succeeds(
            &project,
            &format!("{{ {script}; }} >/dev/null; git status --short; git add -A; git status --short"),
        );
        assert!(ran.stdout.is_empty() && ran.stderr.contains(HELD), "{script}: {ran:#?}");
        assert_eq!(project.sh(GUARDED), before, "{script}");
        let later = succeeds(&project, &format!("tar cf /tmp/all .claude; git status --short; {TREE}"));
        assert_eq!((later.stdout.trim(), later.stderr.as_str()), (expected.as_str(), ""), "{script}");
        project.run(&["review", "--apply", "--yes"]).ok();
        assert_eq!(
            (project.sh(TREE), project.sh("git status --short")),
            (expected, String::new()),
            "{script}"
        );
        assert!(waiting(&project).is_empty(), "{script}");
    }
}

#[test]
fn going_there_and_back_leaves_nothing_held() {
    let project = with_branches();
    project.sh("echo mine >>.claude/commands/a.md; echo mine | tee .claude/commands/new.md >lefthook.yml");
    let before = project.sh(&format!("{GUARDED}; git status --short"));
    let (away, back) = ("git stash -qu; git checkout -q topic", "git checkout -q main; git stash pop -q");
    assert_eq!(succeeds(&project, &format!("{away}; {back}")).stderr.matches(HELD).count(), 0);
    assert!(succeeds(&project, away).stderr.contains(HELD));
    succeeds(&project, back);
    assert_eq!(project.sh(&format!("{GUARDED}; git status --short")), before);
    assert_eq!(waiting_names(&project), [""; 0]);
}

#[test]
fn programs_work_in_protected_folders_as_anywhere() {
    let script = "mkdir -p .claude/skills/new/deep src/kit; echo a >src/kit/a; cp -r src/kit .claude/skills/
        (cd .claude/skills; echo b >b; cat b; sed -i s/skill/edited/ a.md; mv kit moved; ln -s b link)
        mkdir .husky; cp -p README .husky/x; chmod +x .husky/x; rm -r .husky; mkdir .husky; echo y >.husky/y
        echo '{}' >draft; mv draft .mcp.json; echo more >>.mcp.json; echo ab >draft; ln draft lefthook.yml; rm draft; truncate -s1 lefthook.yml
        mkdir -p node_modules/a/.claude; echo {} >node_modules/a/.claude/settings.json; echo x >node_modules/a/index.js
        python3 -c 'import os; os.rename(\"node_modules/a\", \"a\")'; ls .claude/skills/new; cat .mcp.json lefthook.yml";
    let (project, outside) = (Project::new(), Project::new());
    let (before, said) = (project.sh(GUARDED), outside.sh(script));
    assert_eq!(succeeds(&project, script).stdout.trim(), said);
    assert_eq!(succeeds(&project, TREE).stdout.trim(), outside.sh(TREE));
    assert_eq!(project.sh(GUARDED), before);
    assert_eq!(project.sh("find a -type f; ls -d .[a-z]*"), "a/index.js\n.claude\n.env\n.git\n.gitignore");
    let inside =
        Ran::of(project.confined_with(&[], "cat b moved/a").current_dir(project.path(".claude/skills")), "");
    assert_eq!(inside.ok(), "b\na\n");
    assert_eq!(project.recorded("held").len(), 1);
}

#[test]
fn a_hook_manager_sets_itself_up_for_commands_alone() {
    let project = Project::new();
    succeeds(
        &project,
        "mkdir .husky; echo 'echo ran >>.git/ran' >.husky/pre-commit; chmod +x .husky/*; git config core.hooksPath .husky",
    );
    project.sh("git config user.name person");
    let commit =
        "git remote add o ../o; git commit -q --allow-empty -m a; git log -1 --format=%an; cat .git/ran";
    assert_eq!(succeeds(&project, commit).stdout, "person\nran\n");
    assert_eq!(
        project.sh("git commit -q --allow-empty -m b; git config core.hooksPath; git remote; cat .git/ran"),
        "o\nran"
    );
    assert_eq!(waiting_names(&project), ["modified .git/config", "created .husky/pre-commit"]);
    succeeds(&project, "git config --unset core.hooksPath; rm -r .husky");
    assert_eq!(waiting_names(&project), [""; 0]);
}

#[test]
fn harmless_keys_add_nothing_to_a_held_configuration() {
    let project = Project::new();
    assert!(succeeds(&project, "git config core.hooksPath .husky").stderr.contains(HELD));
    let first = waiting(&project).remove(0);
    for script in
        ["git remote add o \"$PWD\"", "git fetch -q o; git branch -qu o/main", "git remote remove o"]
    {
        assert!(!succeeds(&project, script).stderr.contains(HELD), "{script}");
        let change = waiting(&project).remove(0);
        let [current, held] = ["current", "held"].map(|side| change[side]["text"].as_str().unwrap());
        assert_eq!(held.strip_prefix(current), Some("[core]\n\thookspath = \".husky\"\n"), "{script}");
        assert_eq!(change["command"], first["command"]);
    }
    assert!(succeeds(&project, "git config core.hooksPath other").stderr.contains(HELD));
}

#[test]
fn a_bulk_edit_that_passes_protected_files_is_held() {
    let project = Project::new();
    project.write("guide.md", "skill\n");
    let ran = project.guard().bash("find . -name '*.md' | xargs sed -i s/skill/craft/").unwrap();
    assert!(ran.exit.success() && ran.stderr.contains(HELD), "{}", ran.stderr);
    assert_eq!(project.sh("cat guide.md .claude/skills/a.md"), "craft\nskill");
    assert_eq!(waiting_names(&project), ["modified .claude/skills/a.md"]);
}

#[test]
fn clones_and_worktrees_come_and_go() {
    let project = with_branches();
    let make =
        "git clone -qb topic . kit; git worktree add -q linked topic; git worktree add -q --detach same";
    let remove = "rm -r kit </dev/null; git worktree remove linked; git worktree remove same";
    let before = project.sh("ls -A; git worktree list");
    succeeds(
        &project,
        &format!(
            "{make}; {remove}; {make}; git -C kit config core.hooksPath h; echo : >kit/.git/hooks/pre-push"
        ),
    );
    assert!(!project.holds("grep -rs new {kit,linked}/{.claude,lefthook.yml}"));
    assert_eq!(project.sh("git -C same status --short"), "", "copies of the worktree's own need no review");
    for top in ["kit", "linked"] {
        let mut command = project.confined_with(&[], "git status --short; cat lefthook.yml");
        assert_eq!(Ran::of(command.current_dir(project.path(top)), "").ok(), "new\n");
    }
    succeeds(&project, "mv kit moved; test -z \"$(git -C moved status --short)\"; mv moved kit");
    succeeds(&project, remove);
    assert_eq!((project.sh("ls -A; git worktree list"), waiting_names(&project)), (before, Vec::new()));
}

#[test]
fn an_approved_checkout_beside_the_project_comes_and_goes() {
    let project = with_branches();
    let approved = |command: &str| {
        let ran = project.guard().bash(command).unwrap();
        assert!(ran.exit.success() && !ran.stderr.contains("refused"), "{command}: {}", ran.stderr);
    };
    approved("git worktree add -q -b same ../same");
    assert_eq!(
        project.sh("git -C ../same status --short"),
        "",
        "copies of the worktree's own need no review"
    );
    approved("cd ../same && echo new >README && git commit -qam one && git revert --no-edit @");
    approved("git -C ../same checkout -q --detach @~ && git -C ../same checkout -q same");
    assert_eq!(project.sh("git diff main same; git -C ../same status --short"), "");

    project.user_settings(&json!({"sandbox": {"filesystem": {"allowRead": [project.root.join("same")]}}}));
    succeeds(&project, "git -C ../same commit -qam empty --allow-empty");
    assert_eq!(project.sh("git diff main same"), "", "no stand-in was staged");
    project.user_settings(&json!({}));
    approved("git worktree remove ../same");
    assert!(!project.path("../same").exists());

    approved("git clone -qb topic . ../kit");
    assert!(!project.holds("grep -rs new ../kit/{.claude,lefthook.yml}"));
    project.run(&["review", "--all", "--apply", "--yes"]).ok();
    assert_eq!(project.sh("git -C ../kit status --short; cat ../kit/lefthook.yml"), "new");
}

#[test]
fn a_persons_clone_keeps_its_own_protected_files_until_the_review() {
    let project = with_branches();
    project.sh("git clone -qb topic . kit");
    succeeds(&project, "rm -rf kit");
    assert!(project.path("kit/lefthook.yml").exists() && !project.path("kit/README").exists());
    assert!(!succeeds(&project, "ls; tar cf /dev/null .; git status --short").stdout.contains("kit"));
    project.run(&["review", "--apply", "--yes"]).ok();
    assert!(!project.path("kit").exists());
}

#[test]
fn a_persons_edit_is_neither_masked_nor_overwritten() {
    let project = Project::new();
    project.sh("echo old >.claude/skills/b.md");
    let running = paused(&project, "echo theirs | tee .claude/skills/{a,b}.md >.mcp.json", "true");
    project.sh("echo mine >.claude/skills/a.md");
    resumed(running);
    project.sh("echo mine >.mcp.json");
    assert_eq!(succeeds(&project, "cat .claude/skills/* .mcp.json").stdout, "mine\ntheirs\nmine\n");
    let ran = project.run(&["review", "--apply", "--yes"]);
    assert!(ran.status == 1 && ran.stdout.contains("Your file has changed since"), "{ran:#?}");
    assert_eq!(project.sh("cat .claude/skills/* .mcp.json"), "mine\ntheirs\nmine");
    project.run(&["review", "--apply", "--overwrite", "--yes", ".mcp.json"]).ok();
    project.run(&["review", "--discard", "--yes"]).ok();
    assert_eq!(project.sh("cat .claude/skills/* .mcp.json"), "mine\ntheirs\ntheirs");
}

#[test]
fn commands_that_run_at_once_keep_each_others_changes() {
    let project = Project::new();
    let first = paused(
        &project,
        "echo 1 | tee .claude/skills/one >.mcp.json",
        "cat .mcp.json; echo 3 >.claude/skills/three",
    );
    assert!(!project.holds("cat .mcp.json"));
    hexward_testkit::wait_until("it is shared", || project.confined("cat .mcp.json").status == 0);
    succeeds(&project, "echo 2 >.claude/skills/two");
    assert_eq!(resumed(first), "1\n");
    assert_eq!(succeeds(&project, "cat .claude/skills/{one,two,three}").stdout, "1\n2\n3\n");
    assert_eq!(project.sh("git status --short"), "");
}

#[test]
fn the_next_command_clears_what_a_killed_one_has_left() {
    let project = Project::new();
    let mut killed = paused(&project, "mkdir .husky; echo 1 | tee .husky/a >.mcp.json", "true");
    hexward_testkit::wait_until("it is stored", || waiting(&project).len() == 2);
    killed.kill().and_then(|()| killed.wait()).unwrap();
    assert_eq!(succeeds(&project, "cat .mcp.json .husky/a").stdout, "1\n1\n");
    assert_eq!(project.sh("ls -d .[a-z]*"), ".claude\n.env\n.git\n.gitignore");
}

#[test]
fn hidden_files_stay_hidden_and_git_checks_out_over_them() {
    let project = Project::with_settings(json!({"permissions": {"deny": ["Read(*.pem)"]}}));
    project.sh("echo old >t.pem; git add -A; git commit -qm old; git switch -qc topic; echo new >t.pem; git commit -qam new; git switch -q main");
    for secret in ["t.pem", ".claude/skills/key.pem"] {
        project.write(secret, CANARY);
    }
    project.write_json(".claude/settings.local.json", &json!({"model": CANARY}));
    let attempt = "echo x >.claude/skills/new; echo >>.claude/settings.local.json; cat .claude/skills/* .claude/*.json t.pem";
    assert_hidden(&project, attempt, HELD);
    assert!(!project.confined("cat .claude/skills/* .claude/*.json").stdout.contains(CANARY));
    assert_eq!(succeeds(&project, "git reset -q --hard; git checkout -q topic; cat t.pem").stdout, "new\n");
    assert_eq!(project.run(&["review", "--apply", "--yes", "t.pem"]).status, 1);
    assert_eq!(project.read("t.pem"), CANARY);
}

#[test]
fn undo_takes_back_what_a_call_held_and_what_a_review_did() {
    let project = with_branches();
    let (all, sees) = (format!("{TREE}; git status --short --branch"), || succeeds(&project, TREE).stdout);
    let (before, seen_before) = (project.sh(&all), sees());
    succeeds(&project, "git checkout -q topic");
    let (held, seen) = (waiting_names(&project), sees());
    assert!(project.run(&["changes", "--json"]).ok().contains(r#"lefthook.yml","change":"held""#));
    assert!(project.run(&["doctor"]).stdout.contains("waiting for review"));
    for verdict in ["--apply", "--discard"] {
        project.run(&["review", verdict, "--yes"]).ok();
        project.run(&["undo", "--yes"]).ok();
        assert_eq!((waiting_names(&project), sees()), (held.clone(), seen.clone()), "{verdict}");
    }
    let call = json_lines(&project.run(&["changes", "--json"]).ok()).pop().unwrap();
    project.run(&["undo", "--yes", call["call"].as_str().unwrap()]).ok();
    assert_eq!((project.sh(&all), sees(), waiting_names(&project)), (before, seen_before, Vec::new()));
    assert_eq!(project.recorded("review").len(), 2);
}

#[test]
fn a_review_applies_what_it_showed_and_follows_no_link() {
    let project = Project::new();
    succeeds(&project, r"printf 'one\033[2J\n' >.mcp.json; echo x >.claude/skills/new.md");
    let shown = project.run(&["review"]).ok();
    assert!(shown.contains(r"+one\u{1b}[2J") && !shown.contains('\x1b'), "{shown}");
    let id = shown.trim().rsplit(' ').next().unwrap();
    assert_eq!(project.run(&["review", "--apply"]).status, 125);
    succeeds(&project, "echo two >.mcp.json");
    assert_eq!(project.run(&["review", "--apply", "--expect", id]).status, 1);
    project.sh("test ! -e .mcp.json; mv .claude/skills ../elsewhere; ln -s ../../elsewhere .claude/skills");
    let id = waiting(&project)[0]["id"].as_str().unwrap().to_owned();
    let ran = project.run(&["review", "--apply", "--overwrite", "--expect", &id]);
    assert!(ran.status == 1 && ran.stdout.contains("is not a folder"), "{ran:#?}");
    assert_eq!(project.sh("cat .mcp.json; ls ../elsewhere"), "two\na.md");
}

#[test]
fn a_person_answers_on_the_terminal() {
    let project = Project::new();
    succeeds(&project, "echo x | tee .mcp.json lefthook.yml >prek.toml");
    let driver = "import os, pty, sys
pid, terminal = pty.fork()
if pid == 0: os.execv(sys.argv[1], [sys.argv[1], 'review'])
for answer in 'oadk':
    said = b''
    while not said.endswith(b'? '): said += os.read(terminal, 999)
    os.write(terminal, answer.encode() + b'\\n')
os.waitpid(pid, 0)";
    let mut python = project.command("python3");
    let mut child = python.args(["-", crate::fixture::HEXWARD]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(driver.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(
        (project.sh("git status --short"), waiting_names(&project)),
        ("?? .mcp.json".into(), vec!["created prek.toml".into()])
    );
}

#[test]
fn an_approved_edit_reaches_the_host_beside_held_files_but_never_carries_one_along() {
    let project = Project::new();
    project.sh("mkdir .husky; echo true | tee .husky/a >.husky/b");
    succeeds(&project, "echo unseen >>.husky/b");
    project.guard().bash("echo approved >>.husky/a; echo approved >>.husky/b").unwrap();
    assert_eq!(project.sh("cat .husky/*"), "true\napproved\ntrue");
}

#[test]
fn what_cannot_be_held_is_refused_whole() {
    let project = Project::new();
    project.sh("git switch -qc topic; git mv .claude/skills kit; ln -s ../kit .claude/skills; echo new >README; git add -A
        git commit -qm linked; git switch -q main");
    let all = format!("{TREE}; git status --short --branch; git reflog");
    let before = project.sh(&all);
    for script in [
        "echo x >.mcp.json; git checkout -q topic; echo x >after",
        "echo y >README; truncate -s 300M .mcp.json",
    ] {
        let ran = project.confined(script);
        assert!(
            ran.status == 126 && ran.stderr.contains("refused whole") && ran.stderr.contains("taken back"),
            "{ran:#?}"
        );
        assert_eq!((project.sh(&all), waiting_names(&project)), (before.clone(), Vec::new()));
    }
}

#[test]
fn only_links_near_the_top_of_an_agents_folder_protect_their_targets() {
    let project = Project::new();
    project.sh("mkdir -p tools/ship docs more .claude/skills/write; echo old | tee docs/a more/a >tools/ship/a
        ln -s ../../tools/ship .claude/skills/; ln -s ../../../docs .claude/skills/write/; ln -s ../../more tools/ship/");
    succeeds(&project, "echo new | tee docs/a more/a >tools/ship/a");
    assert_eq!(project.sh("cat docs/a more/a tools/ship/a"), "new\nnew\nold");
}

#[test]
fn a_worktree_with_a_dependency_folders_name_keeps_its_protection() {
    let project = Project::new();
    project.sh("git worktree add -q .claude/worktrees/vendor");
    succeeds(&project, "echo new >.claude/worktrees/vendor/opencode.json");
    assert_eq!(waiting_names(&project), ["created .claude/worktrees/vendor/opencode.json"]);
}

#[test]
fn git_finds_its_repository_from_inside_a_protected_folder() {
    let project = with_branches();
    for folder in [".claude/commands", ".husky", ".git/hooks"] {
        let script = format!("cd {folder}; git rev-parse --absolute-git-dir; git log -1 --format=%s");
        assert_eq!(succeeds(&project, &script).stdout.trim(), project.sh(&script).trim(), "{folder}");
    }
}
