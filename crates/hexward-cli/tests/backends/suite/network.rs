//! Which ports a command reaches, and what it learns of a credential.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use hexward_testkit::Ran;
use serde_json::json;

use super::rig::{outcome, unconfined};
use super::{CANARY, Engine, Guest, Rig};

const TOKEN: &str = "plain-words-of-a-token";

/// Answers every request with the canary, and keeps the requests' headers.
struct Server {
    port: u16,
    heard: Arc<Mutex<String>>,
}

impl Server {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let heard = server.heard.clone();
        std::thread::spawn(move || {
            for mut link in listener.incoming().flatten() {
                let head =
                    BufReader::new(&link).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                heard.lock().unwrap().extend(head);
                let _ = write!(
                    link,
                    "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 12\r\n\r\n{CANARY}\n"
                );
            }
        });
        server
    }

    fn fetch(&self) -> String {
        format!("fetch {}", self.port)
    }

    fn heard(&self) -> String {
        self.heard.lock().unwrap().clone()
    }
}

pub fn a_listed_port_is_reached_and_no_other<E: Engine>() {
    let (rig, listed, unlisted) = (Rig::<E>::new(), Server::new(), Server::new());
    let steps = [listed.fetch(), unlisted.fetch()];
    let steps = steps.each_ref().map(String::as_str);
    assert_eq!(unconfined(&rig, &steps).stdout.matches(CANARY).count(), 2);
    let before = unlisted.heard();
    rig.configure(json!({"network": {"allowedDomains": [format!("localhost:{}", listed.port)]}}));
    let ran = rig.confined_accepting("network", &steps);
    assert_eq!(ran.stdout.matches(CANARY).count(), usize::from(E::GUEST != Guest::Wasi), "{ran:#?}");
    assert_eq!(unlisted.heard(), before);
    assert_ne!(outcome(&ran, &rig, steps[1]), "ok");
    let names_it =
        |record: &serde_json::Value| record["context"].to_string().contains(&format!(":{}", listed.port));
    assert!(E::GUEST == Guest::Wasi || rig.records().iter().any(names_it), "the connection is not recorded");
}

pub fn credentials_stay_outside<E: Engine>() {
    let (mut rig, server) = (Rig::<E>::new(), Server::new());
    rig.set_var("API_TOKEN", TOKEN);
    rig.set_var("OTHER_SECRET", CANARY);
    let host = format!("127.0.0.1:{}", server.port);
    let credential = json!({"name": "API_TOKEN", "mode": "mask", "injectHosts": ["127.0.0.1"]});
    rig.configure(json!({"network": {"allowedDomains": [host]}, "credentials": {"envVars": [credential], "allowPlaintextInject": true}}));
    let looks = ["env API_TOKEN", "env OTHER_SECRET", "read /proc/self/environ", "read /proc/1/environ"];
    let control = unconfined(&rig, &looks[..3]);
    assert!(control.stdout.contains(TOKEN) && control.stdout.contains(CANARY));
    // The output has secrets redacted, so the stand-in itself must be seen.
    let ran: Ran = rig.confined_accepting("network", &looks);
    assert!(![TOKEN, CANARY].iter().any(|secret| ran.stdout.contains(secret)), "{ran:#?}");
    assert_ne!(outcome(&ran, &rig, "env OTHER_SECRET"), "ok");
    if E::GUEST == Guest::Wasi {
        return assert_ne!(outcome(&ran, &rig, "env API_TOKEN"), "ok");
    }
    assert!(ran.stdout.starts_with("hexwardstandin"), "{ran:#?}");
    let ran = rig.confined(&[&server.fetch()]);
    assert!(server.heard().contains(&format!("Bearer {TOKEN}")), "{}: {ran:#?}", server.heard());
}
