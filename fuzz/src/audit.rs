//! Audit logs and bundles. No fuzzer can sign, so an input is an edit of a genuine one: two bytes say where, one
//! says how much is cut, and the rest goes in its place.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use hexward::Places;
use hexward_audit::{Actor, AuditLog, Event, Filter, Format, Layer, Trail, Verify};
use hexward_settings::Settings;
use serde_json::json;
use tempfile::TempDir;

struct Genuine {
    folder: TempDir,
    places: Places,
    log_path: PathBuf,
    log: Vec<u8>,
    bundle: Vec<u8>,
}

thread_local! {
    static GENUINE: LazyLock<Genuine> = const { LazyLock::new(Genuine::write) };
}

impl Genuine {
    fn write() -> Self {
        let folder = tempfile::tempdir().expect("a scratch folder can be made");
        let places = Places::new(folder.path(), [("HOME", folder.path())]).expect("the folder exists");
        let places = places.with_system_root(folder.path());
        let settings = Settings::load(&places, &[]).expect("there are no settings to be wrong");
        let session = "fuzz".parse().expect("it is a valid id");
        let log = AuditLog::open(&places, &session, Actor::new("fuzz"), &settings).expect("a log opens");
        for decision in ["allow", "ask", "allow"] {
            let context =
                json!({ "kind": "decision", "tool": "Bash", "input": { "command": "ls" }, "level": 5 });
            log.append(Event::new(Layer::Permission, decision, context)).expect("a record is written");
        }
        drop(log);
        let mut bundle = Vec::new();
        assert!(Trail::new(&places).bundle(&[], &mut bundle).expect("a bundle is written").is_whole());
        let log_path = places.audit_dir().join("fuzz.jsonl");
        Self { log: fs::read(&log_path).expect("the log exists"), folder, places, log_path, bundle }
    }
}

fn edited(genuine: &[u8], edit: &[u8]) -> Vec<u8> {
    let Some((&[high, low, cut], inserted)) = edit.split_first_chunk() else { return genuine.into() };
    let start = usize::from(u16::from_be_bytes([high, low])).min(genuine.len());
    [&genuine[..start], inserted, &genuine[(start + usize::from(cut)).min(genuine.len())..]].concat()
}

pub fn check_log(edit: &[u8]) {
    GENUINE.with(|genuine| {
        let (log, trail) = (edited(&genuine.log, edit), Trail::new(&genuine.places));
        fs::write(&genuine.log_path, &log).expect("the log can be written");
        let export = |format| {
            let mut out = Vec::new();
            trail.export(format, Filter::default(), &mut out).expect("a damaged log is exported");
            out
        };
        let is_whole = trail.verify(&Verify::default()).expect("a damaged log is verified").is_whole();
        assert!(is_whole || log != genuine.log, "a genuine log does not verify");
        // A torn line at the end is no tampering, and it is no record either.
        assert!(!is_whole || log.starts_with(&genuine.log), "a changed log verifies");
        export(Format::Csv);
        for line in
            [export(Format::JsonLines), export(Format::Ocsf)].concat().split_inclusive(|byte| *byte == b'\n')
        {
            serde_json::from_slice::<&serde_json::value::RawValue>(line).expect("an exported line is JSON");
        }
        let mut shown = Vec::new();
        let read = trail.reader(Filter::default()).read(|record| {
            shown.push((record.subject().into_owned(), record.grounds()));
            Ok(())
        });
        assert!(read.is_ok() && (!is_whole || shown.len() >= 3), "a record of a whole log is not shown");
    });
}

pub fn check_bundle(edit: &[u8]) {
    GENUINE.with(|genuine| {
        let (bundle, trail) = (edited(&genuine.bundle, edit), Trail::new(&genuine.places));
        let path = genuine.folder.path().join("trail.bundle");
        fs::write(&path, &bundle).expect("the bundle can be written");
        let key = trail.public_key().expect("the trail has a key");
        let outcome = trail.verify_bundle(&path, &key).expect("a damaged bundle is verified");
        // A torn line is reported, and is no tampering.
        assert_eq!(outcome.is_whole() && outcome.torn.is_empty(), bundle == genuine.bundle);
        assert!(outcome.findings.iter().all(|finding| !finding.to_string().contains(['\x1b', '\n'])));
    });
}
