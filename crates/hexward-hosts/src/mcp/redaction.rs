//! Takes secrets out of whatever a server says, and leaves exact what the client must send back or decode.

use std::borrow::Cow;
use std::convert::Infallible;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hexward_core::redact::Redactor;
use serde_json::Value;

use super::gateway::Gateway;
use super::lock;
use super::wire::Message;

/// Ids, cursors and the addresses that a person is sent to, from the top of a `params`, `result` or `error`.
/// `*` stands for each item of a list.
const EXACT: &[&str] = &[
    "/nextCursor",
    "/progressToken",
    "/requestId",
    "/requestState",
    "/resultType",
    "/taskId",
    "/task/taskId",
    "/tasks/*/taskId",
    "/elicitationId",
    "/data/elicitations/*/elicitationId",
    "/data/elicitations/*/url",
    "/tools/*/name",
    "/prompts/*/name",
    "/_meta/progressToken",
    "/_meta/io.modelcontextprotocol~1related-task",
    "/_meta/io.modelcontextprotocol~1subscriptionId",
];

/// Where a resource is named that the client may then ask for.
const ADDRESSES: &[&str] = &["/uri", "/resources/*/uri", "/contents/*/uri"];

/// The message as a model may see it. One with no secret keeps its very bytes.
pub fn redacted(gateway: &Gateway, message: Message) -> Message {
    let redactor = gateway.guard().places().redactor();
    let Ok(message) = message.edited::<Infallible>(|message| {
        let fields = message.as_object_mut().into_iter().flatten();
        for (_, body) in fields.filter(|(name, _)| !matches!(name.as_str(), "jsonrpc" | "id" | "method")) {
            let alias = |(path, uri): (String, Value)| {
                Some((path, lock(&gateway.aliases).of(uri.as_str()?, &redactor).into()))
            };
            let aliases = found_at(body, ADDRESSES).into_iter().filter_map(alias).collect();
            redact_body(body, &redactor);
            put_back(body, aliases);
        }
        Ok(())
    });
    message
}

/// Redacts a `params`, `result` or `error`.
fn redact_body(body: &mut Value, redactor: &Redactor) {
    let mut exact = found_at(body, EXACT);
    if body.get("mode").is_some_and(|mode| mode == "url") {
        exact.extend(found_at(body, &["/url"]));
    }
    // The keys are ids, and each value is a request of its own, which may be for sampling.
    if let Some(Value::Object(mut requests)) =
        body.get_mut("inputRequests").filter(|all| all.is_object()).map(Value::take)
    {
        for request in requests.values_mut() {
            let mut params = request.get_mut("params").map(Value::take);
            redactor.value(request);
            params.iter_mut().for_each(|params| redact_body(params, redactor));
            put_back(request, params.map(|params| ("/params".to_owned(), params)).into_iter().collect());
        }
        exact.push(("/inputRequests".to_owned(), requests.into()));
    }
    gather_binaries(body, &mut String::new(), redactor, &mut exact);
    redactor.value(body);
    put_back(body, exact);
}

/// Base64 as it may pass, and the size of what it holds. A stretch of it can look like a token, and replacing that
/// would ruin the file, so only what decodes to text is redacted. `None` if it is not base64.
pub fn redacted_base64(encoded: &str, redactor: &Redactor) -> Option<(String, usize)> {
    let unwrapped: Vec<u8> = encoded.bytes().filter(|byte| !matches!(byte, b'\r' | b'\n')).collect();
    let bytes = STANDARD.decode(unwrapped).ok()?;
    // An archive of text files is valid UTF-8 too.
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    match text.map(|text| redactor.text(text)) {
        Some(Cow::Owned(clean)) => Some((STANDARD.encode(clean), bytes.len())),
        _ => Some((encoded.to_owned(), bytes.len())),
    }
}

/// Finds the images, sounds, files and icons at any depth. The parser has bounded that depth.
fn gather_binaries(value: &Value, path: &mut String, redactor: &Redactor, found: &mut Vec<(String, Value)>) {
    let length = path.len();
    match value {
        Value::Array(items) => {
            for (position, item) in items.iter().enumerate() {
                path.push_str(&format!("/{position}"));
                gather_binaries(item, path, redactor, found);
                path.truncate(length);
            }
        }
        Value::Object(fields) => {
            let is_medium = fields.get("type").is_some_and(|kind| kind == "image" || kind == "audio");
            for (name, field) in fields {
                path.push_str(&format!("/{}", name.replace('~', "~0").replace('/', "~1")));
                let passed = |encoded| Some(redacted_base64(encoded, redactor)?.0);
                let binary = field.as_str().and_then(|text| match name.as_str() {
                    "blob" => passed(text),
                    "data" if is_medium => passed(text),
                    "src" if text.starts_with("data:") => {
                        let (kind, encoded) = text.split_once(";base64,")?;
                        Some(format!("{};base64,{}", redactor.text(kind), passed(encoded)?))
                    }
                    _ => None,
                });
                found.extend(binary.map(|binary| (path.clone(), binary.into())));
                gather_binaries(field, path, redactor, found);
                path.truncate(length);
            }
        }
        _ => {}
    }
}

/// What stands at each of the paths, with its JSON pointer.
fn found_at(body: &Value, patterns: &[&str]) -> Vec<(String, Value)> {
    let spelled_out = |pattern: &&str| match pattern.split_once("/*") {
        None => vec![(*pattern).to_owned()],
        Some((list, rest)) => {
            let length = body.pointer(list).and_then(Value::as_array).map_or(0, Vec::len);
            (0..length).map(|position| format!("{list}/{position}{rest}")).collect()
        }
    };
    let with_value = |path: String| body.pointer(&path).cloned().map(|value| (path, value));
    patterns.iter().flat_map(spelled_out).filter_map(with_value).collect()
}

fn put_back(body: &mut Value, kept: Vec<(String, Value)>) {
    for (path, value) in kept {
        if let Some(field) = body.pointer_mut(&path) {
            *field = value;
        }
    }
}
