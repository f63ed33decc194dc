//! A route: who may call it, what it takes and gives, and its handler. The OpenAPI document is made from these.

use hyper::Method;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Request;
use crate::model::Role;
use crate::problem::Problem;

pub(crate) struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(crate) operation: &'static str,
    pub(super) roles: &'static [Role],
    pub(super) summary: &'static str,
    /// Of the JSON body, or else of the query.
    pub(super) input: fn(&mut SchemaGenerator) -> Schema,
    pub(super) output: fn(&mut SchemaGenerator) -> Schema,
    handler: Box<Handler>,
}

type Handler = dyn Fn(&Route, Request, &[u8]) -> Conclusion + Send + Sync;

/// What is left of a request's handling. It ends with the answer.
pub(crate) type Conclusion = Box<dyn FnOnce() + Send>;

/// The second step of a handler that has two.
pub(super) type Rest<Out> = Box<dyn FnOnce(&Request) -> Result<Out, Problem> + Send>;

/// The input of a route that takes none.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Nothing {}

impl Route {
    pub(super) fn new<
        In: DeserializeOwned + JsonSchema + Send + 'static,
        Out: Serialize + JsonSchema + 'static,
    >(
        place: (Method, &'static str),
        operation: &'static str,
        roles: &'static [Role],
        summary: &'static str,
        handler: fn(&Request, In) -> Result<Out, Problem>,
    ) -> Self {
        let first =
            move |_: &Request, input| Ok(Box::new(move |request: &_| handler(request, input)) as Rest<Out>);
        Self::in_steps(place, operation, roles, summary, first)
    }

    /// Other requests may take their first step before this one takes its second.
    pub(super) fn in_steps<In: DeserializeOwned + JsonSchema, Out: Serialize + JsonSchema + 'static>(
        (method, path): (Method, &'static str),
        operation: &'static str,
        roles: &'static [Role],
        summary: &'static str,
        first: impl Fn(&Request, In) -> Result<Rest<Out>, Problem> + Send + Sync + 'static,
    ) -> Self {
        let handler = Box::new(move |route: &Self, request: Request, input: &[u8]| -> Conclusion {
            let input = route.admit(request.caller.token.role).and_then(|()| route.parse(input));
            let rest = input.and_then(|input| first(&request, input));
            Box::new(move || {
                let outcome = rest.and_then(|rest| rest(&request));
                request.finish(outcome);
            })
        });
        let output = SchemaGenerator::subschema_for::<Out>;
        Self { method, path, operation, roles, summary, input: In::json_schema, output, handler }
    }

    pub(crate) fn serve(&self, request: Request, input: &[u8]) -> Conclusion {
        (self.handler)(self, request, input)
    }

    pub(crate) fn has_body(&self) -> bool {
        self.method == Method::POST
    }

    /// What stands for `{id}` in a path that fits.
    pub(super) fn id_in<'a>(&self, path: &'a str) -> Option<&'a str> {
        let Some((before, after)) = self.path.split_once("{id}") else {
            return (path == self.path).then_some("");
        };
        path.strip_prefix(before)?.strip_suffix(after).filter(|id| !id.is_empty() && !id.contains('/'))
    }

    fn admit(&self, role: Role) -> Result<(), Problem> {
        if self.roles.contains(&role) {
            return Ok(());
        }
        let roles: Vec<String> = self.roles.iter().map(Role::to_string).collect();
        let (method, path, roles) = (&self.method, self.path, roles.join(" or "));
        Err(Problem::forbidden(format!(
            "an {role}'s token cannot {method} {path}; use one with the role {roles}"
        )))
    }

    fn parse<In: DeserializeOwned>(&self, input: &[u8]) -> Result<In, Problem> {
        let parsed = match input.trim_ascii_start() {
            query if !self.has_body() => {
                serde_urlencoded::from_bytes(query).map_err(|error| ("query", error.to_string()))
            }
            [] => serde_json::from_str("{}").map_err(|error| ("empty body", error.to_string())),
            // serde would take a list for the fields in their order.
            [b'[', ..] => Err(("body", "it is a list, not a JSON object".to_owned())),
            _ => serde_json::from_slice(input).map_err(|error| ("JSON body", error.to_string())),
        };
        parsed.map_err(|(part, cause)| {
            let cause = hexward_core::text::shortened(&cause, 500);
            Problem::bad_request(format!("the {part} cannot be used: {cause}; /openapi.json describes it"))
        })
    }
}
