//! Which command a connection comes from.
//!
//! A session's commands share a loopback, so any of them can connect to another's listener. A grant is for one
//! command, and therefore the kernel is asked: which socket is the other end, and whose processes hold it.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use hexward_sys::netlink::inode_of_connection;
use hexward_sys::process::{descendants, sockets_of};
use tokio::net::TcpStream;

use crate::call::{Call, Caller};
use crate::namespace::Namespace;

/// A list of children can miss one while others exit, and a command can be quicker than its supervisor.
const PAUSES: [u64; 6] = [0, 1, 10, 50, 200, 1000];

pub(crate) async fn identify(listening: Arc<Call>, client: &TcpStream) -> Caller {
    let terms = &listening.terms;
    let privileged = terms.can_ask
        || !terms.credentials.is_empty()
        || !terms.ssh_fetches.is_empty()
        || !terms.grants.allowed().is_empty();
    // Alone, or with nothing that another command lacks and no address that it shares with one.
    if !terms.shared || (!privileged && terms.policy.listed_addresses().is_empty()) {
        return Caller { call: listening, is_owner: true };
    }
    if let Some(inode) = listening.namespace.get().and_then(|namespace| peer_inode(namespace, client)) {
        let holds = |ancestor| {
            descendants(ancestor).into_iter().flat_map(sockets_of).any(|own| own == u64::from(inode))
        };
        for (attempt, pause) in PAUSES.into_iter().enumerate() {
            let calls = listening.session.calls();
            if attempt > 2 && calls.iter().all(|call| call.namespace.get().is_some()) {
                break;
            }
            if pause > 0 {
                tokio::time::sleep(Duration::from_millis(pause)).await;
            }
            let owns = |call: &Arc<Call>| call.namespace.get().is_some_and(|at| holds(at.pid));
            if let Some(call) = calls.into_iter().find(owns) {
                return Caller { call, is_owner: true };
            }
        }
    }
    Caller { call: listening, is_owner: false }
}

fn peer_inode(namespace: &Namespace, client: &TcpStream) -> Option<u32> {
    let diagnostics = namespace.diagnostics().ok()?;
    inode_of_connection(diagnostics.as_fd(), client.peer_addr().ok()?, client.local_addr().ok()?)
}
