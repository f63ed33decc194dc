//! What the page shows, gathered in one pass and in bounded memory.

use std::collections::BTreeMap;

use hexward_core::text::shortened;
use jiff::Timestamp;

use super::group::Group;
use crate::Record;

/// Seconds. Each divides the next, so that bars can be merged.
const BAR_WIDTHS: [i64; 12] = [1, 5, 15, 60, 300, 900, 3600, 10_800, 21_600, 86_400, 604_800, 31_449_600];
const MOST_BARS: i64 = 96;
const MOST_NAMES: usize = 2000;
/// Of each group, so that routine records never crowd out a refusal.
const MOST_ROWS: usize = 2000;

#[derive(Clone, Copy, Default)]
pub(super) struct Outcomes {
    pub(super) allowed: u64,
    pub(super) asked: u64,
    pub(super) denied: u64,
}

impl Outcomes {
    fn of(group: Group) -> Self {
        let one = |groups: &[Group]| u64::from(groups.contains(&group));
        Self { allowed: one(&[Group::Allowed]), asked: one(Group::ASKED), denied: one(&[Group::Denied]) }
    }

    fn add(&mut self, more: Self) {
        self.allowed += more.allowed;
        self.asked += more.asked;
        self.denied += more.denied;
    }

    pub(super) fn total(self) -> u64 {
        self.allowed + self.asked + self.denied
    }
}

/// A group's latest lines, up to a number of them and of their bytes.
#[derive(Default)]
struct Latest {
    lines: BTreeMap<(Timestamp, u64), String>,
    bytes: usize,
    seen: u64,
}

impl Latest {
    /// `place` orders records of the same moment.
    fn add(&mut self, record: &Record, place: u64) {
        self.seen += 1;
        self.bytes += record.json().len();
        self.lines.insert((record.time, place), record.json().to_owned());
        while self.lines.len() > MOST_ROWS || self.bytes > MOST_ROWS * 4096 {
            self.bytes -= self.lines.pop_first().map_or(self.bytes, |(_, line)| line.len());
        }
    }
}

#[derive(Default)]
pub(super) struct Tally {
    /// Those with calls.
    pub(super) sessions: u64,
    pub(super) span: Option<(Timestamp, Timestamp)>,
    pub(super) by_tool: BTreeMap<String, Outcomes>,
    pub(super) by_rule: BTreeMap<String, Outcomes>,
    pub(super) timeline: Timeline,
    groups: BTreeMap<Group, Latest>,
    records: u64,
    session: String,
}

impl Tally {
    pub(super) fn add(&mut self, record: &Record, group: Group) {
        let time = record.time;
        self.span = Some(self.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        self.records += 1;
        self.groups.entry(group).or_default().add(record, self.records);
        if Group::CALLS.contains(&group) {
            if record.session_id() != self.session {
                self.sessions += 1;
                record.session_id().clone_into(&mut self.session);
            }
            let outcome = Outcomes::of(group);
            self.timeline.add(time.as_second(), outcome);
            count(&mut self.by_tool, record.tool().unwrap_or("unknown"), outcome);
            let level = || super::entry::level_title(record.number("level"));
            count(&mut self.by_rule, record.rule().unwrap_or_else(level), outcome);
        }
    }

    /// How many records these groups have.
    pub(super) fn seen(&self, groups: &[Group]) -> u64 {
        self.among(groups).map(|(_, latest)| latest.seen).sum()
    }

    /// How many of those get a row.
    pub(super) fn kept(&self, groups: &[Group]) -> u64 {
        self.among(groups).map(|(_, latest)| latest.lines.len() as u64).sum()
    }

    /// The oldest first.
    pub(super) fn rows(&self, groups: &[Group]) -> impl Iterator<Item = (Record, Group)> {
        let lines = self.among(groups).flat_map(|(group, latest)| {
            latest.lines.iter().map(move |(order, line)| (order, (line, *group)))
        });
        let ordered: BTreeMap<_, _> = lines.collect();
        ordered.into_values().filter_map(|(line, group)| Some((Record::parse(line.as_bytes())?, group)))
    }

    fn among(&self, groups: &[Group]) -> impl Iterator<Item = (&Group, &Latest)> {
        self.groups.iter().filter(move |(group, _)| groups.contains(group))
    }
}

fn count(counts: &mut BTreeMap<String, Outcomes>, name: &str, outcome: Outcomes) {
    let name = shortened(name, 120);
    let name = if counts.len() < MOST_NAMES || counts.contains_key(&*name) { &name } else { "others" };
    counts.entry(name.to_owned()).or_default().add(outcome);
}

/// Calls over time, in bars that widen as the span grows.
#[derive(Default)]
pub(super) struct Timeline {
    step: usize,
    bars: BTreeMap<i64, Outcomes>,
}

impl Timeline {
    fn add(&mut self, second: i64, outcome: Outcomes) {
        self.bars.entry(second - second.rem_euclid(self.width())).or_default().add(outcome);
        while self.step + 1 < BAR_WIDTHS.len()
            && self.ends().is_some_and(|(first, last)| (last - first) / self.width() >= MOST_BARS)
        {
            self.step += 1;
            for (start, bar) in std::mem::take(&mut self.bars) {
                self.bars.entry(start - start.rem_euclid(self.width())).or_default().add(bar);
            }
        }
    }

    pub(super) fn width(&self) -> i64 {
        BAR_WIDTHS.get(self.step).copied().unwrap_or(1)
    }

    /// Every bar from the first to the last, with its start; the empty ones too.
    pub(super) fn bars(&self) -> Vec<(i64, Outcomes)> {
        let Some((first, last)) = self.ends() else { return Vec::new() };
        let starts = (0..=(last - first) / self.width()).map(|bar| first + bar * self.width());
        starts.map(|start| (start, self.bars.get(&start).copied().unwrap_or_default())).collect()
    }

    fn ends(&self) -> Option<(i64, i64)> {
        Some((*self.bars.first_key_value()?.0, *self.bars.last_key_value()?.0))
    }
}
