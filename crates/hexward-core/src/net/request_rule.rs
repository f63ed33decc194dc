//! Hosts that are listed for certain requests only.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::git_fetch::fetched_repository;
use super::{Endpoint, HostError, HostPattern, Request, graphql, path, search};

const METHODS: [&str; 7] = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"];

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

/// The ids that listed replies have given one command. They stand for the repository and its parts.
pub type KnownIds = BTreeSet<String>;

/// Why a request is not listed, where there is more to say than that no pattern covers it.
pub type Mismatch = Option<String>;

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
