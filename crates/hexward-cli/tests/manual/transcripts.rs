//! Each `console` block is run in a fresh project, and must print what it shows. `…` stands for any text.

use hexward_testkit::Ran;
use hexward_testkit::manual::pages;

use crate::scratch;

fn fits(shown: &str, printed: &str) -> bool {
    let pattern = shown.replace("\n…\n", "\n…");
    let pattern = pattern.strip_prefix("…\n").map_or(pattern.clone(), |rest| format!("…{rest}"));
    let Some((first, rest)) = pattern.split_once('…') else { return pattern == printed };
    let (middle, last) = rest.rsplit_once('…').unwrap_or(("", rest));
    let between = printed.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    between
        .and_then(|text| middle.split('…').try_fold(text, |text, part| Some(text.split_once(part)?.1)))
        .is_some()
}

#[test]
fn only_the_marked_gaps_may_differ() {
    assert!(fits("a … c\n…\nz\n", "a b c\nz\n") && fits("…\nz\n", "x\ny\nz\n"));
    assert!(!fits("a … c\n", "a b d\n") && !fits("a\n", "a\nb\n") && !fits("…b…a…", "ab"));
}

#[test]
fn what_the_manual_shows_is_what_is_printed() {
    let (mut faults, mut count) = (Vec::new(), 0);
    for page in pages() {
        for block in page.blocks.iter().filter(|block| block.language == "console") {
            let scratch = scratch();
            scratch.sh(&block.setup);
            for exchange in format!("\n{}", block.text).split("\n$ ").skip(1) {
                let (command, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
                let script = format!("exec 2>&1; {command}");
                let printed = Ran::of(scratch.command("bash").args(["-c", &script]), "").stdout;
                let printed = printed
                    .replace(&scratch.fill("{W}"), "/home/me/app")
                    .replace(&scratch.fill("{H}"), "/home/me");
                let ended = |text: &str| format!("{}\n", text.trim_end());
                if !fits(&ended(shown), &ended(&printed)) {
                    faults.push(format!("{}: `{command}` prints\n{printed}", page.name));
                }
                count += 1;
            }
        }
    }
    assert!(count > 5 && faults.is_empty(), "{}", faults.join("\n"));
}
