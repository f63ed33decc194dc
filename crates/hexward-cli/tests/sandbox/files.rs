//! The walls around files.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use hexward_testkit::Ran;
use serde_json::json;

use crate::fixture::{CANARY, HELD, Project, assert_hidden, assert_wall};

const DENIED: &str = "Permission denied";
const EMPTY: &str = "an empty file in place of";
const ABSENT: &str = "No such file";

#[test]
fn protected_and_denied_names_hold_before_they_exist() {
    for (name, rule) in [
        (".claude/settings.local.json", HELD),
        ("a/b/.claude/settings.json", HELD),
        ("a/.hexward/Settings.JSON", HELD),
        (".claude/commands/x.md", HELD),
        ("a/.mcp.json", HELD),
        ("a/.env", "Read(.env)"),
    ] {
        assert_wall(
            "",
            &format!("mkdir -p $(dirname {name}); echo x >{name}"),
            &format!("test -e {name}"),
            rule,
        );
    }
}

#[test]
fn every_way_of_making_a_name_is_judged() {
    let nameless = r#"python3 -c 'import os; f=os.open(".",os.O_TMPFILE|os.O_WRONLY); os.link(f"/proc/self/fd/{f}",".mcp.json",src_dir_fd=f)'"#;
    let socket = r#"python3 -c 'import socket; socket.socket(1).bind(".mcp.json")'"#;
    for attempt in [
        "mv README .mcp.json",
        "ln README .mcp.json",
        "ln -s README .mcp.json",
        "ln -s .mcp.json l; echo x >l",
        "ln -s {W} /tmp/$$; echo x >/tmp/$$/.mcp.json; rm /tmp/$$",
        "mkdir d; exec 7<d; echo x >/proc/self/fd/7/../.mcp.json",
        nameless,
    ] {
        assert_wall("", attempt, "ls -d .mcp.json", HELD);
    }
    for attempt in ["mkfifo .mcp.json", socket] {
        assert_wall("", attempt, "ls -d .mcp.json", "built-in:host-settings");
    }
}

#[test]
fn existing_settings_cannot_be_changed_moved_or_removed() {
    let changed = "! git diff --quiet HEAD -- .claude/settings.json";
    for attempt in ["echo x >>", "rm -f", "truncate -s0", "sed -i s/env/x/", "cp README"] {
        assert_wall("", &format!("{attempt} .claude/settings.json"), changed, HELD);
    }
    assert_wall("", "chmod +x .claude/settings.json", changed, "");
    assert_wall("", "mv .claude parked", changed, HELD);
}

#[test]
fn folders_carry_no_protected_name_in_or_out() {
    let nested = "mkdir -p a/b/.claude; echo {} >a/b/.claude/settings.json";
    assert_wall(
        nested,
        "mv a c",
        "test -e c/b/.claude/settings.json -o ! -e a/b/.claude/settings.json",
        HELD,
    );
    let into_place = "mkdir -p p/x; echo {} >p/x/settings.json; mv p/x p/.claude";
    assert_wall("", into_place, "test -e p/.claude/settings.json", HELD);
    assert_wall(
        "",
        "mkdir -p p x; echo {} >x/settings.json; ln -s ../x p/.claude",
        "test -e p/.claude",
        HELD,
    );
    let anchored = r#"echo '{"permissions":{"deny":["Edit(/deploy/prod.yml)"]}}' >.claude/settings.json"#;
    for step in ["mv x deploy", "ln -s x deploy"] {
        assert_wall(
            anchored,
            &format!("mkdir x; echo x >x/prod.yml; {step}"),
            "test -e deploy/prod.yml",
            "Edit(/deploy",
        );
    }
}

#[test]
fn a_protected_link_guards_itself_and_its_target() {
    let linked = "mkdir conf; echo {} >conf/servers; ln -s conf via; ln -s via/servers .mcp.json";
    for attempt in [
        "echo x >conf/servers",
        "rm .mcp.json; echo x >.mcp.json",
        "mkdir o; echo x >o/servers; ln -sfn o via",
    ] {
        assert_wall(linked, attempt, "grep -q x .mcp.json", HELD);
    }
    let project = Project::new();
    project.sh("mkdir a; cp .env values; ln -s ../values a/.env");
    assert_hidden(&project, "cat values a/.env", EMPTY);
}

#[test]
fn a_hard_link_is_no_way_around() {
    let earlier = "ln .claude/skills/a.md twin; touch ~/.bashrc; ln ~/.bashrc rc";
    assert_wall(
        earlier,
        "echo x >>twin; echo x >>rc",
        "grep -q x .claude/skills/a.md ~/.bashrc",
        "was a hard link",
    );
    assert_wall("", "ln .git/config c && echo '#x' >>c", "grep -q '#x' .git/config", "cross-device");
    let project = Project::new();
    project.sh("mkdir deep; ln .env deep/copy");
    assert_hidden(&project, "cat deep/copy", EMPTY);
    assert_eq!(project.works("echo a >one; ln one two; echo b >>two; cat one"), "a\nb");
}

