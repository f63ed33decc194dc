//! What a command of `gh` or `glab` asks of its service.

use super::Call;
use crate::analysis::programs::{Invocation, Trait};
use crate::analysis::shell::{HOLE, Value, Walker};
use crate::analysis::{Effect, Nature};
use crate::net::{ForgeRead, Login};

const FIELD_FLAGS: &[&str] = &["-f", "-F", "--field", "--raw-field"];
const METHOD_FLAGS: &[&str] = &["-X", "--method"];
const REPOSITORY_FLAGS: &[&str] = &["-R", "--repo"];
/// Headers that only choose the form of a reply.
const FORMAT_HEADERS: [&str; 3] = ["accept:", "x-github-api-version:", "graphql-features:"];
const OWN: &str = "{owner}/{repo}";
const ABOUT_OWN: &str = r#"{repository(owner: "{owner}", name: "{repo}") {id}}"#;
const SEARCH: &str = "query($terms: String!) {search(query: $terms, type: ISSUE) {issueCount}}";

impl Walker<'_> {
    /// What the command reads, if that is all it does.
    pub(super) fn forge_read(&self, call: &Call<'_>) -> Option<ForgeRead> {
        let program = call.read.name.split(' ').next()?;
        let (client, variables): (_, &[&str]) = match program {
            "gh" => (Login::Gh, &["GH_REPO", "GH_HOST"]),
            "glab" => (Login::Glab, &["GITLAB_REPO", "GITLAB_HOST", "GL_HOST", "GITLAB_URI"]),
            _ => return None,
        };
        // An unknown word is usually a number. If it is more, the proxy still judges the real request.
        let args: Vec<_> =
            call.args.iter().map(|arg| Value::literal(arg.text().replace(HOLE, "1"))).collect();
        let read = Invocation::read(self.scene.tools, program, &args);
        if read.nature != Nature::Reads || !read.has(Trait::Forge) || read.has(Trait::ReadsSecrets) {
            return None;
        }
        let operands: Vec<_> = read.operands.iter().filter_map(|at| args.get(*at)).map(Value::text).collect();
        let variable = |name: &&str| Some(self.state.get(name)?.text()).filter(|text| !text.is_empty());
        let (repository_variable, host_variables) = variables.split_first()?;
        let mut repository =
            values(&read, REPOSITORY_FLAGS).next_back().or_else(|| variable(repository_variable));
        let words: Vec<_> = read.name.split(' ').skip(1).collect();
        if !matches!(words[..], ["api"] | ["search", ..]) {
            let is_repository = |word: &&str| word.contains("://") || words == ["repo", "view"];
            repository = operands.iter().copied().find(is_repository).or(repository);
        }
        let (endpoint, fields) = match (client, &words[..]) {
            (_, ["api"]) => api_request(&read, &operands)?,
            (Login::Gh, _) => gh_request(&read, &words, &operands)?,
            _ => (glab_endpoint(&read, &words)?, Vec::new()),
        };
        let host =
            values(&read, &["--hostname"]).next_back().or_else(|| host_variables.iter().find_map(variable));
        Some(ForgeRead {
            client,
            host: host.map(Into::into),
            repository: repository.map(Into::into),
            endpoint,
            fields,
        })
    }
}

type ApiRequest = (String, Vec<(String, String)>);

fn values<'a>(read: &'a Invocation<'_>, flags: &'a [&str]) -> impl DoubleEndedIterator<Item = &'a str> {
    let given = read.uses.iter().filter(|each| each.flag.is_some_and(|flag| flags.contains(&flag)));
    given.map(|each| each.value.text())
}

fn api_request(read: &Invocation<'_>, operands: &[&str]) -> Option<ApiRequest> {
    let [endpoint] = operands else { return None };
    let is_format = |header: &str| FORMAT_HEADERS.iter().any(|name| header.to_lowercase().starts_with(name));
    let field = |text: &str| {
        let (name, value) = text.split_once('=').filter(|(_, value)| !value.starts_with('@'))?;
        Some((name.to_owned(), value.to_owned()))
    };
    let fields = values(read, FIELD_FLAGS).map(field).collect::<Option<_>>()?;
    let is_plain = !read.has_flag(&["--input"]) && values(read, &["-H", "--header"]).all(is_format);
    (is_plain && !api_sends(read, endpoint)).then(|| ((*endpoint).to_owned(), fields))
}

