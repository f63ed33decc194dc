//! Waiting for a time, or for descriptors.

use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

use super::abi::{self, Args, Memory, Outcome};
use super::descriptors::OpenFile;
use super::{Wasi, process};

const SUBSCRIPTION_SIZE: u64 = 48;
const EVENT_SIZE: u64 = 32;
const MOST_SUBSCRIPTIONS: u64 = 8192;

struct Subscription<'a> {
    /// What the module knows it by.
    label: u64,
    kind: u64,
    awaited: Result<Awaited<'a>, Errno>,
}

enum Awaited<'a> {
    Time(Duration),
    File(&'a OpenFile, PollFlags),
}

fn subscription<'a>(wasi: &'a Wasi, memory: &Memory, at: u64) -> Outcome<Subscription<'a>> {
    let (kind, subject) = (memory.number(at + 8, 1)?, memory.number(at + 16, 4)?);
    let file = |wanted| wasi.descriptors.file(subject).map(|open| Awaited::File(open, wanted));
    let awaited = match kind {
        0 => {
            let (time, is_absolute) = (memory.number(at + 24, 8)?, memory.number(at + 40, 2)? & 1 == 1);
            let left =
                process::now(subject).map(|now| if is_absolute { time.saturating_sub(now) } else { time });
            left.map(|left| Awaited::Time(Duration::from_nanos(left)))
        }
        1 => file(PollFlags::IN),
        2 => file(PollFlags::OUT),
        _ => return Err(Errno::INVAL.into()),
    };
    Ok(Subscription { label: memory.number(at, 8)?, kind, awaited })
}

impl Subscription<'_> {
    /// Its event, if that has come. `polled` yields the result for each subscription to a file, in order.
    fn event(&self, waited: Duration, polled: &mut impl Iterator<Item = PollFlags>) -> Option<[u64; 4]> {
        let kind = self.kind << 16;
        match &self.awaited {
            Err(error) => Some([self.label, kind | u64::from(abi::error_code(*error)), 0, 0]),
            Ok(Awaited::Time(time)) => (*time <= waited).then_some([self.label, kind, 0, 0]),
            Ok(Awaited::File(open, wanted)) => {
                let found = polled.next().filter(|found| !found.is_empty())?;
                let waiting = (*wanted == PollFlags::IN).then(|| rustix::io::ioctl_fionread(&open.file).ok());
                Some([
                    self.label,
                    kind,
                    waiting.flatten().unwrap_or(1),
                    found.contains(PollFlags::HUP).into(),
                ])
            }
        }
    }
}

pub(super) fn wait(wasi: &mut Wasi, memory: &mut Memory, [list, to, count, out, ..]: Args) -> Outcome {
    if !(1..=MOST_SUBSCRIPTIONS).contains(&count) {
        return Err(Errno::INVAL.into());
    }
    let each = (0..count).map(|index| subscription(wasi, memory, list + index * SUBSCRIPTION_SIZE));
    let subscriptions = each.collect::<Outcome<Vec<_>>>()?;
    let (began, mut files, mut times) = (Instant::now(), Vec::new(), Vec::new());
    for subscription in &subscriptions {
        match subscription.awaited {
            Ok(Awaited::File(open, wanted)) => files.push(PollFd::new(&open.file, wanted)),
            Ok(Awaited::Time(time)) => times.push(time),
            Err(_) => times.push(Duration::ZERO),
        }
    }
    loop {
        let left = times.iter().min().map(|time| time.saturating_sub(began.elapsed()));
        match rustix::event::poll(&mut files, left.and_then(|left| Timespec::try_from(left).ok()).as_ref()) {
            Err(Errno::INTR) => continue,
            polled => polled?,
        };
        let (waited, mut polled) = (began.elapsed(), files.iter().map(PollFd::revents));
        let events: Vec<_> =
            subscriptions.iter().filter_map(|each| each.event(waited, &mut polled)).collect();
        if !events.is_empty() {
            for (index, event) in (0..).zip(&events) {
                memory.put_words(to + index * EVENT_SIZE, event)?;
            }
            return memory.put_size(out, events.len());
        }
    }
}