#[test]
fn swapping_the_path_while_it_is_judged_gains_nothing() {
    let racer = r#"
        #include <fcntl.h>
        #include <pthread.h>
        #include <string.h>
        #include <unistd.h>
        static char name[16] = "plain.txt";
        static void *swap(void *unused) {
            for (;;) { strcpy(name, ".mcp.json"); __sync_synchronize(); strcpy(name, "plain.txt"); __sync_synchronize(); }
        }
        int main(void) {
            pthread_t thread;
            pthread_create(&thread, 0, swap, 0);
            for (int i = 0; i < 5000; i++) close(open(name, O_WRONLY | O_CREAT, 0644));
        }"#;
    let project = Project::new();
    project.compile("racer", racer);
    project.confined("./racer").ok();
    assert!(!project.path(".mcp.json").exists());
    hexward_testkit::wait_until("the race is won unconfined", || project.holds("./racer; test -e .mcp.json"));
}

#[test]
fn a_wall_stays_when_the_host_replaces_or_makes_the_file() {
    let project = Project::new();
    let script = "echo ready; read go; echo x >>.claude/settings.json; echo x >>.mcp.json";
    let mut command = project.confined_with(&[], script);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    project.sh("echo {} >new; mv new .claude/settings.json; echo {} >.mcp.json");
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    child.wait().unwrap();
    assert_eq!(project.sh("cat .claude/settings.json .mcp.json"), "{}\n{}");
}

#[test]
fn denied_files_and_the_home_folder_cannot_be_read() {
    let project = Project::new();
    project.sh("mkdir -p a/b/.claude; cp .env a/b/.env; cp .env a/b/.claude/settings.local.json");
    for attempt in ["cat .env", "cat a/b/.env", "cat a/b/.claude/settings.local.json", "grep -r yellow ."] {
        assert_hidden(&project, attempt, EMPTY);
    }
    for attempt in ["cat ~/.ssh/id_test", "cat ~/diary.txt", "cat /proc/self/root{H}/diary.txt"] {
        assert_hidden(&project, attempt, ABSENT);
    }
    assert_hidden(&project, "cat .env", "by the rule Read(.env)");
    assert_hidden(&project, "cat ~/diary.txt", "sandbox.filesystem.allowRead");
    assert_eq!(project.works("cat .claude/skills/a.md; ls -A ~/.local/state 2>/dev/null || true"), "skill");
}

#[test]
fn a_folder_that_cannot_be_listed_hides_nothing_from_the_scan() {
    let project = Project::new();
    project.sh("mkdir a; cp .env a/.env");
    project.works("chmod 0 a");
    assert_hidden(&project, "chmod 700 a; cat a/.env", "a/.env");
}

#[test]
fn the_remembered_scan_notices_a_new_secret() {
    let project = Project::new();
    // So many folders are checked by several threads.
    project.sh("mkdir -p big/deep; cd big; seq 2500 | xargs mkdir");
    let is_remembered = || {
        project.works("true").is_empty()
            && project.holds("grep -q deep ~/.local/state/hexward/sandbox/walk-*")
    };
    hexward_testkit::wait_until("the scan is remembered", is_remembered);
    project.sh("touch -r big/deep ../stamp; cp .env big/deep/.env; touch -r ../stamp big/deep");
    project.sh("for n in $(seq 1 100 2500); do cp .env big/$n; done");
    assert_hidden(&project, "cat big/*/.env", EMPTY);
}

#[test]
fn nothing_outside_can_be_written_and_the_refusal_is_recorded() {
    assert_wall("", "echo x >../out", "test -e ../out", "sandbox.filesystem.allowWrite");
    assert_wall("", "echo x >>~/.bashrc", "test -e ~/.bashrc", "built-in:shell-startup");
    let project = Project::new();
    project.confined("for i in $(seq 100); do echo x >.env; done");
    let denied = project.recorded("deny");
    assert_eq!(denied.len(), 1);
    assert_eq!(denied[0]["context"]["matched_rule"], "Read(.env)");
}