/// One request that stands for those of a subcommand: whatever lists it is meant to list the others.
fn gh_request(read: &Invocation<'_>, words: &[&str], operands: &[&str]) -> Option<ApiRequest> {
    let field = |name: &str, value: &str| (name.to_owned(), value.to_owned());
    let rest = |below: &str| Some((format!("repos/{OWN}/{below}"), Vec::new()));
    match (words, values(read, &["-S", "--search"]).next_back()) {
        (["pr" | "issue" | "discussion", "list" | "ls"], Some(terms)) => {
            let terms = format!("repo:{OWN} ( {terms} )");
            Some(("graphql".into(), vec![field("query", SEARCH), field("terms", &terms)]))
        }
        (["pr", "diff"], _) => rest("pulls/1"),
        (["pr" | "issue" | "discussion" | "label", _] | ["repo", "view"] | ["release", "list" | "ls"], _) => {
            Some(("graphql".into(), vec![field("query", ABOUT_OWN)]))
        }
        (["release", _], _) => rest("releases/latest"),
        (["run", _], _) => rest("actions/runs/1"),
        (["workflow", _], _) => rest("actions/workflows"),
        (["cache", _], _) => rest("actions/caches"),
        (["auth", "status"], _) if !read.has_flag(&["-h"]) => Some((String::new(), Vec::new())),
        (["search", kind], _) if !read.has_flag(&["--owner"]) => {
            // gh puts a word with spaces in quotes, where a scope is only text.
            let quoted =
                |word: &&str| if word.contains(' ') { format!("\"{word}\"") } else { (*word).to_owned() };
            let scopes = values(read, REPOSITORY_FLAGS).map(|name| format!("repo:{name}"));
            let terms: Vec<_> = operands.iter().map(quoted).chain(scopes).collect();
            let kind = if *kind == "prs" { "issues" } else { kind };
            Some((format!("search/{kind}"), vec![field("q", &terms.join(" "))]))
        }
        _ => None,
    }
}

fn glab_endpoint(read: &Invocation<'_>, words: &[&str]) -> Option<String> {
    let mut people =
        values(read, &["-a", "-r", "--assignee", "--author", "--reviewer", "--not-assignee", "--not-author"]);
    // These are looked up beyond the project.
    let looks_further = read.has_flag(&["-g", "--group", "--epic"]) || people.any(|name| name != "@me");
    let below = match words {
        [_, "list" | "ls"] if looks_further && words != ["ci", "list"] => return None,
        ["auth", "status"] => return Some("user".into()),
        ["repo", "view"] => "",
        ["mr", _] => "/merge_requests",
        ["issue", _] => "/issues",
        ["ci", _] => "/pipelines",
        ["release", _] => "/releases",
        ["label", _] => "/labels",
        _ => return None,
    };
    Some(format!("projects/:fullpath{below}"))
}

/// `gh api` posts as soon as it has a field, unless it is told a method or sends a GraphQL query.
fn api_sends(read: &Invocation<'_>, endpoint: &str) -> bool {
    let is_query = |field: &str| {
        field
            .strip_prefix("query=")
            .is_none_or(|query| !query.contains("mutation") && !query.starts_with(['@', HOLE]))
    };
    let has_body = read.has_flag(&["--input", "--form"]);
    match values(read, METHOD_FLAGS).next_back() {
        _ if endpoint == "graphql" => has_body || !values(read, FIELD_FLAGS).all(is_query),
        Some(method) => !method.eq_ignore_ascii_case("GET"),
        None => has_body || read.has_flag(FIELD_FLAGS),
    }
}

/// Notes that `gh api` or `glab api` changes something.
pub(super) fn api(call: &mut Call<'_>) {
    if api_sends(&call.read, call.operand(0).map_or("", Value::text)) {
        call.step.nature = Nature::Runs;
        call.step.find(Effect::Publishes, "changes something on the forge");
    }
}
