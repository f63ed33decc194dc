//! `hexward install` and `hexward uninstall`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use hexward_testkit::{Ran, Scratch};
use serde_json::{Value, json};

use crate::{HEXWARD, assert_has, scratch};

const FILES: [(&str, &str); 3] = [
    ("claude", "{H}/.claude/settings.json"),
    ("codex", "{H}/.codex/hooks.json"),
    ("gemini", "{H}/.gemini/settings.json"),
];

const THEIRS: &str = "{\"theme\":\"dark\",   \"n\": 1.50,\n\t\"env\": {}, \"hooks\": {\"Stop\": [], \"SessionStart\": \
                      [{\"matcher\": \"startup\", \"hooks\": [{\"type\": \"command\", \"command\": \"echo \\u00e9\"}]}]}}";

fn read_json(scratch: &Scratch, file: &str) -> Value {
    serde_json::from_str(&scratch.read(file)).unwrap()
}

#[test]
fn an_install_keeps_the_rest_repeats_and_is_undone_to_the_byte() {
    for (host, file) in FILES {
        let scratch = scratch();
        scratch.write(file, THEIRS);
        scratch.run(&["install", host]).ok();
        let installed = scratch.read(file);
        assert_has(&installed, "1.50");
        let settings = read_json(&scratch, file);
        assert_eq!(settings["theme"], "dark");
        assert_eq!(settings["hooks"]["SessionStart"][0]["hooks"][0]["command"], "echo é");
        assert_has(settings["hooks"]["SessionStart"][1]["hooks"][0]["command"].as_str().unwrap(), HEXWARD);

        assert_has(&scratch.run(&["install", host]).ok(), "Already installed");
        assert_eq!(scratch.read(file), installed);

        scratch.run(&["uninstall", host]).ok();
        assert_eq!(scratch.read(file), THEIRS);
        assert_has(&scratch.run(&["uninstall", host]).ok(), "nothing was changed");
        assert_eq!(scratch.read(file), THEIRS);
    }
}

#[test]
fn what_an_install_made_from_nothing_goes_again() {
    let scratch = scratch();
    for (host, file) in FILES {
        scratch.run(&["install", host]).ok();
        assert!(scratch.path(file).is_file());
        scratch.run(&["uninstall", host]).ok();
        assert!(!scratch.path(file).parent().unwrap().exists(), "{host}");
    }
}

#[test]
fn changes_made_after_an_install_survive_the_uninstall() {
    for (host, file) in FILES {
        let scratch = scratch();
        scratch.write(file, THEIRS);
        scratch.run(&["install", host]).ok();
        let own = json!({"type": "command", "command": "echo hexward hook claude"});
        let mut settings = read_json(&scratch, file);
        settings["model"] = "new".into();
        settings["hooks"]["SessionEnd"][0]["hooks"].as_array_mut().unwrap().push(own.clone());
        scratch.write_json(file, &settings);

        scratch.run(&["uninstall", host]).ok();
        let mut expected: Value = serde_json::from_str(THEIRS).unwrap();
        expected["model"] = "new".into();
        expected["hooks"]["SessionEnd"] = json!([{"hooks": [own]}]);
        assert_eq!(read_json(&scratch, file), expected, "{host}");
    }
}

#[test]
fn a_moved_program_replaces_the_old_entries() {
    for (host, file) in FILES {
        let scratch = scratch();
        scratch.run(&["install", host]).ok();
        let current = scratch.read(file);
        scratch.write(file, current.replace(HEXWARD, "/old/place/hexward"));
        scratch.run(&["install", host]).ok();
        assert_eq!(read_json(&scratch, file), serde_json::from_str::<Value>(&current).unwrap());
    }
}

#[test]
fn a_file_that_cannot_be_understood_is_left_alone() {
    let broken = [
        "{\"a\": 1,",
        "[]",
        "{\"hooks\": 3}",
        "{\"hooks\": {\"SessionStart\": {}}}",
        "{\"hooks\": {}, \"hooks\": {}}",
    ];
    for (host, file) in FILES {
        let scratch = scratch();
        for text in broken {
            let path = scratch.write(file, text);
            let ran = scratch.run(&["install", host]);
            assert_eq!(ran.status, 125, "{text}: {ran:?}");
            assert_has(&ran.stderr, path.to_str().unwrap());
            assert_eq!(scratch.read(file), text);
            assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
        }
    }
}

#[test]
fn a_broken_codex_configuration_stops_the_install_before_any_write() {
    let scratch = scratch();
    scratch.write("{H}/.codex/config.toml", "model = ");
    assert_has(&scratch.run(&["install", "codex"]).stderr, "not valid TOML");
    assert!(!scratch.path("{H}/.codex/hooks.json").exists());
}

/// Gemini CLI strips comments and then parses strictly, so it would not start with this file either.
#[test]
fn a_trailing_comma_is_named_with_its_place() {
    let scratch = scratch();
    scratch.write("{H}/.gemini/settings.json", "{\n  // mine\n  \"a\": 1,\n}\n");
    let said = scratch.run(&["install", "gemini"]).stderr;
    for part in [".gemini/settings.json", "Trailing commas are not allowed", "line 3 column 9"] {
        assert_has(&said, part);
    }
}

#[test]
fn links_modes_and_comments_are_kept() {
    let scratch = scratch();
    let real = scratch.write("{H}/dotfiles/gemini.json", "{\n  // mine\n  \"a\": 1\n}\n");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    fs::create_dir(scratch.path("{H}/.gemini")).unwrap();
    symlink(&real, scratch.path("{H}/.gemini/settings.json")).unwrap();
    scratch.run(&["install", "gemini"]).ok();
    assert!(scratch.path("{H}/.gemini/settings.json").is_symlink());
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_has(&scratch.read("{H}/dotfiles/gemini.json"), "// mine");
    assert_has(&scratch.read("{H}/dotfiles/gemini.json"), "BeforeTool");
}

