//! Hosts that are listed for certain requests only.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use url::form_urlencoded;

use super::{Endpoint, HostError, HostPattern, graphql, path, search};

const UPLOAD_PACK: &str = "application/x-git-upload-pack-request";
const METHODS: [&str; 7] = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"];
/// By this field of a query or body, web frameworks let a request name another method.
const METHOD_FIELD: &str = "_method";

/// A host, and the only requests that commands may send it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RequestRule {
    /// The host, as in `allowedDomains`.
    pub host: HostPattern,
    /// The GitHub or GitLab repository that GraphQL queries and searches must stay in, as in `me/app`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// The program whose login goes with these requests, in a call that only reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub login: Option<Login>,
    /// The package manager that downloads from this host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packages: Option<String>,
    /// Each is a method, `git-fetch`, `graphql-query` or `github-search`, and then a path: `GET /issues/**`.
    pub requests: Vec<RequestPattern>,
    /// Hosts from which a command may download the very address that this host redirects it to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub redirects_to: Vec<HostPattern>,
}

/// A program whose login hexward can lend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Login {
    /// Git's credential helper, or ssh.
    Git,
    /// GitHub's client.
    Gh,
    /// GitLab's client.
    Glab,
}

/// A kind of request and its paths, as in `GET /issues/**`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct RequestPattern {
    kind: Kind,
    target: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Method(&'static str),
    GitFetch,
    GraphqlQuery,
    GithubSearch,
    /// A `GET` of exactly this path and query. Settings cannot spell it.
    Redirect,
}

/// An HTTP request, as far as rules look at it.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// As it was sent.
    pub method: &'a str,
    /// The path and the query, still encoded.
    pub target: &'a str,
    /// In lower case, without parameters.
    pub content_type: &'a str,
    /// None if it was not read: it is large, compressed or git's.
    pub body: Option<&'a [u8]>,
}

/// The ids that listed replies have given one command. They stand for the repository and its parts.
pub type KnownIds = BTreeSet<String>;

/// Why a request is not listed, where there is more to say than that no pattern covers it.
pub type Mismatch = Option<String>;

impl<'a> Request<'a> {
    /// A `GET` of this path and query.
    pub fn get(target: &'a str) -> Self {
        Self { method: "GET", target, content_type: "", body: Some(&[]) }
    }

    /// Whether rules look into a `POST`'s body of this type.
    pub fn has_fields(content_type: &str) -> bool {
        content_type.is_empty() || content_type.contains("json") || is_form(content_type)
    }

    /// The path, still encoded.
    pub fn path(&self) -> &'a str {
        self.target.split_once('?').map_or(self.target, |(path, _)| path)
    }

    pub(super) fn query(&self) -> &'a str {
        self.target.split_once('?').map_or("", |(_, query)| query)
    }

    /// The query's value of this name, if there is exactly one.
    pub(super) fn parameter(&self, name: &str) -> Option<Cow<'a, str>> {
        let mut named =
            fields(self.query().as_bytes()).filter(|(key, _)| key.split('[').next() == Some(name));
        let (only, other) = (named.next()?, named.next());
        (other.is_none() && !self.query().contains(';')).then_some(only.1)
    }

    pub(super) fn is_get(&self) -> bool {
        matches!(self.method, "GET" | "HEAD")
    }

    /// What could make a server take it for another request than it seems.
    pub(super) fn ambiguity(&self) -> Option<&'static str> {
        // PHP reads a dot in a field's name as an underscore, and Rack drops brackets around it.
        let names_method = |text: &[u8]| {
            let is_it = |name: &str| name.replace('.', "_").eq_ignore_ascii_case(METHOD_FIELD);
            fields(text).any(|(key, _)| key.split(['[', ']', ' ']).any(is_it))
        };
        let in_body = match self.body {
            _ if self.method != "POST" => false,
            None => self.content_type.is_empty() || is_form(self.content_type),
            Some(body) if self.content_type.contains("json") => {
                json_object::<serde_json::Map<_, _>>(body).is_some_and(|it| it.contains_key(METHOD_FIELD))
            }
            Some(body) if self.content_type.starts_with("multipart/") => {
                memchr::memmem::find(body, METHOD_FIELD.as_bytes()).is_some()
            }
            Some(body) => names_method(body),
        };
        if self.is_get() && self.body != Some(&[]) {
            Some("it has a body")
        } else {
            (in_body || names_method(self.query().as_bytes()))
                .then_some("it may name another method in `_method`")
        }
    }
}

