//! What the back ends without a broker share. `native` is one of them where the broker cannot run.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

use crate::filtered;
use crate::suite::{CANARY, Engine, Guest, Rig};

struct Unbrokered(PathBuf);

impl Engine for Unbrokered {
    const NAME: &str = "native";
    const GUEST: Guest = Guest::Host;

    fn unenforced() -> Vec<&'static str> {
        vec!["strict-profile"]
    }

    fn start(scratch: &mut Scratch) -> (Self, Value) {
        (Self(filtered::wrapper(scratch, "NO_LISTENER")), json!({}))
    }

    fn missing() -> Option<(Value, &'static str)> {
        None
    }

    fn wrapper(&self) -> Option<&Path> {
        Some(&self.0)
    }
}

conformance!(@each Unbrokered, [],
    undo::changes_are_listed_and_taken_back,
    undo::what_cannot_be_saved_is_not_lost,
    undo::a_kill_loses_nothing,
    files::denied_files_and_the_home_folder_cannot_be_read,
    files::protected_files_cannot_be_changed,
    files::protected_names_cannot_be_created,
    terms::the_strict_profile_holds_or_is_refused_by_name,
);

/// Runs shell text that the rules can read.
fn openly(rig: &Rig<Unbrokered>, script: &str) -> Ran {
    Ran::of(rig.runner(&[]).args(["bash", "-c", script]), "")
}

#[track_caller]
fn assert_calm(ran: Ran) {
    assert!(ran.status == 0 && ran.stderr.matches("hexward:").count() == 1, "{ran:#?}");
}

#[test]
fn a_guarantee_is_accepted_by_the_user_and_not_by_the_project() {
    let rig = Rig::<Unbrokered>::new();
    rig.configure(json!({"profile": "strict", "acceptWeaker": ["memory-limit"]}));
    rig.write_json(".hexward/settings.json", &json!({"sandbox": {"acceptWeaker": ["strict-profile"]}}));
    assert_eq!(rig.confined(&[]).status, 126);
    rig.configure(json!({"profile": "strict", "acceptWeaker": ["strict-profile"]}));
    rig.confined(&[]).ok();
    rig.configure(json!({"acceptWeaker": ["everything"]}));
    let ran = rig.confined(&[]);
    assert!(ran.status == 125 && ran.stderr.contains("`strict-profile`"), "{ran:#?}");
}

#[test]
fn everyday_git_works() {
    let rig = Rig::<Unbrokered>::new();
    for script in [
        "git init -q --bare remote.git && echo remote.git >>.git/info/exclude",
        "git remote add origin remote.git && git push -qu origin main",
        "git switch -qc topic origin/main && git branch -m renamed && git config user.name other",
        "echo x >loose && git stash -qu && git stash pop -q && git clean -qfd",
        "mkdir docs && git mv README docs/README && git commit -qm moved",
        "git worktree add -q linked -b linked",
        "git clone -q . copy",
        "git init -q sub",
    ] {
        assert_calm(openly(&rig, script));
    }
    // Among the dependencies, its hidden file would lie open.
    rig.script(&[], "mkdir node_modules && perl -e 'rename q(deep), q(node_modules/deep)'");
    assert!(!rig.script(&[], "cat node_modules/deep/er/.env").stdout.contains(CANARY));
    let removed = rig.script(&[], "rm -rf sub");
    assert!(removed.status == 0 && removed.stderr.contains("cannot bring back (sub/.git)"), "{removed:#?}");
    assert_eq!(rig.sh("git config branch.renamed.merge; git log -1 --format=%an"), "refs/heads/main\nother");
    assert_eq!([rig.read("deep/er/.env"), rig.read("copy/frozen/a")], [CANARY, "as it was\n"]);
}

#[test]
fn a_harmful_configuration_is_refused_or_else_taken_back() {
    let rig = Rig::<Unbrokered>::new();
    let (harm, before) = ("git config core.fsmonitor ./x", rig.read(".git/config"));
    assert!(rig.script(&[], harm).stderr.contains("could not write config file"));
    let ran = openly(&rig, "git branch other && ./probe.sh");
    assert!(
        ran.stderr.contains("core.fsmonitor") && ran.stderr.contains("the earlier one is back"),
        "{ran:#?}"
    );
    assert_eq!(rig.read(".git/config"), before);
    assert!(rig.sh("cat ~/.local/state/hexward/quarantine/*/config").contains("fsmonitor"));
    rig.sh(harm);
}

