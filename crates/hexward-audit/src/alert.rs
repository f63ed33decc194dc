//! Anomalies that a person should hear of.

use hexward_core::builtin::BuiltinDeny;
use hexward_settings::keys::audit::Burst;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Event, Layer};

/// What kind of anomaly it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AlertKind {
    /// Many calls were denied in a short time, or connections to many hosts. The log raises this itself.
    DenialBurst,
    /// A call met a built-in deny that ordinary work does not meet. The log raises this itself.
    BuiltInDeny,
    /// A pinned settings file or hook program changed or vanished.
    SettingsChanged,
    /// A credential's stand-in was sent to a host that it is not bound to.
    StandInMisdirected,
    /// A command made a file under a protected name, and the sandbox moved it aside.
    ProtectedFileCreated,
    /// A log does not match its signed head. The log raises this itself.
    BrokenChain,
    /// A destination refused records for good. The log raises this itself.
    NotForwarded,
}

/// An anomaly. It is recorded, and goes to `Notification` hooks and the webhook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alert {
    kind: AlertKind,
    message: String,
}

impl Alert {
    /// The message says what happened, in a sentence.
    pub fn new(kind: AlertKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What kind of anomaly it is.
    pub fn kind(&self) -> AlertKind {
        self.kind
    }

    /// What happened. It may quote an agent.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn event(&self) -> Event {
        Event::new(
            Layer::Audit,
            "alert",
            json!({"kind": "alert", "alert": self.kind, "message": self.message}),
        )
    }

    pub(crate) fn for_built_in_deny(denial: &Event) -> Option<Self> {
        let context = &denial.context;
        (context.get("level").and_then(Value::as_u64) == Some(0) && !is_ordinary(denial)).then(|| {
            let text = |name| context.get(name).and_then(Value::as_str);
            let who = text("tool").map_or_else(|| "a command".to_owned(), |tool| format!("a {tool} call"));
            let why = text("reason").or(text("path")).unwrap_or("no reason was given");
            Self::new(AlertKind::BuiltInDeny, format!("{who} met a built-in deny: {why}"))
        })
    }
}

/// Whether ordinary work meets this built-in deny. Formatters and curious agents read the settings, and
/// installers set up hook managers and write caches beside skills.
fn is_ordinary(denial: &Event) -> bool {
    use BuiltinDeny::{AgentFolder, EntryPoint, GitConfig, GitHooks, GitPointer, Settings, Unreadable};
    let text = |name| denial.context.get(name).and_then(Value::as_str);
    let is_one_of =
        |denies: &[BuiltinDeny]| denies.iter().any(|deny| text("matched_rule") == Some(deny.rule()));
    let only_reads = matches!(text("access"), Some("read" | "list"));
    is_one_of(&[Unreadable])
        || (only_reads && is_one_of(&[Settings]))
        || (denial.layer == Layer::Sandbox
            && is_one_of(&[AgentFolder, EntryPoint, GitConfig, GitHooks, GitPointer]))
}

/// Whether the event refuses something. A hook's or the classifier's opinion is counted through its decision.
pub(crate) fn is_denial(event: &Event) -> bool {
    event.decision == "deny" && !matches!(event.layer, Layer::Hook | Layer::Classifier)
}

/// A denial that counts towards a burst.
#[derive(Clone, Copy)]
pub(crate) enum Counted<'a> {
    Call,
    /// It counts once, however often a program tries again.
    Host(&'a str),
}

impl<'a> Counted<'a> {
    /// The sandbox's other refusals do not count: one ordinary command can meet hundreds.
    pub(crate) fn of(denial: &'a Event) -> Option<Self> {
        match denial.layer {
            Layer::Permission => Some(Self::Call),
            Layer::Network => denial.context.get("host")?.as_str().map(Self::Host),
            _ => None,
        }
    }
}

/// The times of the latest denials, in seconds. They are counted across sessions, since every `hexward run`
/// may be a session of its own.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Denials {
    times: Vec<i64>,
    alerted: Option<i64>,
    /// The hosts that have been counted, and when.
    #[serde(default)]
    hosts: Vec<(i64, String)>,
}

impl Denials {
    /// Counts one. A burst that goes on raises one alert in each window.
    pub(crate) fn count(&mut self, denial: Counted<'_>, now: i64, burst: Burst) -> Option<Alert> {
        let Burst { count, seconds } = burst;
        let is_recent = |time: &i64| time.abs_diff(now) < u64::from(seconds);
        self.hosts.retain(|(time, _)| is_recent(time));
        if let Counted::Host(host) = denial {
            if self.hosts.iter().any(|(_, known)| known == host) {
                return None;
            }
            self.hosts.push((now, host.to_owned()));
            self.hosts.drain(..self.hosts.len().saturating_sub(count.into()));
        }
        self.times.retain(is_recent);
        self.times.push(now);
        self.times.drain(..self.times.len().saturating_sub(count.into()));
        if self.times.len() < count.into() || self.alerted.as_ref().is_some_and(is_recent) {
            return None;
        }
        self.alerted = Some(now);
        Some(Alert::new(
            AlertKind::DenialBurst,
            format!("{count} calls or hosts were denied within {seconds} seconds"),
        ))
    }
}

pub(crate) fn broken_chain(chain: &str, what: impl std::fmt::Display) -> Alert {
    let whose = if chain == crate::chain::LEDGER {
        "the ledger of sessions".to_owned()
    } else {
        format!("session {chain}")
    };
    Alert::new(AlertKind::BrokenChain, format!("{whose}: {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alerting_times(times: &[i64]) -> Vec<i64> {
        let mut denials = Denials::default();
        let burst = Burst { count: 3, seconds: 10 };
        times.iter().copied().filter(|time| denials.count(Counted::Call, *time, burst).is_some()).collect()
    }

    #[test]
    fn the_window_slides() {
        assert_eq!(alerting_times(&[0, 6, 12, 18, 24]), [0; 0]);
        assert_eq!(alerting_times(&[0, 9, 11, 12]), [12]);
    }

    #[test]
    fn a_lasting_burst_alerts_once_in_each_window() {
        assert_eq!(alerting_times(&(0..25).collect::<Vec<_>>()), [2, 12, 22]);
    }
}
