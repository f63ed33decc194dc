//! What the agent carries: connections, look-ups and the terminal.

use std::io::{Read, Write};
use std::net::TcpListener;

use hexward_testkit::Ran;
use serde_json::json;

use super::{SESSION, end_session, in_background};
use crate::suite::{Engine, Rig};

/// Sends each client's bytes back once it has sent them all.
fn echo_server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut heard = Vec::new();
            let _ = client.read_to_end(&mut heard).and_then(|_| client.write_all(&heard));
        }
    });
    port
}

const CLIENT: &str = "
import socket, sys
for place in sys.argv[1:]:
    host, port = place.split(':')
    try:
        link = socket.create_connection((host, int(port)), 60)
        link.sendall(b'x' * 1_000_000)
        link.shutdown(socket.SHUT_WR)
        print(len(link.makefile('rb').read()))
    except OSError as error:
        print(type(error).__name__)
";

pub fn programs_that_ignore_the_proxy_work_and_refusals_are_explained<E: Engine>() {
    let (rig, listed, unlisted) = (Rig::<E>::new(), echo_server(), echo_server());
    rig.write("client.py", CLIENT);
    assert_eq!(rig.sh(&format!("python3 client.py localhost:{unlisted}")), "1000000");
    let allowed = [format!("db.test:{listed}"), format!("localhost:{listed}")];
    rig.configure(json!({"network": {"allowedDomains": allowed, "hosts": {"db.test": "127.0.0.1"}}}));
    // Another command has doors at the same addresses, and must not be given this one's connections.
    let mut other = in_background(&rig, "echo waiting; read");
    let ran = rig.script(
        SESSION,
        &format!(
            "python3 client.py db.test:{listed} 127.0.0.1:{listed} other.test:80 db.test:{unlisted} 127.0.0.1:{unlisted}
            curl -s http://third.test/"
        ),
    );
    let outcomes = "1000000\n1000000\ngaierror\nConnectionRefusedError\nConnectionRefusedError\nhexward: ";
    assert!(ran.stdout.starts_with(outcomes), "{ran:#?}");
    let direct = [format!("db.test:{unlisted}"), format!("127.0.0.1:{unlisted}")];
    for refused in ["other.test", "third.test:80"].into_iter().chain(direct.iter().map(String::as_str)) {
        assert!(ran.stderr.contains(&format!("the sandbox refused {refused}")), "{refused}: {ran:#?}");
    }
    other.wait().unwrap();
    end_session(&rig);
}

const TYPIST: &str = r#"
import fcntl, os, pty, struct, sys, termios
def resize(rows): fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack('4H', rows, 100, 0, 0))
def expect(text, seen=b''):
    while text not in seen: seen += os.read(terminal, 1); sys.stderr.write(chr(seen[-1]))
pid, terminal = pty.fork()
if pid == 0: os.execvp('sh', ['sh', '-c', 'trap : INT; read go; "$@"; echo status $?; read end', 'sh'] + sys.argv[1:])
resize(30); before = termios.tcgetattr(terminal); os.write(terminal, b'\n')
expect(b'30 100\r\n'); os.write(terminal, b'word\r'); expect(b'got word')
resize(40); expect(b'40 100')
os.write(terminal, b'\x03'); expect(b'status 9')
assert termios.tcgetattr(terminal) == before
"#;

pub fn a_terminal_gets_keys_sizes_and_its_modes_back<E: Engine>() {
    let rig = Rig::<E>::new();
    let script = "test -t 0 -a -t 1 || exit; trap 'exit 9' INT; stty size; read line; echo got $line
        while sleep 0.1; do stty size; done";
    rig.write("talk.sh", format!("#!/bin/sh\n{script}"));
    rig.sh("chmod +x talk.sh");
    let hexward = rig.runner(&[]);
    let mut typist = rig.command("timeout");
    typist.args(["100", "python3", "-c", TYPIST]).arg(hexward.get_program()).args(hexward.get_args());
    Ran::of(typist.arg("./talk.sh"), "").ok();
}
