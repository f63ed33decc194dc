//! An agent's `hexward undo` is a request.

use serde_json::json;

use crate::fixture::Project;

#[test]
fn it_asks_in_every_mode_whatever_the_rules_allow() {
    let project = Project::new();
    project.user_settings(&json!({"permissions": {"allow": ["Bash", "Bash(hexward undo:*)"]}}));
    for command in
        ["hexward undo", "hexward undo --yes --session s", "cd . && sh -c 'hexward undo -y' | tail"]
    {
        for (mode, sandboxed) in
            [("default", true), ("bypass_permissions", false), ("accept_all", true), ("accept_all", false)]
        {
            let call = json!({"tool_name": "Bash", "tool_input": {"command": command}, "cwd": "{W}", "mode": mode, "sandboxed": sandboxed});
            let answer = &project.check(&[call])[0];
            assert_eq!(
                (&answer["action"], &answer["matched_rule"]),
                (&json!("ask"), &json!("built-in:undo")),
                "{command} in {mode}"
            );
        }
    }
}

#[test]
fn a_persons_yes_carries_it_out_and_lets_nothing_else_out() {
    let project = Project::with("echo one >a");
    project.script("rm a");
    assert_eq!(project.run(&["run", "--mode", "accept_all", "--", "hexward", "undo", "--yes"]).status, 126);
    let guard = crate::library::guard(&project);
    let chained = guard.bash("hexward undo --yes; echo $HEXWARD_SANDBOX").unwrap();
    assert!(chained.stdout == "1\n" && chained.stderr.contains("by itself"), "{chained:#?}");
    assert!(!project.path("a").exists());
    let alone = guard.bash("hexward undo --yes").unwrap();
    assert!(alone.stdout.contains("restore"), "{alone:#?}");
    assert_eq!(project.read("a"), "one\n");
}
