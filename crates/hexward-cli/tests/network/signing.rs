//! Commits and tags, signed outside with real ssh-keygen and gpg.

use std::process::Stdio;

use hexward_testkit::wait_until;
use serde_json::json;

use crate::fixture::{Running, World, assert_refused};

const COMMIT: &str = "git commit -q --allow-empty -m next";

/// A user who signs every commit with a key in `~/.ssh`.
fn with_ssh_key() -> World {
    let world = World::new();
    world.sh(r#"mkdir -m 700 ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id
        echo "me@example.com $(cat ~/.ssh/id.pub)" >~/.ssh/allowed_signers
        git config --global user.name Me; git config --global user.email me@example.com
        git config --global gpg.format ssh; git config --global user.signingkey ~/.ssh/id.pub
        git config --global gpg.ssh.allowedSignersFile '~/.ssh/allowed_signers'
        git config --global commit.gpgsign true"#);
    world.sh(COMMIT);
    world
}

#[test]
#[ignore = "needs ssh-keygen; run scripts/test-services"]
fn an_ssh_key_signs_commits_tags_and_rebases_and_stays_outside() {
    let world = with_ssh_key();
    world.inside(&format!("{COMMIT} && {COMMIT} && git rebase -q -f HEAD~2 && git tag -s -m one v1")).ok();
    let verify = "git log --format=%G? | xargs; git verify-tag v1 && git verify-commit HEAD";
    assert_eq!(world.sh(verify), "G G G");
    assert_eq!(world.inside(verify).ok(), "G G G\n");
    assert!(
        world
            .inside("git log -1 --show-signature")
            .ok()
            .contains("Good \"git\" signature for me@example.com")
    );
    assert_eq!(world.unredacted("ls ~/.ssh/id 2>/dev/null; echo $SSH_AUTH_SOCK"), "\n");
    let used: Vec<_> =
        world.logged("credential", "used").iter().map(|record| record["object"].clone()).collect();
    assert_eq!(used, ["commit", "commit", "commit", "commit", "tag"]);

    world.sh("cp ~/.ssh/id.pub ~/.ssh/revoked; git config --global gpg.ssh.revocationFile ~/.ssh/revoked");
    assert_ne!(world.inside("git verify-commit HEAD").status, 0);
}

#[test]
#[ignore = "needs ssh-agent; run scripts/test-services"]
fn an_agents_key_signs_however_git_is_told_of_it() {
    let mut world = with_ssh_key();
    let socket = world.root.join("agent");
    let mut agent = world.command("ssh-agent");
    let _agent = Running(agent.arg("-Da").arg(&socket).stdout(Stdio::null()).spawn().unwrap());
    wait_until("the agent listens", || socket.exists());
    world.set_var("SSH_AUTH_SOCK", socket);
    world.sh("ssh-add -q ~/.ssh/id; rm ~/.ssh/id");
    for setting in [
        "user.signingkey ~/.ssh/id.pub",
        r#"user.signingkey "key::$(cat ~/.ssh/id.pub)""#,
        "--unset user.signingkey; git config --global gpg.ssh.defaultKeyCommand 'ssh-add -L'",
    ] {
        world.sh(&format!("git config --global {setting}"));
        world.inside(COMMIT).ok();
    }
    assert_eq!(world.sh("git log --format=%G? | xargs"), "G G G G");
}

#[test]
#[ignore = "needs gpg; run scripts/test-services"]
fn gnupg_signs_and_verifies_with_the_users_keyring() {
    struct Agent<'a>(&'a World);
    impl Drop for Agent<'_> {
        fn drop(&mut self) {
            let _ = self.0.command("gpgconf").args(["--kill", "all"]).status();
        }
    }
    let world = World::new();
    let _agent = Agent(&world);
    world.sh("git config --global user.name Me; git config --global user.email me@example.com
        gpg -q --batch --passphrase '' --quick-gen-key 'Me <me@example.com>' ed25519 2>&1");
    let identity = "GIT_COMMITTER_NAME=Me GIT_COMMITTER_EMAIL=me@example.com";
    world.inside(&format!("export {identity}; {COMMIT} -S && git tag -s -m one v1")).ok();
    let verify = "git log -1 --format=%G?; git verify-tag v1";
    assert_eq!(world.sh(verify), "G");
    assert_eq!(world.inside(verify).ok(), "G\n");
    assert_eq!(world.unredacted("ls ~/.gnupg/private-keys-v1.d 2>/dev/null; true"), "");
}

