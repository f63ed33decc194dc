//! A home folder that has been used: what its tools keep there shows, and stays as it is.

use std::os::unix::process::CommandExt;

use hexward_testkit::Ran;
use serde_json::json;

use crate::fixture::{CANARY, HEXWARD, Project, assert_hidden};

/// A project's manifest, and a file that its tool has downloaded.
const CACHES: &[(&str, &str)] = &[
    ("package.json", ".npm/_cacache/a"),
    ("package.json", ".cache/ms-playwright/a"),
    ("package.json", ".cache/Cypress/a"),
    ("package.json", ".cache/puppeteer/a"),
    ("package.json", ".cache/node/corepack/a"),
    ("pnpm-lock.yaml", ".local/share/pnpm/store/v10/a"),
    ("yarn.lock", ".cache/yarn/a"),
    ("yarn.lock", ".yarn/berry/cache/a"),
    ("bun.lock", ".bun/install/cache/a"),
    ("requirements.txt", ".cache/pip/a"),
    ("uv.lock", ".cache/uv/a"),
    ("poetry.lock", ".cache/pypoetry/virtualenvs/a"),
    ("Pipfile", ".local/share/virtualenvs/a"),
    (".pre-commit-config.yaml", ".cache/pre-commit/a"),
    ("Cargo.toml", ".cargo/registry/a"),
    ("go.mod", "go/pkg/mod/a"),
    ("go.mod", ".cache/go-build/a"),
    ("pom.xml", ".m2/repository/a"),
    ("build.gradle.kts", ".gradle/caches/modules-2/a"),
    ("Gemfile", ".gem/ruby/a"),
    ("composer.json", ".cache/composer/a"),
    ("src/App.csproj", ".nuget/packages/a"),
    ("mise.toml", ".local/state/mise/trusted-configs/a"),
    (".envrc", ".local/share/direnv/allow/a"),
];

/// Reads each cache, changes it and reads it again, by `run`.
fn assert_layered(project: &Project, files: &[&str], run: impl Fn(&str) -> String) {
    let all = files.iter().map(|file| format!("~/{file} ")).collect::<String>();
    let seen = run(&format!("cat {all}; for file in {all}; do echo -n b >$file; touch $file.new; done"));
    assert_eq!(seen, "a".repeat(files.len()));
    assert_eq!(run(&format!("cat {all}")), "b".repeat(files.len()));
    assert_eq!(project.sh(&format!("cat {all}; find ~ -name '*.new' ! -path '*/hexward/*'")), seen);
}

fn lived_in() -> (Project, Vec<&'static str>) {
    let project = Project::new();
    for (manifest, file) in CACHES {
        project.write(manifest, "");
        project.write(&format!("{{H}}/{file}"), "a");
    }
    (project, CACHES.iter().map(|(_, file)| *file).collect())
}

#[test]
fn caches_show_through_and_never_change() {
    let (project, files) = lived_in();
    assert_layered(&project, &files, |script| project.works(script));
    for other in
        ["{H}/.cache/mail/inbox", "{H}/.local/share/mail/inbox", "{H}/.gradle/daemon/log", "{H}/.npm/_logs/a"]
    {
        project.write(other, CANARY);
        assert_hidden(&project, &format!("cat {other}"), "No such file");
    }
}

#[test]
fn a_user_whom_passwd_does_not_know_has_a_name_and_the_same_caches() {
    if !rustix::process::geteuid().is_root() {
        return;
    }
    let (project, files) = lived_in();
    let programs = std::path::Path::new(HEXWARD).with_file_name("hexward{,-init}");
    project.sh(&format!("mkdir ../bin; cp {} ../bin; chown -R 54321:54321 ..", programs.display()));
    let run = |program: &str, arguments: &[String]| {
        let mut command = project.command(program);
        Ran::of(command.uid(54321).gid(54321).env("USER", "ann").args(arguments), "")
    };
    let confined = |script: &str| {
        let start = ["run", "--mode", "accept_all", "--"].map(String::from);
        run(&project.fill("{W}/../bin/hexward"), &[start, project.veiled(script)].concat()).ok()
    };
    assert_ne!(run("whoami", &[]).status, 0);
    assert_eq!(confined("whoami; id -gn; getent passwd ann | cut -d: -f6"), project.fill("ann\nann\n{H}\n"));
    assert_layered(&project, &files, confined);
}

