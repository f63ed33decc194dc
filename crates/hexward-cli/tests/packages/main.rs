//! The Python and Node packages, whose own suites run here against the real programs, and the protocol below them.
#![cfg(test)]

mod node;
mod protocol;

use std::fs;

use hexward_testkit::manual::repository;
use hexward_testkit::{Ran, Scratch, tools_dir};
use serde_json::Value;

fn scratch() -> Scratch {
    let mut scratch = Scratch::new(env!("CARGO_BIN_EXE_hexward"));
    scratch.env = scratch.env_with_hexward();
    scratch.set_var("SCRATCH_BASE", scratch.root.clone());
    scratch
}

#[track_caller]
fn passes(ran: &Ran, if_none_ran: &str) {
    let said = format!("{}{}", ran.stdout, ran.stderr);
    assert!(ran.status == 0 && !said.contains(if_none_ran), "{said}");
}

#[test]
fn the_python_package_passes_its_tests() {
    let scratch = scratch();
    let mut python = scratch.command("python3");
    python.args(["-B", "-W", "error", "-m", "unittest", "discover", "--start-directory"]);
    passes(&Ran::of(python.arg(repository().join("python/tests")), ""), "Ran 0 tests");
}

#[test]
#[ignore = "needs Node.js and TypeScript; run scripts/test-services"]
fn the_packed_node_package_passes_its_tests() {
    let scratch = scratch();
    node::install_package(&scratch);
    scratch.sh(&format!("cp -r '{}' .", repository().join("node/test").display()));
    let ran =
        Ran::of(scratch.command("sh").args(["-c", "node --test --test-reporter=spec test/*.test.js"]), "");
    passes(&ran, "pass 0");
}

#[test]
#[ignore = "needs the agent frameworks; run scripts/test-services"]
fn the_python_adapters_pass_their_tests() {
    let scratch = scratch();
    let mut python = scratch.command(tools_dir().join("frameworks/python/bin/python"));
    python.args(["-m", "unittest", "discover", "--start-directory"]);
    passes(&Ran::of(python.arg(repository().join("python/tests/adapters")), ""), "Ran 0 tests");
}

#[test]
#[ignore = "needs the agent frameworks; run scripts/test-services"]
fn the_packed_node_adapters_pass_their_tests() {
    let mut scratch = scratch();
    scratch.set_var("REPOSITORY", repository());
    node::install_package(&scratch);
    let (tests, frameworks) = (repository().join("node/test"), tools_dir().join("frameworks/node"));
    scratch.sh(&format!("cp -r '{}' .", tests.display()));
    scratch.sh(&format!("ln -s '{}'/node_modules/* node_modules/", frameworks.display()));
    let mut node = scratch.command(tools_dir().join("sandbox/bin/node"));
    passes(&Ran::of(node.args(["--test", "--test-reporter=spec", "test/adapters/*.test.js"]), ""), "pass 0");
}

#[test]
fn the_node_package_has_the_programs_version() {
    let manifest: Value =
        serde_json::from_slice(&fs::read(repository().join("node/package.json")).unwrap()).unwrap();
    assert_eq!(manifest["version"], env!("CARGO_PKG_VERSION"));
}
