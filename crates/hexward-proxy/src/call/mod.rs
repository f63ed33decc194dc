//! One running command, as the proxy knows it, and the session that it belongs to.

mod guest_agent;
mod names;
mod session;

use std::collections::HashMap;
use std::fmt::Display;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use hexward_core::net::{Endpoint, KnownIds, NetworkPolicy, RequestRule};
use hexward_protocol::proxy::{CredentialOutcome, NetworkOutcome, Report, Terms};
use tokio::sync::{OnceCell, Semaphore, mpsc, watch};

pub(crate) use self::guest_agent::GuestAgent;
use self::names::Names;
pub(crate) use self::session::Session;
use crate::client::Client;
use crate::credentials::{Keyring, SourceContext};
use crate::lock;
use crate::namespace::Namespace;
use crate::tasks::TaskGroup;
use crate::tls::{Authority, Trust};

/// A command that asks about more hosts than this is not one that a person is following.
const MAX_QUESTIONS: usize = 32;
/// Their buffers lie outside the command's own memory limit. Further connections wait.
const MAX_CONNECTIONS: usize = 1024;
/// Each redirect that is followed adds one.
const MAX_REQUEST_RULES: usize = 4096;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// A port of the session's, as one command has it open on the host.
#[derive(Clone, Copy)]
pub(crate) struct Exposure {
    pub port: u16,
    /// The setting or the command that opened it.
    pub rule: &'static str,
}

pub(crate) struct Call {
    pub session: Arc<Session>,
    pub terms: Terms,
    pub keyring: Keyring,
    pub names: Names,
    pub known_ids: Mutex<KnownIds>,
    pub client: Client,
    stored_authority: OnceCell<Authority>,
    pub slots: Arc<Semaphore>,
    /// Known once the sandbox exists.
    pub namespace: OnceLock<Namespace>,
    /// In place of that, for a container or VM.
    pub guest: OnceLock<GuestAgent>,
    /// What it has open on the host, by the host's port.
    pub exposed: Mutex<HashMap<u16, Exposure>>,
    /// The session's policy, this command's grants, and what a person has allowed it since.
    policy: Mutex<Arc<NetworkPolicy>>,
    answers: watch::Sender<HashMap<Endpoint, Option<bool>>>,
    reports: mpsc::Sender<Report>,
    /// Its receivers are the listeners, and the connections that may still hold something that the command wrote.
    pub closing: watch::Sender<bool>,
    tasks: TaskGroup,
}

impl Call {
    pub fn new(session: Arc<Session>, terms: Terms, reports: mpsc::Sender<Report>) -> Arc<Self> {
        let mut policy = terms.policy.clone();
        policy.merge(&terms.grants);
        let tasks = TaskGroup::default();
        Arc::new(Self {
            session,
            keyring: Keyring::new(&terms.credentials),
            names: Names::default(),
            known_ids: Mutex::default(),
            stored_authority: OnceCell::new(),
            client: Client::new(Trust::new(terms.roots.clone()), tasks.clone()),
            slots: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            namespace: OnceLock::new(),
            guest: OnceLock::new(),
            exposed: Mutex::default(),
            policy: Mutex::new(Arc::new(policy)),
            answers: watch::Sender::default(),
            reports,
            closing: watch::Sender::new(false),
            tasks,
            terms,
        })
    }

    pub fn policy(&self) -> Arc<NetworkPolicy> {
        lock(&self.policy).clone()
    }

    /// The certificate authority that this command trusts.
    pub async fn authority(&self) -> io::Result<&Authority> {
        match &self.terms.authority {
            Some(file) => self.stored_authority.get_or_try_init(async || Authority::stored(file)).await,
            None => self.session.authority().await,
        }
    }

    pub fn allow_redirect(&self, rule: RequestRule, from: &Endpoint) {
        let mut policy = lock(&self.policy);
        if policy.request_rules().count() < MAX_REQUEST_RULES {
            Arc::make_mut(&mut policy).allow_requests(rule, format!("a redirect from {from}"));
        }
    }

    pub fn source_context(&self) -> SourceContext<'_> {
        SourceContext { terms: &self.terms, client: &self.client }
    }

    /// Runs a task for as long as the command does.
    pub fn spawn(&self, task: impl Future + Send + 'static) {
        self.tasks.spawn(task);
    }

    /// Delivers what the command wrote just before it ended, as the kernel would have.
    pub async fn drain(&self) {
        self.closing.send_replace(true);
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, self.closing.closed()).await;
    }

    /// Returns when every task, and with them every connection, is gone.
    pub async fn end(&self) {
        self.tasks.end().await;
        if let Some(namespace) = self.namespace.get() {
            namespace.close();
        }
    }

    /// Puts the question to a person, once however many connections wait for it.
    pub async fn ask(&self, endpoint: &Endpoint) -> NetworkOutcome {
        let mut answers = self.answers.subscribe();
        if !answers.borrow().contains_key(endpoint) {
            if answers.borrow().len() >= MAX_QUESTIONS {
                return NetworkOutcome::Unlisted;
            }
            self.answers.send_modify(|answers| _ = answers.insert(endpoint.clone(), None));
            // A task of its own, since the connection that asks may go away first.
            let (reports, question) = (self.reports.clone(), Report::Ask(endpoint.clone()));
            self.spawn(async move { reports.send(question).await });
        }
        drop(answers.wait_for(|answers| matches!(answers.get(endpoint), Some(Some(_)))).await);
        match NetworkOutcome::of(self.policy().judge(endpoint), None) {
            NetworkOutcome::Unlisted => NetworkOutcome::Declined,
            outcome => outcome,
        }
    }

    pub fn answered(&self, endpoint: Endpoint, allowed: bool) {
        if allowed {
            Arc::make_mut(&mut lock(&self.policy))
                .allow(endpoint.clone().into(), "a person's yes at the terminal");
        }
        self.answers.send_modify(|answers| _ = answers.insert(endpoint, Some(allowed)));
    }

    pub async fn report(&self, report: Report) {
        // If the supervisor has gone, this command's tasks are about to be ended.
        let _ = self.reports.send(report).await;
    }

    pub async fn report_network(
        &self,
        via: &str,
        destination: &(impl Display + Sync),
        outcome: NetworkOutcome,
    ) {
        self.report(Report::Network { via: via.into(), destination: destination.to_string(), outcome }).await;
    }

    pub async fn report_credential(&self, name: &str, destination: String, outcome: CredentialOutcome) {
        self.report(Report::Credential { name: name.into(), destination, outcome }).await;
    }
}

/// Whom a connection is served as.
#[derive(Clone)]
pub(crate) struct Caller {
    pub call: Arc<Call>,
    /// False for another command that came in by this one's listener. It gets no grant and no credential.
    pub is_owner: bool,
}

impl Caller {
    pub fn keyring(&self) -> Option<&Keyring> {
        (self.is_owner && !self.call.terms.credentials.is_empty()).then_some(&self.call.keyring)
    }
}
