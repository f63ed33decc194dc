//! Real builds, with toolchains under the home folder and caches that are the sandbox's own.

use std::path::{Path, PathBuf};

use crate::fixture::{CANARY, Project, assert_hidden};

fn put_on_path(project: &mut Project, folder: impl AsRef<Path>) {
    let path =
        format!("{}:{}", folder.as_ref().display(), project.env[std::ffi::OsStr::new("PATH")].display());
    project.set_var("PATH", path);
}

/// The real toolchain that built these tests, without rustup's proxies.
fn rust_programs() -> PathBuf {
    Path::new(env!("CARGO")).parent().unwrap().into()
}

/// A project with the tools of `scripts/setup/sandbox.sh` installed under its home folder.
fn with_tools() -> Project {
    let mut project = Project::new();
    project.sh(&format!(
        "cp -al {0} ~/tools 2>/dev/null || cp -aT {0} ~/tools",
        hexward_testkit::tools_dir().join("sandbox").display()
    ));
    let programs = project.path("{H}/tools/bin");
    put_on_path(&mut project, programs);
    project
}

#[test]
fn cargo_builds_offline_from_the_hosts_crates_and_cannot_poison_them() {
    let mut project = Project::new();
    put_on_path(&mut project, rust_programs());
    project.write("../dep/Cargo.toml", "[package]\nname = 'dep'\nversion = '1.0.0'\nedition = '2021'");
    project.write("../dep/src/lib.rs", "pub const ANSWER: u8 = 42;");
    project.write(
        "Cargo.toml",
        project
            .fill("[package]\nname = 'p'\nedition = '2021'\n[dependencies]\ndep.git = 'file://{W}/../dep'"),
    );
    project.write("src/lib.rs", "#[test] fn answer() { assert_eq!(dep::ANSWER, 42) }");
    project.write("{H}/.cargo/credentials.toml", CANARY);
    project.write(
        "{H}/.cargo/config.toml",
        format!("[registry]\ntoken = '{CANARY}'\n[alias]\nverify = 'test'\n"),
    );
    project.sh("(cd ../dep; git init -q; git add -A; git commit -qm dep); cargo fetch -q; rm -rf ../dep");
    let ran = project.run(&["run", "--", "cargo", "test"]);
    assert!(ran.stdout.contains("1 passed") && !ran.stderr.contains("hexward"), "{ran:#?}");
    assert!(!project.sh("cargo test 2>&1").contains("Compiling"), "the host and the sandbox share one build");
    project.works("cargo verify -q; sed -i s/42/13/ ~/.cargo/git/checkouts/*/*/src/lib.rs");
    assert_eq!(project.sh("grep -rh ANSWER ~/.cargo/git/checkouts"), "pub const ANSWER: u8 = 42;");
    assert_eq!(project.works("grep -rh ANSWER ~/.cargo/git/checkouts"), "pub const ANSWER: u8 = 13;");
    assert_hidden(&project, "cat ~/.cargo/credentials.toml ~/.cargo/config.toml", "No such file");
}

#[test]
fn what_is_on_path_runs_and_brings_nothing_else_with_it() {
    let mut project = Project::new();
    project.sh(
        "cd; mkdir -p sdk/bin sdk/lib sdk/etc app/bin app/lib .local/bin dotfiles/bin dotfiles/lib dotfiles/.git {W}/bin
        for top in sdk app; do echo \"cat $PWD/$top/lib/data\" >$top/bin/$top; echo $top >$top/lib/data; chmod +x $top/bin/*; done
        ln -s ~/app/bin/app .local/bin/; ln -s ~/diary.txt {W}/bin/planted; cp diary.txt sdk/etc/npmrc; cp diary.txt dotfiles/x",
    );
    for folder in ["{H}/sdk/bin", "{H}/.local/bin", "{H}/dotfiles/bin", "{W}/bin", "{H}"] {
        let folder = project.path(folder);
        put_on_path(&mut project, folder);
    }
    assert_eq!(project.works("sdk; app"), "sdk\napp");
    assert_hidden(&project, "cat ~/sdk/etc/npmrc", "an empty file in place of");
    assert_hidden(&project, "cat ~/dotfiles/x bin/planted ~/diary.txt", "No such file");
    assert!(project.confined("echo x >~/sdk/bin/sdk").stderr.contains("not writable"));
}