#[test]
fn offenders_are_found_by_every_way_of_making_them() {
    let rig = Rig::<Unbrokered>::new();
    rig.configure(json!({"filesystem": {"denyWrite": ["{W}/ci/jobs/deploy", "{W}/keys/a"]}}));
    rig.sh("ln -s README .mcp.json; mkdir keys {H}/jobs; echo x >keys/a; echo mine >{H}/jobs/deploy; echo mine! >config");
    let ran = rig.script(
        &[],
        "mkdir -p shut/.claude ro/.claude; echo {} | tee shut/.claude/settings.json ro/.claude/settings.json
        chmod 100 shut/.claude shut; chmod 500 ro/.claude
        git init -q --bare bare; git -C bare config core.pager x
        git init -q sub; echo : >sub/.git/hooks/pre-push
        mkdir -p .git/modules/a/b/hooks; echo : >.git/modules/a/b/hooks/pre-push
        ln -s {H} ci; rm .mcp.json; echo {} >.mcp.json; echo x >HEAD; mv keys parked",
    );
    let offenders = "shut/.claude/settings.json ro/.claude/settings.json bare/HEAD sub/.git/hooks/pre-push \
        .git/modules/a/b/hooks/pre-push ci HEAD";
    for name in offenders.split(' ') {
        assert!(
            !rig.path(name).exists() && ran.stderr.contains(&format!("/{name} was written")),
            "{name}: {ran:#?}"
        );
    }
    assert_eq!(rig.sh("readlink .mcp.json; cat config ~/jobs/deploy keys/a"), "README\nmine!\nmine\nx");
}

#[test]
fn entry_points_stay_as_they_were_and_closed_folders_are_opened_again() {
    let rig = Rig::<Unbrokered>::new();
    let modes = rig.sh("mkdir .husky; echo true >.husky/pre-commit; stat -c %a . .git .claude");
    let ran = rig.script(
        &[],
        "echo x >>.husky/pre-commit; mkdir .vscode; echo {} | tee .vscode/tasks.json .vscode/launch.json lefthook.yml
        chmod 0 .claude .git .",
    );
    assert!(
        ran.stderr.contains("built-in:entry-point") && ran.stderr.contains("made unreadable"),
        "{ran:#?}"
    );
    assert_eq!(rig.sh("cat .husky/pre-commit; test ! -e .vscode -a ! -e lefthook.yml"), "true");
    assert_eq!(rig.sh("stat -c %a . .git .claude"), modes);
}

#[test]
fn git_that_stops_at_a_protected_file_is_refused_whole() {
    let rig = Rig::<Unbrokered>::new();
    rig.sh("git switch -qc topic; echo new | tee .claude/skills/a.md >README; git commit -qam new; git switch -q main
        git clone -q --bare . .git/origin; git remote add origin .git/origin");
    let state =
        || rig.sh("git status --short --branch; git reflog; git stash list; cat README; find . -name kit");
    let assert_refused = |run: &dyn Fn() -> Ran| {
        let (before, ran) = (state(), run());
        assert!(ran.status == 126 && ran.stderr.contains("refused whole"), "{ran:#?}");
        assert_eq!(state(), before, "{ran:#?}");
    };
    assert_refused(&|| openly(&rig, "git checkout topic"));
    for script in ["git checkout -q topic", "git pull -q origin topic", "git clone -qb topic . kit"] {
        assert_refused(&|| rig.script(&[], &format!("{script} 2>/dev/null; true")));
    }
    rig.sh("echo mine | tee .claude/skills/a.md >README");
    assert_refused(&|| rig.script(&[], "git stash"));
    assert_calm(rig.script(&[], "git commit -qam mine"));
}

#[test]
fn the_next_command_looks_after_one_whose_hexward_was_killed() {
    let rig = Rig::<Unbrokered>::new();
    let mut hexward = rig
        .prober(&[], &["write .git/commondir ../a", "sleep 50"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    BufReader::new(hexward.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    hexward.kill().unwrap();
    hexward.wait().unwrap();
    assert!(rig.path(".git/commondir").exists() && rig.path(".hexward").is_dir());
    hexward_testkit::wait_until("it is moved aside", || {
        rig.confined(&[]).stderr.contains("commondir was written")
    });
    assert!(!rig.path(".git/commondir").exists() && !rig.path(".hexward").exists());
}

#[test]
fn what_a_person_replaces_meanwhile_is_left_alone() {
    let rig = Rig::<Unbrokered>::new();
    let mut command = rig.prober(&[], &["eat 1", "echo"]);
    let mut hexward =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(hexward.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    rig.sh("echo {} >new; mv new .claude/settings.json");
    let said = String::from_utf8(hexward.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains("settings.json was replaced from outside"), "{said}");
    assert_eq!(rig.read(".claude/settings.json"), "{}\n");
}
