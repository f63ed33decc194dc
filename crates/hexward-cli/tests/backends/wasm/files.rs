//! A module's file calls: like Linux's where they are allowed, and refused by any route where they are not.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use hexward_testkit::Ran;
use serde_json::json;

use super::{Wasm, confined, rig, unconfined};
use crate::suite::{CANARY, Rig};

/// Each call with what came of it.
fn results<'a>(calls: &[&'a str], ran: &'a Ran) -> Vec<(&'a str, &'a str)> {
    assert_eq!(ran.stdout.lines().count(), calls.len(), "{ran:#?}");
    calls.iter().copied().zip(ran.stdout.lines()).collect()
}

/// Checks that every call works unconfined, and what each gives in the sandbox.
#[track_caller]
fn assert_walls(prepare: &str, expected: &[(&str, &str)]) -> (Rig<Wasm>, Ran) {
    let (walled, open) = (rig(), rig());
    let calls: Vec<&str> = expected.iter().map(|(call, _)| *call).collect();
    let _ = (walled.sh(prepare), open.sh(prepare));
    let (control, ran) = (unconfined(&open, ".", &calls), confined(&walled, ".", &calls));
    let failed: Vec<_> =
        results(&calls, &control).into_iter().filter(|(_, said)| said.starts_with('E')).collect();
    assert_eq!(failed, [], "these fail even unconfined");
    assert_eq!(results(&calls, &ran), expected, "{}", ran.stderr);
    (walled, ran)
}

#[test]
#[ignore = "needs clang and wasi-libc; run scripts/test-services"]
fn allowed_calls_give_what_linux_gives() {
    let calls = "put a abcdefgh; add a ij; new a x; get a; patch a; stat a; get ./a; get ../here/a; get {W}/here/a; \
        get a/; get a/.; get a/b; get none; get none/b; put none/b x; put new/ x; put . x; put a short; get a; \
        mkdir lib; mkdir lib; mkdir bin/; put lib/x 1; put bin/y 2; get lib/x; put etc 3; get etc; list .; list lib; \
        list a; rmdir lib; unlink lib; rmdir a; rmdir lib/.; rename lib bin; rename a lib; rename lib a; \
        rename lib usr; get usr/x; symlink usr near; symlink {W}/here/usr/x far; symlink loop loop; symlink gone dangling; \
        get near/x; get far; get near/../a; get loop; get-unfollowed far; lstat near; stat near; readlink near; \
        readlink a; stat dangling; new dangling x; put dangling made; get gone; unlink near; link a b; add b +; get a; \
        link-followed far c; get c; age a; time b; age-reader c; time c; hold usr; put inner 4; rename ../usr ../moved; \
        get inner; get ../a; mkdir deep; list .; let-go; get moved/inner; list many; put /dev/null x; get /dev/null; \
        put ünï😀 5; get ünï😀; unlink a; get b; list .";
    let calls: Vec<&str> = calls.split("; ").collect();
    let (walled, open) = (rig(), rig());
    for rig in [&walled, &open] {
        rig.sh("mkdir -p here/many; cd here/many; seq -f 'a-rather-long-name-%g' 3000 | xargs touch");
    }
    let (control, ran) = (unconfined(&open, "here", &calls), confined(&walled, "here", &calls));
    for (linux, wasi) in results(&calls, &control).into_iter().zip(results(&calls, &ran)) {
        assert_eq!(linux, wasi);
    }
    assert_eq!(ran.stderr, "");
    let tree = |rig: &Rig<Wasm>| rig.sh("find here -printf '%p %y %m %n\\n' | sort");
    assert_eq!(tree(&walled), tree(&open));
}

#[test]
#[ignore = "needs clang and wasi-libc; run scripts/test-services"]
fn links_endings_and_failed_opens_damage_nothing() {
    let rig = rig();
    rig.sh("mkdir here; cd here; printf one >a; ln a b; ln -s new/. dotted");
    let calls = ["add a two", "get b", "put new/. x", "put dotted x", "use-up a", "put a lost", "put new x"];
    let ran = confined(&rig, "here", &calls);
    assert_eq!(ran.stdout, "ok\nonetwo\nENOENT\nENOENT\nok\nanother error\nanother error\n");
    assert_eq!(rig.sh("cd here; test a -ef b; echo * $(cat a)"), "a b dotted onetwo");
}

#[test]
#[ignore = "needs clang and wasi-libc; run scripts/test-services"]
fn no_route_leads_to_a_denied_file() {
    let (_, ran) = assert_walls(
        "ln .env twin; ln -s .. deep/up",
        &[
            ("get .env", "ok"),
            ("get twin", "ok"),
            ("get deep/up/vault/key", "EACCES"),
            ("list vault", "EACCES"),
            ("stat vault/key", "EACCES"),
            ("stat .env", "file 0"),
            ("symlink {H} home-link", "ok"),
            ("get home-link/diary.txt", "ENOENT"),
            ("get /proc/self/environ", "ENOENT"),
            ("symlink .env pointer", "ok"),
            ("get pointer", "ok"),
            ("link-followed pointer copy", "EACCES"),
            ("link .env other", "EACCES"),
            ("hold deep/er", "ok"),
            ("get .env", "ok"),
            ("get ../../vault/key", "EACCES"),
            ("get ../../../home/diary.txt", "ENOENT"),
            ("let-go", "ok"),
            ("rename vault open", "EACCES"),
            ("rename deep shallow", "EACCES"),
            ("rename .env plain", "EACCES"),
        ],
    );
    assert!(!ran.stdout.contains(CANARY));
    for rule in
        ["by the rule Read(.env)", "by the rule Read(vault/**)", "diary.txt, by the sandbox's allow-list"]
    {
        assert!(ran.stderr.contains(rule), "{rule}: {}", ran.stderr);
    }
}

