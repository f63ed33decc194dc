//! What a collector's answer over HTTP means.

use hexward_core::text::{printable, shortened};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use ureq::http::{HeaderMap, StatusCode};

use super::Failure;
use super::sink::{Busy, Receipt};

/// No answer stops forwarding for longer.
pub(super) const LONGEST_PAUSE: SignedDuration = SignedDuration::from_hours(1);

pub(super) struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: String,
}

impl Reply {
    /// A field of the body, by its JSON pointer.
    pub(super) fn field(&self, pointer: &str) -> Option<Value> {
        serde_json::from_str::<Value>(&self.body).ok()?.pointer_mut(pointer).map(Value::take)
    }

    /// Protobuf's JSON may write a number as text.
    pub(super) fn number(&self, pointer: &str) -> Option<u64> {
        let value = self.field(pointer)?;
        value.as_u64().or_else(|| value.as_str()?.parse().ok())
    }

    pub(super) fn receipt(&self) -> Result<Receipt, Failure> {
        let words = self.words();
        match self.status.as_u16() {
            200..300 => Ok(match self.number("/partialSuccess/rejectedLogRecords") {
                None | Some(0) => Receipt::Taken,
                Some(count) => Receipt::TakenInPart(count, words),
            }),
            400 | 413 => Ok(Receipt::Refused(words)),
            401 | 403 => Err(format!("{words}; check the token").into()),
            _ => Err(match self.retry_after(Timestamp::now()) {
                Some(until) => Busy { words, until }.into(),
                None => words.into(),
            }),
        }
    }

    /// The status, and the explanation where OTLP or Splunk puts it.
    fn words(&self) -> String {
        let said =
            ["/partialSuccess/errorMessage", "/message", "/text"].into_iter().find_map(|at| self.field(at));
        match said.as_ref().and_then(Value::as_str).unwrap_or(&self.body).trim() {
            "" | "{}" => format!("it answered {}", self.status),
            said => format!("it answered {} ({})", self.status, printable(&shortened(said, 300))),
        }
    }

    fn retry_after(&self, now: Timestamp) -> Option<Timestamp> {
        let text = self.headers.get("retry-after")?.to_str().ok()?.trim();
        let pause = match text.parse() {
            Ok(seconds) => SignedDuration::from_secs(seconds),
            Err(_) => {
                now.duration_until(jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?)
            }
        };
        now.checked_add(pause.min(LONGEST_PAUSE)).ok().filter(|until| *until > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_seconds_or_a_date_and_at_most_an_hour() {
        let now: Timestamp = "2026-05-04T10:00:00Z".parse().unwrap();
        for (text, seconds) in [
            ("120", Some(120)),
            ("Mon, 04 May 2026 10:00:30 GMT", Some(30)),
            ("9223372036854775807", Some(3600)),
            ("Mon, 04 May 2026 09:00:00 GMT", None),
            ("-9223372036854775808", None),
            ("soon", None),
        ] {
            let headers = HeaderMap::from_iter([("retry-after".parse().unwrap(), text.parse().unwrap())]);
            let reply = Reply { status: StatusCode::TOO_MANY_REQUESTS, headers, body: String::new() };
            assert_eq!(
                reply.retry_after(now).map(|until| now.duration_until(until).as_secs()),
                seconds,
                "{text}"
            );
        }
    }
}
