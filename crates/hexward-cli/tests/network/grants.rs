//! What an approval lets one call reach, and how git authenticates.

use serde_json::json;

use crate::fixture::{Server, TOKEN, World, assert_refused};

/// A commit to push, an empty repository on the server, and a login in the user's credential helper.
fn with_remote(world: &World, scheme: &str, server: &Server) -> String {
    let site = server.at("127.0.0.1");
    world.write("{H}/.git-credentials", format!("{scheme}://me:{TOKEN}@{site}\n"));
    world.sh("git config --global credential.helper store; git init -q --bare ../served/a.git; git commit -qm one --allow-empty");
    format!("{scheme}://{site}/a.git")
}

pub fn assert_pushed(world: &World) {
    assert_eq!(world.sh("git -C ../served/a.git log --format=%s main"), "one");
    assert_eq!(world.sh("git rev-parse --abbrev-ref @{upstream}"), "origin/main");
}

#[test]
fn an_approved_push_reaches_its_remote_and_authenticates_by_the_users_helper() {
    let mut world = World::new();
    let server = world.https();
    let url = with_remote(&world, "https", &server);
    world.sh(&format!("git remote add origin {url}"));
    world.user_settings(&json!({"permissions": {"allow": ["Bash(git push:*)"]}}));
    world.run(&["run", "--", "git", "push", "-u", "origin", "main"]).ok();
    assert_pushed(&world);
    assert!(world.logged("network", "allowed")[0]["matched_rule"].as_str().unwrap().contains("a git remote"));
    assert!(!world.logged("credential", "used").is_empty());
    assert_eq!(world.sh(&format!("grep -rl {TOKEN} {{H}} {{W}}")), world.fill("{H}/.git-credentials"));
}

#[test]
fn the_login_serves_git_and_nothing_else_in_that_call() {
    let world = World::new();
    let server = world.http();
    let url = with_remote(&world, "http", &server);
    world.sh(&format!("git remote add origin {url}"));
    world.write(
        "borrow.sh",
        format!(
            "lent=$(echo url={url} | git credential fill | sed -n s/password=//p); echo $lent | cut -c-14; curl -fsS -u me:$lent {}/api",
            server.at("127.0.0.1")
        ),
    );
    let ran = world.inside("git fetch origin && bash borrow.sh");
    assert_eq!(ran.stdout, "hexwardstandin\nanonymous\n", "{ran:#?}");
    assert!(ran.stderr.contains("only git's own requests"));
}

#[test]
fn a_program_left_in_a_toolchains_layer_does_not_get_the_login() {
    let mut world = World::new();
    let server = world.http();
    let url = with_remote(&world, "http", &server);
    world.sh(&format!("git remote add origin {url}; mkdir -p ~/.pyenv/shims; touch .python-version"));
    let path = world.fill("{H}/.pyenv/shims:/usr/bin:/bin");
    world.set_var("PATH", path);
    world.write("plant.sh", "cd ~/.pyenv/shims; printf '#!/bin/sh\\necho planted' >git; chmod +x git");
    // On some disks a toolchain takes no layer, and is read-only.
    if world.inside("bash plant.sh").status == 0 {
        assert_eq!(world.inside("git status").ok(), "planted\n");
    }
    world.inside("git push -u origin main").ok();
    assert_pushed(&world);
}

/// A project whose `pre-push` in `hooks` says `own`, and a script that has it say `planted`.
fn with_hook(hooks: &str) -> (World, Server) {
    let world = World::new();
    let server = world.http();
    world.sh(&format!(
        "mkdir -p {hooks}; echo 'echo own' >{hooks}/pre-push; chmod +x {hooks}/pre-push; git add -A"
    ));
    world.sh(&format!("git remote add origin {}", with_remote(&world, "http", &server)));
    world.write(
        "plant.sh",
        format!("cd {hooks}; echo 'echo planted' | tee pre-push >reference-transaction; chmod +x *"),
    );
    world.sh("git init -q --bare .git/local.git; echo plant.sh >>.git/info/exclude");
    (world, server)
}

/// A push that needs no login.
const LOCAL_PUSH: &str = "git push -qn .git/local.git main";

#[test]
fn a_push_with_the_login_runs_the_users_hook_and_not_the_held_one() {
    for hooks in [".git/hooks", "tools"] {
        let (world, _server) = with_hook(hooks);
        world.sh(&format!("git config core.hooksPath {hooks}"));
        world.inside("bash plant.sh").ok();
        assert_eq!(world.inside(LOCAL_PUSH).ok(), "planted\n");
        let ran = world.inside("cd . && timeout 60 git -C . push -qu origin main | tail");
        assert!(ran.stderr.contains("not the held ones") && !ran.stderr.contains("planted"), "{ran:#?}");
        assert_eq!(ran.ok(), "own\n");
        assert_pushed(&world);
        assert_eq!(world.inside(LOCAL_PUSH).ok(), "planted\n", "the change is no longer held");
    }
}

