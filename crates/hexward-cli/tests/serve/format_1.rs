//! The embedded storage and the database as the first release left them, which every later one must open.
//! Never regenerate the snapshots: add others beside them. Their tokens and key guard nothing.

use serde_json::json;

use crate::database::Database;
use crate::fixture::Site;
use crate::operator::assert_fails;

const TOKEN_IN_FILES: &str =
    "hxw_old_d667cab555db_47aef9e4607d56390894b21c0f417105aac5d54087498de6aa7e873a135a6dcc";
const TOKEN_IN_DATABASE: &str =
    "hxw_old_a9b219b24b40_0b22377ce2285b4a4379c074e66616b4ff63c9f960728c703dbf8a7b05312964";
const TOKEN_OF_TRAIL: &str =
    "hxw_old_f6b3a854f3e2_af3622b59dbc4b5e0fdb5140e2ce4ce17df711d84eb4f0999336ef648bc1fdb9";
const KEY_OF_DATABASE: &str =
    "hexward-audit-secret-1 e710998a9ade1cba54a47ba9705b57e99db770762546093f64fb51eb1dd0ff2a";

fn assert_all_is_there(site: &Site, token: &str) {
    let server = site.serve(&[]);
    let admin = server.client(token);
    assert_eq!(admin.list("sessions")[0]["mode"], "accept_edits");
    assert_eq!(admin.list("approvals")[0]["tool_input"], json!({ "command": "touch made" }));
    assert_eq!(admin.list("alerts")[0]["kind"], "built_in_deny");
    assert!(json!(admin.list("hooks")).to_string().contains("https://hooks.example.com/prompt"));
    assert_eq!(["id", "touch made", "ls"].map(|command| admin.action(command)), ["deny", "ask", "allow"]);
}

#[test]
fn the_embedded_storage_is_read_and_a_later_format_is_refused() {
    let site = Site::new();
    site.restore(include_str!("format-1.json"));
    assert_all_is_there(&site, TOKEN_IN_FILES);
    site.write("{H}/.local/state/hexward/service/format", "2\n");
    assert_fails(site.run(&["tenant", "list"]), "upgrade hexward");
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn the_database_is_migrated_read_and_written_on() {
    let (database, mut site) = (Database::start(), Site::new());
    database.sql("owner", &site.fill(include_str!("format-1.sql"))).ok();
    assert!(database.migrate(&site, "service").ok().contains("had version 2"));
    let key = site.write("{H}/audit-key", KEY_OF_DATABASE);
    site.0.set_var("HEXWARD_AUDIT_KEY_FILE", key);
    site.0.set_var("HEXWARD_DATABASE_URL", database.url("service"));
    assert_all_is_there(&site, TOKEN_IN_DATABASE);
    assert!(site.tenant(&["verify"]).contains("are whole"));

    let rotate = ["serve", "rotate-key", "--database", &database.url("owner")];
    site.run(&[&rotate[..], &["--prepare"]].concat()).ok();
    site.run(&rotate).ok();
    let (bundle, key) = (site.path("{H}/old.bundle").display().to_string(), site.tenant(&["key", "old"]));
    site.tenant(&["export", "old", "--format", "bundle", "-o", &bundle]);
    assert!(site.run(&["audit", "verify", "--bundle", &bundle, "--key", &key]).ok().starts_with("whole"));
}

#[test]
fn a_tenants_trail_in_files_verifies_is_served_and_goes_on() {
    let site = Site::new();
    site.restore(include_str!("format-1-trail.json"));
    assert!(site.tenant(&["verify"]).ends_with("whole: 11 records in 2 sessions"));
    let server = site.serve(&[]);
    let admin = server.client(TOKEN_OF_TRAIL);
    assert!(json!(admin.records()).to_string().contains("echo hello"));
    assert_eq!(admin.action("ls"), "allow");
    assert_eq!(admin.get("/v1/audit/verify").ok()["whole"], true);
}
