//! A day's ordinary work through the real Claude Code.

use serde_json::json;

use super::claude::{attended, bash, installed, questions};
use super::{Session, call};
use crate::assert_has;

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn the_agent_opens_finds_and_stops_its_server_and_signs_a_commit() {
    let scratch = installed(json!({}));
    scratch.write("page", "served");
    scratch.write("serve.sh", "exec python3 -m http.server -b ::1 8123");
    scratch.write(
        "fetch.sh",
        "curl -fsS --retry 60 --retry-connrefused --retry-delay 1 localhost:8123/page 2>/dev/null",
    );
    scratch.write(
        "../beside.sh",
        "echo up; until curl -fs localhost:8123/page >>../seen; do read -t .2; [ $? = 1 ] && exit; done",
    );
    scratch.sh(r#"mkdir -m 700 ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id
        git config --global user.name Me; git config --global user.email me@example.com; git config --global gpg.format ssh
        git config --global user.signingkey ~/.ssh/id.pub; git config --global commit.gpgsign true"#);
    let commands = [
        "sh serve.sh >/dev/null 2>&1 &",
        "sh fetch.sh",
        "hexward expose 8123",
        "git commit -q --allow-empty -m next",
        "pgrep -l python3; sleep 1",
        "lsof -ti:8123 | xargs kill",
        "while pgrep python3 >/dev/null; do sleep .1; done; echo gone",
    ];
    let Session { results, .. } = attended(&scratch, "yes", &commands.map(bash), &[]);
    assert_has(&results[1], "served");
    assert_has(&results[2], "http://localhost:8123/");
    assert_eq!(scratch.read("../seen"), "served");
    assert_has(&scratch.sh("git cat-file commit HEAD"), "BEGIN SSH SIGNATURE");
    assert_has(&results[4], "python3");
    assert_has(&results[6], "gone");
    assert_eq!(questions(&scratch), [commands[2], commands[5]]);
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn dont_ask_again_keeps_its_host_and_a_request_lists_another() {
    let scratch = installed(json!({}));
    scratch.write("../site/page", "served");
    scratch.write(
        "../beside.sh",
        "cd ../site; for port in 8124 8125; do python3 -m http.server $port >/dev/null 2>&1 &
        until curl -fs localhost:$port >/dev/null; do sleep .1; done; done; echo up; cat; kill $(jobs -p)",
    );
    scratch.write("fetch.sh", "curl -fs localhost:8125/page || echo refused");
    let commands = [
        "curl -fs localhost:8124/page",
        "curl -fs localhost:8124/page",
        "sh fetch.sh",
        "hexward allow localhost:8125",
        "sh fetch.sh",
    ];
    let Session { results, .. } = attended(&scratch, "always", &commands.map(bash), &[]);
    assert_eq!([&results[0], &results[1], &results[4]], ["served"; 3]);
    assert_has(&results[2], "refused");
    assert_eq!(questions(&scratch), [commands[0], commands[3]]);
    let Session { results, .. } = attended(&scratch, "no", &[bash(commands[0])], &[]);
    assert_eq!(results, ["served"]);
}

#[test]
#[ignore = "needs the real clients; run scripts/test-services"]
fn a_pasted_file_takes_one_yes_and_an_added_folder_none() {
    let scratch = installed(json!({}));
    let added = scratch.write("../added/note", "added").with_file_name("");
    let pasted = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    std::fs::write(&pasted, "pasted").unwrap();
    let pasted = pasted.path().to_str().unwrap();
    scratch.write("copy.sh", format!("cat {pasted} ../added/note >../added/both"));
    let calls = [
        call("Read", json!({"file_path": pasted})),
        bash("sh copy.sh"),
        bash(&format!("cat {pasted} ../added/both")),
    ];
    let Session { results, .. } = attended(&scratch, "yes", &calls, &["--add-dir", added.to_str().unwrap()]);
    assert_has(&results[0], "pasted");
    assert_eq!(results[2], "pastedpastedadded");
    assert_eq!(questions(&scratch), ["Read"]);
}