#[test]
fn a_toolchain_in_use_takes_a_layer_where_the_disk_allows_and_shows_anyway() {
    let mut project = Project::new();
    project.sh("touch Gemfile uv.lock");
    let files = [".rbenv/versions/a", ".local/share/uv/python/a"];
    files.iter().for_each(|file| drop(project.write(&format!("{{H}}/{file}"), "a")));
    if ["ext2/ext3", "xfs", "btrfs"].contains(&project.sh("stat -fc %T ~").as_str()) {
        assert_layered(&project, &files, |script| project.works(script));
    }
    let in_memory = tempfile::tempdir_in("/dev/shm").unwrap();
    project.set_var("XDG_CACHE_HOME", in_memory.path());
    assert_eq!(project.works("cd; cat .rbenv/versions/a .local/share/uv/python/a; test ! -w .rbenv"), "aa");
}

#[test]
fn variables_and_settings_move_a_cache() {
    let mut project = Project::new();
    project.sh("touch go.mod package.json pom.xml poetry.lock .pre-commit-config.yaml; mkdir ~/real; ln -s real ~/linked");
    let moved = [
        ("XDG_CACHE_HOME", "{H}/x"),
        ("GOCACHE", "{H}/linked"),
        ("npm_config_cache", "{H}/n"),
        ("PIP_CACHE_DIR", "{H}/p"),
    ];
    for (name, folder) in moved {
        let folder = project.fill(folder);
        project.set_var(name, folder);
    }
    project.write("{H}/.config/go/env", project.fill("GOMODCACHE={H}/mod\n"));
    project.write(
        "{H}/.m2/settings.xml",
        "<settings><localRepository>${user.home}/jars</localRepository></settings>",
    );
    project.write("{H}/.config/pypoetry/config.toml", "[virtualenvs]\npath = \"~/envs\"\n");
    let files = ["x/pre-commit/a", "linked/a", "n/_cacache/a", "mod/a", "jars/a", "envs/a"];
    files.iter().for_each(|file| drop(project.write(&format!("{{H}}/{file}"), "a")));
    assert_layered(&project, &files, |script| project.works(script));
    project.works("touch $XDG_CACHE_HOME/b $GOCACHE/b $npm_config_cache/b $PIP_CACHE_DIR/b ~/.cache/b");
}

#[test]
fn no_variable_or_link_brings_in_more_than_a_cache() {
    let mut project = Project::new();
    project.write("{H}/.cache/mail/inbox", CANARY);
    project.write("{H}/letters/a", CANARY);
    project.sh("touch go.mod pnpm-lock.yaml; ln -s ~/letters .pnpm-store; ln -s ~/letters mod; ln -s {W}/npmrc ~/.npmrc");
    project.write("npmrc", "store-dir=~/letters");
    for (name, folder) in [
        ("GOPATH", "{H}"),
        ("GOCACHE", "{H}/.cache"),
        ("GOMODCACHE", "{W}/mod"),
        ("GOLANGCI_LINT_CACHE", "{H}/.ssh"),
    ] {
        let folder = project.fill(folder);
        project.set_var(name, folder);
    }
    assert_hidden(&project, "cat ~/.cache/mail/inbox ~/letters/a ~/diary.txt ~/.ssh/id_test", "No such file");
}

#[test]
fn denies_and_credentials_stay_hidden_in_a_cache() {
    let project =
        Project::with_settings(json!({"permissions": {"deny": ["Read(~/.cache/go-build/private)"]}}));
    project.sh("touch go.mod Gemfile");
    for file in
        ["{H}/.cache/go-build/private", "{H}/.gem/credentials", "{H}/.nvm/.npmrc", "{H}/.pyenv/pip.conf"]
    {
        project.write(file, CANARY);
        assert_hidden(&project, &format!("cat {file}"), "an empty file in place of");
    }
}