fn is_form(content_type: &str) -> bool {
    content_type.contains("urlencoded") || content_type.starts_with("multipart/")
}

/// Older servers part fields at a semicolon too.
fn fields(text: &[u8]) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    text.split(|byte| *byte == b';').flat_map(form_urlencoded::parse)
}

/// serde would fill a struct from a list as well.
pub(super) fn json_object<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Option<T> {
    serde_json::from_slice(body).ok().filter(|_| body.trim_ascii_start().starts_with(b"{"))
}

impl RequestRule {
    /// These requests to a host, with no login.
    pub fn new(host: HostPattern, requests: Vec<RequestPattern>) -> Self {
        Self { host, repository: None, login: None, packages: None, requests, redirects_to: Vec::new() }
    }

    /// Lists one download: the address that a listed host has redirected to.
    pub fn redirected(endpoint: Endpoint, target: &str) -> Self {
        Self::new(endpoint.into(), vec![RequestPattern { kind: Kind::Redirect, target: target.into() }])
    }

    /// Whether it lists fetching the git repository at this path.
    pub fn fetches(&self, repository: &str) -> bool {
        let repository = path::escaped(repository);
        path::segments(&repository).is_some_and(|segments| {
            self.requests.iter().any(|it| it.kind == Kind::GitFetch && it.is_repository(&segments))
        })
    }

    /// Whether it lists downloading anything at all, or anything below some path, as a registry needs.
    pub fn downloads(&self) -> bool {
        self.requests.iter().any(|it| it.kind == Kind::Method("GET") && it.target.ends_with("/**"))
    }

    pub(super) fn lists(&self, request: &Request<'_>, ids: &KnownIds) -> Result<(), Mismatch> {
        let is_redirect = |it: &RequestPattern| it.kind == Kind::Redirect && it.target == request.target;
        if request.is_get() && self.requests.iter().any(is_redirect) {
            return Ok(());
        }
        let odd =
            || Some("its path has `..`, an empty part or an encoding that servers disagree on".to_owned());
        let mut segments = path::segments(request.path()).ok_or_else(odd)?;
        // GitLab knows a project by its number too.
        if let (Some(Login::Glab), Some(repository), [_, _, projects, id, ..]) =
            (self.login, &self.repository, segments.as_mut_slice())
            && projects == "projects"
            && ids.contains(id.as_ref())
        {
            *id = repository.into();
        }
        let mut mismatch = None;
        for pattern in &self.requests {
            match pattern.lists(request, &segments, self.repository.as_deref(), ids) {
                Ok(()) => return Ok(()),
                Err(why) => mismatch = mismatch.or(why),
            }
        }
        Err(mismatch)
    }
}

impl RequestPattern {
    /// Reads a pattern.
    pub fn parse(text: &str) -> Result<Self, HostError> {
        let (word, target) = text.split_once(' ').unwrap_or((text, ""));
        let kinds = METHODS.map(Kind::Method).into_iter();
        let kind = kinds
            .chain([Kind::GitFetch, Kind::GraphqlQuery, Kind::GithubSearch])
            .find(|it| it.word() == word);
        let kind = kind.ok_or_else(|| {
            HostError::new(
                text,
                "starts with none of GET, POST and so on, git-fetch, graphql-query or github-search",
            )
        })?;
        let (paths, query) = target.split_once('?').unwrap_or((target, ""));
        let misplaced = (!query.is_empty() && !matches!(kind, Kind::Method(_)))
            .then_some("has a query, which only a method can");
        match path::fault(paths).or(misplaced) {
            Some(fault) => Err(HostError::new(text, fault)),
            None => Ok(Self { kind, target: target.into() }),
        }
    }

