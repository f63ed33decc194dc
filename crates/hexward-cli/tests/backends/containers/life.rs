//! When a container is reused, and that it is always removed.

use hexward_testkit::wait_until;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{SESSION, end_session, guests, in_background};
use crate::suite::{Engine, Rig};

pub fn a_session_reuses_its_container_until_it_ends<E: Engine>() {
    let rig = Rig::<E>::new();
    let first =
        "echo kept >/dev/shm/note; setsid sleep 100 >/dev/null 2>&1 & (ulimit -m 9999; exec sleep 100) &";
    rig.script(SESSION, first).ok();
    let warm = guests(&rig);
    assert_eq!(
        rig.script(SESSION, "cat /dev/shm/note; cat /proc/*/comm | grep -c sleep; true").ok(),
        "kept\n0\n"
    );
    assert_eq!((guests(&rig), warm.len()), (warm.clone(), 1));
    assert_eq!(rig.script(&[], "cd /dev/shm && ls").ok(), "", "a command of no session gets its own");
    assert_eq!(guests(&rig), warm);

    rig.configure(json!({"filesystem": {"denyRead": ["{W}/README"]}}));
    assert_eq!(rig.script(SESSION, "cd /dev/shm && ls").ok(), "", "other walls need another container");
    wait_until("the first has gone", || !guests(&rig).contains(&warm[0]));
    end_session(&rig);
}

pub fn an_idle_container_goes_and_so_does_a_killed_ones<E: Engine>() {
    let rig = Rig::<E>::new();
    let mut hexward = in_background(&rig, "echo started; sleep 100");
    assert_ne!(rig.engine.leftovers(&rig), [""; 0]);
    hexward.kill().and_then(|()| hexward.wait()).unwrap();
    wait_until("it has gone with hexward", || rig.engine.leftovers(&rig).is_empty());

    rig.configure(json!({E::NAME: {"keepWarmSeconds": 1}}));
    rig.script(SESSION, "true").ok();
    wait_until("it has gone by itself", || rig.engine.leftovers(&rig).is_empty());

    let mut hexward = in_background(&rig, "echo started; sleep 100");
    let children = format!("cat /proc/{}/task/*/children", hexward.id());
    let keeper = Pid::from_raw(rig.sh(&children).trim().parse().unwrap()).unwrap();
    kill_process(keeper, Signal::KILL).unwrap();
    assert_eq!(hexward.wait().unwrap().code(), Some(137));
    wait_until("only the folder is left of it", || rig.engine.leftovers(&rig) == guests(&rig));
}

pub fn commands_share_a_loopback_and_end_apart<E: Engine>() {
    let rig = Rig::<E>::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    rig.configure(json!({"network": {"exposePorts": [port]}}));
    let script = format!(
        "python3 -m http.server {port} >/dev/null 2>&1 &
        until (: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.1; done; echo serving; read"
    );
    let mut server = in_background(&rig, &script);
    let fetch = format!("curl -sS http://localhost:{port}/README");
    assert_eq!(rig.script(SESSION, &format!("setsid sleep 100 & {fetch}")).ok(), "as it was\n");
    assert_eq!(
        rig.script(SESSION, &format!("cat /proc/*/comm | grep -c sleep; {fetch}")).ok(),
        "0\nas it was\n"
    );
    assert_eq!(rig.sh(&fetch), "as it was", "the port is exposed to the host");
    server.wait().unwrap();
    assert_eq!(rig.script(SESSION, &fetch).status, 7);
    assert_eq!(guests(&rig).len(), 1);
    end_session(&rig);
}
