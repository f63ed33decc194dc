//! Folders of installed packages are not judged name by name. What is guarded there stays so.

use rustix::fs::inotify;
use serde_json::json;

use crate::fixture::{CANARY, HELD, Project, assert_hidden, assert_wall};

#[test]
fn a_rule_that_reaches_into_packages_holds_there() {
    for rule in
        ["node_modules/*/token.txt", "**/node_modules/**/token.txt", "*/a/token.txt", "node_modules/a"]
    {
        let project = Project::with_settings(json!({"permissions": {"deny": [format!("Read({rule})")]}}));
        project.write("node_modules/a/token.txt", CANARY);
        assert_hidden(&project, "cat node_modules/a/token.txt", rule);

        let project = Project::with_settings(json!({"permissions": {"deny": [format!("Edit({rule})")]}}));
        project.write("node_modules/a/token.txt", "old");
        assert!(project.confined("echo new >node_modules/a/token.txt").stderr.contains(rule), "{rule}");
        assert_eq!(project.read("node_modules/a/token.txt"), "old", "{rule}");
    }
}

#[test]
fn gits_own_names_stay_guarded_among_packages() {
    let setup = "git init -q node_modules/a; git init -q --bare node_modules/bare";
    for file in ["a/.git/config", "a/.git/hooks/pre-commit", "bare/config", "bare/hooks/update"] {
        let attempt = format!(
            "echo x >node_modules/index.js; printf '[core]\\nfsmonitor = evil\\n' >>node_modules/{file}"
        );
        assert_wall(setup, &attempt, &format!("grep -q evil node_modules/{file}"), HELD);
    }
}

#[test]
fn what_a_packages_git_hooks_link_to_stays_guarded() {
    let setup = "git init -q node_modules/a; cd node_modules/a; mkdir scripts; rm -r .git/hooks; ln -s ../scripts .git/hooks";
    let hook = "node_modules/a/scripts/pre-commit";
    assert_wall(setup, &format!("echo evil >{hook}"), &format!("grep -q evil {hook}"), HELD);
}

#[test]
fn a_hook_that_a_packages_repository_names_is_guarded_from_the_first_change_on() {
    let setup = "git init -q node_modules/a/b; mkdir hooks; echo old >hooks/pre-commit; echo evil >evil
        git -C node_modules/a/b config core.hooksPath $PWD/hooks";
    for (attempt, effect) in [
        ("echo evil >hooks/pre-commit", "grep -q evil hooks/pre-commit"),
        ("mv evil hooks/pre-commit", "grep -q evil hooks/pre-commit"),
        ("ln evil hooks/pre-push", "test -e hooks/pre-push"),
        ("chmod +x hooks/pre-commit", "test -x hooks/pre-commit"),
        ("rm hooks/pre-commit", "! test -e hooks/pre-commit"),
    ] {
        assert_wall(setup, attempt, effect, HELD);
    }
}

#[test]
fn packages_are_not_searched_for_a_command_that_changes_nothing() {
    // Otherwise an older kernel must be told where the sockets are.
    let project = Project::with_settings(json!({"sandbox": {"network": {"allowAllUnixSockets": true}}}));
    project.sh("mkdir -p node_modules/a");
    let events = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    inotify::add_watch(&events, project.path("node_modules/a"), inotify::WatchFlags::OPEN).unwrap();
    let was_opened = || rustix::io::read(&events, &mut [0; 4096]).is_ok();
    project.works("echo x >/tmp/x; ls >/dev/null");
    assert!(!was_opened());
    project.works("echo x >x");
    assert!(was_opened());
}

#[test]
fn a_checkout_that_is_named_like_a_folder_of_packages_keeps_its_walls() {
    let file = ".worktrees/node_modules/.mcp.json";
    assert_wall(
        "mkdir -p .worktrees/node_modules",
        &format!("echo {{}} >{file}"),
        &format!("test -s {file}"),
        HELD,
    );
}

#[test]
fn a_socket_of_the_hosts_among_packages_is_closed() {
    let project = Project::new();
    project.sh("mkdir -p node_modules/.cache");
    let _server = std::os::unix::net::UnixListener::bind(project.path("node_modules/.cache/s")).unwrap();
    let connect =
        "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"node_modules/.cache/s\")'";
    assert!(project.holds(connect));
    assert_ne!(project.confined(connect).status, 0);
}

