//! The OpenAPI document, before a validator of another language.

use std::process::Command;

use hexward_testkit::{Ran, tools_dir};
use serde_json::json;

use crate::fixture::Site;
use crate::routes::try_every_route;

#[test]
#[ignore = "needs openapi-spec-validator; run scripts/test-services"]
fn the_openapi_document_is_valid_and_real_exchanges_fit_it() {
    const VALIDATE: &str = "
import json, sys, jsonschema, openapi_spec_validator
document, exchanges = json.load(sys.stdin)
openapi_spec_validator.validate(document)
for method, route, sent, answer in exchanges:
    operation = document['paths'][route][method.lower()]
    for part, value in [(operation.get('requestBody'), sent), (operation['responses']['200'], answer)]:
        if part and 'application/json' in part['content']:
            jsonschema.validate(value, {**part['content']['application/json']['schema'], 'components': document['components']})
print(len(exchanges))";
    let (document, answered) = try_every_route(Site::new());
    let exchanges: Vec<_> = answered
        .iter()
        .map(|(visit, answer)| json!([visit.method, visit.route, visit.body, answer]))
        .collect();
    let mut python = Command::new(tools_dir().join("openapi/bin/python"));
    let checked = Ran::of(python.args(["-c", VALIDATE]), json!([document, exchanges]).to_string()).ok();
    assert_eq!(checked.trim(), answered.len().to_string());
}
