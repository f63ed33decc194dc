//! The options that choose records.

#![expect(missing_docs, reason = "clap would show the comments on groups of options as help")]

use std::time::{Duration, SystemTime};

use hexward::audit::Filter;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::duration::seconds;

const LAYERS: [&str; 8] =
    ["permission", "classifier", "hook", "sandbox", "network", "credential", "settings", "audit"];

#[derive(clap::Args)]
pub struct Selection {
    /// Only these sessions
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,
    /// The same, as an option
    #[arg(long, value_name = "ID", hide = true)]
    session: Vec<String>,
    /// From this time on: 30m, 2h, 7d, 2026-03-01, 2026-03-01T09:30 (UTC), or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<SystemTime>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<SystemTime>,
    /// Only these tools, such as Bash,Edit
    #[arg(long, value_delimiter = ',')]
    tool: Vec<String>,
    /// Only these decisions, such as allow, ask, deny or alert
    #[arg(long, value_delimiter = ',')]
    decision: Vec<String>,
    /// Only these layers
    #[arg(long, value_delimiter = ',', value_parser = LAYERS)]
    layer: Vec<String>,
}

impl Selection {
    pub fn picks_within_sessions(&self) -> bool {
        self.since.or(self.until).is_some()
            || [&self.tool, &self.decision, &self.layer].iter().any(|values| !values.is_empty())
    }

    pub fn filter(self) -> Filter {
        let mut filter = Filter::default();
        filter.sessions = [self.sessions, self.session].concat();
        (filter.since, filter.until) = (self.since, self.until);
        (filter.tools, filter.decisions, filter.layers) = (self.tool, self.decision, self.layer);
        filter
    }
}

pub fn moment(text: &str) -> Result<SystemTime, &'static str> {
    let ago = |seconds: u64| {
        SystemTime::now().checked_sub(Duration::from_secs(u32::try_from(seconds).ok()?.into()))
    };
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    seconds(text)
        .ok()
        .and_then(ago)
        .or_else(|| text.parse::<Timestamp>().ok().or_else(in_utc)?.try_into().ok())
        .ok_or("write a time ago, such as 30m, 2h or 7d, or a date, such as 2026-03-01 or 2026-03-01T09:30")
}
