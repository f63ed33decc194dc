//! The example of an agent's loop does what it says.

use std::process::Command;

use hexward_testkit::{Ran, json_lines};

use crate::{assert_has, scratch};

#[test]
fn the_agent_loop_works_is_refused_and_asks() {
    // A run of all the tests has built it already.
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--offline", "--workspace", "--example", "agent_loop", "--message-format", "json"]);
    // Build scripts watch these, and the test's own values would have everything built anew.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    let built = json_lines(&Ran::of(&mut cargo, "").ok());
    let program = built.iter().find_map(|message| message["executable"].as_str()).unwrap();

    let scratch = scratch();
    scratch.sh("echo one > work; git add work; git commit -qm one; echo two > work");
    let ran = Ran::of(scratch.command(program).envs(scratch.env_with_hexward()), "n\n");
    assert_has(&ran.stderr, "Allow? [y/N]");
    let printed = ran.ok();
    for part in
        ["Bash(\"sh greet.sh\")\n  hello\n", "\n  echo hello\n", "settings.json is denied", "Use staging."]
    {
        assert_has(&printed, part);
    }
    assert_eq!(scratch.read("work"), "two\n");
    scratch.run(&["audit", "verify"]).ok();
}
