//! Records what the host process reports, explains refusals, and asks the person.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hexward_audit::{Alert, AlertKind, AuditLog};
use hexward_core::net::{Endpoint, NetworkPolicy};
use hexward_core::text::printable;
use hexward_env::Places;
use hexward_protocol::proxy::{CredentialOutcome, NetworkOutcome, OWN_ADDRESS, Report};
use serde::Serialize;
use serde_json::{Value, json};

use super::servers::Notes;
use super::{Console, refusals};
use crate::network::{AllowedHosts, Network, NetworkError, project, record};

/// After this many different lines, the rest is only in the log.
const MAX_LINES: usize = 20;
/// The host's ports are read again no sooner, however hard a command knocks.
const PORTS_KEPT: Duration = Duration::from_secs(1);

pub(super) struct Reporter {
    audit: AuditLog,
    places: Places,
    policy: NetworkPolicy,
    /// Named by the call, but not granted because they are new to the project.
    new_hosts: Vec<Endpoint>,
    exposed: Vec<u16>,
    notes: Notes,
    managed_only: bool,
}

/// A reporter with somebody to talk to.
pub(super) struct ConsoleReporter {
    reporter: Reporter,
    console: Arc<dyn Console>,
    told: HashSet<String>,
    /// One alert for a credential and command; the log has every request.
    alerted: HashSet<String>,
    exposed_here: Vec<u16>,
    host_ports: Option<(Instant, Vec<u16>)>,
}

impl Reporter {
    pub fn new(
        network: &Network,
        policy: NetworkPolicy,
        new_hosts: Vec<Endpoint>,
        notes: Notes,
    ) -> Result<Self, NetworkError> {
        let (audit, places) = (network.log()?.clone(), network.places.clone());
        let (exposed, managed_only) = (network.config.expose.clone(), network.config.managed_only);
        Ok(Self { audit, places, policy, new_hosts, exposed, notes, managed_only })
    }

    pub fn with_console(self, console: Arc<dyn Console>) -> ConsoleReporter {
        ConsoleReporter {
            reporter: self,
            console,
            told: HashSet::new(),
            alerted: HashSet::new(),
            exposed_here: Vec::new(),
            host_ports: None,
        }
    }

    fn explain(&self, destination: &str, outcome: &NetworkOutcome) -> Option<String> {
        let is_new =
            |host: &Endpoint| host.to_string() == destination || host.host().to_string() == destination;
        let why = match outcome {
            NetworkOutcome::Unlisted | NetworkOutcome::Inward { .. } if self.managed_only => {
                "the administrator's allowedDomains do not list it or its address, and allowManagedDomainsOnly \
                 lets nobody else add to them."
            }
            NetworkOutcome::Unlisted if self.new_hosts.iter().any(is_new) => {
                "the project names it as a remote or package host, but it is new or not public, so no rule or \
                 mode grants it. A person can approve the call, or run `hexward allow --project-hosts`."
            }
            _ => return outcome.explain(destination),
        };
        Some(format!("the sandbox refused {destination}: {why}"))
    }

    fn record(&self, allowed: bool, mut context: Value, outcome: &impl Serialize) -> io::Result<()> {
        if let (Some(context), Value::Object(more)) =
            (context.as_object_mut(), serde_json::to_value(outcome)?)
        {
            context.extend(more);
        }
        record(&self.audit, allowed, context).map_err(io::Error::other)
    }
}

fn with_destination(mut context: Value, destination: &str) -> Value {
    let (host, port) = match Endpoint::parse(destination) {
        Ok(endpoint) => (endpoint.host().to_string(), Some(endpoint.port())),
        Err(_) => (destination.into(), None),
    };
    if let Some(context) = context.as_object_mut() {
        context.extend([("host".into(), host.into()), ("port".into(), port.into())]);
    }
    context
}

impl ConsoleReporter {
    /// Says a line once.
    pub fn tell(&mut self, line: &str) {
        if self.told.len() > MAX_LINES || !self.told.insert(line.into()) {
            return;
        }
        let line =
            if self.told.len() > MAX_LINES { "further refusals are only in the audit log." } else { line };
        self.console.tell(&format!("hexward: {}", printable(line)));
    }

