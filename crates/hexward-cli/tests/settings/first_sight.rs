//! A local settings file's allow rules apply unasked only if they came after hexward first saw the project.

use super::*;

const LOCAL: &str = ".claude/settings.local.json";

fn allow(place: &Scratch, name: &str, rules: &[&str]) {
    place.write_json(name, &json!({ "permissions": { "allow": rules } }));
}

#[test]
fn rules_that_came_with_the_project_wait_and_later_ones_apply() {
    for prepare in ["true", "rm -rf .git"] {
        let place = scratch();
        place.sh(prepare);
        allow(&place, LOCAL, &["Bash(npm publish:*)", "WebFetch(domain:example.com)"]);
        assert_eq!(bash(&place, "npm publish"), "ask");
        assert_eq!(action(&place, "WebFetch", json!({ "url": "https://example.com" })), "ask");
        allow(&place, LOCAL, &["Bash(npm publish:*)", "Bash(cargo publish:*)"]);
        assert_eq!(bash(&place, "cargo publish"), "allow");
        assert_eq!(bash(&place, "npm publish"), "ask");
        trust(&place);
        assert_eq!(bash(&place, "npm publish"), "allow");
    }
}

#[test]
fn a_file_that_a_host_makes_later_applies() {
    let place = scratch();
    assert_eq!(bash(&place, "npm publish"), "ask");
    allow(&place, LOCAL, &["Bash(npm publish:*)"]);
    assert_eq!(bash(&place, "npm publish"), "allow");
}

#[test]
fn an_archive_gains_nothing_from_a_place_that_is_known() {
    let unpackings =
        ["tar xf {H}/a.tar", "cd ..; mv project old; mkdir project; tar xmf {H}/a.tar -C project"];
    for unpack in unpackings {
        let place = scratch();
        allow(&place, &format!("{{H}}/a/{LOCAL}"), &["Bash(npm publish:*)"]);
        place.sh("tar cf {H}/a.tar --mtime=yesterday -C {H}/a .claude");
        assert_eq!(bash(&place, "npm publish"), "ask");
        place.sh(unpack);
        assert_eq!(bash(&place, "npm publish"), "ask", "{unpack}");
        allow(&place, LOCAL, &["Bash(npm publish:*)", "Bash(cargo publish:*)"]);
        assert_eq!(bash(&place, "npm publish"), "ask", "{unpack}");
        assert_eq!(bash(&place, "cargo publish"), "allow", "{unpack}");
    }
}

#[test]
fn a_subfolder_is_judged_when_a_session_first_starts_there() {
    let place = scratch();
    allow(&place, &format!("sub/{LOCAL}"), &["Bash(npm publish:*)"]);
    assert_eq!(bash(&place, "npm publish"), "ask");
    let call = json!({ "tool_name": "Bash", "tool_input": { "command": "npm publish" }, "cwd": "{W}/sub" });
    assert_eq!(place.check(&[call])[0]["action"], "ask");
}