#[test]
#[ignore = "needs ssh-keygen; run scripts/test-services"]
fn the_key_signs_only_git_objects_and_only_for_a_call_that_commits() {
    let world = with_ssh_key();
    world.write("release.txt", "any text\n");
    let sign = |namespace: &str| {
        let program = "$(git config gpg.ssh.program || echo ssh-keygen)";
        format!("{COMMIT} && {program} -Y sign -n {namespace} -f ~/.ssh/id.pub release.txt")
    };
    world.sh(&format!("{} && rm release.txt.sig", sign("git")));
    assert_refused(&world.inside(&sign("git")), "only commits and tags are signed");
    assert_ne!(world.inside(&sign("file")).status, 0);
    assert!(!world.path("release.txt.sig").exists());

    world.write("release", format!("#!/bin/sh\n{COMMIT}\n"));
    world.sh("chmod +x release; ./release");
    assert_refused(&world.inside("./release"), "only a call that is seen to commit or tag");
    world.user_settings(&json!({"tools": {"release": "runs signs"}}));
    world.inside("./release").ok();
    world.sh("git verify-commit HEAD");

    let hook = json!([{"hooks": [{"type": "command", "command": "echo not today >&2; exit 2"}]}]);
    world.user_settings(&json!({"hooks": {"CredentialRequest": hook}}));
    assert_refused(&world.inside(COMMIT), "not today");
}

#[test]
#[ignore = "needs ssh-keygen; run scripts/test-services"]
fn a_command_chooses_neither_the_key_nor_the_program() {
    let world = with_ssh_key();
    world.sh("ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/other");
    let with_other = "git -c user.signingkey=$HOME/.ssh/other commit -q --allow-empty -m next";
    world.sh(with_other);
    assert_refused(&world.inside(with_other), "is not the one in the user's user.signingKey");
    world.write("choose.sh", "git config user.signingkey ~/.ssh/other");
    world.inside("sh choose.sh");
    assert!(!world.read(".git/config").contains("other"));
    assert_refused(&world.inside(COMMIT), "is not the one in the user's user.signingKey");
    world.run(&["review", "--discard", "--yes"]).ok();

    world.write("signer", "#!/bin/sh\ntouch ~/ran; exec ssh-keygen \"$@\"\n");
    world
        .sh(&format!("chmod +x signer; git config --global gpg.ssh.program $PWD/signer; {COMMIT}; rm ~/ran"));
    assert_refused(&world.inside(COMMIT), "is not run outside the sandbox");
    assert!(!world.path("{H}/ran").exists());
    world.sh("mv signer ~; git config --global gpg.ssh.program ~/signer");
    world.inside(COMMIT).ok();
    assert!(world.path("{H}/ran").exists());
}

#[test]
#[ignore = "needs ssh-keygen; run scripts/test-services"]
fn a_test_suite_signs_with_a_key_of_its_own() {
    let world = with_ssh_key();
    world.write(
        "suite.sh",
        r#"cd "$(mktemp -d)" && git init -q && ssh-keygen -q -t ed25519 -N '' -f key &&
        echo "own $(cat key.pub)" >signers && git config user.signingkey $PWD/key &&
        git config gpg.ssh.allowedSignersFile $PWD/signers && git commit -qS --allow-empty -m one && git log --format=%GS"#,
    );
    assert_eq!(world.inside("sh suite.sh").ok(), "own\n");
    assert_eq!(world.logged("credential", "used").len(), 0);
}
