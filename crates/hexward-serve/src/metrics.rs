//! Counters for Prometheus. They name no tenant, since anyone who can connect may read them.

use std::time::Duration;

use hexward::Action;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const BUCKET_SECONDS: [f64; 8] = [0.0005, 0.002, 0.01, 0.05, 0.25, 1.0, 10.0, 60.0];

pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<RequestLabels, Counter>,
    durations: Family<[(&'static str, &'static str); 1], Histogram>,
    decisions: Family<[(&'static str, String); 1], Counter>,
    pub(crate) running: Gauge,
    pub(crate) waiting: Gauge,
    pub(crate) connections: Gauge,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct RequestLabels {
    operation: &'static str,
    status: u16,
}

/// Counts in its gauge while it lives.
pub(crate) struct GaugeGuard<'a>(&'a Gauge);

impl<'a> GaugeGuard<'a> {
    pub(crate) fn new(gauge: &'a Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for GaugeGuard<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("hexward");
        let durations = Family::new_with_constructor((|| Histogram::new(BUCKET_SECONDS)) as fn() -> _);
        let metrics = Self {
            requests: add(&mut registry, "requests", "Requests answered", Family::default()),
            durations: add(&mut registry, "request_seconds", "Time until an answer begins", durations),
            decisions: add(&mut registry, "decisions", "Calls decided", Family::default()),
            running: add(&mut registry, "running_commands", "Commands that are running", Gauge::default()),
            waiting: add(&mut registry, "waiting_calls", "Requests that wait for a person", Gauge::default()),
            connections: add(&mut registry, "connections", "Open connections", Gauge::default()),
            registry,
        };
        // A rate needs the zero before the first decision.
        for action in [Action::Allow, Action::Ask, Action::Deny] {
            metrics.decisions_of(action);
        }
        metrics
    }
}

impl Metrics {
    pub(crate) fn answered(&self, operation: &'static str, status: u16, took: Duration) {
        self.requests.get_or_create(&RequestLabels { operation, status }).inc();
        self.durations.get_or_create(&[("operation", operation)]).observe(took.as_secs_f64());
    }

    pub(crate) fn decided(&self, action: Action) {
        self.decisions_of(action).inc();
    }

    pub(crate) fn text(&self) -> String {
        let mut encoded = String::new();
        // Writing to a string cannot fail.
        let _ = text::encode(&mut encoded, &self.registry);
        encoded
    }

    fn decisions_of(&self, action: Action) -> Counter {
        self.decisions.get_or_create_owned(&[("action", action.to_string())])
    }
}
