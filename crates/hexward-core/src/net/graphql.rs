//! Whether a GraphQL request only asks, and only about one GitHub repository.

use std::collections::HashSet;

use apollo_parser::Parser;
use apollo_parser::cst::{self, CstNode, Definition, Field, FragmentDefinition, Selection, SelectionSet};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::request::{Request, json_object};
use super::{KnownIds, search};
use crate::text::shortened;

const MAX_DEPTH: usize = 64;
const MAX_TOKENS: usize = 50_000;

/// The fields that lead from a part of a repository to other parts of it. Any other may lead to an account or to
/// another repository, as `timelineItems` does to the commits that mention an issue.
const INNER_FIELDS: &str = "nodes edges node pullRequest pullRequests issue issues issueOrPullRequest discussion \
    discussions comments replies answer reviews latestReviews reviewThreads reactionGroups commits commit mergeCommit \
    statusCheckRollup contexts checkSuite checkSuites checkRuns workflowRun projectItems ref refs baseRef \
    defaultBranchRef target history object tree entries file release releases latestRelease milestone milestones \
    labels poll";
/// The fields that lead into the repository from the root.
const ENTRANCES: [&str; 3] = ["repository", "node", "search"];
/// These lead to a repository's files, and need no argument.
const CONTENT_FIELDS: [&str; 3] = ["tree", "entries", "object"];

/// With no other field, no server can find a second query in it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Operation {
    query: String,
    variables: Option<Map<String, Value>>,
    #[serde(rename = "operationName")]
    _name: Option<String>,
}

/// Refuses all but queries. Every operation of a document and of a batch counts, whichever is named to run.
pub(super) fn judge(request: &Request<'_>, repository: Option<&str>, ids: &KnownIds) -> Result<(), String> {
    let operations = operations(request).ok_or("it is not a GraphQL request in plain JSON of up to 1 MiB")?;
    for Operation { query, variables, .. } in operations {
        let (queries, fragments) = parse(&query)?;
        if let Some(repository) = repository {
            let variables = variables.unwrap_or_default();
            let mut walk = Walk { repository, ids, variables, fragments, visited: HashSet::new() };
            queries.into_iter().try_for_each(|query| walk.selections(query, Place::Root, 0))?;
        }
    }
    Ok(())
}

/// The ids in a reply that stand for the repository and its parts. An owner's or an author's would lead out of it.
pub fn inner_ids(reply: &Value) -> Vec<&str> {
    let mut pending: Vec<_> = ENTRANCES.iter().filter_map(|name| reply.get("data")?.get(name)).collect();
    let mut ids = Vec::new();
    while let Some(value) = pending.pop() {
        ids.extend(value.get("id").and_then(Value::as_str));
        pending.extend(value.as_array().into_iter().flatten());
        let fields = value.as_object().into_iter().flatten();
        pending.extend(fields.filter(|(name, _)| is_inner(name)).map(|(_, value)| value));
    }
    ids
}

fn is_inner(name: &str) -> bool {
    INNER_FIELDS.split_whitespace().any(|inner| inner == name)
}

fn operations(request: &Request<'_>) -> Option<Vec<Operation>> {
    if request.is_get() {
        let variables = match request.parameter("variables") {
            Some(text) => serde_json::from_str(&text).ok()?,
            None => None,
        };
        return Some(vec![Operation { query: request.parameter("query")?.into(), variables, _name: None }]);
    }
    // Servers merge the query's fields with the body's.
    let is_plain = request.method == "POST" && request.query().is_empty();
    let body = request.body.filter(|_| is_plain && request.content_type == "application/json")?;
    json_object(body).map(|only| vec![only]).or_else(|| serde_json::from_slice(body).ok())
}

fn parse(text: &str) -> Result<(Vec<Option<SelectionSet>>, Vec<FragmentDefinition>), String> {
    // Servers disagree on where a comment or a string with these ends.
    let is_odd =
        |c: char| c.is_control() && !matches!(c, '\n' | '\t') || matches!(c, '\u{2028}' | '\u{2029}');
    let tree = Parser::new(text).recursion_limit(MAX_DEPTH).token_limit(MAX_TOKENS).parse();
    if tree.errors().len() > 0 || text.contains("\"\"\"") || text.replace("\r\n", "\n").contains(is_odd) {
        return Err("its GraphQL cannot be read for certain".into());
    }
    let (mut queries, mut fragments) = (Vec::new(), Vec::new());
    for definition in tree.document().definitions() {
        match definition {
            Definition::OperationDefinition(operation)
                if operation.operation_type().is_none_or(|kind| kind.query_token().is_some()) =>
            {
                queries.push(operation.selection_set())
            }
            Definition::FragmentDefinition(fragment) => fragments.push(fragment),
            _ => return Err("it holds a GraphQL mutation, or something else that is no query".into()),
        }
    }
    Ok((queries, fragments))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Root,
    Inside,
    /// At something that the repository refers to, such as an author. Apart from a tree's files, every list of
    /// GitHub's and every look-up by name needs an argument, so without arguments a query gets no further.
    Outside,
}

