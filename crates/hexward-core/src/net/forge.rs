//! A repository on GitHub or GitLab: where its API is, and which requests read it.

use serde_json::{Map, Value, json};
use url::form_urlencoded::Serializer;

use super::{Endpoint, HostError, HostName, HostPattern, KnownIds, Login, NetworkPolicy, Request};
use super::{RequestPattern, RequestRule};

/// Not `/**`: a repository's webhooks, variables and secret-scanning alerts hold secrets.
const GITHUB_READS: [&str; 9] = [
    "GET API/repos/REPOSITORY",
    "GET API/repos/REPOSITORY/{issues,pulls,discussions,labels,milestones,releases}/**",
    "GET API/repos/REPOSITORY/{commits,compare,branches,tags,contents,readme,git}/**",
    "GET API/repos/REPOSITORY/{check-runs,check-suites,statuses}/**",
    "GET API/repos/REPOSITORY/actions/{runs,jobs,workflows,artifacts,caches}/**",
    "GET API/",
    "GET API/{user,meta,rate_limit}",
    "github-search API/search/{issues,commits,code}",
    "graphql-query GRAPHQL",
];
/// Nor here: a pipeline's variables, and a project's hooks and tokens, are secrets.
const GITLAB_READS: [&str; 6] = [
    "GET API/projects/REPOSITORY",
    "GET API/projects/REPOSITORY/{issues,merge_requests,labels,milestones,releases,repository,jobs}/**",
    "GET API/projects/REPOSITORY/pipelines",
    "GET API/projects/REPOSITORY/pipelines/*",
    "GET API/projects/REPOSITORY/pipelines/*/{jobs,bridges,test_report,test_report_summary}",
    "GET API/{user,version}",
];
/// Where GitHub keeps logs, artifacts and release files.
const GITHUB_STORAGE: [&str; 2] = ["*.githubusercontent.com", "*.blob.core.windows.net"];

/// A repository, and the service that hosts it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forge {
    /// `gh` or `glab`.
    pub client: Login,
    /// The service's web site.
    pub site: Endpoint,
    /// As in `me/app`.
    pub repository: String,
}

/// What a command of `gh` or `glab` reads, put as a request of `gh api`. It may hold the clients' placeholders.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForgeRead {
    /// `gh` or `glab`.
    pub client: Login,
    pub(crate) host: Option<String>,
    /// A name or an address. None for the project's own.
    pub(crate) repository: Option<String>,
    /// A path below the API, or `graphql`.
    pub(crate) endpoint: String,
    pub(crate) fields: Vec<(String, String)>,
}

impl Forge {
    /// The repository whose API a rule lists with a client's login.
    pub fn of(rule: &RequestRule) -> Option<Self> {
        let client = rule.login.filter(|login| *login != Login::Git)?;
        let api = rule.host.to_string();
        let site = api.strip_prefix("api.").filter(|site| client == Login::Gh && is_hosted_by_github(site));
        let site = site.unwrap_or(&api);
        let site =
            Endpoint::parse(site).or_else(|_| HostName::parse(site).map(|host| Endpoint::new(host, 443)));
        Some(Self { client, site: site.ok()?, repository: rule.repository.clone()? })
    }

    /// Where its API is.
    pub fn api(&self) -> Endpoint {
        let host = HostName::parse(&format!("api.{}", self.site.host())).ok().filter(|_| self.has_api_host());
        host.map_or_else(|| self.site.clone(), |host| Endpoint::new(host, self.site.port()))
    }

    /// The rule that lists reading its issues, pull requests and runs.
    pub fn reads(&self) -> Result<RequestRule, HostError> {
        let (reads, name) = match self.client {
            Login::Glab => (&GITLAB_READS[..], self.repository.replace('/', "%2F")),
            _ => (&GITHUB_READS[..], self.repository.clone()),
        };
        let [rest, graphql] = self.api_paths();
        let read = |it: &&str| {
            RequestPattern::parse(
                &it.replace("API", rest).replace("GRAPHQL", graphql).replace("REPOSITORY", &name),
            )
        };
        let storage = GITHUB_STORAGE.into_iter().filter(|_| self.has_api_host()).map(HostPattern::parse);
        Ok(RequestRule {
            repository: Some(self.repository.clone()),
            login: Some(self.client),
            redirects_to: storage.collect::<Result<_, _>>()?,
            ..RequestRule::new(
                HostPattern::brief(self.api()),
                reads.iter().map(read).collect::<Result<_, _>>()?,
            )
        })
    }

