//! What a command changes is listed and can be taken back, however the back end learns of it.

use std::process::Stdio;

use hexward_testkit::{Ran, Scratch, json_lines, wait_until};
use serde_json::json;

use super::rig::{assert_all_work, outcome};
use super::{Engine, Rig};

fn tree(scratch: &Scratch) -> String {
    scratch.sh("find work -printf '%p %y %m %l\\n' | sort; find work -type f | sort | xargs cksum")
}

/// What the latest call did, as in "deleted work/a".
fn listed(scratch: &Scratch) -> Vec<String> {
    let calls = json_lines(&scratch.run(&["changes", "--json"]).ok());
    let line = |file: &serde_json::Value| {
        let name = file["path"].as_str().unwrap().replace(&scratch.fill("{W}/"), "");
        format!("{} {name}", file["change"].as_str().unwrap())
    };
    calls[0]["files"].as_array().unwrap().iter().map(line).collect()
}

pub fn changes_are_listed_and_taken_back<E: Engine>() {
    let rig = Rig::<E>::new();
    rig.sh("mkdir -p work/folder work/empty; cd work; echo 1 >kept; echo 22 >gone; echo 333 >folder/a
        echo 4444 >replaced; echo 55555 >moved; chmod 640 gone; ln -s kept link");
    rig.confined(&["write work/kept first"]).ok();
    // Between two calls, so it is neither's.
    rig.write("work/kept", "by hand");
    rig.write("work/mine", "by hand");
    let before = tree(&rig);
    let steps = [
        "write work/kept more",
        "remove work/gone",
        "remove work/empty",
        "remove work/link",
        "rename work/moved work/replaced",
        "rename work/folder work/other",
        "write work/new text",
    ];
    let ran = rig.confined(&steps);
    assert_all_work(&ran, &rig, &steps);
    assert!(ran.stderr.contains("destroyed work") && ran.stderr.contains("work/gone"), "{ran:#?}");
    let expected = [
        "deleted work/empty",
        "deleted work/folder",
        "deleted work/folder/a",
        "deleted work/gone",
        "modified work/kept",
        "deleted work/link",
        "deleted work/moved",
        "created work/new",
        "created work/other",
        "created work/other/a",
        "modified work/replaced",
    ];
    assert_eq!(listed(&rig), expected);
    assert_eq!(rig.recorded("changes").len(), 2);
    rig.run(&["undo", "--yes"]).ok();
    assert_eq!(tree(&rig), before);
}

pub fn what_cannot_be_saved_is_not_lost<E: Engine>() {
    let rig = Rig::<E>::new();
    let mut settings: serde_json::Value =
        serde_json::from_str(&rig.read("{H}/.config/hexward/settings.json")).unwrap();
    settings["undo"] = json!({"maxSizeMB": 1});
    rig.user_settings(&settings);
    rig.write("large", vec![b'x'; 2 << 20]);
    let ran = rig.confined(&["remove large"]);
    assert!(ran.stderr.contains("undo.maxSizeMB") && rig.path("large").exists(), "{ran:#?}");
}

pub fn a_kill_loses_nothing<E: Engine>() {
    let rig = Rig::<E>::new();
    rig.sh("mkdir work; echo one >work/a; echo two >work/b");
    let before = tree(&rig);
    let steps = ["remove work/a", "write work/b more", "warn ready", "sleep 60"];
    let errors = std::fs::File::create(rig.path("../errors")).unwrap();
    let mut running = rig.prober(&["--raw"], &steps).stdout(Stdio::null()).stderr(errors).spawn().unwrap();
    wait_until("the changes are made", || rig.read("../errors").contains("ready"));
    running.kill().and_then(|()| running.wait()).unwrap();
    // A machine's changes are lost with it, and then there is nothing to take back.
    if tree(&rig) != before {
        let next = Ran::of(&mut rig.prober(&[], &["read README"]), "");
        assert_eq!(outcome(&next, &rig, "read README"), "ok");
        rig.run(&["undo", "--yes"]).ok();
    }
    assert_eq!(tree(&rig), before);
}
