//! What lasts of a person's yes: "don't ask again", an added folder, and a file from the machine's `/tmp`.

use std::fs;

use hexward_testkit::Ran;
use serde_json::{Value, json};

use crate::prefix::Client;
use crate::{assert_has, bash, decision};

const READ_OUTSIDE: &str = "cat ../outside/note";

impl Client {
    /// The client prompts with these suggestions, and the person says yes.
    fn say_yes(&self, command: &str, suggestions: Value, meanwhile: impl FnOnce()) -> Ran {
        self.decide(command);
        let mut fields = bash(command);
        fields["permission_suggestions"] = suggestions;
        self.hook("PermissionRequest-Bash", fields);
        meanwhile();
        self.execute(command)
    }

    /// The client lets the call through without a prompt.
    fn unasked(&self, command: &str) -> Ran {
        assert_ne!(decision(&self.decide(command)), "ask", "{command}");
        self.execute(command)
    }

    fn save_rules(&self, rules: &[&str]) {
        self.scratch.write_json(".claude/settings.local.json", &json!({"permissions": {"allow": rules}}));
    }
}

#[test]
fn a_saved_rule_keeps_the_paths_of_its_yes_and_no_others() {
    let client = Client::new(json!({}));
    client.scratch.write("../outside/other", "other");
    assert_eq!(client.say_yes(READ_OUTSIDE, json!([]), || ()).ok(), "outside");
    client.save_rules(&["Bash(cat *)"]);
    assert_eq!(client.unasked(READ_OUTSIDE).stdout, "", "a plain yes is for one call");

    client.save_rules(&[]);
    client.say_yes(READ_OUTSIDE, json!([]), || client.save_rules(&["Bash(cat *)", "Bash(head *)"])).ok();
    assert_eq!(client.unasked(READ_OUTSIDE).ok(), "outside");
    assert_eq!(client.unasked("cat ../outside/other").stdout, "");
    assert_eq!(client.unasked("head ../outside/note").stdout, "");
    client.save_rules(&[]);
    assert_eq!(client.unasked(READ_OUTSIDE).stdout, "");
}

#[test]
fn an_offered_folder_opens_once_the_client_stops_asking_about_it() {
    let client = Client::new(json!({"permissions": {"allow": ["Bash(od *)"]}}));
    client.scratch.write("../outside/other", "other");
    let folder = client.scratch.path("../outside").canonicalize().unwrap();
    let rule = json!({"toolName": "Read", "ruleContent": format!("/{}/**", folder.display())});
    let offer = json!([{"type": "addRules", "rules": [rule], "behavior": "allow", "destination": "session"}]);
    assert_eq!(client.unasked("cat ../outside/other").stdout, "");
    client.say_yes(READ_OUTSIDE, offer, || ()).ok();
    assert_eq!(client.unasked("cat ../outside/other").ok(), "other");
    // The rule explains why the client has not asked, and the offer was only to read.
    assert_eq!(client.unasked("od ../outside/other").stdout, "");
    assert_ne!(client.unasked("cp ../outside/other ../outside/copy").status, 0);

    let offer = json!([{"type": "addDirectories", "directories": [folder], "destination": "session"}]);
    client.say_yes("touch ../outside/one", offer, || ()).ok();
    client.unasked("touch ../outside/two").ok();
    assert!(folder.join("two").exists() && !folder.join("copy").exists());
}

#[test]
fn an_added_folder_is_an_allowed_one() {
    let client = Client::new(json!({}));
    client.scratch.write("copy.sh", "cp ../outside/note ../outside/copy && mkdir ../outside/.claude");
    client.scratch.write("../outside/.env", "plain-words");
    assert_ne!(client.call("sh copy.sh").status, 0);
    let folder = client.scratch.path("../outside").canonicalize().unwrap();
    client.hook("SessionStart", json!({"hook_event_name": "DirectoryAdded", "directory": folder}));
    assert_eq!(client.call(READ_OUTSIDE).ok(), "outside");
    client.call("sh copy.sh");
    assert_eq!(client.scratch.read("../outside/copy"), "outside");
    client.scratch.write("peek.sh", "cat ../outside/.env");
    assert_eq!(client.call("sh peek.sh").stdout, "");
}

#[test]
fn a_file_of_the_machines_tmp_asks_once_and_is_then_there_for_every_tool() {
    let client = Client::new(json!({}));
    let [by_shell, by_tool, other] = ["one", "two", "other"].map(|content| {
        let file = tempfile::NamedTempFile::new_in("/tmp").unwrap();
        fs::write(&file, content).map(|()| file).unwrap()
    });
    let [one, two, other] = [&by_shell, &by_tool, &other].map(|file| file.path().to_str().unwrap());
    client.scratch.write("look.sh", format!("cat {one} {two} {other} 2>/dev/null; true"));
    assert_eq!(client.call("sh look.sh").ok(), "");

    let said = client.decide(&format!("cat {one}"));
    assert_eq!(decision(&said), "ask");
    assert_has(&said.to_string(), "this machine's /tmp");
    client.hook("PermissionRequest-Bash", bash(&format!("cat {one}")));
    assert_eq!(client.execute(&format!("cat {one}")).ok(), "one");
    let read = |file| json!({"tool_input": {"file_path": file}});
    let said = client.hook("PreToolUse-Read", read(one));
    assert!(decision(&said) == "allow" && !said.to_string().contains("updatedInput"), "{said}");

    assert_ne!(decision(&client.hook("PreToolUse-Read", read(two))), "allow");
    client.hook("PostToolUse-Read", read(two));
    fs::write(one, "newer").unwrap();
    assert_eq!(client.call(&format!("cat {two}")).ok(), "two");
    assert_eq!(client.call("sh look.sh").ok(), "newertwo");

    // A file that the command makes is the session's own, whatever the machine has.
    assert_eq!(client.call(&format!("echo own >{other}; cat {other}")).ok(), "own\n");
    assert_eq!(fs::read_to_string(other).unwrap(), "other");
}