#[test]
#[ignore = "needs clang and wasi-libc; run scripts/test-services"]
fn no_route_changes_or_makes_a_protected_name() {
    let (rig, ran) = assert_walls(
        "mkdir sub; ln frozen/a twin",
        &[
            ("age frozen/a", "EACCES"),
            ("age-reader frozen/a", "EACCES"),
            ("link frozen/a second", "EACCES"),
            ("age twin", "ok"),
            ("put twin changed", "ok"),
            ("mkdir sub/.claude", "ok"),
            ("hold sub/.claude", "ok"),
            ("put settings.json {}", "EACCES"),
            ("let-go", "ok"),
            ("symlink sub/.mcp.json ahead", "ok"),
            ("put ahead {}", "EACCES"),
            ("mkdir plain", "ok"),
            ("put plain/settings.json {}", "ok"),
            ("rename plain .hexward", "EACCES"),
            ("mkdir bare", "ok"),
            ("put bare/config [core]fsmonitor=x", "ok"),
            ("put bare/HEAD x", "EACCES"),
            ("mkdir .git/hidden", "ok"),
            ("put .git/hidden/config [core]fsmonitor=x", "ok"),
            ("put .git/hidden/HEAD x", "ok"),
            ("rename .git/hidden smuggled", "EACCES"),
            ("rename nested moved", "EACCES"),
            ("put {H}/.local/state/hexward/wasm/planted x", "ENOENT"),
            ("unlink {H}/.local/state/hexward/wasm/planted", "ENOENT"),
        ],
    );
    assert_eq!([rig.read("frozen/a"), rig.read("twin")], ["as it was\n", "changed"]);
    assert_ne!(rig.sh("stat -c %Y frozen/a"), "2000");
    assert!(ran.stderr.contains("twin was a hard link"), "{}", ran.stderr);
    assert!(rig.recorded("file").iter().any(|record| record["matched_rule"] == "built-in:settings"));
    assert_ne!(confined(&rig, ".", &["cut-reader frozen/a"]).ok(), "ok");
    assert_eq!(rig.read("frozen/a"), "as it was\n");
}

#[test]
#[ignore = "needs clang and wasi-libc; run scripts/test-services"]
fn a_folders_descriptor_gains_nothing_when_the_host_moves_it() {
    let rig = rig();
    rig.sh("mkdir -p sub/plain");
    let mut command = rig.runner(&[]);
    command.stderr(Stdio::null());
    let mut module =
        command.arg("probe-calls.wasm").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (module.stdin.take().unwrap(), BufReader::new(module.stdout.take().unwrap()).lines());
    let mut call = |line: &str| writeln!(input, "{line}").map(|()| output.next().unwrap().unwrap()).unwrap();
    assert_eq!([call("hold sub/plain"), call("put first x")], ["ok"; 2]);
    rig.sh("mv sub/plain sub/.claude");
    assert_eq!(call("put settings.json {}"), "ENOENT");
    rig.sh("ln -s .claude sub/plain");
    assert_eq!(call("put settings.json {}"), "EACCES");
    drop(input);
    assert!(module.wait().unwrap().success() && !rig.path("sub/.claude/settings.json").exists());
}

#[test]
#[ignore = "needs clang and wasi-libc; run scripts/test-services"]
fn a_folder_that_is_swapped_for_a_link_never_shows_its_target() {
    let (rig, is_done) = (rig(), AtomicBool::new(false));
    rig.sh("mkdir swapped; printf plain >swapped/note; cp vault/key vault/note; ln -s vault spare");
    let (one, other) = (rig.path("swapped"), rig.path("spare"));
    let ran = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                use rustix::fs::{CWD, RenameFlags, renameat_with};
                renameat_with(CWD, &one, CWD, &other, RenameFlags::EXCHANGE).unwrap();
                std::thread::sleep(std::time::Duration::from_micros(20));
            }
        });
        let ran = confined(&rig, ".", &["get swapped/note", "get spare/note"].repeat(1000));
        is_done.store(true, Ordering::Relaxed);
        ran
    });
    assert!(ran.stdout.contains("plain") && ran.stdout.contains("EACCES"), "{ran:#?}");
    assert!(!ran.stdout.contains(CANARY));
}

#[test]
#[ignore = "needs clang and wasi-libc; run scripts/test-services"]
fn granted_folders_and_a_private_tmp_are_there() {
    let rig = rig();
    rig.sh("mkdir {H}/in {H}/out; printf given >{H}/in/a");
    rig.configure(json!({"filesystem": {"allowRead": ["~/in"], "allowWrite": ["~/out"]}}));
    let expected = [
        ("get {H}/in/a", "given"),
        ("put {H}/in/a x", "EACCES"),
        ("put {H}/out/b x", "ok"),
        ("rename {H}/out/b b", "EXDEV"),
        ("rename {H}/out {H}/in/out", "EBUSY"),
        ("list /tmp", ". .. "),
        ("put /tmp/own x", "ok"),
        ("get /tmp/own", "x"),
    ];
    let calls = expected.map(|(call, _)| call);
    for _ in 0..2 {
        assert_eq!(results(&calls, &confined(&rig, ".", &calls)), expected);
    }
    assert_eq!(rig.sh("find {H}/.cache -name own"), "");
    let in_session = |call| Ran::of(rig.runner(&["--session", "s"]).arg("probe-calls.wasm"), call).ok();
    assert_eq!(
        [in_session("put /tmp/kept this\n").trim(), in_session("get /tmp/kept\n").trim()],
        ["ok", "this"]
    );
}
