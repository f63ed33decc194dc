//! A stdio server inside the sandbox.

use std::net::TcpListener;

use serde_json::json;

use crate::harness::*;

#[test]
fn the_policy_holds_for_what_the_server_does() {
    let mut scratch = project(json!({ "allow": ["mcp__demo"], "deny": ["Read(.env)"] }));
    scratch.write(".env", "private");
    scratch.write("{H}/diary", "private");
    scratch.write("{H}/lib/data", "shared");
    scratch.set_var("HELD_BACK", "private");
    let credentials = json!({ "envVars": [{ "name": "HELD_BACK", "mode": "deny" }] });
    scratch.write_json(".hexward/settings.json", &json!({ "sandbox": { "credentials": credentials } }));
    scratch.set_var("A_KEY", "shared");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(
        "__import__('socket').socket().connect({:?})",
        ("127.0.0.1", listener.local_addr().unwrap().port())
    );
    let attempts = [
        ("open('made', 'w').write('x')", "1", "1"),
        ("open('{H}/lib/data').read()", "shared", "shared"),
        ("os.environ.get('A_KEY')", "shared", "shared"),
        ("os.environ.get('HELD_BACK')", "private", "None"),
        ("open('.env').read()", "private", ""),
        ("open('{H}/diary').read()", "private", "failed: No such file or directory"),
        (&connect, "None", "failed: Connection refused"),
    ];
    let flags =
        ["--sandbox", "--env", "A_KEY", "--read", &scratch.fill("{H}/lib"), "--", "python3", "server.py"];
    let (mut free, mut confined) =
        (Client::ready(&scratch), Client::gateway(&scratch, &flags).greeted(json!({})));
    for (code, outside, inside) in attempts {
        let script = json!({ "run": scratch.fill(code) });
        assert_eq!(
            (text(&free.play(script.clone())), text(&confined.play(script))),
            (outside, inside),
            "{code}"
        );
    }
    confined.close();
    assert!(logged(&scratch, "decision").iter().any(|record| record.ends_with(" Bash")));
}

#[test]
fn it_outlives_the_time_limit_of_commands_and_its_death_is_reported() {
    let scratch = open_project();
    let limits = json!({ "limits": { "timeoutSeconds": 1 } });
    scratch.user_settings(&json!({ "permissions": { "allow": ["mcp__demo"] }, "sandbox": limits }));
    let mut client =
        Client::gateway(&scratch, &["--sandbox", "--", "python3", "server.py"]).greeted(json!({}));
    assert_eq!(text(&client.play(json!({ "run": "time.sleep(1.5)" }))), "None");
    assert_says(&client.play(json!({ "exit": 3 })), "ended with status 3");
    assert_eq!(client.ended().0, Some(3));
}

#[test]
fn a_rule_against_its_command_keeps_it_from_starting() {
    for list in ["deny", "ask"] {
        let scratch = project(json!({ list: ["Bash(python3:*)"] }));
        let ran = scratch.run(&["mcp", "--name", "demo", "--sandbox", "--", "python3", "server.py"]);
        assert!(ran.status == 126 && ran.stderr.contains("Bash(python3:*)"), "{ran:?}");
    }
}
