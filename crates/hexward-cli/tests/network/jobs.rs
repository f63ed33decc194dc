//! A server that an earlier command of the session has started: seeing it, reaching it, opening it and ending it.

use std::net::{TcpListener, TcpStream};

use hexward_testkit::{Ran, wait_until};
use serde_json::json;

use crate::fixture::{Running, World, assert_refused};

const SESSION: &[&str] = &["--session", "s1"];

/// A port that the kernel would not pick, and that is free on this machine for as long as the listener lives.
fn fixed_port(from: u16) -> (u16, TcpListener) {
    (from..).find_map(|port| Some((port, TcpListener::bind(("127.0.0.1", port)).ok()?))).unwrap()
}

/// Returns its id in the sandbox too. Its standard error goes to the file `../told`.
fn serve(world: &World, options: &[&str], address: &str, port: u16) -> (Running, String) {
    world.write("page", "from inside\n");
    world.write(
        "serve.sh",
        format!(
            "exec 5>unnamed; rm unnamed; MARK=plum python3 -m http.server -b {address} {port} >/dev/null 2>&1 &
            until curl -fs localhost:{port} >/dev/null; do sleep .05; done; echo $!; wait"
        ),
    );
    let told = std::fs::File::create(world.path("../told")).unwrap();
    Running::start(world.confine(options, "bash serve.sh").stderr(told))
}

fn later(world: &World, script: &str) -> Ran {
    world.write("later.sh", script);
    Ran::of(&mut world.confine(SESSION, "bash later.sh"), "")
}

#[test]
fn a_later_command_sees_and_ends_the_server_and_another_session_does_not() {
    let world = World::new();
    let (server, pid) = serve(&world, SESSION, "127.0.0.1", 8000);
    let programs = "cat /proc/[0-9]*/comm | sort -u | xargs";
    let seen = later(&world, programs).ok();
    let own = ["bash", "cat", "hexward-init", "python3", "sort", "xargs"];
    assert!(seen.contains("python3") && seen.split_whitespace().all(|name| own.contains(&name)), "{seen}");
    assert_eq!(later(&world, "ls -A /proc/1").ok(), "");
    assert!(!Ran::of(&mut world.confine(&["--session", "s2"], programs), "").ok().contains("python3"));
    later(&world, &format!("kill {pid}")).ok();
    server.finish();
}

#[test]
fn one_command_gains_nothing_of_anothers() {
    let world = World::new();
    let (_server, pid) = serve(&world, SESSION, "127.0.0.1", 8000);
    let seize = "import ctypes, sys; sys.exit(ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), 0, 0))";
    let ways = format!(
        "for way in 'grep -q . /proc/$p/environ' 'ls /proc/$p/root/' 'cat /proc/$p/fd/5' 'echo >/proc/$p/fd/5' \
         'echo >/proc/$p/cwd/made' ': </proc/$p/mem'; do (eval \"$way\") >/dev/null 2>&1 && echo -n y || echo -n n; done
         exec python3 -c '{seize}' $p >/dev/null"
    );
    let own = later(&world, &format!("exec 5>gone; rm gone; sleep 60 & p=$!; {ways}"));
    assert_eq!((own.stdout.as_str(), own.status), ("yyyyyy", 0));
    let others = later(&world, &format!("p={pid}; {ways}"));
    assert_eq!((others.stdout.as_str(), others.status), ("nnnnnn", 255));
}

#[test]
fn a_commands_end_or_time_limit_takes_its_own_processes_and_no_others() {
    let world = World::new();
    let (_server, pid) = serve(&world, SESSION, "127.0.0.1", 8000);
    later(&world, "(setsid sleep 600 &); sleep 600 &").ok();
    world.user_settings(&json!({"sandbox": {"limits": {"timeoutSeconds": 1}}}));
    assert_eq!(later(&world, "(setsid sleep 600 &); trap '' TERM; kill -STOP $PPID; sleep 600").status, 124);
    world.user_settings(&json!({}));
    assert_eq!(
        later(&world, &format!("kill -0 {pid}; grep -lx sleep /proc/[0-9]*/comm; echo $?")).ok(),
        "1\n"
    );
}

#[test]
fn killing_the_first_process_ends_all_of_the_sessions_jobs() {
    let world = World::new();
    let (mut server, _) = serve(&world, SESSION, "127.0.0.1", 8000);
    assert_refused(&later(&world, "kill -KILL $PPID; sleep 600"), "all jobs of the session are ended");
    assert!(!server.0.wait().unwrap().success());
    assert_eq!(later(&world, "echo again").ok(), "again\n");
}