#[test]
fn a_cache_lasts_for_its_project_alone() {
    let project = Project::new();
    project.works("echo kept >~/.cache/a");
    assert_eq!(project.works("cat ~/.cache/a"), "kept");
    project.sh("test ! -e ~/.cache/a; git init -q ../other");
    let elsewhere = hexward_testkit::Ran::of(
        project.confined_with(&[], "cat ~/.cache/a").current_dir(project.path("../other")),
        "",
    );
    assert_eq!((elsewhere.status, elsewhere.stdout.as_str()), (1, ""));
}

#[test]
#[ignore = "needs node; run scripts/test-services"]
fn npm_installs_and_tests() {
    let project = with_tools();
    project.write("dep/package.json", r#"{"name": "dep", "version": "1.0.0", "bin": "cli.js"}"#);
    project.write("dep/cli.js", "#!/usr/bin/env node\nconsole.log(6 * 7)");
    project.write("package.json", r#"{"name": "p", "scripts": {"test": "dep"}}"#);
    project.write(
        "{H}/.npmrc",
        format!("//registry.test/:_authToken={CANARY}\naudit=false\nfund=false\nupdate-notifier=false\n"),
    );
    let output = project.works(
        "npm pack -s ./dep >/dev/null; npm install -s ./dep-1.0.0.tgz; npm ci -s; npm test -s; ls ~/.npm",
    );
    assert!(
        output.starts_with("42") && output.contains("_cacache") && !project.path("{H}/.npm").exists(),
        "{output}"
    );
    assert_hidden(&project, "cat ~/.npmrc", "");
}

#[test]
#[ignore = "needs pip and uv; run scripts/test-services"]
fn pip_and_uv_build_and_install() {
    let project = with_tools();
    let build = "[build-system]\nrequires = ['uv_build']\nbuild-backend = 'uv_build'";
    project.write("dep/pyproject.toml", format!("[project]\nname = 'dep'\nversion = '1.0'\n{build}"));
    project.write("dep/src/dep/__init__.py", "print(6 * 7)");
    let output = project.works(
        "uv build -q --offline --wheel dep; uv venv -q a; uv pip install -q --offline -p a dep/dist/*.whl; a/bin/python -c 'import dep'
        python3 -m venv b; b/bin/pip install -q --disable-pip-version-check --no-index dep/dist/*.whl; b/bin/python -c 'import dep'; ls ~/.cache",
    );
    assert!(
        output.starts_with("42\n42") && output.contains("uv") && !project.path("{H}/.cache/uv").exists(),
        "{output}"
    );
}

#[test]
#[ignore = "needs go; run scripts/test-services"]
fn go_builds_from_the_hosts_modules() {
    let mut project = with_tools();
    project.set_var("GOPROXY", "off");
    project.write("../zip/example.test/dep@v1.0.0/dep.go", "package dep\nconst Answer = 42");
    project.write("../proxy/example.test/dep/@v/v1.0.0.mod", "module example.test/dep");
    project.write("../proxy/example.test/dep/@v/v1.0.0.info", r#"{"Version": "v1.0.0"}"#);
    project.write("go.mod", "module p\ngo 1.20\nrequire example.test/dep v1.0.0");
    project
        .write("main.go", "package main\nimport \"example.test/dep\"\nfunc main() { println(dep.Answer) }");
    project.sh(
        "(cd ../zip; python3 -c 'import zipfile as z; z.ZipFile(\"../proxy/example.test/dep/@v/v1.0.0.zip\", \"w\").write(\"example.test/dep@v1.0.0/dep.go\")')
        GOFLAGS=-modcacherw GOSUMDB=off GOPROXY=file://$(realpath ../proxy) go mod tidy; rm -r ../proxy",
    );
    assert_eq!(project.works("go build -o p .; ./p 2>&1; ls ~/.cache"), "42\ngo-build");
}
