//! What the OpenAPI document says beyond the routes' types.

use aide::OperationOutput;
use aide::generate::in_context;
use aide::openapi::{
    MediaType, Operation, ReferenceOr, RequestBody, Response, SchemaObject, SecurityScheme, StatusCode,
};
use aide::transform::{TransformOpenApi, TransformOperation};
use axum::Json;
use schemars::JsonSchema;
use serde_json::json;

use super::body::BYTES;
use crate::model::Role;
use crate::problem::Problem;
use crate::service::JSON_LINES;

const SECURITY_SCHEME: &str = "bearer";
const OPERATOR_SCHEME: &str = "operator";

const WAITING: &str = "A person is being asked, and `wait` is false";

const PROBLEMS: [(u16, &str); 8] = [
    (400, "The input cannot be used, or has an unknown field"),
    (401, "The token is wrong, expired or revoked"),
    (403, "The token's role or the policy refuses"),
    (404, "The object does not exist, or is somebody else's"),
    (409, "The object is not in the state that this needs"),
    (413, "The body or the file is too large"),
    (429, "A quota is used up"),
    (503, "Storage, settings or the sandbox failed, so nothing was run or written"),
];

pub(super) fn describe_api(docs: TransformOpenApi<'_>) -> TransformOpenApi<'_> {
    let bearer = |what: &str| {
        let (bearer_format, extensions) = Default::default();
        SecurityScheme::Http {
            scheme: "bearer".into(),
            bearer_format,
            description: Some(what.into()),
            extensions,
        }
    };
    docs.title("hexward")
        .version(env!("CARGO_PKG_VERSION"))
        .description("Decides, sandboxes and records the tool calls of AI agents.")
        .security_scheme(SECURITY_SCHEME, bearer("A tenant's token, or an agent's JWT"))
        .security_scheme(
            OPERATOR_SCHEME,
            bearer("From `hexward serve operator add`. The service needs --operator-api"),
        )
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

pub(super) fn describe_operator_operation(mut docs: TransformOperation<'_>) -> TransformOperation<'_> {
    let possible =
        PROBLEMS.into_iter().filter(|(status, _)| matches!(status, 400 | 401 | 404 | 409 | 413 | 503));
    possible.for_each(|(status, description)| add_problem(docs.inner_mut(), status, description));
    docs.security_requirement(OPERATOR_SCHEME)
}

/// A body may be left out if all its fields may. Two fields bring responses of their own.
pub(super) fn describe_body<In: JsonSchema>(mut docs: TransformOperation<'_>) -> TransformOperation<'_> {
    let (schema, operation) = (in_context(|context| In::json_schema(&mut context.schema)), docs.inner_mut());
    if let Some(ReferenceOr::Item(body)) = &mut operation.request_body {
        body.required = schema.get("required").is_some();
    }
    if schema.pointer("/properties/wait").is_some() {
        add_problem(operation, 202, WAITING);
    }
    if schema.pointer("/properties/stream").is_some() {
        add_json_lines::<super::runs::RunEvent>(operation);
    }
    add_idempotency(operation);
    docs
}

pub(super) fn describe_query<In: JsonSchema>(mut docs: TransformOperation<'_>) -> TransformOperation<'_> {
    if in_context(|context| In::json_schema(&mut context.schema)).pointer("/properties/stream").is_some() {
        add_json_lines::<super::output::OutputEvent>(docs.inner_mut());
    }
    docs
}

pub(super) fn describe_download(mut docs: TransformOperation<'_>) -> TransformOperation<'_> {
    let operation = docs.inner_mut();
    add_header(operation, "Range", "One range, such as `bytes=0-1023`, of the content as it is sent");
    add_header(operation, "If-Range", "An earlier `ETag`. If the file has changed since, all of it is sent");
    add_problem(operation, 202, WAITING);
    add_problem(operation, 416, "The range is not in the file");
    for (status, description) in
        [(200, "The file; with `Hexward-Redacted: true` if it is not exact"), (206, "The range")]
    {
        let content = [(BYTES.into(), MediaType::default())].into();
        let response = Response { description: description.into(), content, ..Response::default() };
        operation
            .responses
            .get_or_insert_default()
            .responses
            .insert(StatusCode::Code(status), ReferenceOr::Item(response));
    }
    docs
}

pub(super) fn describe_upload(mut docs: TransformOperation<'_>) -> TransformOperation<'_> {
    let (operation, content) = (docs.inner_mut(), [(BYTES.into(), MediaType::default())].into());
    operation.request_body = Some(ReferenceOr::Item(RequestBody { content, ..RequestBody::default() }));
    add_header(
        operation,
        "Content-Range",
        "For a part, `bytes FIRST-LAST/TOTAL`. `bytes */TOTAL` asks how much has arrived",
    );
    add_problem(operation, 202, WAITING);
    add_problem(operation, 416, "The part does not follow what has arrived");
    add_problem(operation, 507, "The tenant's disk quota has no room for it");
    add_idempotency(operation);
    docs
}

fn add_idempotency(operation: &mut Operation) {
    add_header(
        operation,
        "Idempotency-Key",
        "Of all requests of a user with one key, at most one runs, writes or adds anything",
    );
    add_problem(operation, 422, "The Idempotency-Key was used for another request");
}

fn add_header(operation: &mut Operation, name: &str, description: &str) {
    let header =
        json!({ "in": "header", "name": name, "description": description, "schema": { "type": "string" } });
    operation.parameters.extend(serde_json::from_value(header).map(ReferenceOr::Item));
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
