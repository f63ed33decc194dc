//! Chains in a storage of the embedding program's.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::{io, thread};

use hexward::audit::{Actor, AuditLog, Fault};
use hexward_audit::{Extender, External, KeyRing, KeysInUse, Storage};
use hexward_settings::Settings;

use crate::site::{Site, decision};

type Chain = (String, Vec<(u64, String)>);

struct Memory(Mutex<BTreeMap<String, Chain>>, KeysInUse);

impl Storage for Memory {
    fn append(&self, chain: &str, extend: &mut Extender<'_>) -> io::Result<()> {
        let mut chains = self.0.lock().unwrap();
        let extension = extend(chains.get(chain).map(|(head, _)| head.as_str()), &self.1)?;
        let (head, lines) = chains.entry(chain.to_owned()).or_default();
        *head = extension.head;
        lines.extend(extension.lines);
        Ok(())
    }

    fn keys(&self) -> io::Result<KeysInUse> {
        Ok(self.1)
    }

    fn chains(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().unwrap().keys().cloned().collect())
    }

    fn head(&self, chain: &str) -> io::Result<Option<String>> {
        Ok(self.0.lock().unwrap().get(chain).map(|(head, _)| head.clone()))
    }

    fn lines(&self, chain: &str, after_seq: u64, most: usize) -> io::Result<Vec<(u64, String)>> {
        let chains = self.0.lock().unwrap();
        let lines = chains.get(chain).into_iter().flat_map(|(_, lines)| lines);
        Ok(lines.filter(|(seq, _)| *seq > after_seq).take(most).cloned().collect())
    }
}

#[test]
fn two_writers_share_chains_that_verify_and_show_tampering() {
    let site = Site::new();
    let ring = || Arc::new(KeyRing::open(&site.path("{H}/shared.key")).unwrap());
    let keys = KeysInUse { current: ring().newest().unwrap(), retiring: None };
    let memory = Arc::new(Memory(Mutex::default(), keys));
    let external = || External::new(memory.clone(), ring()).unwrap();
    let (places, settings) = (site.places(), Settings::load(&site.places(), &[]).unwrap());
    let write = || {
        for session in ["a", "b", "c"] {
            let log = AuditLog::open_in(
                Some(&external()),
                &places,
                &session.parse().unwrap(),
                Actor::new("u"),
                &settings,
            )
            .unwrap();
            log.append_all((0..if session == "a" { 600 } else { 2 }).map(|_| decision("allow", "echo")))
                .unwrap();
            log.end().unwrap();
        }
    };
    thread::scope(|scope| drop([scope.spawn(write), scope.spawn(write)]));
    let sound = external().verify().unwrap();
    assert_eq!((sound.findings, sound.sessions, sound.records), (vec![], 3, 1214));
    assert!(!site.state("audit").exists());

    {
        let mut chains = memory.0.lock().unwrap();
        chains.get_mut("a").unwrap().1.remove(1100);
        chains.get_mut("b").unwrap().1.pop();
        chains.remove("c");
    }
    let faults: Vec<Fault> =
        external().verify().unwrap().findings.into_iter().map(|finding| finding.fault).collect();
    assert_eq!(
        faults,
        [Fault::Removed { record: 1101, last: 1101 }, Fault::CutOff { record: 6, last: 6 }, Fault::Deleted]
    );
}
