//! Splunk's HTTP Event Collector, OTLP logs as JSON, and the webhook for alerts.

use std::fmt::Write;
use std::io::Read;
use std::time::{Duration, Instant};

use hexward_core::text::printable;
use hexward_env::Places;
use serde_json::{Value, json};
use url::Url;

use super::reply::Reply;
use super::sink::{Receipt, Sink};
use super::{Failure, Message, Severity, TIMEOUT, host_name, own_authorities};
use crate::chain::Digest;
use crate::config::{Destination, Protocol};

const SPLUNK_CHANNEL: &str = "X-Splunk-Request-Channel";
/// Less than the minute for which a replica has its turn.
const INDEXING_TIMEOUT: Duration = Duration::from_secs(40);

pub(super) struct Collector {
    protocol: Protocol,
    url: Url,
    agent: ureq::Agent,
    headers: Vec<(String, String)>,
    token: Option<String>,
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
        let token = token(destination, places)?;
        headers.extend(token.iter().map(|token| ("Authorization".to_owned(), format!("{scheme} {token}"))));
        if protocol == Protocol::Splunk
            && !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case(SPLUNK_CHANNEL))
        {
            headers.push((SPLUNK_CHANNEL.to_owned(), splunk_channel(places)));
        }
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
            token,
            host_name: host_name(),
        })
    }

    fn post(&self, url: &Url, cookies: &str, body: &str) -> Result<Reply, Failure> {
        let mut request = self.agent.post(url.as_str()).content_type("application/json");
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        if !cookies.is_empty() {
            request = request.header("Cookie", cookies);
        }
        let (head, mut body) = request.send(body)?.into_parts();
        let mut bytes = Vec::new();
        let read = body.as_reader().take(64 << 10).read_to_end(&mut bytes);
        // A success may have its conditions in the body.
        if head.status.is_success() && self.protocol != Protocol::Webhook {
            read?;
        }
        let mut body = String::from_utf8_lossy(&bytes).into_owned();
        // An error is shown and logged, and may quote the request.
        if let Some(token) =
            self.token.as_ref().filter(|token| !token.is_empty() && !head.status.is_success())
        {
            body = body.replace(token, "[REDACTED]");
        }
        Ok(Reply { status: head.status, headers: head.headers, body })
    }

    /// For a token with indexer acknowledgement, Splunk's success means only that the batch is well formed.
    fn await_indexing(&self, accepted: &Reply) -> Result<(), Failure> {
        let Some(id) = accepted.number("/ackId").or_else(|| accepted.number("/ackID")) else { return Ok(()) };
        let (mut url, path) = (self.url.clone(), self.url.path());
        let prefix = path.split_once("/services/collector").map_or("", |(prefix, _)| prefix);
        url.set_path(&format!("{prefix}/services/collector/ack"));
        // Only the server that took the batch knows of it, and a load balancer finds that again by a cookie.
        let cookies = accepted.headers.get_all("set-cookie").into_iter();
        let cookies: Vec<_> = cookies.filter_map(|cookie| cookie.to_str().ok()?.split(';').next()).collect();
        let began = Instant::now();
        while began.elapsed() < INDEXING_TIMEOUT {
            let reply = self.post(&url, &cookies.join("; "), &json!({"acks": [id]}).to_string())?;
            if let Receipt::Refused(words) = reply.receipt()? {
                return Err(format!("asked whether it has indexed the records, {words}").into());
            }
            if reply.field(&format!("/acks/{id}")) == Some(Value::Bool(true)) {
                return Ok(());
            }
            std::thread::sleep(began.elapsed().clamp(Duration::from_millis(50), Duration::from_secs(2)));
        }
        Err(format!("it has not indexed the records within {} seconds", INDEXING_TIMEOUT.as_secs()).into())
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
        // It is sent a head only to see whether it takes anything.
        if matches!(message, Message::Head(..)) {
            let text =
                format!("hexward on {}: a test, since this webhook has refused an alert", self.host_name);
            return Ok(
                json!({"text": text, "alert": "not_forwarded", "host": self.host_name, "record": record}),
            );
        }
        let field =
            |name| record.get("context").and_then(|context| context.get(name)).and_then(Value::as_str);
        let words = printable(field("message").unwrap_or_default());
        let words = words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('`', "'");
        let text = format!("hexward on {}: `{words}`", self.host_name);
        Ok(json!({"text": text, "alert": field("alert"), "host": self.host_name, "record": record}))
    }
}

impl Sink for Collector {
    fn send(&mut self, batch: &[Message]) -> Result<Receipt, Failure> {
        let body = match (self.protocol, batch) {
            (Protocol::Splunk, _) => self.splunk_events(batch),
            (Protocol::Otlp, _) => self.otlp_logs(batch).to_string(),
            (_, [alert]) => self.webhook_alert(alert)?.to_string(),
            _ => return Ok(Receipt::Refused("a webhook takes one alert at a time".into())),
        };
        let reply = self.post(&self.url, "", &body)?;
        if self.protocol == Protocol::Splunk && reply.status.is_success() {
            self.await_indexing(&reply)?;
        }
        reply.receipt()
    }
}

/// A GUID. Splunk keeps each channel that it has seen, so this sender's is always the same.
fn splunk_channel(places: &Places) -> String {
    let digits =
        Digest::of(format!("{} {}", host_name(), places.state_dir().display()).as_bytes()).to_string();
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| digits.get(part).unwrap_or_default()).join("-")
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
