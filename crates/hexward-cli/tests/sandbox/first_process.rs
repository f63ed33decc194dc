//! `hexward-init`: nothing of the process that starts a sandbox is in it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Stdio;

use hexward::ToolCall;
use hexward::sandbox::{RunOptions, Stream};
use hexward_testkit::Ran;

use crate::fixture::{HEXWARD, Project};

const INIT: &str = env!("CARGO_BIN_EXE_hexward-init");
const SECRET: &str = "a heron in the reeds";

fn descendants(pid: u32) -> Vec<u32> {
    let tasks = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = tasks.flat_map(|task| fs::read_to_string(task.path().join("children"))).collect();
    let children = lists.split_whitespace().map(|child| child.parse().unwrap());
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

fn is_first_process(pid: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with("\t1"))
}

/// Searches all that the process can write: its heap, its stacks and its variables.
fn memory_holds(pid: u32, text: &str) -> bool {
    let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    maps.lines().filter_map(|line| line.split_once(" rw")?.0.split_once('-')).any(|(start, end)| {
        let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut bytes, start).is_ok() && String::from_utf8_lossy(&bytes).contains(text)
    })
}

#[track_caller]
fn assert_knows_nothing(first: u32) {
    let environment = fs::read(format!("/proc/{first}/environ"));
    if !rustix::process::geteuid().is_root() {
        // It is not dumpable, so only root can look.
        return assert_eq!(environment.unwrap_err().kind(), ErrorKind::PermissionDenied);
    }
    // bwrap sets this one.
    assert!([&b""[..], b"PWD=/\0"].contains(&environment.unwrap().as_slice()));
    assert!(fs::read(format!("/proc/{first}/exe")).unwrap() == fs::read(INIT).unwrap());
    assert!(!memory_holds(first, SECRET));
}

fn no_process_below_hexward_holds_its_secret(backend: &str) {
    let project = Project::new();
    let mut command = project.confined_with(&["--backend", backend], "echo up; read; true");
    command.env("API_TOKEN", SECRET).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut hexward = command.spawn().unwrap();
    BufReader::new(hexward.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    assert!(fs::read_to_string(format!("/proc/{}/environ", hexward.id())).unwrap().contains(SECRET));
    assert!(memory_holds(hexward.id(), SECRET));

    let (firsts, others): (Vec<u32>, Vec<u32>) =
        descendants(hexward.id()).into_iter().partition(|pid| is_first_process(*pid));
    assert!(firsts.len() == 1 && !others.is_empty(), "{firsts:?} {others:?}");
    assert_knows_nothing(firsts[0]);
    assert!(!others.into_iter().any(|pid| memory_holds(pid, SECRET)));
    assert!(hexward.wait().unwrap().success());
}

#[test]
fn the_hosts_variables_are_in_no_process_of_a_native_sandbox() {
    no_process_below_hexward_holds_its_secret("native");
}

#[test]
#[ignore = "needs bubblewrap; run scripts/test-services"]
fn the_hosts_variables_are_in_no_process_of_a_bubblewrap_sandbox() {
    no_process_below_hexward_holds_its_secret("bubblewrap");
}

#[test]
fn an_embedding_programs_memory_is_not_in_the_first_process() {
    let (project, _on_the_heap) = (Project::new(), std::hint::black_box(SECRET.to_owned()));
    let guard = project.guard();
    let permit =
        guard.authorize(&ToolCall::bash("readlink /proc/self/ns/pid; cat"), guard.session()).unwrap();
    let piped = RunOptions::new().stdin(Stream::Piped).stdout(Stream::Piped);
    let mut execution = guard.sandbox().unwrap().wrap_execution(permit, piped).unwrap();
    let namespace = BufReader::new(execution.take_stdout().unwrap()).lines().next().unwrap().unwrap();
    assert!(memory_holds(std::process::id(), SECRET));

    // Other tests have sandboxes in this process too.
    let is_inside =
        |pid| fs::read_link(format!("/proc/{pid}/ns/pid")).is_ok_and(|to| to == Path::new(&namespace));
    let is_init =
        |pid| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name == "hexward-init\n");
    let is_ours = |pid: &u32| is_init(*pid) && descendants(*pid).into_iter().any(is_inside);
    assert_knows_nothing(descendants(std::process::id()).into_iter().find(is_ours).unwrap());
    execution.wait_with_output().unwrap();
}

#[test]
fn without_the_program_nothing_runs_and_the_message_says_what_to_do() {
    let project = Project::new();
    project.sh(&format!("mkdir ../alone; cp {HEXWARD} ../alone/"));
    let alone =
        |words: &str| Ran::of(project.command(project.path("../alone/hexward")).args(words.split(' ')), "");
    let refused = |problem: &str| {
        let ran = alone("run --mode accept_all -- touch ran");
        assert!(ran.status == 125 && ran.stderr.contains(problem), "{ran:#?}");
        assert!(ran.stderr.contains("nstall hexward again") && !project.path("ran").exists(), "{ran:#?}");
        assert!(alone("doctor").stdout.contains(problem));
    };
    refused("hexward-init is missing");
    project.sh("cp /bin/false ../alone/hexward-init");
    refused("hexward-init did not start or did not answer");
    project.sh(&format!("cp {INIT} ../alone/"));
    alone("run --mode accept_all -- touch ran").ok();
}

#[test]
fn the_program_is_position_independent_and_holds_no_other_layer() {
    const SHARED_OBJECT: u8 = 3;
    let [init, hexward] = [INIT, HEXWARD].map(|file| fs::read(file).unwrap());
    assert_eq!(init[16], SHARED_OBJECT);
    let [init, hexward] = [&init, &hexward].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(init.contains("libc.so"));
    for layer in ["hexward-core/src", "hexward-settings/src", "hexward-audit/src", "rustls"] {
        assert!(hexward.contains(layer) && !init.contains(layer), "{layer}");
    }
}