#[test]
#[ignore = "needs procps, lsof, ss and fuser; run scripts/test-services"]
fn the_usual_tools_find_the_server_by_its_name_and_its_port() {
    let world = World::new();
    for stop in ["pkill -f http.serve[r]", "lsof -ti:8000 | xargs kill", "fuser -sk 8000/tcp"] {
        let (server, pid) = serve(&world, SESSION, "127.0.0.1", 8000);
        let found = later(
            &world,
            "pgrep python3; lsof -ti:8000; ss -ltnp | grep -oP 'pid=\\K\\d+'; fuser 8000/tcp | xargs",
        );
        assert!(!found.stderr.contains("denied"), "{found:#?}");
        assert_eq!(found.ok(), format!("{pid}\n").repeat(4));
        let by_file = later(&world, &format!("ss -F /proc/{pid}/environ"));
        assert!(by_file.stderr.contains("Permission denied"), "{by_file:#?}");
        later(&world, stop).ok();
        server.finish();
    }
}

#[test]
fn a_server_on_ipv6_alone_is_reached_by_address_and_by_name() {
    let world = World::new();
    let _server = serve(&world, SESSION, "::1", 8000);
    let by_name = "import socket; print({at[4][0] for at in socket.getaddrinfo('localhost', 1, flags=socket.AI_ADDRCONFIG)} >= {'::1'})";
    let fetched =
        later(&world, &format!("curl -fsS '[::1]:8000/page' localhost:8000/page; python3 -c \"{by_name}\""));
    assert_eq!(fetched.ok(), "from inside\nfrom inside\nTrue\n");
}

#[test]
fn a_listed_server_of_the_users_is_reached_whichever_address_it_listens_on() {
    for address in ["::1", "127.0.0.1"] {
        let world = World::new();
        world.write("{H}/site/page", "from outside\n");
        let mut python = world.command("python3");
        python.args(["-um", "http.server", "-b", address, "-d"]).arg(world.path("{H}/site")).arg("0");
        let (_server, line) = Running::start(python.stderr(std::process::Stdio::null()));
        let port = line.split(' ').nth(5).unwrap();
        let fetch = format!("curl -fs localhost:{port}/page 127.0.0.1:{port}/page '[::1]:{port}/page'");
        assert_eq!(later(&world, &fetch).stdout, "");
        world.list(&[format!("localhost:{port}")]);
        assert_eq!(later(&world, &fetch).ok(), "from outside\n".repeat(3));
    }
}

#[test]
fn a_person_opens_a_running_server_and_it_stays_open_over_a_restart() {
    let (world, (port, taken)) = (World::new(), fixed_port(21_000));
    let (server, pid) = serve(&world, SESSION, "::1", port);
    let hint = format!("`hexward expose {port}`");
    wait_until("the command is told", || world.read("../told").contains(&hint));
    assert!(later(&world, "true").stderr.contains(&hint));
    assert_eq!(later(&world, "true").stderr, "");

    let number = port.to_string();
    assert_refused(&world.run(&["expose", &number]), "--as PORT");
    drop(taken);
    assert!(world.run(&["expose"]).ok().contains("not exposed"));
    world.run(&["expose", &number]).ok();
    let fetch = format!("curl -fsS 127.0.0.1:{port}/page '[::1]:{port}/page' | xargs");
    assert_eq!(world.sh(&fetch), "from inside from inside");
    assert!(TcpStream::connect(("127.0.0.2", port)).is_err());

    later(&world, &format!("kill {pid}")).ok();
    server.finish();
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    let _server = serve(&world, SESSION, "127.0.0.1", port);
    wait_until("the port is open again", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    assert_eq!(world.sh(&fetch), "from inside from inside");
    world.run(&["expose", "--remove", &number]).ok();
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn the_server_of_a_plain_run_is_opened_too_and_only_from_outside() {
    let (world, (outer, free)) = (World::new(), fixed_port(22_000));
    let _server = serve(&world, &[], "127.0.0.1", 8000);
    wait_until("the server is listed", || world.run(&["expose"]).ok().starts_with("8000 "));
    drop(free);
    let inside = Ran::of(world.hexward().args(["expose", "8000"]).env("HEXWARD_SANDBOX", "1"), "");
    assert_refused(&inside, "as a call by itself");
    world.run(&["expose", "8000", "--as", &outer.to_string()]).ok();
    assert_eq!(world.sh(&format!("curl -fsS localhost:{outer}/page")), "from inside");
    assert_eq!(world.logged("network", "exposed")[0]["exposed_as"], outer);
}