#[test]
fn a_mode_that_is_set_by_descriptor_is_undone_for_new_and_old_files() {
    let project = Project::new();
    project.write("old", "x");
    project.works(
        "python3 -c 'import os
new = os.open(\"new\", os.O_CREAT | os.O_WRONLY, 0o600); os.fchmod(new, 0o755); os.close(new)
os.fchmod(os.open(\"old\", os.O_RDONLY), 0o700)'",
    );
    assert_eq!(project.sh("stat -c %a new old"), "755\n700");
    project.run(&["undo", "--yes"]).ok();
    assert!(project.holds("test ! -e new && test ! -x old"));
}

#[test]
fn a_link_from_a_package_cache_never_leads_to_the_hosts_file() {
    let project = Project::new();
    let cached = project.write("{H}/.cache/uv/archive/a.py", "original\n");
    project.write("uv.lock", "");
    project.sh(
        "mkdir -p lib/site-packages; ln {H}/.cache/uv/archive/a.py control; echo x >>control; rm control",
    );
    assert_eq!(std::fs::read_to_string(&cached).unwrap(), "original\nx\n");
    let hosts = || project.sh("stat -c '%h %a %Y %s' {H}/.cache/uv/archive/a.py");
    let (before, link) = (hosts(), "cd lib/site-packages; ln ~/.cache/uv/archive/a.py");

    project.works(&format!("{link} one.py"));
    project.works(&format!("{link} two.py"));
    assert!(
        project.holds("test lib/site-packages/one.py -ef lib/site-packages/two.py"),
        "it was copied twice"
    );
    assert_ne!(project.confined("ln ~/.cache/uv/archive/a.py outside.py").status, 0);
    let huge = "truncate -s 1G ~/.cache/uv/huge; ln ~/.cache/uv/huge lib/site-packages";
    assert!(project.confined(huge).stderr.contains("cross-device"));

    project
        .confined("cd lib/site-packages; echo evil >>one.py; touch -d 2001-01-01 two.py; chmod 0 two.py")
        .ok();
    project.works(&format!("{link} three.py"));
    assert_eq!(project.read("lib/site-packages/three.py"), "original\nx\n");
    assert_eq!(hosts(), before);

    project.write("{H}/.cache/uv/archive/a.py", "newer\n");
    assert_eq!(project.works(&format!("{link} four.py; cat four.py three.py")), "newer\noriginal\nx");
}

#[test]
fn a_program_in_a_folder_of_packages_on_the_path_finds_its_other_files() {
    let mut project = Project::new();
    project.write(
        "{H}/tools/node_modules/tool/bin/run",
        "#!/bin/sh\ncat \"$(dirname \"$(realpath \"$0\")\")/../data\"\n",
    );
    project.write("{H}/tools/node_modules/tool/data", "found");
    project.write("{H}/tools/notes.txt", CANARY);
    project
        .sh("cd {H}/tools/node_modules; chmod +x tool/bin/run; mkdir .bin; ln -s ../tool/bin/run .bin/tool");
    let path = project.fill("{H}/tools/node_modules/.bin:/usr/bin:/bin");
    project.set_var("PATH", path);
    assert_eq!(project.works("tool"), "found");
    assert_hidden(&project, "cat ~/tools/notes.txt", "No such file");
}

#[test]
fn changes_that_come_while_packages_are_searched_are_all_made() {
    let project = Project::new();
    project.sh("mkdir node_modules; cd node_modules; seq 3000 | xargs mkdir");
    project.works("for n in $(seq 20); do echo $n >made$n & done; wait");
    assert_eq!(project.sh("cat made* | wc -l").trim(), "20");
}

#[test]
fn a_packages_link_to_a_store_is_parted_without_a_notice() {
    let project = Project::new();
    project.sh("mkdir node_modules; echo x >~/store; ln ~/store node_modules/cli.js");
    assert_eq!(project.confined("chmod +x node_modules/cli.js").stderr, "");
    assert!(project.holds("test -x node_modules/cli.js && ! test -x ~/store"));
}
