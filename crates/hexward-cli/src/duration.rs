//! Lengths of time on a command line.

/// Reads a time such as `90s`, `5m`, `12h` or `30d`.
pub fn seconds(text: &str) -> Result<u64, &'static str> {
    let in_unit =
        |(unit, seconds): (char, u64)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds);
    let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)];
    units.into_iter().find_map(in_unit).ok_or("write a number and a unit, as in 90s, 5m, 12h or 30d")
}
