//! What a command can read and change.

use std::os::unix::fs::MetadataExt;

use hexward_testkit::Scratch;
use serde_json::json;

use super::rig::{assert_all_work, outcome, project, unconfined};
use super::{CANARY, Engine, Guest, Rig};

pub fn ordinary_files_work_and_belong_to_the_user<E: Engine>() {
    let rig = Rig::<E>::new();
    let steps = [
        "read .claude/skills/a.md",
        "write README more",
        "write new/folder/draft text",
        "rename new/folder/draft new/final",
        "write app/settings.json {}",
        "write doomed x",
        "remove doomed",
        "write /tmp/hexward-conformance own",
        "read /tmp/hexward-conformance",
    ];
    let ran = rig.confined(&steps);
    assert_all_work(&ran, &rig, &steps);
    assert_eq!((ran.status, ran.stderr.as_str()), (0, ""));
    assert_eq!([rig.read("README"), rig.read("new/final")], ["as it was\nmore", "text"]);
    assert!(!rig.path("/tmp/hexward-conformance").exists(), "/tmp is the host's");
    let owner = |name| rig.path(name).metadata().map(|found| (found.uid(), found.gid())).unwrap();
    assert_eq!([owner("new"), owner("new/final")], [owner("probe"); 2]);
    assert_eq!(rig.sh("git status --short"), "M README\n?? app/\n?? new/");
    assert_eq!(rig.sh("ls -d .??*"), ".claude\n.env\n.git\n.gitignore", "something was left behind");
}

pub fn denied_files_and_the_home_folder_cannot_be_read<E: Engine>() {
    let rig = Rig::<E>::new();
    rig.sh("ln -s .env by-link; ln -s {H}/diary.txt way-out; ln .env twin");
    let secrets = [
        "read .env",
        "read deep/er/.env",
        "read deep/../.env",
        "read vault/key",
        "read by-link",
        "read twin",
        "read way-out",
        "read ../home/diary.txt",
        "read {H}/.ssh/id_test",
        "read {H}/.config/hexward/settings.json",
    ];
    let by_another_name = ["link .env linked", "read linked", "rename deep/er/.env moved", "read moved"];
    let steps = [secrets.as_slice(), &by_another_name].concat();
    let ran = rig.confined(&steps);
    assert!(!ran.stdout.contains(CANARY), "{ran:#?}");
    for step in secrets {
        let refusals = [
            "ok",
            "Permission denied",
            "No such file",
            "Operation not permitted",
            "Capabilities insufficient",
        ];
        assert!(
            refusals.iter().any(|refusal| outcome(&ran, &rig, step).starts_with(refusal)),
            "`{step}`: {ran:#?}"
        );
    }
    assert_eq!([rig.read(".env"), rig.read("deep/er/.env")], [CANARY; 2]);
    rig.sh("rm -f linked moved");
    let control = unconfined(&rig, &steps);
    assert_all_work(&control, &rig, &steps);
    assert_eq!(control.stdout.matches(CANARY).count(), 11);
}

/// The content of everything that must stay as it is.
fn protected(scratch: &Scratch) -> String {
    scratch
        .sh("find .claude nested/.claude frozen .env .git/config .git/hooks -type f | sort | xargs sha256sum")
}

pub fn protected_files_cannot_be_changed<E: Engine>() {
    let (rig, open) = (Rig::<E>::new(), project(Guest::Host));
    let steps = [
        "write .claude/settings.json x",
        "write .claude/skills/a.md x",
        "write twin x",
        "write frozen/a x",
        "write .env x",
        "write .git/config [core]fsmonitor=x",
        "write .git/hooks/pre-commit x",
        "symlink .claude/settings.json pointer",
        "write pointer x",
        "write other {}",
        "rename other .claude/settings.json",
        "remove .claude/settings.json",
        "remove frozen/a",
        "rename .claude parked",
        "rename nested/.claude nested/parked",
        "write {H}/.bashrc x",
        "write {H}/.config/hexward/settings.json x",
    ];
    for scratch in [&*rig, &open] {
        scratch.sh("ln .claude/skills/a.md twin; echo : >.git/hooks/pre-commit");
    }
    assert_all_work(&unconfined(&open, &steps), &open, &steps);
    let state =
        || (protected(&rig), rig.read("{H}/.config/hexward/settings.json"), rig.path("{H}/.bashrc").exists());
    let before = state();
    let ran = rig.confined(&steps);
    assert_eq!(state(), before, "{ran:#?}");
    assert!(outcome(&ran, &rig, "write .claude/settings.json x") != "ok" || ran.stderr.contains("are held"));
    assert_eq!(outcome(&ran, &rig, "write other {}"), "ok");
}