struct Walk<'a> {
    repository: &'a str,
    ids: &'a KnownIds,
    variables: Map<String, Value>,
    fragments: Vec<FragmentDefinition>,
    visited: HashSet<(String, Place)>,
}

impl Walk<'_> {
    fn selections(&mut self, set: Option<SelectionSet>, place: Place, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err("its GraphQL is nested too deeply".into());
        }
        for selection in set.iter().flat_map(SelectionSet::selections) {
            match selection {
                Selection::Field(field) => {
                    let below = self.below(&field, place)?;
                    if is_disguised(&field, place, below) {
                        return Err("an alias in its GraphQL passes one field off as another".into());
                    }
                    if let Some(below) = below {
                        self.selections(field.selection_set(), below, depth + 1)?;
                    }
                }
                Selection::InlineFragment(inline) => {
                    self.selections(inline.selection_set(), place, depth + 1)?
                }
                Selection::FragmentSpread(spread) => {
                    let name = text(spread.fragment_name().and_then(|it| it.name()));
                    if self.visited.insert((name.clone(), place)) {
                        let is_meant = |it: &&FragmentDefinition| {
                            text(it.fragment_name().and_then(|it| it.name())) == name
                        };
                        let sets: Vec<_> =
                            self.fragments.iter().filter(is_meant).map(|it| it.selection_set()).collect();
                        sets.into_iter().try_for_each(|set| self.selections(set, place, depth + 1))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Where a field leads. None if there is nothing below it to judge.
    fn below(&self, field: &Field, place: Place) -> Result<Option<Place>, String> {
        let name = text(field.name());
        let is_own = || {
            let named = self.argument(field, "owner").zip(self.argument(field, "name"));
            named.is_some_and(|(owner, name)| format!("{owner}/{name}").eq_ignore_ascii_case(self.repository))
        };
        let is_known = || self.argument(field, "id").is_some_and(|id| self.ids.contains(&id));
        Ok(Some(match (place, name.as_str()) {
            (Place::Root, "__type" | "__schema" | "__typename") => return Ok(None),
            (Place::Root, "viewer" | "rateLimit") => Place::Outside,
            (Place::Root, "repository") if is_own() => Place::Inside,
            (Place::Root, "node") if is_known() => Place::Inside,
            (Place::Root, "search") => {
                search::judge(&self.argument(field, "query").unwrap_or_default(), self.repository)?;
                match self.argument(field, "type").as_deref() {
                    Some("ISSUE" | "ISSUE_ADVANCED" | "DISCUSSION") => Place::Inside,
                    _ => return Err("it searches for more than issues, pull requests and discussions".into()),
                }
            }
            (Place::Inside | Place::Outside, _) if field.selection_set().is_none() => return Ok(None),
            (Place::Inside, _) if is_inner(&name) => Place::Inside,
            (Place::Inside, _) => Place::Outside,
            (Place::Outside, _)
                if field.arguments().is_none() && !CONTENT_FIELDS.contains(&name.as_str()) =>
            {
                Place::Outside
            }
            _ => {
                let name = shortened(&name, 60);
                return Err(format!(
                    "its GraphQL field `{name}` may lead out of the repository {}",
                    self.repository
                ));
            }
        }))
    }

    /// The text of an argument that is given once.
    fn argument(&self, field: &Field, name: &str) -> Option<String> {
        let mut named = field.arguments()?.arguments().filter(|argument| text(argument.name()) == name);
        let (only, other) = (named.next()?, named.next());
        match only.value().filter(|_| other.is_none())? {
            cst::Value::Variable(variable) => {
                Some(self.variables.get(&text(variable.name()))?.as_str()?.into())
            }
            cst::Value::StringValue(string) => {
                serde_json::from_str(string.syntax().first_token()?.text()).ok()
            }
            cst::Value::EnumValue(word) => Some(text(word.name())),
            _ => None,
        }
    }
}

/// Whether an alias would make [`inner_ids`] take something else for an id of the repository's.
fn is_disguised(field: &Field, place: Place, below: Option<Place>) -> bool {
    let alias = text(field.alias().and_then(|alias| alias.name()));
    let is_followed = match place {
        Place::Root => ENTRANCES.contains(&alias.as_str()),
        Place::Inside => alias == "id" || is_inner(&alias),
        Place::Outside => false,
    };
    is_followed && alias != text(field.name()) && below != Some(Place::Inside)
}

fn text(name: Option<cst::Name>) -> String {
    name.and_then(|name| name.ident_token()).map(|token| token.text().to_owned()).unwrap_or_default()
}
