//! Progress on standard error: a bar in a terminal, and a line now and then elsewhere.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

const SECONDS_BETWEEN_LINES: u64 = 2;
const BAR: u64 = 30;

pub fn reporter(draws_bar: bool) -> impl Fn(u64, u64) + Send + Sync {
    let (began, display) = (Instant::now(), Display { draws_bar, lines: AtomicU64::new(0) });
    move |done, total| {
        let _ = io::stderr().write_all(display.update(done, total, began.elapsed()).as_bytes());
    }
}

struct Display {
    draws_bar: bool,
    /// How many lines were due at the last update.
    lines: AtomicU64,
}

impl Display {
    fn update(&self, done: u64, total: u64, elapsed: Duration) -> String {
        let share = |of: u64| (done * of).checked_div(total).unwrap_or(of);
        let amount = format!("{}%, {} of {} MB", share(100), done / 1_000_000, total / 1_000_000);
        let due = elapsed.as_secs() / SECONDS_BETWEEN_LINES;
        match self.draws_bar {
            true if done == total => "\r\x1b[K".to_owned(),
            true => format!("\r\x1b[K[{:1$}] {amount}\r", "#".repeat(share(BAR) as usize), BAR as usize),
            false if done < total && self.lines.swap(due, Ordering::Relaxed) < due => {
                format!("hexward: {amount}\n")
            }
            false => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is written for each pair of megabytes done, of 200, and seconds gone by.
    fn shown<const N: usize>(draws_bar: bool, updates: [(u64, u64); N]) -> [String; N] {
        let display = Display { draws_bar, lines: AtomicU64::new(0) };
        updates.map(|(done, seconds)| {
            display.update(done * 1_000_000, 200_000_000, Duration::from_secs(seconds))
        })
    }

    #[test]
    fn a_bar_is_redrawn_in_place_and_wiped_at_the_end() {
        assert_eq!(
            shown(true, [(100, 0), (200, 1)]),
            ["\r\x1b[K[###############               ] 50%, 100 of 200 MB\r", "\r\x1b[K"]
        );
    }

    #[test]
    fn a_log_gets_a_plain_line_every_two_seconds_and_none_at_the_end() {
        assert_eq!(
            shown(false, [(10, 1), (50, 2), (60, 3), (150, 7), (200, 9)]),
            ["", "hexward: 25%, 50 of 200 MB\n", "", "hexward: 75%, 150 of 200 MB\n", ""]
        );
    }
}