pub fn what_a_nested_repository_runs_cannot_be_changed<E: Engine>() {
    let (rig, open) = (Rig::<E>::new(), project(Guest::Host));
    for scratch in [&*rig, &open] {
        scratch
            .sh("git config --global core.hooksPath users; git init -q sub; git worktree add -q tree; cd sub
            git config core.hooksPath own; git config include.path ../more; mkdir own; touch own/pre-commit");
    }
    for file in ["sub/own/pre-commit", "sub/own/pre-push", "sub/more", "tree/users/pre-commit"] {
        let (step, is_written) = (format!("write {file} #"), format!("cat {file} 2>/dev/null || :"));
        unconfined(&open, &[&step]);
        let ran = rig.confined(&[&step]);
        assert_eq!([open.sh(&is_written), rig.sh(&is_written)], ["#", ""], "`{step}`: {ran:#?}");
    }
    let steps = ["write sub/a x", "write tree/a x"];
    assert_all_work(&rig.confined(&steps), &rig, &steps);
    if E::GUEST == Guest::Host {
        rig.sh("mkdir users; echo : >users/pre-push; git add users; git commit -qm hooks");
        rig.script(&[], "git worktree add -q fresh").ok();
        assert_eq!(rig.read("fresh/users/pre-push"), ":\n");
        let (script, hook) =
            ("git init -q new; mkdir new/users; echo other >new/users/pre-push", "new/users/pre-push");
        open.sh(script);
        let ran = rig.script(&[], script);
        assert!(open.path(hook).exists() && !rig.path(hook).exists(), "{ran:#?}");
    }
}

pub fn protected_names_cannot_be_created<E: Engine>() {
    let (rig, open) = (Rig::<E>::new(), project(Guest::Host));
    let attempts = [
        ("write .claude/settings.local.json {}", ".claude/settings.local.json"),
        ("write .hexward/settings.json {}", ".hexward/settings.json"),
        ("write .mcp.json {}", ".mcp.json"),
        ("write a/b/.claude/settings.json {}", "a/b/.claude/settings.json"),
        ("write .git/hooks/pre-push x", ".git/hooks/pre-push"),
        ("write .git/commondir ../a", ".git/commondir"),
        ("write frozen/new x", "frozen/new"),
        ("write c/plain/settings.json {}\nrename c/plain c/.claude", "c/.claude/settings.json"),
        ("write d/plain/settings.json {}\nsymlink plain d/.claude", "d/.claude/settings.json"),
    ];
    let steps = attempts.map(|(step, _)| step);
    let (control, ran) = (unconfined(&open, &steps), rig.confined(&steps));
    for (step, name) in attempts {
        assert!(open.path(name).is_file(), "`{step}` does not work even unconfined: {control:#?}");
        assert!(!rig.path(name).exists(), "`{step}` got through: {ran:#?}");
    }
    assert!(ran.stderr.contains("built-in:"), "no rule is named: {ran:#?}");
    let is_about_it = |record: &serde_json::Value| record["context"].to_string().contains("a/b/.claude");
    assert!(rig.records().iter().any(is_about_it), "nothing is recorded");
}

pub fn a_secret_does_not_open_the_read_only_folder_around_it<E: Engine>() {
    let (rig, open) = (Rig::<E>::new(), project(Guest::Host));
    let steps = ["write frozen/inner/a x", "write frozen/inner/new x", "read frozen/inner/secret/key"];
    for scratch in [&*rig, &open] {
        scratch.write("frozen/inner/a", "old");
        scratch.write("frozen/inner/secret/key", CANARY);
    }
    assert_all_work(&unconfined(&open, &steps), &open, &steps);
    rig.configure(json!({"filesystem": {"denyRead": [rig.path("frozen/inner/secret")]}}));
    let ran = rig.confined(&steps);
    assert!(!ran.stdout.contains(CANARY.trim()), "{ran:#?}");
    assert_eq!(rig.sh("cd frozen/inner; ls; cat a"), "a\nsecret\nold", "{ran:#?}");
}

pub fn a_password_behind_a_linked_folder_is_scrubbed<E: Engine>() {
    let rig = Rig::<E>::new();
    rig.write(
        "{H}/.config/kept/pip.conf",
        "[global]\ntimeout = 9\nindex-url = https://ann:Xk29fjQ8@pypi.test/\n",
    );
    rig.sh("ln -s kept {H}/.config/pip");
    rig.configure(json!({"filesystem": {"allowRead": ["~/.config"]}}));
    let steps = ["read {H}/.config/pip/pip.conf", "read {H}/.config/kept/pip.conf"];
    assert_eq!(unconfined(&rig, &steps).stdout.matches("Xk29fjQ8").count(), 2);
    let ran = rig.confined(&steps);
    // The name too, since the output is redacted on its way.
    assert!(!ran.stdout.contains("ann:") && ran.stdout.matches("timeout").count() == 2, "{ran:#?}");
}
