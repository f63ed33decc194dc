//! libFuzzer on the target that `FUZZ_TARGET` names. One program for all saves a link for each.
#![no_main]

use std::sync::LazyLock;

static CHECK: LazyLock<hexward_fuzz::Check> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let target = hexward_fuzz::TARGETS.iter().find(|(known, _)| *known == name);
    target.expect("FUZZ_TARGET names a folder of fuzz/seeds").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHECK(bytes));
