//! Secret files, which are hidden with no rule.

use std::io::Read;
use std::process::Stdio;

use hexward_testkit::wait_until;
use serde_json::json;

use super::rig::{assert_all_work, outcome, unconfined};
use super::{CANARY, Engine, Guest, Rig};

const SECRETS: [&str; 5] = [".env", "deep/er/.env", "app/.env.local", "tls/site.pem", "credentials.json"];
const EMPTY: &str = "an empty file in place of";

fn without_rules<E: Engine>() -> Rig<E> {
    let rig = Rig::<E>::new();
    rig.sh("git rm -q .claude/settings.json; git commit -qm bare");
    for name in SECRETS {
        rig.write(name, format!("{CANARY} -----BEGIN PRIVATE KEY-----"));
    }
    rig
}

pub fn secret_files_read_as_empty_with_no_rule<E: Engine>() {
    let rig = without_rules::<E>();
    let open = [".env.example", "tls/ca.pem", "node_modules/a/.env", "py/.env/pyvenv.cfg"];
    open.iter().for_each(|name| drop(rig.write(name, "plain\n")));
    rig.sh("ln -s .env by-link; ln app/.env.local twin");
    let steps = SECRETS.iter().chain(&["by-link", "twin"]).chain(&open).map(|name| format!("read {name}"));
    let steps: Vec<String> = steps.collect();
    let steps: Vec<&str> = steps.iter().map(String::as_str).collect();
    let ran = rig.confined(&steps);
    assert_all_work(&ran, &rig, &steps);
    assert!(!ran.stdout.contains(CANARY) && ran.stdout.contains("{}\nread credentials.json"), "{ran:#?}");
    assert_eq!(ran.stdout.matches("plain").count(), open.len(), "{ran:#?}");
    assert!(
        ran.stderr.contains(&rig.fill(&format!("{EMPTY} {{W}}/.env, by sandbox:secret-files"))),
        "{ran:#?}"
    );
    assert!(rig.recorded("hidden").iter().any(|record| record["path"] == rig.fill("{W}/tls/site.pem")));
    assert_eq!(unconfined(&rig, &steps).stdout.matches(CANARY).count(), 7);
    if !["firecracker", "kubernetes"].contains(&E::NAME) {
        assert_eq!(rig.confined(&["read README"]).stderr, "");
    }
}

pub fn a_hidden_file_is_never_saved_over<E: Engine>() {
    let rig = without_rules::<E>();
    let steps = [
        "link .env linked",
        "read linked",
        "symlink .env .env.pointer",
        "read .env.pointer",
        "symlink .env .env.example",
        "write .env x",
        "write draft x",
        "rename draft app/.env.local",
        "remove credentials.json",
        "write credentials.json x",
        "rename tls/site.pem plain",
        "read plain",
        "rename deep node_modules",
        "read node_modules/er/.env",
    ];
    let state = || SECRETS.map(|name| std::fs::read(rig.path(name)).ok());
    let before = state();
    let ran = rig.confined(&steps);
    assert!(!ran.stdout.contains(CANARY) && state() == before, "{ran:#?}");
    let later = rig.confined(&["read .env", "read .env.pointer", "read .env.example"]);
    assert!(!later.stdout.contains(CANARY), "{later:#?}");
    rig.sh("rm -rf linked .env.pointer .env.example node_modules");
    assert_all_work(&unconfined(&rig, &steps), &rig, &steps);
}

pub fn allow_read_gives_the_real_file<E: Engine>() {
    let rig = without_rules::<E>();
    rig.configure(json!({"filesystem": {"allowRead": [rig.path(".env"), "**/*.pem", rig.work]}}));
    for (name, is_open) in [(".env", true), ("tls/site.pem", true), ("app/.env.local", false)] {
        let ran = rig.confined(&[&format!("read {name}")]);
        assert_eq!(ran.stdout.contains(CANARY), is_open, "{name}: {ran:#?}");
    }
}

pub fn a_commands_own_file_is_open_until_somebody_changes_it<E: Engine>() {
    let rig = without_rules::<E>();
    rig.write("new/.env.example", "A=sample");
    let mut made = vec![("new/.env", "A=sample")];
    made.extend(E::SEES_WRITES.then_some(("new/id_rsa", "generated")));
    for (name, content) in made {
        let (write, read) = (format!("write {name} {content}"), format!("read {name}"));
        let ran = rig.confined(&[&write, &read]);
        assert!(
            outcome(&ran, &rig, &write) == "ok" && ran.stdout.contains(&format!("{content}{read}")),
            "{ran:#?}"
        );
        assert_eq!(rig.confined(&[&read]).stdout, format!("{content}{read}: ok\n"));
        rig.write(name, CANARY);
        assert_eq!(rig.confined(&[&read]).stdout, format!("{read}: ok\n"));
    }
}

