//! The settings that the manual shows, the ready policies, and their schema.

use std::fs;

use hexward_testkit::manual::{pages, repository};
use hexward_testkit::{Ran, tools_dir};
use serde_json::{Value, json};

use crate::scratch;

const VALIDATOR: &str = "
import json, sys
from jsonschema import Draft202012Validator as Validator
schema, documents = json.load(sys.stdin)
Validator.check_schema(schema)
json.dump([[error.message for error in Validator(schema).iter_errors(each)] for each in documents], sys.stdout)
";

fn schema() -> Value {
    serde_json::from_str(&scratch().run(&["schema"]).ok()).unwrap()
}

fn parse(text: &str) -> Value {
    jsonc_parser::parse_to_serde_value(text, &Default::default())
        .unwrap_or_else(|error| panic!("{error}: {text}"))
}

/// The whole file that an example stands for. `None` for JSON that is no setting, such as a payload.
fn as_settings(example: Value, schema: &Value) -> Option<Value> {
    let has = |key| example.get(key).is_some();
    if has("rule") {
        Some(json!({"permissions": {"deny": [example]}}))
    } else if has("path") && has("mode") {
        Some(json!({"sandbox": {"credentials": {"files": [example]}}}))
    } else {
        schema["properties"]
            .as_object()
            .unwrap()
            .keys()
            .any(|key| example.get(key).is_some())
            .then_some(example)
    }
}

/// The policy with the settings that it offers in comments switched on.
fn uncommented(policy: &str) -> String {
    let is_setting = |text: &&str| text.trim_start().starts_with(['"', '}']);
    policy
        .lines()
        .flat_map(|line| [line.trim_start().strip_prefix("//").filter(is_setting).unwrap_or(line), "\n"])
        .collect()
}

/// Each with where it stands.
fn examples() -> Vec<(String, Value)> {
    let (schema, scratch) = (schema(), scratch());
    let mut examples = vec![("init".to_owned(), parse(&scratch.run(&["init", "--print"]).ok()))];
    for scale in ["minimal", "professional", "enterprise"] {
        let policy = scratch.run(&["policy", scale]).ok();
        examples
            .extend([parse(&policy), parse(&uncommented(&policy))].map(|value| (scale.to_owned(), value)));
    }
    for page in pages() {
        let blocks = page.blocks.iter().filter(|block| block.language.starts_with("json"));
        let settings = blocks.filter_map(|block| as_settings(parse(&block.text), &schema));
        examples.extend(settings.map(|settings| (page.name.clone(), settings)));
    }
    assert!(examples.len() > 15);
    examples
}

fn complaints(documents: Vec<&Value>) -> Vec<Vec<String>> {
    let mut python = scratch().command(tools_dir().join("manual/bin/python"));
    python.current_dir("/").args(["-c", VALIDATOR]);
    serde_json::from_str(&Ran::of(&mut python, json!([schema(), documents]).to_string()).ok()).unwrap()
}

#[test]
fn every_example_loads_with_no_notice() {
    for (place, settings) in examples() {
        let scratch = scratch();
        // Every key counts in such a file, and its paths start at the project.
        let file = scratch.write_json("example.json", &settings);
        let listing = scratch.run(&["rules", "--json", "--settings", "example.json"]);
        // The log's and the network's keys are read only where they are needed.
        let pruning = scratch.run(&["audit", "prune", "--dry-run", "--settings", "example.json"]);
        assert_eq!(listing.stderr + &pruning.stderr, "", "{place}: {settings}");
        let listing: Value = serde_json::from_str(&listing.stdout).unwrap();
        assert_eq!(listing["notices"], json!([]), "{place}");
        for rule in listing["rules"].as_array().unwrap() {
            assert_eq!(rule["fault"], Value::Null, "{place}: {rule}");
        }
        let places = hexward::Places::new(&scratch.work, &scratch.env).unwrap();
        let checker = hexward::Guard::builder().places(places).settings_file(file).checker().unwrap();
        let refusal = checker.sandbox().unwrap().credentials_request("UNLISTED").unwrap_err().to_string();
        assert!(refusal.contains("UNLISTED"), "{place}: {refusal}");
    }
}

#[test]
fn the_schema_in_the_repository_is_the_programs() {
    let kept = fs::read_to_string(repository().join("settings.schema.json")).unwrap();
    assert!(kept == scratch().run(&["schema"]).ok(), "run `hexward schema >settings.schema.json`");
}

#[test]
#[ignore = "needs Python's jsonschema; run scripts/test-services"]
fn every_example_fits_the_schema() {
    let examples = examples();
    for ((place, _), complaints) in
        examples.iter().zip(complaints(examples.iter().map(|(_, value)| value).collect()))
    {
        assert!(complaints.is_empty(), "{place}: {complaints:?}");
    }
}

#[test]
#[ignore = "needs Python's jsonschema; run scripts/test-services"]
fn the_schema_rejects_what_hexward_rejects() {
    let hook = |fields: Value| json!({"hooks": {"PreToolUse": [{"hooks": [fields]}]}});
    let wrong = [
        json!({"permisions": {}}),
        json!({"permissions": {"deny": "Read(.env)"}}),
        json!({"permissions": {"deny": [{"regex": "x"}]}}),
        json!({"permissions": {"defaultMode": "fast"}}),
        json!({"sandbox": {"limits": {"memoryMB": 0}}}),
        json!({"sandbox": {"profile": "loose"}}),
        json!({"hooks": {"PreTool": []}}),
        hook(json!({"type": "command", "command": "true", "vetoe": true})),
        json!({"classifier": {"secondOpinion": {"url": "http://127.0.0.1:1"}}}),
    ];
    for (settings, complaints) in wrong.iter().zip(complaints(wrong.iter().collect())) {
        let scratch = scratch();
        scratch.user_settings(settings);
        assert_eq!((scratch.run(&["rules"]).status, complaints.is_empty()), (125, false), "{settings}");
    }
}