#[test]
fn logins_among_downloads_and_programs_stay_hidden() {
    let project = Project::new();
    project.sh("touch package.json Gemfile");
    for file in [
        ".cache/ms-playwright/mcp-chrome-1a2b/Default/Cookies",
        ".cache/ms-playwright/daemon/a/Cookies",
        ".nvm/versions/node/v20.1.0/etc/npmrc",
        ".local/share/mise/installs/node/20/etc/npmrc",
        ".rbenv/vars",
        ".gem/gemfury",
        ".claude/plugins/cache/market/kit/1.0/.env",
    ] {
        project.write(&format!("{{H}}/{file}"), CANARY);
    }
    project.write("{H}/.cache/ms-playwright/chromium-1/chrome", "browser");
    let search = format!(
        "cd; grep -rls {CANARY} .cache/ms-playwright .nvm .local/share/mise .rbenv .gem .claude | wc -l"
    );
    assert_eq!(project.sh(&search), "7");
    let seen = project.confined(&format!("{search}; cat .cache/ms-playwright/chromium-1/chrome"));
    assert_eq!(seen.stdout, "0\nbrowser", "{seen:#?}");
}

#[test]
fn what_the_user_downloads_later_is_not_shadowed_by_an_old_index() {
    let project = Project::new();
    project.write(".pre-commit-config.yaml", "");
    project.write("{H}/.cache/pre-commit/db.db", "old");
    project.works("touch -d '1 minute ago' ~/.cache/pre-commit/db.db");
    project.write("{H}/.cache/pre-commit/db.db", "new");
    assert_eq!(project.works("cat ~/.cache/pre-commit/db.db"), "new");
}

