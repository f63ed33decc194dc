//! Splunk's HTTP Event Collector, OTLP logs as JSON, and the webhook for alerts.

use std::fmt::Write;

use hexward_core::text::printable;
use hexward_env::Places;
use serde_json::{Value, json};
use url::Url;

use super::{Failure, Message, Severity, Sink, TIMEOUT, host_name, own_authorities};
use crate::config::{Destination, Protocol};

pub(super) struct Collector {
    protocol: Protocol,
    url: Url,
    agent: ureq::Agent,
    headers: Vec<(String, String)>,
    host_name: String,
}

impl Collector {
    pub(super) fn new(destination: &Destination, places: &Places) -> Result<Self, Failure> {
        let (protocol, mut url) = (destination.protocol, Url::parse(&destination.url)?);
        match protocol {
            Protocol::Splunk if url.path() == "/" => url.set_path("/services/collector/event"),
            Protocol::Otlp if url.path() == "/" => url.set_path("/v1/logs"),
            _ => {}
        }
        let mut headers: Vec<_> = destination.headers.clone().into_iter().collect();
        let scheme = if protocol == Protocol::Splunk { "Splunk" } else { "Bearer" };
        headers.extend(
            token(destination, places)?
                .map(|token| ("Authorization".to_owned(), format!("{scheme} {token}"))),
        );
        Ok(Self {
            protocol,
            agent: hexward_env::http::agent_trusting(
                own_authorities(destination)?,
                url.as_str(),
                places,
                TIMEOUT,
            ),
            url,
            headers,
            host_name: host_name(),
        })
    }

    fn post(&self, body: &str) -> Result<(), Failure> {
        let mut request = self.agent.post(self.url.as_str()).content_type("application/json");
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let mut response = request.send(body)?;
        // Reading the answer lets the connection serve the next batch.
        let _ = response.body_mut().with_config().limit(64 << 10).read_to_vec();
        match response.status() {
            status if status.is_success() => Ok(()),
            status if matches!(status.as_u16(), 401 | 403) => {
                Err(format!("it answered {status}; check the token").into())
            }
            status => Err(format!("it answered {status}").into()),
        }
    }

    fn splunk_events(&self, batch: &[Message]) -> String {
        let host = Value::from(self.host_name.as_str());
        batch.iter().fold(String::new(), |mut body, message| {
            let kind = if matches!(message, Message::Head(..)) { "head" } else { "audit" };
            let (second, millis) = (message.time().as_second(), message.time().subsec_millisecond());
            let _ = writeln!(
                body,
                r#"{{"time":{second}.{:03},"host":{host},"source":"hexward","sourcetype":"hexward:{kind}","event":{}}}"#,
                millis.abs(),
                message.json(),
            );
            body
        })
    }

    fn otlp_logs(&self, batch: &[Message]) -> Value {
        let text = |key: &str, value: &str| json!({"key": key, "value": {"stringValue": value}});
        let log_record = |message: &Message| {
            let (number, name) = match message.severity() {
                Severity::Info => (9, "INFO"),
                Severity::Warning => (13, "WARN"),
                Severity::Error => (17, "ERROR"),
            };
            let (session, seq) = message.place();
            let mut attributes = vec![
                text("session.id", session),
                json!({"key": "hexward.seq", "value": {"intValue": seq.to_string()}}),
            ];
            if let Message::Record(record) = message {
                attributes.push(text("hexward.decision", record.decision()));
                attributes.push(text("user.name", record.actor().user()));
                attributes.extend(record.tool().map(|tool| text("hexward.tool", tool)));
            }
            json!({
                "timeUnixNano": message.time().as_nanosecond().to_string(),
                "severityNumber": number,
                "severityText": name,
                "eventName": format!("hexward.{}", message.topic()),
                "body": {"stringValue": message.json()},
                "attributes": attributes,
            })
        };
        json!({"resourceLogs": [{
            "resource": {"attributes": [text("service.name", "hexward"), text("host.name", &self.host_name)]},
            "scopeLogs": [{
                "scope": {"name": "hexward.audit", "version": env!("CARGO_PKG_VERSION")},
                "logRecords": batch.iter().map(log_record).collect::<Vec<_>>(),
            }],
        }]})
    }

    /// Chat services show `text`, and would turn an agent's words into links and mentions. As code they stay words.
    fn webhook_alert(&self, message: &Message) -> Result<Value, Failure> {
        let record: Value = serde_json::from_str(message.json())?;
        let field =
            |name| record.get("context").and_then(|context| context.get(name)).and_then(Value::as_str);
        let words = printable(field("message").unwrap_or_default());
        let words = words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('`', "'");
        let text = format!("hexward on {}: `{words}`", self.host_name);
        Ok(json!({"text": text, "alert": field("alert"), "host": self.host_name, "record": record}))
    }
}

impl Sink for Collector {
    fn send(&mut self, batch: &[Message]) -> Result<(), Failure> {
        match self.protocol {
            Protocol::Splunk => self.post(&self.splunk_events(batch)),
            Protocol::Otlp => self.post(&self.otlp_logs(batch).to_string()),
            _ => batch.iter().try_for_each(|alert| self.post(&self.webhook_alert(alert)?.to_string())),
        }
    }
}

fn token(destination: &Destination, places: &Places) -> Result<Option<String>, Failure> {
    let token = match (&destination.token_env, &destination.token_file) {
        (Some(name), _) => {
            let value = places
                .var(name)
                .ok_or_else(|| format!("the variable {name}, which `tokenEnv` names, is not set"))?;
            value.to_string_lossy().into_owned()
        }
        (None, Some(file)) => std::fs::read_to_string(file)
            .map_err(|error| format!("cannot read `tokenFile` {}: {error}", file.display()))?,
        (None, None) => return Ok(None),
    };
    Ok(Some(token.trim().to_owned()))
}
