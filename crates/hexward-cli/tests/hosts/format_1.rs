//! An install by the first release, which every later one must recognise.
//! Never regenerate the snapshot: add another beside it.

use hexward_testkit::Scratch;
use serde_json::{Value, json};

#[test]
fn it_is_renewed_in_place_and_taken_out_whole() {
    for renews in [false, true] {
        let scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
        scratch.restore(include_str!("format-1.json"));
        let settings = || serde_json::from_str::<Value>(&scratch.read("{H}/.claude/settings.json")).unwrap();
        if renews {
            scratch.run(&["install", "claude"]).ok();
            assert_eq!(settings()["hooks"]["PreToolUse"].as_array().unwrap().len(), 1);
        }
        scratch.run(&["uninstall", "claude"]).ok();
        assert_eq!(settings(), json!({ "model": "opus" }));
    }
}
