//! What a host that is listed for certain requests lets through.

#![cfg(test)]

use hexward_core::net::{
    Forge, Login, NetworkPolicy, NetworkVerdict, Request, RequestPattern, RequestRule, inner_ids,
};
use serde_json::{Value, json};

fn policy(rules: impl IntoIterator<Item = RequestRule>) -> NetworkPolicy {
    let mut policy = NetworkPolicy::deny_all();
    rules.into_iter().for_each(|rule| policy.allow_requests(rule, "test"));
    policy
}

fn listing(requests: &[&str]) -> NetworkPolicy {
    policy([serde_json::from_value(json!({"host": "a.test", "requests": requests})).unwrap()])
}

fn github() -> NetworkPolicy {
    let forge = Forge { client: Login::Gh, site: "a.test:443".parse().unwrap(), repository: "me/app".into() };
    policy([forge.reads().unwrap()])
}

/// `METHOD TARGET [TYPE BODY]`.
fn lists(policy: &NetworkPolicy, line: &str) -> bool {
    let mut words = line.splitn(4, ' ');
    let [method, target, content_type, body] = [(); 4].map(|()| words.next().unwrap_or_default());
    let request = Request { method, target, content_type, body: Some(body.as_bytes()) };
    policy.judge_request(&"a.test:443".parse().unwrap(), &request, &["PR_1".into()].into()).is_ok()
}

#[track_caller]
fn assert_lists(policy: &NetworkPolicy, listed: &[&str], unlisted: &[&str]) {
    listed.iter().for_each(|line| assert!(lists(policy, line), "not listed: {line}"));
    unlisted.iter().for_each(|line| assert!(!lists(policy, line), "listed: {line}"));
}

fn posts(body: &Value) -> bool {
    lists(&github(), &format!("POST /api/graphql application/json {body}"))
}

#[test]
fn no_spelling_of_a_path_leads_out_of_its_pattern() {
    assert_lists(
        &listing(&["GET /a/{b,c}/**", "GET /one/*/end", "GET /q?x=1", "GET /p/me%2Fapp"]),
        &[
            "GET /a/b",
            "HEAD /a/c/d/?e=../f",
            "GET /%61/b/@scope%2fname",
            "GET /a/b/main...next",
            "GET /one/x/end",
            "GET /q?x=1",
            "GET /p/me%2fapp",
        ],
        &[
            "POST /a/b",
            "get /a/b",
            "GET /A/b",
            "GET /a/bc",
            "GET /a%2Fb",
            "GET //a/b",
            "GET /a/b//x",
            "GET /a/b/../x",
            "GET /a/b/./x",
            "GET /a/b/%2e%2E/x",
            "GET /a/b/..%2fx",
            "GET /a/b/x%2f..%2f..%2fy",
            "GET /a/b/%252e%252e/x",
            "GET /a/b/..;/x",
            "GET /a/b/..%5cx",
            "GET /a/b/%c0%ae%c0%ae/x",
            "GET /a/b/x%00",
            "GET /one/x%2Fy/end",
            "GET /one/x%3F/end",
            "GET /one/end",
            "GET /q?x=1&x=2",
            "GET /p/me/app",
            "GET a/b",
        ],
    );
}

#[test]
fn a_request_cannot_name_another_method() {
    let form = "application/x-www-form-urlencoded";
    assert_lists(
        &listing(&["GET /**", "POST /**"]),
        &["GET /?payment_method=1", &format!("POST / {form} a=_method"), "POST / application/json {}"],
        &[
            "GET /?_method=PUT",
            "GET /?a=1;%5FMETHOD=PUT",
            "GET /?[_method]=PUT",
            "GET / text/plain body",
            &format!("POST / {form} a=1&.method=PUT"),
            "POST /  _method=PUT",
            "POST / multipart/form-data name=\"_method\"",
            r#"POST / application/json {"\u005fmethod": "PUT"}"#,
        ],
    );
}

