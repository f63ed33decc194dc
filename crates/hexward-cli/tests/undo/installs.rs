//! A new folder of packages is listed when the call ends. It is taken back like any other.

use std::process::Stdio;

use crate::fixture::{Project, assert_reversible};

const SETUP: &str = "mkdir src; echo 1 >src/a; echo 2 >b; echo {} >package.json";
const FILL: &str = "mkdir -p a/lib; echo x >a/lib/x; echo {} >a/package.json; ln a/lib/x y; ln -s a z";

#[test]
fn an_install_is_taken_back_whatever_else_the_call_does_in_it() {
    let beginnings = [
        "mkdir node_modules; cd node_modules",
        "mkdir -p venv/lib/site-packages; touch venv/pyvenv.cfg; cd venv/lib/site-packages",
    ];
    for beginning in beginnings {
        for more in [
            ":",
            "mv a c; echo more >>c/lib/x; chmod 700 c; rm y",
            "mkdir a/node_modules; echo x >a/node_modules/x",
            "mv a/lib {W}/lib",
            "mv {W}/src a; mv a c",
            "mv {W}/src a; mv a c; echo x >c/src/a",
            "mv {W}/src a; mv a c; rm -r c",
            "mv {W}/b a; mv a c; mv y c/b",
            "ln {W}/b a/b; mv a c; echo x >c/b",
            "mv $PWD {W}/moved",
            "rm {W}/package.json",
        ] {
            assert_reversible(SETUP, &format!("{beginning}; {FILL}; {more}"));
        }
    }
}

#[test]
fn an_install_is_one_line_and_is_not_journalled_name_by_name() {
    let project = Project::with(SETUP);
    let before = project.tree();
    let script = format!("mkdir node_modules; cd node_modules; {FILL}; echo filled; sleep 100");
    let mut call = project.call(&[], &script).stdout(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(call.stdout.as_mut().unwrap(), &mut [0; 6]).unwrap();
    call.kill().and_then(|()| call.wait()).unwrap();
    assert!(!project.sh("cat {H}/.local/state/hexward/undo/open/*/journal").contains("node_modules/a"));
    assert_eq!(project.listed(), ["created node_modules"]);
    project.undo(&[]).ok();
    project.assert_tree(&before, "a killed install");
}
