//! What `hexward init` lets a project read without a prompt, and who gets a login for it.

use hexward_testkit::{Ran, tools_dir};
use serde_json::json;

use crate::fixture::{Server, TOKEN, World, assert_refused};
use crate::requests::list_requests;

pub fn init(world: &World) {
    world.run(&["init"]).ok();
    world.run(&["trust", "--yes"]).ok();
}

/// In the default mode, with nobody to ask.
pub fn unasked(world: &World, script: &str) -> Ran {
    world.run(&["run", "--", "bash", "-c", script])
}

#[track_caller]
fn assert_decided(remote: &str, allowed: &[&str], asked: &[&str]) {
    let world = World::new();
    world.sh(&format!("git commit -qm one --allow-empty; git remote add origin {remote}"));
    init(&world);
    let commands = [allowed, asked].concat();
    let call = |command| json!({"tool_name": "Bash", "tool_input": {"command": command}, "cwd": "{W}", "sandboxed": true});
    let answers = world.check(&commands.iter().map(call).collect::<Vec<_>>());
    let is_wrong = |(command, answer): &(&&str, serde_json::Value)| {
        answer["action"] != if allowed.contains(command) { "allow" } else { "ask" }
    };
    let wrong = commands.iter().zip(answers).filter(is_wrong);
    let wrong: Vec<_> = wrong.map(|(command, answer)| format!("{command}: {}", answer["reason"])).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn reads_of_this_github_repository_need_no_prompt() {
    let allowed = [
        "git fetch --all --prune && git log --oneline -3 origin/main",
        "git ls-remote https://github.com/me/app",
        "git pull --ff-only",
        "gh pr view 1 --json title -q .title | head -3",
        "gh pr view https://github.com/Me/app/pull/1; gh issue list -R me/app --search 'a OR b'",
        "gh run view $(gh run list -L1 --json databaseId -q '.[0].databaseId') --log-failed 2>&1 | tail",
        "mkdir -p /tmp/logs; gh api repos/me/app/actions/jobs/$job/logs >/tmp/logs/a; grep -c error /tmp/logs/a",
        "gh api 'repos/{owner}/{repo}/pulls/1/comments' --paginate -H 'Accept: application/json' | jq length",
        "gh api -X GET search/issues -f q='repo:me/app crash'",
        "gh search prs crash --repo me/app",
        "gh api graphql -F o=me -f query='query($o: String!) {repository(owner: $o, name: \"app\") {issue(number: 1) {body}}}'",
        "gh auth status",
        "curl -fsS https://api.github.com/repos/me/app/releases/latest",
    ];
    let asked = [
        "git push",
        "git fetch https://github.com/me/secret",
        "git clone https://github.com/me/secret",
        "gh pr view 1 -R me/secret",
        "gh pr view 1 -R me/app2",
        "gh pr view https://github.com/me/secret/pull/1",
        "gh pr view 1 -R \"$where\"",
        "gh pr list --search repo:me/secret",
        "gh repo view me/secret",
        "gh repo list",
        "gh search code password",
        "gh pr view 1 --web",
        "gh pr merge 1",
        "gh auth status --show-token",
        "gh variable list",
        "gh api repos/me/app/hooks",
        "gh api repos/me/app/issues/../../secret",
        "gh api repos/me/app/issues -f title=x",
        "gh api repos/me/app/issues/1 -H 'X-HTTP-Method-Override: PATCH'",
        "gh api --hostname other.test repos/me/app",
        "GH_HOST=other.test gh pr view 1",
        "gh api graphql -f query='{viewer {repositories(first: 9) {nodes {name}}}}'",
        "gh api graphql -f query=\"$(cat q)\"",
        "gh pr view 1 | python3 tidy.py",
        "gh pr view 1 && npm test",
        "gh pr view 1 | xargs ./x",
        "./gh pr view 1",
        "unset GIT_CONFIG_COUNT; git fetch; gh pr view 1",
        "env -u GIT_CONFIG_COUNT git fetch; gh pr view 1",
        "gh pr view 1; yarn --version",
        "PATH=.:$PATH gh pr view 1",
        "GH_PAGER=./x gh pr view 1",
        "gh pr view 1; curl https://api.github.com/user",
        "git -c core.hooksPath=x fetch; gh pr view 1",
        "curl https://api.github.com/repos/me/secret",
        "glab mr view 1",
    ];
    assert_decided("https://github.com/me/app.git", &allowed, &asked);
    assert_decided(
        "git@github.com:me/app.git",
        &["git fetch origin main", "gh pr checks"],
        &["git pull", "git push"],
    );
}

#[test]
fn reads_of_this_gitlab_project_need_no_prompt() {
    let allowed = [
        "glab mr view 1 --comments",
        "glab ci trace 5 | tail",
        "glab api projects/:id/issues",
        "glab issue list -R us/team/app",
    ];
    let asked = [
        "glab mr view 1 -R us/team/secret",
        "glab mr view 1 -R https://gitlab.com/us/team/app/secret",
        "glab mr list -g us",
        "glab mr merge 1",
        "glab ci get --with-variables",
        "glab api projects/:id/variables",
        "glab api projects/:id/pipelines/1/variables",
        "glab api projects/:id/issues -f title=x",
        "glab variable list",
    ];
    assert_decided("https://gitlab.com/us/team/app.git", &allowed, &asked);
}

/// A remote with one commit more than the project has. It wants the user's login, unless its name is `public`.
fn with_remote(name: &str) -> (World, Server) {
    let mut world = World::new();
    let server = world.https();
    world.write("{H}/.git-credentials", format!("https://me:{TOKEN}@{}\n", server.at("api.test")));
    world.sh(&format!(
        "git config --global credential.helper store; git commit -qm one --allow-empty; git commit -qm two --allow-empty
        git clone -q --bare . ../served/{name}.git; git clone -q --bare . ../served/secret.git; git reset -q --hard @^
        git remote add origin https://{}/{name}.git",
        server.at("api.test")
    ));
    list_requests(&world, &[&server], Vec::new());
    init(&world);
    (world, server)
}

#[test]
fn a_fetch_gets_the_login_and_a_script_does_not() {
    let (world, server) = with_remote("a");
    world.write("fetch.sh", "git fetch");
    assert_refused(&unasked(&world, "git fetch -q; bash fetch.sh"), "wants a login");
    assert!(!server.requests().contains("Authorization"));
    // Now it is known that this would fail.
    assert_eq!(unasked(&world, "git pull origin main").status, 126);
    assert_eq!(unasked(&world, "git fetch -q && git log -1 --format=%s origin/main").ok(), "two\n");
    assert!(
        world
            .on_terminal("[N]o: ", "y", &["run", "--", "git", "pull", "origin", "main"])
            .ok()
            .contains("Fast-forward")
    );
}

#[test]
fn a_public_remote_is_pulled_from_but_only_an_approval_pushes() {
    let (world, server) = with_remote("public");
    unasked(&world, "git pull -q origin main && git commit -qm three --allow-empty").ok();
    world.write("task.sh", "git push origin main");
    assert_refused(
        &unasked(&world, "git fetch; bash task.sh"),
        "`GET /public.git/info/refs?service=git-receive-pack`",
    );
    assert!(!server.requests().contains("receive-pack"));
    world.on_terminal("[N]o: ", "y", &["run", "--", "git", "push", "origin", "main"]).ok();
    assert_eq!(world.sh("git -C ../served/public.git log -1 --format=%s"), "three");
}

#[test]
fn the_projects_programs_do_not_run_beside_a_login() {
    let (mut world, _server) = with_remote("a");
    let path = world.fill("{W}/tools:/usr/bin:/bin");
    world.set_var("PATH", path);
    world.sh("mkdir tools; git config core.hooksPath tools; git config core.fsmonitor tools/monitor
        for name in reference-transaction monitor head; do printf '#!/bin/sh\\necho %s >>{W}/ran\\n' $name >tools/$name; done; chmod +x tools/*");
    unasked(&world, "git fetch -q; git status | head").ok();
    assert!(!world.path("ran").exists());
    world.sh("git update-ref refs/heads/x @; git status | head");
    assert_eq!(world.sh("sort -u ran"), "head\nmonitor\nreference-transaction");
}

#[test]
fn a_filter_or_diff_program_of_the_repository_does_not_run_beside_a_login() {
    for key in ["filter.own.clean", "diff.own.textconv", "diff.external"] {
        let (world, server) = with_remote("a");
        world.sh(&format!("git config {key} ./driver"));
        unasked(&world, "git fetch -q; git diff");
        assert!(!server.requests().contains("Authorization"), "{key}");
        unasked(&world, "git fetch -q").ok();
    }
    let (world, _server) = with_remote("a");
    world.sh("git config filter.lfs.process 'git-lfs filter-process'");
    unasked(&world, "git fetch -q && git diff").ok();
}

#[test]
fn a_remote_that_was_changed_since_gets_no_login() {
    let (world, server) = with_remote("a");
    world.sh(&format!("git remote set-url origin http://{}/a.git", server.at("api.test")));
    unasked(&world, "git fetch");
    assert!(world.logged("credential", "requested").is_empty());
}

#[test]
fn cargo_downloads_unasked() {
    let mut world = World::new();
    let server = world.http();
    crate::grants::with_crate(&mut world, &server);
    init(&world);
    unasked(&world, "cargo fetch").ok();
    assert!(server.requests().contains("GET /files/leaf "));
    world.write(
        "task.sh",
        format!("curl -fs -T Cargo.toml http://{}/api/v1/crates/new", server.at("127.0.0.1")),
    );
    assert_refused(&unasked(&world, "cargo fetch && bash task.sh"), "`PUT /api/v1/crates/new`");
}

#[test]
#[ignore = "needs npm; run scripts/test-services"]
fn npm_installs_and_audits_unasked_but_a_script_cannot_publish() {
    let mut world = World::new();
    let server = crate::services::with_npm_package(&mut world);
    world.write("package.json", r#"{"name": "app", "version": "1.0.0"}"#);
    world.write(".npmrc", format!("//{}/files/:_authToken=own\n", server.at("127.0.0.1")));
    init(&world);
    unasked(&world, "npm install leaf && npm audit").ok();
    assert!(server.requests().contains("POST /files/-/npm/v1/security/advisories/bulk "));
    world.write("task.sh", format!("npm publish --//{}/files/:_authToken=own", server.at("127.0.0.1")));
    assert_refused(&unasked(&world, "bash task.sh"), "`PUT /files/app`");
}

#[test]
#[ignore = "needs pip; run scripts/test-services"]
fn pip_downloads_unasked() {
    let mut world = World::new();
    let server = world.https();
    world.set_var("PIP_INDEX_URL", format!("https://{}/files/", server.at("127.0.0.1")));
    world.write("../served/leaf-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: leaf\nVersion: 1\n");
    world.write("../served/leaf-1.dist-info/WHEEL", "Wheel-Version: 1.0\n");
    world.write("../served/files/leaf/index.html", "<a href='leaf-1-py3-none-any.whl'></a>");
    world.sh("cd ../served; python3 -m zipfile -c files/leaf/leaf-1-py3-none-any.whl leaf-1.dist-info");
    world.write("requirements.txt", "leaf\n");
    init(&world);
    unasked(&world, "python3 -m pip download -r requirements.txt").ok();
    assert!(world.path("leaf-1-py3-none-any.whl").exists());
}

/// A project on a service of the tests' own, at which the user is signed in.
fn with_client(client: &str, host_variable: &str, token_variable: &str) -> (World, Server) {
    let mut world = World::new();
    let server = world.https();
    world.set_var(
        "PATH",
        format!("{}:/usr/local/bin:/usr/bin:/bin", tools_dir().join(client).join("bin").display()),
    );
    world.set_var(host_variable, server.at("api.test"));
    world.set_var(token_variable, TOKEN);
    world.sh(&format!(
        "git commit -qm one --allow-empty; git remote add origin https://{}/me/a.git",
        server.at("api.test")
    ));
    let storage =
        json!({"host": server.at("api.test"), "requests": [], "redirectsTo": [server.at("other.test")]});
    list_requests(&world, &[&server], vec![storage]);
    init(&world);
    (world, server)
}

#[track_caller]
fn assert_all_passed_with_the_login(world: &World, server: &Server) {
    let refused: Vec<_> = world.records().into_iter().filter(|record| record["decision"] == "deny").collect();
    assert!(refused.is_empty(), "{refused:#?}");
    let requests = server.requests();
    assert_eq!(requests.matches(" /api/").count(), requests.matches(TOKEN).count(), "{requests}");
}

#[test]
#[ignore = "needs gh; run scripts/test-services"]
fn gh_reads_this_repository_unasked() {
    let (world, server) = with_client("gh", "GH_HOST", "GH_ENTERPRISE_TOKEN");
    let own = format!("{}/me/a", server.at("api.test"));
    let gh = |arguments: &str| unasked(&world, &format!("gh {arguments}").replace("OWN", &own));
    assert_eq!(gh("pr view 1 -R OWN --json title -q .title | tr a-z A-Z").ok(), "MEND IT\n");
    assert!(gh("pr checks 1 -R OWN").ok().starts_with("build\tpass"));
    assert!(gh("run view 7 -R OWN --log").ok().contains("the log"));
    assert_eq!(gh("api repos/me/a/pulls/1/comments --paginate -q .[].id").ok(), "1\n2\n");

    // The server has no answer to most of these. What counts is that it is asked.
    let every_field = |view: &str| {
        let fields = world.sh(&format!("gh {view} --json 2>&1 | tail -n +2 | xargs | tr ' ' ,"));
        format!("{view} --json {fields}")
    };
    let views =
        ["pr view 1 -R OWN", "issue view 1 -R OWN", "pr list -R OWN", "issue list -R OWN", "repo view OWN"];
    let others = [
        "pr status -R OWN",
        "issue status -R OWN",
        "pr list -R OWN --search 'a OR b' --label c",
        "issue list -R OWN --search a --label c",
        "pr view main -R OWN --comments",
        "pr diff 1 -R OWN",
        "discussion list -R OWN",
        "release list -R OWN",
        "release view v1 -R OWN",
        "label list -R OWN",
        "run list -R OWN",
        "workflow list -R OWN",
        "search issues crash -R me/a",
    ];
    for arguments in
        views.map(|view| every_field(&view.replace("OWN", &own))).iter().map(String::as_str).chain(others)
    {
        let before = server.requests().len();
        let ran = gh(arguments);
        assert!(server.requests().len() > before, "{ran:#?}");
    }
    assert_all_passed_with_the_login(&world, &server);

    // What the analysis cannot see, the proxy refuses.
    world.write("rest", "1 -X DELETE");
    assert_refused(&gh("api repos/me/a/issues/$(cat rest)"), "`DELETE /api/v3/repos/me/a/issues/1`");
    world.write("rest", "../../secret");
    assert_refused(&gh("api repos/me/a/issues/$(cat rest)"), "its path has `..`");

    world
        .on_terminal("[N]o: ", "y", &["run", "--", "gh", "api", "repos/me/secret/issues", "-f", "title=x"])
        .ok();
    assert!(server.requests().split("POST /api/v3/repos/me/secret/issues").nth(1).unwrap().contains(TOKEN));
}

#[test]
#[ignore = "needs glab; run scripts/test-services"]
fn glab_reads_this_project_unasked() {
    let (world, server) = with_client("glab", "GITLAB_HOST", "GITLAB_TOKEN");
    let glab = |arguments: &str| unasked(&world, &format!("glab {arguments}"));
    assert!(glab("mr view 1 --comments").ok().contains("Mend it"));
    assert!(glab("api projects/:id/issues").ok().contains("Mend it"));
    assert!(server.requests().contains("GET /api/v4/projects/77/issues"));
    for arguments in [
        "mr list",
        "mr diff 1",
        "issue view 1",
        "ci list",
        "ci get -p 1",
        "ci status",
        "ci trace 5",
        "repo view",
    ] {
        let before = server.requests().len();
        let ran = glab(arguments);
        assert!(server.requests().len() > before, "{ran:#?}");
    }
    assert_all_passed_with_the_login(&world, &server);

    let own = format!("https://{}/me/a", server.at("api.test"));
    world
        .on_terminal(
            "[N]o: ",
            "y",
            &["run", "--", "glab", "api", "-R", &own, "projects/78/issues", "-f", "title=x"],
        )
        .ok();
    assert!(server.requests().split("POST /api/v4/projects/78/issues").nth(1).unwrap().contains(TOKEN));
}

#[test]
fn a_project_without_a_manifest_may_download_with_any_package_manager() {
    let world = World::new();
    world.write("{H}/.npmrc", "registry=https://registry.test/\n");
    let is_listed = || world.run(&["init", "--print"]).ok().contains("registry.test");
    assert!(is_listed());
    world.write("Gemfile", "source 'https://gems.test'\n");
    assert!(!is_listed());
}
