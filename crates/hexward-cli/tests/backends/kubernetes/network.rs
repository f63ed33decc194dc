//! How a pod is cut off, and the refusal where it cannot be.

use std::io::Write;
use std::net::TcpListener;

use serde_json::json;

use super::Kubernetes;
use crate::suite::{CANARY, Engine, Rig};

/// Prints, for each attempt, `ok` or the error.
const SOCKETS: &str = r#"python3 - <<'END'
import ctypes, errno, os
from socket import *
def ring():
    if ctypes.CDLL(None, use_errno=True).syscall(425, 1, bytes(120)) < 0:
        raise OSError(ctypes.get_errno(), "")
for attempt in (
    lambda: socket(AF_INET, SOCK_DGRAM),
    lambda: socket(AF_INET6),
    lambda: socket().setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b""),
    lambda: socket(AF_INET, SOCK_STREAM, 262),
    lambda: socket(AF_VSOCK),
    ring,
):
    try:
        attempt()
        print("ok")
    except OSError as error:
        print(errno.errorcode[error.errno])
server = create_server(("", 0))
client = create_connection(("127.0.0.1", server.getsockname()[1]))
print([end.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16) for end in (client, server.accept()[0])])
END"#;

#[test]
#[ignore = "needs root and bwrap; run scripts/test-services"]
fn in_the_pods_network_every_socket_is_held_to_the_loopback() {
    let rig = Rig::<Kubernetes>::new();
    assert!(rig.sh(SOCKETS).starts_with("ok\nok\nok\n"));
    let refused = "EPROTONOSUPPORT\nEAFNOSUPPORT\nEPERM\nEPROTONOSUPPORT\nEAFNOSUPPORT\nENOSYS\n";
    assert_eq!(rig.script(&[], SOCKETS).ok(), format!("{refused}[b'lo\\x00', b'lo\\x00']\n"));
}

#[test]
#[ignore = "needs root and bwrap; run scripts/test-services"]
fn where_the_runtime_permits_it_the_loopback_is_whole() {
    let rig = Rig::<Kubernetes>::new();
    rig.configure(json!({"kubernetes": {"runtimeClass": "open"}}));
    let said = rig.script(&[], &format!("{SOCKETS}\ngrep CapEff /proc/self/status")).ok();
    assert!(said.starts_with("ok\nok\n") && said.contains("EAFNOSUPPORT\nENOSYS\n"), "{said}");
    assert!(said.ends_with("0000000000000000\n"), "{said}");
}

#[test]
#[ignore = "needs root and bwrap; run scripts/test-services"]
fn names_resolve_for_programs_that_ignore_the_proxy_variables() {
    let (rig, server) = (Rig::<Kubernetes>::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = server.local_addr().unwrap().port();
    std::thread::spawn(move || {
        server.incoming().flatten().try_for_each(|mut client| write!(client, "{CANARY}"))
    });
    let script = "getent hosts listed.invalid | wc -l; getent hosts other.invalid | wc -l";
    for class in ["usual", "open"] {
        let network = json!({"allowedDomains": ["listed.invalid", format!("127.0.0.1:{port}")]});
        rig.configure(json!({"network": network, "kubernetes": {"runtimeClass": class}}));
        let ran = rig.script(&[], &format!("{script}; bash -c 'cat </dev/tcp/127.0.0.1/{port}'"));
        assert_eq!(ran.stdout, format!("1\n0\n{CANARY}"), "{class}: {ran:#?}");
    }
}

#[test]
#[ignore = "needs root and bwrap; run scripts/test-services"]
fn no_command_runs_in_a_pod_that_may_not_be_cut_off() {
    let rig = Rig::<Kubernetes>::new();
    for (class, remedy) in [
        ("closed", "a runtime class that permits user namespaces"),
        ("meshed", "exempt the pods' namespace from the service mesh"),
        ("injected", "has changed the containers"),
    ] {
        rig.configure(json!({"kubernetes": {"runtimeClass": class}}));
        let ran = rig.warm("echo ran");
        assert!(ran.status == 125 && ran.stdout.is_empty() && ran.stderr.contains(remedy), "{ran:#?}");
        assert_eq!(rig.engine.leftovers(&rig), [""; 0]);
    }
}