    /// Fetching the git repository at this path, and no other.
    pub fn git_fetch(repository: &str) -> Result<Self, HostError> {
        Self::parse(&format!("git-fetch {}", path::escaped(repository)))
    }

    fn lists(
        &self,
        request: &Request<'_>,
        segments: &[Cow<'_, str>],
        repository: Option<&str>,
        ids: &KnownIds,
    ) -> Result<(), Mismatch> {
        let (paths, query) = self.target.split_once('?').map_or((&*self.target, None), |(a, b)| (a, Some(b)));
        // Both services ignore case in a repository's name, and their replies have their own spelling.
        let is_at_path = || path::matches(paths, segments, repository.is_some());
        let holds = |is_listed: bool| if is_listed { Ok(()) } else { Err(None) };
        match self.kind {
            Kind::Method(method) => holds(
                (request.method == method || method == "GET" && request.is_get())
                    && is_at_path()
                    && query.is_none_or(|query| query == request.query()),
            ),
            Kind::GitFetch => {
                holds(fetched_repository(request, segments).is_some_and(|at| self.is_repository(at)))
            }
            Kind::GraphqlQuery if is_at_path() => graphql::judge(request, repository, ids).map_err(Some),
            Kind::GithubSearch if request.is_get() && is_at_path() => {
                let terms = request.parameter("q").unwrap_or_default();
                repository.map_or(Ok(()), |repository| search::judge(&terms, repository).map_err(Some))
            }
            _ => Err(None),
        }
    }

    /// Servers take a repository's name with or without `.git`.
    fn is_repository(&self, segments: &[Cow<'_, str>]) -> bool {
        let mut names: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        if let Some(last) = names.last_mut() {
            *last = last.strip_suffix(".git").unwrap_or(last);
        }
        path::matches(self.target.strip_suffix(".git").unwrap_or(&self.target), &names, false)
    }
}

/// The repository that a request of git or Git LFS fetches from. None for a push, an upload or anything else.
fn fetched_repository<'s, 'a>(
    request: &Request<'_>,
    segments: &'s [Cow<'a, str>],
) -> Option<&'s [Cow<'a, str>]> {
    /// With no other field, none can be taken for `operation`.
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Batch {
        operation: String,
        #[serde(rename = "objects")]
        _objects: Option<IgnoredAny>,
        #[serde(rename = "transfers")]
        _transfers: Option<IgnoredAny>,
        #[serde(rename = "ref")]
        _ref: Option<IgnoredAny>,
        #[serde(rename = "hash_algo")]
        _hash_algo: Option<IgnoredAny>,
    }
    let before = |ending: &str| {
        let (start, end) =
            segments.split_at_checked(segments.len().checked_sub(ending.matches('/').count())?)?;
        path::matches(ending, end, false).then_some(start)
    };
    let downloads =
        || request.body.and_then(json_object::<Batch>).is_some_and(|it| it.operation == "download");
    match (request.method, request.query()) {
        ("GET", "service=git-upload-pack") => before("/info/refs"),
        ("GET", "") => before("/info/lfs/objects/*").or_else(|| before("/gitlab-lfs/objects/*")),
        ("POST", "") if request.content_type == UPLOAD_PACK => before("/git-upload-pack"),
        ("POST", "") if request.content_type.ends_with("json") && downloads() => {
            before("/info/lfs/objects/batch")
        }
        _ => None,
    }
}

impl Kind {
    fn word(self) -> &'static str {
        match self {
            Self::Method(method) => method,
            Self::GitFetch => "git-fetch",
            Self::GraphqlQuery => "graphql-query",
            Self::GithubSearch => "github-search",
            Self::Redirect => "GET",
        }
    }
}

impl fmt::Display for RequestPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.word(), self.target)
    }
}