#[test]
#[cfg(target_os = "linux")]
fn the_prefix_is_set_unless_it_is_declined_or_taken() {
    let (scratch, file) = (scratch(), FILES[0].1);
    let prefix = || read_json(&scratch, file)["env"]["CLAUDE_CODE_SHELL_PREFIX"].clone();
    scratch.run(&["install", "claude"]).ok();
    assert_eq!(prefix(), scratch.fill("{H}/.claude/hexward-prefix"));
    assert_eq!(scratch.sh("readlink {H}/.claude/hexward-prefix"), HEXWARD);
    assert_eq!(read_json(&scratch, file)["hooks"]["PreToolUse"][0]["hooks"][0]["onFailure"], "block");
    scratch.run(&["install", "claude", "--without-sandbox"]).ok();
    assert_eq!(prefix(), Value::Null);
    scratch.run(&["uninstall", "claude"]).ok();

    scratch.write_json(file, &json!({"env": {"CLAUDE_CODE_SHELL_PREFIX": "/bin/logger"}}));
    assert_has(&scratch.run(&["install", "claude"]).ok(), "Bash calls run outside the sandbox");
    assert_eq!(prefix(), "/bin/logger");
}

#[test]
fn codex_hooks_of_the_users_own_keep_their_trust_when_they_move_up() {
    let scratch = scratch();
    let (hooks, config) = (FILES[1].1, "{H}/.codex/config.toml");
    scratch.write(config, "# mine\nmodel = 'm'\n");
    scratch.run(&["install", "codex"]).ok();
    let mut settings = read_json(&scratch, hooks);
    settings["hooks"]["Stop"]
        .as_array_mut()
        .unwrap()
        .push(json!({"hooks": [{"type": "command", "command": "true"}]}));
    scratch.write_json(hooks, &settings);
    let trust = |group| {
        scratch.fill(&format!("\n[hooks.state.\"{hooks}:stop:{group}:0\"]\ntrusted_hash = \"sha256:1\"\n"))
    };
    scratch.write(config, scratch.read(config) + &trust(1));

    scratch.run(&["uninstall", "codex"]).ok();
    assert_eq!(scratch.read(config), format!("# mine\nmodel = 'm'\n{}", trust(0)));
}

#[test]
fn variables_that_move_a_hosts_folder_are_followed() {
    let scratch = scratch();
    for (host, variable, file) in [
        ("claude", "CLAUDE_CONFIG_DIR", "settings.json"),
        ("codex", "CODEX_HOME", "hooks.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
    ] {
        let folder = scratch.root.join(host);
        Ran::of(scratch.hexward().args(["install", host]).env(variable, &folder), "").ok();
        assert!(folder.join(file).is_file(), "{host}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_managed_install_goes_under_the_root_and_is_readable_by_all() {
    let scratch = scratch();
    let root = scratch.root.join("image");
    for (host, file, proof) in [
        ("claude", "etc/claude-code/managed-settings.json", ": \"/etc/claude-code/hexward-prefix\""),
        ("codex", "etc/codex/requirements.toml", "[features]\nhooks = true"),
        ("gemini", "etc/gemini-cli/settings.json", "\"enabled\": true"),
        ("copilot", "etc/profile.d/hexward-copilot.sh", "=/etc/github-copilot/policy.d/hexward-copilot-bash"),
        ("opencode", "etc/opencode/opencode.json", "\"/etc/opencode/plugins/hexward.js\""),
    ] {
        let run = |verb| scratch.run(&[verb, host, "--managed", "--root", root.to_str().unwrap()]).ok();
        run("install");
        assert_has(&fs::read_to_string(root.join(file)).unwrap(), proof);
        assert_eq!(root.join(file).metadata().unwrap().permissions().mode() & 0o777, 0o644);
        assert!(!scratch.home.join(format!(".{host}")).exists());
        run("uninstall");
        assert!(!root.join(file).parent().unwrap().exists(), "{host}");
    }
}

#[test]
fn without_a_host_every_agent_that_is_present_is_guarded_and_a_broken_one_holds_up_no_other() {
    let mut scratch = scratch();
    scratch.sh("mkdir ../bin; printf '#!/bin/sh' > ../opencode; chmod +x ../opencode");
    let path = scratch.env.insert("PATH".into(), scratch.root.join("bin").into()).unwrap();
    assert_has(&scratch.run(&["install"]).stderr, "no agent is on PATH");

    fs::rename(scratch.root.join("opencode"), scratch.root.join("bin/opencode")).unwrap();
    scratch.write("{H}/.copilot/config.json", "{}");
    scratch.write("{H}/.claude/settings.json", "{");
    let ran = scratch.run(&["install"]);
    assert_eq!(ran.status, 125);
    assert_has(&ran.stderr, "Claude Code: cannot use");
    assert_has(&ran.stdout, "Restart Copilot CLI and OpenCode for");

    fs::remove_dir_all(scratch.path("{H}/.claude")).unwrap();
    fs::remove_file(scratch.root.join("bin/opencode")).unwrap();
    assert_has(&scratch.run(&["uninstall"]).ok(), "Restart Copilot CLI and OpenCode for");
    assert_has(&scratch.run(&["uninstall"]).ok(), "nothing was changed");
    scratch.set_var("PATH", path);
    let left = scratch.sh("cd; find . -name .local -prune -o ! -type d -print | sort");
    assert_eq!(left, "./.copilot/config.json\n./.gitconfig");
}