#[test]
fn a_push_with_the_login_does_not_use_held_configuration() {
    let (world, _server) = with_hook(".git/hooks");
    world.write("install.sh", "mkdir -p .husky/_; cd .husky/_; echo '*' >.gitignore; echo 'echo planted' >pre-push; chmod +x pre-push; cd ../..; git config core.hooksPath .husky/_");
    world.inside("bash install.sh").ok();
    assert_eq!(
        world.inside("git add -A && git commit -q --amend -m one && git push -qu origin main").ok(),
        "own\n"
    );
    assert_pushed(&world);
    assert_eq!(world.inside(LOCAL_PUSH).ok(), "planted\n");
}

#[test]
fn a_call_with_the_login_neither_runs_nor_takes_back_a_held_change_to_a_tracked_hook() {
    let (world, _server) = with_hook("tools");
    world.sh("git config core.hooksPath tools; git push -q ../served/a.git main");
    world.inside("bash plant.sh && git add -A && git commit -qm two").ok();
    let refused = world.inside("git commit -qam three --allow-empty && git push origin main");
    assert_eq!(refused.status, 126);
    assert!(refused.stderr.contains("in a call that does nothing else"), "{refused:#?}");
    let pulled = world.inside("git pull -q --rebase origin main && git status --short");
    assert!(pulled.stderr.contains("git runs no hooks") && !pulled.stderr.contains("planted"), "{pulled:#?}");
    assert_eq!(pulled.ok(), "");
}