    /// Whether a command means this repository. `is_default` says that the client picks it when none is named.
    pub fn is_meant_by(&self, read: &ForgeRead, is_default: impl FnOnce() -> bool) -> bool {
        let site = self.site.authority();
        let names = |text: &str| {
            let (text, own) = (text.to_lowercase(), self.repository.to_lowercase());
            let address = text.strip_prefix("https://");
            let path = address.unwrap_or(&text).strip_prefix(&format!("{site}/"));
            let rest = path.or(Some(&text)).and_then(|path| path.strip_prefix(&own));
            // An address may go on to a pull request or an issue. GitLab marks where the project's name ends.
            let below = if self.client == Login::Glab { "/-/" } else { "/" };
            rest.is_some_and(|rest| {
                matches!(rest, "" | ".git") || address.is_some() && rest.starts_with(below)
            })
        };
        read.client == self.client
            && read.host.as_ref().is_none_or(|host| host.eq_ignore_ascii_case(&site))
            && read.repository.as_deref().map_or_else(is_default, names)
    }

    /// Whether the policy lists the read, with the client's login.
    pub fn lists(&self, read: &ForgeRead, policy: &NetworkPolicy) -> bool {
        let (api, [rest, graphql]) = (self.api(), self.api_paths());
        let is_lent = |request: Request<'_>| {
            let listed = policy.judge_request(&api, &request, &KnownIds::new());
            listed.is_ok_and(|(_, rule)| rule.login == Some(self.client))
        };
        let fields = read.fields.iter().map(|(name, value)| (name.clone(), self.filled(value)));
        if read.endpoint == "graphql" {
            let mut variables: Map<_, _> = fields.map(|(name, value)| (name, Value::from(value))).collect();
            let body = json!({"query": variables.remove("query"), "variables": variables}).to_string();
            let body = Some(body.as_bytes());
            return is_lent(Request {
                method: "POST",
                target: graphql,
                content_type: "application/json",
                body,
            });
        }
        let endpoint = self.filled(&read.endpoint);
        let below = endpoint.strip_prefix(&format!("https://{}{rest}", api.authority())).unwrap_or(&endpoint);
        let joint = if below.contains('?') { '&' } else { '?' };
        let query = Serializer::new(String::new()).extend_pairs(fields).finish();
        is_lent(Request::get(&format!("{rest}/{}{joint}{query}", below.trim_start_matches('/'))))
    }

    fn filled(&self, text: &str) -> String {
        let (owner, name) = self.repository.rsplit_once('/').unwrap_or_default();
        let whole = self.repository.replace('/', "%2F");
        let placeholders = match self.client {
            Login::Glab => [(":id", &*whole), (":fullpath", &whole), (":namespace", owner), (":repo", name)],
            _ => [("{owner}", owner), ("{repo}", name), (":owner", owner), (":repo", name)],
        };
        // In GraphQL, a colon only parts an argument from its value.
        let placeholders =
            placeholders.into_iter().filter(|(word, _)| word.starts_with('{') || !text.contains('('));
        placeholders.fold(text.to_owned(), |text, (placeholder, value)| text.replace(placeholder, value))
    }

    fn has_api_host(&self) -> bool {
        self.client == Login::Gh && is_hosted_by_github(&self.site.authority())
    }

    /// What REST paths start with, and the path of GraphQL.
    fn api_paths(&self) -> [&'static str; 2] {
        match self.client {
            _ if self.has_api_host() => ["", "/graphql"],
            Login::Glab => ["/api/v4", "/api/graphql"],
            _ => ["/api/v3", "/api/graphql"],
        }
    }
}

/// Unlike a GitHub Enterprise Server, these have their API on a host of its own.
fn is_hosted_by_github(site: &str) -> bool {
    site == "github.com" || site.ends_with(".ghe.com")
}
