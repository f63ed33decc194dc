//! A fuzz target for each parser of untrusted bytes. Inputs are parsed and decided, never run or sent.

#![cfg(target_os = "linux")]

mod audit;
mod git_config;
mod guest;
mod hosts;
mod mcp;
mod policy;
mod proxy;
mod redactor;
mod rule;
mod settings;
mod shell;

/// Panics if the input breaks an invariant.
pub type Check = fn(&[u8]);

/// Each is named as its folder in `seeds`.
pub const TARGETS: &[(&str, Check)] = &[
    ("audit_bundle", audit::check_bundle),
    ("audit_log", audit::check_log),
    ("credentials", proxy::check_credentials),
    ("dns", proxy::check_dns),
    ("git_config", git_config::check),
    ("guest", guest::check_connection),
    ("http", proxy::check_http),
    ("mcp", mcp::check_lines),
    ("mcp_events", mcp::check_events),
    ("patch", hosts::check_patch),
    ("payload", hosts::check_payload),
    ("redactor", redactor::check),
    ("rule", rule::check),
    ("settings", settings::check),
    ("shell", shell::check),
    ("socks", proxy::check_socks),
    ("vm_files", guest::check_files),
];

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    #[test]
    fn every_target_has_seeds_and_holds_for_them() {
        let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds");
        assert_eq!(fs::read_dir(&seeds).unwrap().count(), super::TARGETS.len());
        for (name, check) in super::TARGETS {
            for seed in fs::read_dir(seeds.join(name)).unwrap().map(|entry| entry.unwrap().path()) {
                println!("{}", seed.display());
                check(&fs::read(seed).unwrap());
            }
        }
    }
}
