//! What the OpenAPI document says beyond the routes' types.

use aide::OperationOutput;
use aide::generate::in_context;
use aide::openapi::{MediaType, Operation, ReferenceOr, Response, SchemaObject, SecurityScheme, StatusCode};
use aide::transform::{TransformOpenApi, TransformOperation};
use axum::Json;
use schemars::JsonSchema;
use serde_json::json;

use super::body::JSON_LINES;
use crate::model::Role;
use crate::problem::Problem;

const SECURITY_SCHEME: &str = "bearer";

const PROBLEMS: [(u16, &str); 8] = [
    (400, "The input cannot be used"),
    (401, "The token is wrong, expired or revoked"),
    (403, "The token's role or the policy refuses"),
    (404, "The object does not exist, or is somebody else's"),
    (409, "The object is not in the state that this needs"),
    (413, "The body is above 16 MB"),
    (429, "A quota is used up"),
    (503, "Storage, settings or the sandbox failed, so the call is refused"),
];

pub(super) fn describe_api(docs: TransformOpenApi<'_>) -> TransformOpenApi<'_> {
    let (bearer_format, description, extensions) = Default::default();
    let scheme = SecurityScheme::Http { scheme: "bearer".into(), bearer_format, description, extensions };
    docs.title("hexward")
        .version(env!("CARGO_PKG_VERSION"))
        .description("Decides, sandboxes and records the tool calls of AI agents.")
        .security_scheme(SECURITY_SCHEME, scheme)
}

/// What all operations that need a token have in common.
pub(super) fn describe_operation<'t>(
    mut docs: TransformOperation<'t>,
    roles: &[Role],
) -> TransformOperation<'t> {
    let operation = docs.inner_mut();
    operation.extensions.insert("x-roles".into(), json!(roles));
    PROBLEMS.into_iter().for_each(|(status, description)| add_problem(operation, status, description));
    docs.security_requirement(SECURITY_SCHEME)
}

/// A body may be left out if all its fields may. Two fields bring responses of their own.
pub(super) fn describe_body<In: JsonSchema>(mut docs: TransformOperation<'_>) -> TransformOperation<'_> {
    let (schema, operation) = (in_context(|context| In::json_schema(&mut context.schema)), docs.inner_mut());
    if let Some(ReferenceOr::Item(body)) = &mut operation.request_body {
        body.required = schema.get("required").is_some();
    }
    if schema.pointer("/properties/wait").is_some() {
        add_problem(operation, 202, "A person is being asked, and `wait` is false");
    }
    if schema.pointer("/properties/stream").is_some() {
        add_json_lines::<super::runs::RunEvent>(operation);
    }
    docs
}

fn add_problem(operation: &mut Operation, status: u16, description: &str) {
    let problem = in_context(|context| Json::<Problem>::operation_response(context, operation));
    let response = Response { description: description.into(), ..problem.unwrap_or_default() };
    let responses = &mut operation.responses.get_or_insert_default().responses;
    responses.insert(StatusCode::Code(status), ReferenceOr::Item(response));
}

fn add_json_lines<Line: JsonSchema>(operation: &mut Operation) {
    let json_schema = in_context(|context| context.schema.subschema_for::<Line>());
    let schema = Some(SchemaObject { json_schema, example: None, external_docs: None });
    let responses = &mut operation.responses.get_or_insert_default().responses;
    if let Some(ReferenceOr::Item(done)) = responses.get_mut(&StatusCode::Code(200)) {
        done.content.insert(JSON_LINES.into(), MediaType { schema, ..MediaType::default() });
    }
}