    /// A report that cannot be recorded is an error, which closes the command's network.
    pub fn report(&mut self, report: Report) -> io::Result<()> {
        let reason = match report {
            Report::Network { via, destination, outcome } => {
                let reason = self.reporter.explain(&destination, &outcome);
                let context = json!({"kind": "network", "via": via, "reason": reason});
                let context = with_destination(context, &destination);
                self.reporter.record(!outcome.is_refusal(), context, &outcome)?;
                if let (NetworkOutcome::LoginWanted, Ok(remote)) = (outcome, Endpoint::parse(&destination)) {
                    project::note_login_wanted(&self.reporter.places, &remote)?;
                }
                reason
            }
            Report::Credential { name, destination, outcome } => {
                let reason = outcome.explain(&name, &destination);
                let context = json!({"kind": "credential", "name": name, "reason": reason});
                let context = with_destination(context, &destination);
                self.reporter.record(outcome == CredentialOutcome::Used, context, &outcome)?;
                if outcome == CredentialOutcome::WrongHost && self.alerted.insert(name.clone()) {
                    let message = format!(
                        "the stand-in for {name} was sent to {destination}, a host that it is not bound to"
                    );
                    self.reporter
                        .audit
                        .alert(Alert::new(AlertKind::StandInMisdirected, message))
                        .map_err(io::Error::other)?;
                }
                reason
            }
            Report::Trouble(reason) => {
                let context = json!({"kind": "network", "outcome": "failed", "reason": reason});
                self.reporter.record(false, context, &())?;
                Some(reason)
            }
            Report::Ready { .. } | Report::Exposed(_) | Report::Ask(_) | Report::Finished { .. } => None,
        };
        reason.iter().for_each(|reason| self.tell(reason));
        Ok(())
    }

    /// Reports a direct connection that found nobody listening. False if the address is one of the
    /// resolver's, whose name only the host process knows.
    pub fn refused_directly(&mut self, address: SocketAddr) -> io::Result<bool> {
        let endpoint = Endpoint::from(address);
        let is_own = address.ip().is_loopback() || address.ip() == OWN_ADDRESS;
        if address.ip() != OWN_ADDRESS
            && matches!(address.ip(), std::net::IpAddr::V4(at) if matches!(at.octets(), [127 | 198, 18..=19, ..]))
        {
            return Ok(false);
        }
        // Usually a command that waits for its own server. It is a refusal only if the host has one there.
        if is_own && !self.host_listens_on(address.port()) {
            return Ok(true);
        }
        let outcome = NetworkOutcome::of(self.reporter.policy.judge(&endpoint), None);
        let outcome = if outcome.is_refusal() { outcome } else { NetworkOutcome::ProxyOnly };
        // An exposed port's server on the host is hexward itself.
        let (Reporter { exposed, notes, .. }, port) = (&self.reporter, address.port());
        if !(is_own
            && (exposed.contains(&port)
                || notes.exposed_as(port) == Some(port)
                || self.exposed_here.contains(&port)))
        {
            self.report(Report::Network {
                via: "direct".into(),
                destination: endpoint.to_string(),
                outcome,
            })?;
        }
        Ok(true)
    }

    /// Records that a port is about to be opened as the host's port `outer`, or closed.
    pub fn expose(&mut self, port: u16, outer: Option<u16>) -> io::Result<()> {
        self.exposed_here.extend(outer);
        let outcome = if outer.is_some() { "exposed" } else { "closed" };
        let context = json!({"kind": "network", "outcome": outcome, "approver": "person", "port": port, "exposed_as": outer});
        self.reporter.record(true, context, &())
    }

    pub fn ask(&mut self, endpoint: &Endpoint) -> io::Result<bool> {
        let question = format!(
            "hexward: the command wants to reach {endpoint}, which is not listed. \
             Allow it? [y]es, for this command / [a]lways in this project / [N]o: "
        );
        let answer = self.console.ask(&question).unwrap_or_default().trim().to_lowercase();
        let always = matches!(answer.as_str(), "a" | "always");
        let allowed = always || matches!(answer.as_str(), "y" | "yes");
        let context = json!({"kind": "network", "outcome": "asked", "approver": "person", "always": always});
        let context = with_destination(context, &endpoint.to_string());
        self.reporter.record(allowed, context, &())?;
        if always
            && let Err(error) = AllowedHosts::of(&self.reporter.places).add(endpoint.clone().into(), false)
        {
            self.tell(&error.to_string());
        }
        Ok(allowed)
    }

    fn host_listens_on(&mut self, port: u16) -> bool {
        self.host_ports.take_if(|(read, _)| read.elapsed() > PORTS_KEPT);
        self.host_ports.get_or_insert_with(|| (Instant::now(), refusals::host_ports())).1.contains(&port)
    }
}
