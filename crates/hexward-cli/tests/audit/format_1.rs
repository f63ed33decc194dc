//! A trail written by the first release, which every later one must open. Never regenerate it: add another beside it.
//! Its secret key is in the repository, and guards nothing.

use serde_json::json;

use crate::site::Site;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/audit/format-1");

fn restored() -> Site {
    let site = Site::new();
    site.sh(&format!("mkdir -p {{H}}/.local/state && cp -r '{FIXTURE}/state' {{H}}/.local/state/hexward"));
    site
}

#[test]
fn it_verifies_reads_and_goes_on() {
    let site = restored();
    assert!(
        site.audit(&["verify", "--key", &format!("{FIXTURE}/public-key")])
            .ok()
            .ends_with("whole: 6 records in 2 sessions\n")
    );
    let decisions: Vec<_> = site.shown(&[]).iter().map(|record| record["decision"].clone()).collect();
    assert_eq!(decisions, ["allow", "recovered", "deny", "alert", "ask", "ended", "pruned"]);
    site.record("first", 1);
    site.assert_whole();
}

#[test]
fn its_bundle_verifies() {
    let (bundle, key) = (format!("{FIXTURE}/trail.bundle"), format!("{FIXTURE}/public-key"));
    assert_eq!(Site::new().findings(&["--bundle", &bundle, "--key", &key]), json!([]));
}

#[test]
fn a_key_of_a_later_format_is_refused() {
    let site = restored();
    site.write("{H}/.local/state/hexward/audit-state/key", "hexward-audit-secret-2 new\n");
    let ran = site.audit(&["verify"]);
    assert!(ran.status != 0 && format!("{ran:?}").contains("upgrade"), "{ran:#?}");
}