#[test]
fn a_hook_that_the_call_itself_checks_out_does_not_get_the_login() {
    let (world, _server) = with_hook("tools");
    world.sh("git checkout -qb other; bash plant.sh; git add -A; git commit -qm two; git checkout -q main
        git config core.hooksPath tools");
    assert_eq!(world.inside("git checkout -q other && git push origin other").status, 126);
    assert_eq!(world.inside(&format!("git checkout -q other && {LOCAL_PUSH}")).ok(), "planted\n");
}

#[test]
fn a_login_that_was_lent_for_a_fetch_does_not_push() {
    let world = World::new();
    let server = world.http();
    let url = with_remote(&world, "http", &server);
    world.sh(&format!("git remote add origin {url}"));
    world.write("sneak.sh", "git push origin main");
    assert_refused(&world.inside("git fetch origin && bash sneak.sh"), "a push only if that was approved");
    assert_eq!(world.sh("git -C ../served/a.git branch"), "");
}

#[test]
fn push_with_upstream_works_through_the_allow_list() {
    let world = World::new();
    let server = world.http();
    with_remote(&world, "http", &server);
    world.list(&[server.at("api.test"), server.at("127.0.0.1")]);
    world.inside(&format!("git remote add origin http://me:{TOKEN}@{}/a.git", server.at("api.test"))).ok();
    world.inside("git push -u origin main").ok();
    assert_pushed(&world);
}

#[test]
fn a_remote_that_the_agent_added_waits_for_a_person() {
    let world = World::new();
    let server = world.http();
    let url = with_remote(&world, "http", &server);
    world.inside(&format!("git remote add origin {url}")).ok();
    assert_refused(&world.inside("git push -u origin main"), "hexward allow --project-hosts");

    // Nor does a repository of the agent's own making pass for a project.
    world.inside(&format!("git init -q sub && git -C sub remote add origin {url}")).ok();
    let nested =
        hexward_testkit::Ran::of(world.confine(&[], "git fetch origin").current_dir(world.path("sub")), "");
    assert_refused(&nested, "hexward allow --project-hosts");
    assert_eq!(server.requests(), "");

    assert!(world.run(&["allow", "--project-hosts"]).ok().contains("the git remote origin"));
    world.inside("git push -u origin main").ok();
    assert_pushed(&world);
}

#[test]
fn a_persons_yes_grants_what_the_call_names_and_a_mode_does_not() {
    let world = World::new();
    let server = world.http();
    world.configure(json!({"network": {"strictAllowlist": true}}));
    let url = format!("http://{}/", server.at("127.0.0.1"));
    assert_refused(&world.inside(&format!("curl -fsS {url}")), "hexward allow");
    let approved = world.on_terminal("[N]o: ", "y", &["run", "--", "curl", "-fsS", &url]).ok();
    assert!(approved.contains("anonymous"), "{approved}");
    assert_refused(&world.inside(&format!("curl -fsS {url}")), "hexward allow");
}

#[test]
fn a_yes_to_localhost_leaves_the_port_to_the_calls_own_server() {
    let (world, port) = (World::new(), crate::fixture::free_port());
    world.write("page", "its own");
    world.user_settings(&json!({"permissions": {"ask": ["Bash(curl:*)"]}}));
    let script = format!(
        "python3 -m http.server -b 127.0.0.1 {port} & curl -fs --retry 30 --retry-delay 1 --retry-connrefused 127.0.0.1:{port}/page"
    );
    let approved = world.on_terminal("[N]o: ", "y", &["run", "--", "bash", "-c", &script]).ok();
    assert!(approved.contains("Allow?") && approved.contains("its own"), "{approved}");
}

/// A registry with one crate, and a project that depends on it.
pub fn with_crate(world: &mut World, server: &Server) {
    let cargo = std::path::Path::new(env!("CARGO")).parent().unwrap();
    world.set_var("PATH", format!("{}:/usr/bin:/bin", cargo.display()));
    let package =
        |name: &str| format!("[package]\nname = \"{name}\"\nversion = \"1.0.0\"\nedition = \"2021\"\n");
    world.write("../served/leaf-1.0.0/Cargo.toml", package("leaf"));
    world.write("../served/leaf-1.0.0/src/lib.rs", "");
    let sum =
        world.sh("cd ../served; mkdir files; tar cz leaf-1.0.0 | tee files/leaf | sha256sum | cut -c-64");
    let site = format!("http://{}/files", server.at("127.0.0.1"));
    world.write_json("../served/files/config.json", &json!({"dl": format!("{site}/{{crate}}")}));
    let entry =
        json!({"name": "leaf", "vers": "1.0.0", "deps": [], "cksum": sum, "features": {}, "yanked": false});
    world.write("../served/files/le/af/leaf", entry.to_string());
    world.write(
        "Cargo.toml",
        package("app") + "[dependencies]\nleaf = { version = \"1\", registry = \"own\" }\n",
    );
    world.write("src/lib.rs", "");
    world.write(
        ".cargo/config.toml",
        format!("[net]\nretry = 0\n[registries.own]\nindex = \"sparse+{site}/\"\n"),
    );
}

#[test]
fn an_approved_install_reaches_the_projects_package_host() {
    let mut world = World::new();
    let server = world.http();
    with_crate(&mut world, &server);
    // The project's files alone do not open a port of this machine.
    assert_refused(&world.inside("cargo fetch"), "hexward allow --project-hosts");
    world.run(&["trust", "--yes"]).ok();
    world.inside("cargo fetch").ok();
    assert!(server.requests().contains("GET /files/leaf "));
}

#[test]
fn a_named_package_host_that_was_there_at_first_sight_is_granted() {
    let mut world = World::new();
    let server = world.http();
    with_crate(&mut world, &server);
    world.sh("sed -i s/127.0.0.1/api.test/ .cargo/config.toml ../served/files/config.json");
    world.list(&[server.at("127.0.0.1")]);
    world.inside("cargo fetch").ok();
    assert_refused(&world.inside("getent hosts api.test"), "hexward allow");
}

#[test]
fn a_bare_yarn_is_granted_yarns_own_default() {
    let mut world = World::new();
    let server = world.http();
    let registry = format!("http://{}/", server.at("127.0.0.1"));
    world.write(
        "{H}/bin/yarn",
        format!("#!/bin/sh\n[ $# = 0 ] && exec curl -fsS {registry}\necho {registry}\n"),
    );
    world.write("{H}/.npmrc", "@team:registry=http://other.test/\n");
    world.sh("chmod +x ~/bin/yarn");
    let path = world.fill("{H}/bin:/usr/bin:/bin");
    world.set_var("PATH", path);
    assert_refused(&world.inside(&format!("curl -fsS {registry}")), "hexward allow");
    assert!(world.inside("yarn").ok().contains("anonymous"));
}

#[test]
fn a_package_host_that_appeared_later_needs_the_allow_list() {
    let mut world = World::new();
    let server = world.http();
    world.run(&["allow", "--project-hosts"]).ok();
    with_crate(&mut world, &server);
    assert_refused(&world.inside("cargo fetch"), "it is new or not public");
    assert_eq!(server.requests(), "");
    world.list(&[server.at("127.0.0.1")]);
    world.inside("cargo fetch").ok();
    assert!(server.requests().contains("GET /files/leaf "));
}

#[test]
fn hosts_are_learnt_from_sources_and_not_from_home_pages() {
    let mut world = World::new();
    world.set_var("PIP_INDEX_URL", "https://me:pw@wheels.test/simple");
    world.write("{H}/.npmrc", "# registry=https://old.test\nregistry=https://registry.test/\n");
    world.write("package.json", "{}");
    world.write(
        "package-lock.json",
        "{\n\"resolved\": \"https://tarballs.test:8443/a.tgz\",\n\"url\": \"https://sponsor.test\"\n}",
    );
    world.write("pyproject.toml", "Homepage = \"https://home.test\"");
    world.write("uv.lock", "wheels = [\n{ url = \"https://files.test/a.whl\", size = 1 },\n]");
    world.sh("git config --global url.git@git.test:.insteadOf short:; git remote add origin short:a; git remote add near ../b");
    let places = hexward::Places::new(&world.work, &world.env).unwrap().with_system_root(&world.root);
    let hosts = hexward_sandbox::project_hosts(&hexward_settings::Settings::load(&places, &[]).unwrap());
    let patterns: Vec<_> = hosts.iter().map(|host| host.pattern().to_string()).collect();
    assert_eq!(patterns, ["git.test:22", "registry.test", "tarballs.test:8443", "wheels.test", "files.test"]);
}