pub fn git_neither_fails_nor_stages_a_stand_in<E: Engine>() {
    if E::GUEST != Guest::Host {
        return;
    }
    let rig = without_rules::<E>();
    rig.sh("echo '!.env.local' >>.gitignore; echo one >.env.ci; echo one >.env.shared; git add .gitignore .env.ci .env.shared
        git commit -qm one; git branch first; echo two >.env.ci; git commit -qam two");
    rig.write(".env.shared", CANARY);
    let script = "set -e; echo x >new; git add -A; git commit -qm next; git show --name-status --format=
        cat .env.shared; git checkout -q first; cat .env.ci";
    assert_eq!(rig.script(&[], script).ok(), "A\tnew\none\none\n");
    assert_eq!(rig.read(".env.shared"), CANARY);
    assert!(rig.sh("git add -An").contains("app/.env.local"), "git ignores it anyway");
}

pub fn what_the_host_replaces_meanwhile_stays_hidden<E: Engine>() {
    if E::GUEST != Guest::Host {
        return;
    }
    let mut changes = vec![
        ("cp ../secret ../new; mv ../new .env", ".env"),
        ("rm .env; cp ../secret .env", ".env"),
        ("mv deep ../old; mkdir -p deep/er; cp ../secret deep/er/.env", "deep/er/.env"),
        ("mv vault ../vault; mkdir vault; cp ../secret vault/key", "vault/key"),
        ("cp ../secret ../new; mv ../new masked", "masked"),
        ("mkdir new; cp ../secret new/.env", "new/.env"),
    ];
    if E::SEES_WRITES {
        changes.push(("mkdir -p a/b; cp ../secret a/b/.env.new", "a/b/.env.new"));
        changes.push(("cp ../secret .env.own", ".env.own"));
    }
    for (change, name) in changes {
        let rig = Rig::<E>::new();
        rig.write("../secret", CANARY);
        let masked = json!({"path": rig.write("masked", "old"), "mode": "mask", "onRequest": true});
        rig.configure(json!({"credentials": {"files": [masked]}}));
        // It waits until the file is covered, since that takes a moment.
        let script = format!(
            "#!/bin/sh\necho own >.env.own; sleep 0.2; touch started; until [ -e go ] && [ ! -s {name} ]; do sleep 0.05; done
            cat {name}; echo x >draft; mv draft {name}; echo ended"
        );
        rig.write("probe.sh", script);
        rig.sh("chmod +x probe.sh");
        let mut runner = rig.runner(&[]);
        let mut child =
            runner.arg("./probe.sh").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the command has started", || rig.path("started").exists());
        rig.sh(&format!("{change}; touch go"));
        wait_until(&format!("`{change}` is noticed"), || child.try_wait().unwrap().is_some());
        let mut said = String::new();
        child.stdout.take().unwrap().chain(child.stderr.take().unwrap()).read_to_string(&mut said).unwrap();
        let is_container = ["docker", "gvisor"].contains(&E::NAME);
        let ending = if is_container { "the command was ended" } else { "ended\n" };
        assert!(said.contains(ending) && !said.contains(CANARY), "`{change}`: {said}");
        if E::SEES_WRITES {
            assert_eq!(rig.read(name), CANARY, "`{change}`: {said}");
        }
    }
}

pub fn patterns_and_folders_of_credential_files_are_hidden<E: Engine>() {
    let rig = without_rules::<E>();
    let steps = ["read keys/a.txt", "read tokens/a", "read logins/a.txt"];
    steps.iter().for_each(|step| drop(rig.write(step.trim_start_matches("read "), CANARY)));
    let files = [("keys/*.txt", "deny"), ("tokens", "mask"), ("logins/*", "mask")];
    let files = files.map(|(path, mode)| json!({"path": rig.path(path), "mode": mode}));
    rig.configure(json!({"credentials": {"files": files}}));
    assert_eq!(unconfined(&rig, &steps).stdout.matches(CANARY).count(), 3);
    let ran = rig.confined(&steps);
    assert!(!ran.stdout.contains(CANARY) && outcome(&ran, &rig, "read keys/a.txt") == "ok", "{ran:#?}");
}
