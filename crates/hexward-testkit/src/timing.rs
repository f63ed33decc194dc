//! Timing whole programs, for the benchmarks.

use std::process::{Command, Stdio};
use std::time::Instant;

/// How long a program takes from its start to its end. It must succeed; what it prints is thrown away.
pub fn seconds(command: &mut Command, input: impl Into<Stdio>) -> f64 {
    command.stdin(input).stdout(Stdio::null());
    let began = Instant::now();
    let status = command.status().expect("the program starts");
    let took = began.elapsed().as_secs_f64();
    assert!(status.success(), "{command:?} failed");
    took
}

/// The median of each measure, over rounds in which all take turns.
pub fn medians<const N: usize>(rounds: usize, measures: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let rounds: Vec<_> = (0..rounds).map(|_| measures.map(|measure| measure())).collect();
    std::array::from_fn(|index| median(rounds.iter().filter_map(|round| round.get(index).copied())))
}

/// The middle value.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