#[test]
fn settings_show_without_their_credentials() {
    let project = Project::new();
    project.sh("touch pom.xml build.gradle Gemfile composer.json a.csproj");
    let files = [
        (".yarnrc", "registry \"KEPT\"\n\"//r.test/:_authToken\" SECRET"),
        (".yarnrc.yml", "npmRegistryServer: KEPT\nnpmAuthToken: SECRET"),
        (".bunfig.toml", "[install]\nregistry = { url = \"KEPT\", token = \"SECRET\" }"),
        (".config/mise/config.toml", "[env]\nA = \"KEPT\"\nAPI_KEY = \"SECRET\""),
        (
            ".m2/settings.xml",
            "<settings><id>KEPT</id><password>SECRET</password><sonar.login>SECRET</sonar.login></settings>",
        ),
        (".gradle/gradle.properties", "flavour=KEPT\nnexusPassword=SECRET\nsystemProp.sonar.login=SECRET"),
        (".gradle/init.d/a.gradle", "url 'KEPT'\npassword 'SECRET'\nproperty 'sonar.login', 'SECRET'"),
        (".bundle/config", "BUNDLE_JOBS: KEPT\nBUNDLE_GEMS__R__TEST: SECRET"),
        (".config/composer/config.json", r#"{"a": "KEPT", "github-oauth": {"b": "SECRET"}}"#),
        (
            ".nuget/NuGet/NuGet.Config",
            "<c><a b='KEPT'/><packageSourceCredentials><a b='SECRET'/></packageSourceCredentials></c>",
        ),
    ];
    files.iter().for_each(|(file, text)| {
        drop(project.write(&format!("{{H}}/{file}"), text.replace("SECRET", CANARY)))
    });
    let seen = project.works(&format!("cd; cat {} | rev", files.map(|(file, _)| file).join(" ")));
    assert!(seen.matches("TPEK").count() == files.len() && !seen.contains("drib"), "{seen}");
    project.sh("rm ~/.m2/settings.xml");
    project.works("test ! -e ~/.m2/settings.xml");
    project.user_settings(
        &json!({"sandbox": {"filesystem": {"allowRead": ["~/.yarnrc"], "denyRead": ["~/.gradle"]}}}),
    );
    assert!(project.works("test ! -s ~/.gradle/gradle.properties; rev ~/.yarnrc").contains("drib"));
}

#[test]
fn settings_in_a_granted_folder_lose_their_credentials_for_any_command() {
    let project = Project::with_settings(json!({"sandbox": {"filesystem": {"allowRead": ["~/.config"]}}}));
    project.write("{H}/.config/pip/pip.conf", format!("password = {CANARY}\ntimeout = 9"));
    project.sh("mkdir links; ln -s ~/.config/pip links/");
    assert!(project.sh("grep -Rh = links").contains(CANARY));
    assert_eq!(
        project.run(&["run", "--mode", "accept_all", "--raw", "--", "grep", "-Rh", "=", "links"]).ok(),
        "timeout = 9\n"
    );
}

#[test]
fn named_certificates_show_without_a_key_and_despite_a_floating_deny() {
    let mut project = Project::with_settings(json!({"permissions": {"deny": ["Read(//**/*.pem)"]}}));
    let certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for name in ["a", "b", "c"] {
        project.write(&format!("{{H}}/certs/{name}.pem"), format!("{CANARY}\n{certificate}"));
    }
    let named = project.path("{H}/certs/a.pem");
    project.set_var("NODE_EXTRA_CA_CERTS", named);
    project.write("{H}/.npmrc", project.fill("cafile={H}/certs/b.pem"));
    project.sh("git config --global http.sslCAInfo ~/certs/c.pem");
    let seen = project.works("cat $NODE_EXTRA_CA_CERTS ~/certs/b.pem $(git config http.sslCAInfo)");
    assert_eq!(seen, certificate.repeat(3).trim());
}

#[test]
fn the_users_skills_can_be_read_less_their_secrets() {
    let project = Project::new();
    project.write("{H}/.claude/skills/own/run.py", "import helper");
    project.write("{H}/.claude/skills/own/helper.py", "print('own')");
    project.write("{H}/dotfiles/linked/SKILL.md", "linked");
    project.sh("ln -s ~/dotfiles/linked ~/.claude/skills/; ln -s ~/.ssh ~/.claude/skills/keys");
    assert_eq!(
        project.works("python3 ~/.claude/skills/own/run.py; cat ~/.claude/skills/linked/SKILL.md"),
        "own\nlinked"
    );
    project.write("{H}/.claude/skills/own/.env", CANARY);
    project.write("{H}/.claude/projects/talk", CANARY);
    assert_hidden(&project, "cat ~/.claude/skills/own/.env", "an empty file in place of");
    assert_hidden(&project, "cat ~/.claude/projects/talk ~/.claude/skills/keys/id_test", "No such file");
    let asked = ["own/run.py", "linked/SKILL.md", "own/.env", "keys/id_test", "../projects/talk"].map(|file| {
        json!({"tool_name": "Read", "tool_input": {"file_path": format!("{{H}}/.claude/skills/{file}")}, "cwd": "{W}"})
    });
    let is_allowed: Vec<_> = project.check(&asked).iter().map(|answer| answer["action"] == "allow").collect();
    assert_eq!(is_allowed, [true, true, false, false, false]);
    assert!(project.confined("echo x >~/.claude/skills/own/run.py").stderr.contains("the sandbox refused"));
}

#[test]
fn a_session_hears_of_a_withheld_variable_once_and_when_a_command_asks_for_it() {
    let mut project = Project::new();
    project.set_var("DEPLOY_TOKEN", "a1b2c3d4");
    project.set_var("DISPLAY", ":0");
    // Claude Code sets this one for itself, in every session.
    project.set_var("CLAUDE_CODE_MESSAGING_TOKEN", "a1b2c3d4");
    let told = |script: &str| {
        let errors = Ran::of(&mut project.confined_with(&["--session", "s"], script), "").stderr;
        errors.split_once("ran without ").and_then(|(_, rest)| Some(rest.split_once(", which")?.0.to_owned()))
    };
    assert_eq!(told("true"), None);
    assert_eq!(told("false").as_deref(), Some("DEPLOY_TOKEN, DISPLAY"));
    assert_eq!(told("false"), None);
    assert_eq!(told("set -u; echo $DEPLOY_TOKEN").as_deref(), Some("DEPLOY_TOKEN"));
}

#[test]
fn a_command_that_only_handles_the_projects_files_gets_no_cache() {
    let (project, _) = lived_in();
    project.run(&["run", "--", "grep", "-r", "x", "README"]).ok();
    assert_eq!(project.sh("find ~/.cache/hexward/projects -mindepth 2"), "");
}

#[test]
fn a_session_hears_of_a_hidden_file_once_and_when_its_reader_fails() {
    let project = Project::new();
    let told = |session: &str, script: &str| {
        let ran = Ran::of(&mut project.confined_with(&["--session", session], script), "");
        ran.stderr.matches("an empty file in place of").count()
    };
    assert_eq!(told("s", "cat .env; cat .env; false"), 1);
    assert_eq!(told("s", "cat .env"), 0);
    assert_eq!(told("s", "false"), 0);
    assert_eq!(told("s", "grep KEY .env"), 1);
    assert_eq!(told("other", "cat .env"), 1);
    assert_eq!(project.recorded("hide").len(), 4);
}