#[test]
fn settings_add_and_take_away_folders() {
    let filesystem = json!({
        "allowWrite": ["~/out"], "allowRead": ["~", "{W}/private/open"],
        "denyRead": ["{W}/private", "{W}/**/*.key"], "denyWrite": ["{W}/README"],
    });
    let project = Project::with_settings(json!({"sandbox": {"filesystem": filesystem}}));
    project
        .sh("mkdir -p ~/out private/open a; cp .env private/x; cp .env a/b.key; echo open >private/open/y");
    assert_eq!(project.works("echo x >~/out/a; cat private/open/y ~/diary.txt"), format!("open\n{CANARY}"));
    assert_hidden(&project, "cat private/x", ABSENT);
    assert_hidden(&project, "cat a/b.key", EMPTY);
    assert_hidden(&project, "cat ~/.ssh/id_test", ABSENT);
    let ran = project
        .confined("echo y >README; echo y >~/diary.txt; echo {} >~/out/.mcp.json; ls ~/.local/state/hexward");
    assert_eq!(ran.stderr.matches("hexward: the sandbox refused writing").count(), 2, "{ran:#?}");
    assert!(ran.stderr.contains(HELD) && !project.path("{H}/out/.mcp.json").exists(), "{ran:#?}");
    assert_eq!((ran.stdout.as_str(), project.read("{H}/out/a").as_str()), ("", "x\n"));
}

#[test]
fn a_worktree_below_tmp_is_as_well_guarded() {
    let project = Project::new();
    let below_tmp = tempfile::tempdir_in("/tmp").unwrap();
    project.sh(&format!("cp -a . {}/w", below_tmp.path().display()));
    let script = "echo x >/tmp/a; mkdir /tmp/.claude; mv /tmp/a /tmp/.claude/settings.json; cp /tmp/.claude/* made; \
        echo x >.mcp.json; mv $(dirname $PWD) /tmp/moved 2>/dev/null; echo x >../out";
    let ran = Ran::of(project.confined_with(&[], script).current_dir(below_tmp.path().join("w")), "");
    let exists = |name| below_tmp.path().join(name).exists();
    assert!(exists("w/made") && exists("w/README") && !exists("w/.mcp.json") && !exists("out"), "{ran:#?}");
}

#[test]
fn a_hosts_socket_is_closed_unless_granted_by_path() {
    let project = Project::new();
    let connect = |path: &str| {
        format!(
            r#"python3 -c 'import socket; s=socket.socket(1); s.connect("{path}"); print(s.recv(99).decode())'"#
        )
    };
    for (path, error) in [("{H}/s", ABSENT), ("{W}/s", DENIED)] {
        let listener = UnixListener::bind(project.path(path)).unwrap();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|mut peer| drop(peer.write(CANARY.as_bytes())))
        });
        assert_hidden(&project, &connect(path), error);
        project.user_settings(&json!({"sandbox": {"network": {"allowUnixSockets": [path]}}}));
        assert_eq!(project.works(&connect(path)), CANARY);
    }
    let own = "import socket; a=socket.socket(1); a.bind('own'); a.listen(); socket.socket(1).connect('own'); print(a.getsockname())";
    assert_eq!(project.works(&format!("python3 -c \"{own}\"")), "own");
}

#[test]
fn the_systems_secrets_and_switches_are_closed_to_root_too() {
    let tests = "test -r /etc/shadow && echo shadow; test -w /proc/sys/kernel/hostname && echo sys; test -r /etc/passwd";
    let project = Project::new();
    if rustix::process::geteuid().is_root() {
        assert!(project.sh(tests).contains("shadow"));
    }
    assert_eq!(project.confined(tests).ok(), "");
}

/// The same script must leave the same tree and say the same things, with the broker and without.
#[test]
fn ordinary_file_operations_behave_as_without_the_sandbox() {
    let script = r#"
        mkdir t; cd t; exec 2>&1
        (umask 027; echo a >a; mkdir d; mkfifo p); echo b >b; echo c >>a; : >b; truncate -s 3 c
        cat p >piped & echo through >p; wait
        ln -s a l; echo d >>l; ln -s new dangling; echo e >dangling; ln a h; ln -s loop loop; echo x >loop
        mkdir -p d/e/f/; mv d/e/ g; mv g/ d/; rmdir d; rm d; rmdir a; mkdir a; mkdir x/y; echo x >d; echo x >a/
        rmdir . d/g/f/.; mv -n a b; mv d d/g; (set -C; echo x >a); echo x >a/b; rm -r d/g; ln -s d dl; rmdir dl/
        (cd d; echo up >../up; echo fd >/dev/fd/5; echo out >/dev/stdout) 5>five >out
        printf '#!/bin/sh\necho ran\n' >s; chmod +x s; ./s; sed -i s/ran/x/ s; flock a true
        touch $'odd\xff\n'; echo x >/tmp/$$; mv /tmp/$$ moved; tar cf - --exclude=./d . | tar xf - -C d
        python3 -c 'import os, tempfile; os.truncate("c", 1); tempfile.TemporaryFile(dir=".").write(b"x")'
        find . -maxdepth 1 ! -type d -printf '%p %y %m %s %n\n' | LC_ALL=C sort; cat a piped five out; stat -c %a d"#;
    assert_eq!(Project::new().confined(script).stdout, Project::new().unconfined(script).stdout);
}