#[test]
fn a_fetch_is_no_push_and_no_upload() {
    let batch = "POST /me/app.git/info/lfs/objects/batch application/vnd.git-lfs+json";
    assert_lists(
        &listing(&["git-fetch /me/app.git"]),
        &[
            "GET /me/app.git/info/refs?service=git-upload-pack",
            "POST /me/app/git-upload-pack application/x-git-upload-pack-request 0000",
            &format!(r#"{batch} {{"operation": "download", "objects": []}}"#),
        ],
        &[
            "GET /me/app.git/info/refs?service=git-receive-pack",
            "GET /me/app.git/info/refs?service=git-upload-pack&service=git-receive-pack",
            "GET /me/other.git/info/refs?service=git-upload-pack",
            "GET /me/app.git/x/info/refs?service=git-upload-pack",
            "POST /me/app.git/git-receive-pack application/x-git-upload-pack-request 0000",
            &format!(r#"{batch} {{"operation": "upload"}}"#),
            &format!(r#"{batch} {{"operation": "download", "Operation": "upload"}}"#),
            &format!(r#"{batch} {{"operation": "download", "operation": "upload"}}"#),
            "PUT /me/app.git/info/lfs/objects/1",
        ],
    );
}

#[test]
fn graphql_may_only_ask() {
    let query = "query A {viewer {login}}";
    assert!(posts(&json!({"query": "{viewer {login}} # mutation", "variables": null})));
    assert!(posts(&json!([{"query": query}, {"query": query, "operationName": "A"}])));
    for body in [
        json!({"query": "mutation {a}"}),
        json!({"query": ",\u{feff}#\nmutation{a}"}),
        json!({"query": "subscription {a}"}),
        json!({"query": format!("{query} mutation B {{a}}"), "operationName": "A"}),
        json!({"query": format!("{query} #\rmutation B {{a}}")}),
        json!([{"query": query}, {"query": "mutation {a}"}]),
        json!({"query": query, "Query": "mutation {a}"}),
        json!({"query": query, "extensions": {"persistedQuery": {}}}),
        json!({"query": "{viewer {"}),
        json!({"query": "{a".repeat(10_000) + &"}".repeat(10_000)}),
    ] {
        assert!(!posts(&body), "{body}");
    }
    assert_lists(
        &listing(&["graphql-query /g"]),
        &["GET /g?query=%7Ba%7D", r#"POST /g application/json {"query": "{a}"}"#],
        &[
            "GET /g?query=mutation%7Ba%7D",
            "GET /g?query=%7Ba%7D&query=mutation%7Ba%7D",
            r#"POST /g?query=mutation%7Ba%7D application/json {"query": "{a}"}"#,
            r#"POST /g application/json {"query": "{a}", "query": "mutation {a}"}"#,
            r#"POST /g application/x-www-form-urlencoded {"query": "{a(b: \"&query=mutation{a}&\")}"}"#,
            r#"PUT /g application/json {"query": "{a}"}"#,
        ],
    );
}

#[test]
fn graphql_stays_in_the_repository() {
    let asks = |query: &str| {
        let query = query.replace("OWN", r#"repository(owner: "Me", name: $name)"#);
        posts(&json!({"query": query, "variables": {"name": "app", "other": "secret"}}))
    };
    for query in [
        "{OWN {pullRequest(number: 1) {reviewThreads(first: 9) {nodes {comments(last: 1) {nodes {author {login}}}}}}}}",
        "{OWN {...A}} fragment A on Repository {...A owner {avatarUrl(size: 1)}}",
        r#"{node(id: "PR_1") {id} __type(name: "Issue") {fields(includeDeprecated: true) {name}}}"#,
        "{OWN {issue: issueOrPullRequest(number: 1) {id} object(expression: $name) {... on Tree {entries {object {id}}}}}}",
        r#"{search(query: "repo:me/app x", type: ISSUE) {issueCount}}"#,
    ] {
        assert!(asks(query), "{query}");
    }
    for query in [
        r#"{repository(owner: "me", name: $other) {id}}"#,
        r#"{repository(owner: "me", name: "app", name: "secret") {id}}"#,
        r#"query($unset: String = "secret") {repository(owner: "me", name: $unset) {id}}"#,
        r#"{OWN {id} repository: organization(login: "me") {id}}"#,
        r#"{...A} fragment A on Query {user(login: "me") {id}}"#,
        r#"{OWN {owner {repository(name: "secret") {id}}}}"#,
        "{OWN {issue(number: 1) {author {... on User {issues(first: 9) {nodes {body}}}}}}}",
        "{OWN {...A parent {...A}}} fragment A on Repository {issues(first: 9) {nodes {body}}}",
        "{viewer {repositories(first: 9) {nodes {name}}}}",
        "{OWN {parent {defaultBranchRef {target {... on Commit {tree {entries {name}}}}}}}}",
        "{OWN {issue(number: 1) {timelineItems(first: 9) {nodes {commit {history(first: 9) {nodes {message}}}}}}}}",
        "{OWN {issue(number: 1) {id: title}}}",
        "{OWN {issue: owner {id}}}",
        "{repository: viewer {id}}",
        r#"{node(id: "PR_2") {id}}"#,
        r#"{search(query: "x", type: ISSUE) {issueCount}}"#,
    ] {
        assert!(!asks(query), "{query}");
    }
}

#[test]
fn only_the_ids_of_the_repositorys_parts_become_known() {
    let issues = json!({"nodes": [{"id": "I_1", "author": {"id": "U_1"}}]});
    let repository = json!({"id": "R_1", "issues": issues, "owner": {"id": "O_1"}, "parent": {"id": "R_2"}});
    let reply = json!({"data": {"repository": repository, "viewer": {"id": "U_2"}}});
    assert_eq!(inner_ids(&reply), ["R_1", "I_1"]);
}

#[test]
fn a_search_stays_in_the_repository() {
    let confined = |terms: &str| {
        let query: String = url::form_urlencoded::byte_serialize(terms.as_bytes()).collect();
        lists(&github(), &format!("GET /api/v3/search/code?q={query}"))
    };
    for terms in ["x repo:Me/app", "( a OR b ) repo:me/app type:pr", "(repo:me/app \"a OR b\") is:open"] {
        assert!(confined(terms), "{terms}");
    }
    for terms in [
        "x",
        "repo:me/app2",
        "-repo:me/app",
        "NOT repo:me/app",
        "-(repo:me/app)",
        "\"repo:me/app\"",
        "repo:me/app OR x",
        "(repo:me/app OR x)",
        "repo:me/app repo:me/secret",
        "repo:me/app user:me",
        "repo:me/app ( a ) ) OR ( b",
    ] {
        assert!(!confined(terms), "{terms}");
    }
    let search = "GET /api/v3/search/issues?q=repo%3Ame%2Fapp";
    assert_lists(&github(), &[search], &[&format!("{search}&q=x"), "GET /api/v3/search/issues"]);
}

#[test]
fn a_limited_host_is_never_opened_whole() {
    let (name, address) = ("a.test:443".parse().unwrap(), "10.0.0.1".parse().unwrap());
    let mut policy = listing(&["GET /**"]);
    assert!(policy.judge(&name).is_limited() && !policy.judge(&name).is_allowed());
    assert!(matches!(policy.judge_resolved(&name, address), NetworkVerdict::Inward { .. }));
    policy.allow_requests(RequestRule::new("10.0.0.1".parse().unwrap(), Vec::new()), "test");
    assert!(policy.judge_resolved(&name, address).is_limited());
    policy.allow("b.test".parse().unwrap(), "test");
    assert!(matches!(
        policy.judge_resolved(&"b.test:443".parse().unwrap(), address),
        NetworkVerdict::Inward { .. }
    ));
    policy.deny("a.test".parse().unwrap(), "test");
    assert!(!lists(&policy, "GET /"));
}

#[test]
fn a_pattern_that_cannot_be_meant_is_an_error() {
    for text in ["GET", "GET a", "get /", "CONNECT /", "GET /a*", "GET /**/a", "GET /../a", "git-fetch /a?b"]
    {
        assert!(RequestPattern::parse(text).is_err(), "{text}");
    }
    assert_eq!(RequestPattern::git_fetch("a/*.git/").unwrap().to_string(), "git-fetch /a/%2A.git");
}
