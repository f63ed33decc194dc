//! An agent's `hexward allow` and `hexward expose` are requests.

use serde_json::json;

use crate::fixture::{World, assert_refused};

#[test]
fn they_ask_in_every_mode_whatever_the_rules_allow() {
    let world = World::new();
    world.user_settings(&json!({"permissions": {"allow": ["Bash", "Bash(hexward:*)"]}}));
    for (command, rule) in [
        ("hexward allow api.test", "built-in:allow"),
        ("cd . && sh -c 'hexward allow -g api.test' | tail", "built-in:allow"),
        ("hexward expose 3000", "built-in:expose"),
    ] {
        for (mode, sandboxed) in [("default", true), ("bypass_permissions", false), ("accept_all", true)] {
            let call = json!({"tool_name": "Bash", "tool_input": {"command": command}, "cwd": "{W}", "mode": mode, "sandboxed": sandboxed});
            let answer = &world.check(&[call])[0];
            assert_eq!([&answer["action"], &answer["matched_rule"]], ["ask", rule], "{command} in {mode}");
        }
    }
}

#[test]
fn only_a_persons_yes_to_the_request_alone_lists_the_host() {
    let world = World::new();
    let server = world.http();
    let host = server.at("127.0.0.1");
    world.write("fetch.sh", format!("curl -fsS {host}"));
    assert_eq!(world.inside(&format!("hexward allow {host}")).status, 126);
    let answer =
        |answer, script: &str| world.on_terminal("[N]o: ", answer, &["run", "--", "bash", "-c", script]);
    answer("n", &format!("hexward allow {host}"));
    answer("o", &format!("hexward allow {host}; true"));
    assert_refused(&world.inside("sh fetch.sh"), "hexward allow");
    world.on_terminal("[N]o: ", "o", &["run", "--", "hexward", "allow", &host]).ok();
    assert_eq!(world.inside("sh fetch.sh").ok(), "anonymous\n");
}
