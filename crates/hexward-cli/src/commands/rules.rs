//! `hexward rules`: the rules in force, where each comes from, and which are faulty.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use hexward::Checker;
use hexward_core::permission::{Lint, LintKind, PermissionRule, SourceKind};
use hexward_core::redact::Redactor;
use hexward_core::text::printable;
use serde_json::{Value, json};

use super::options::PolicyArgs;
use crate::failure::Failure;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward rules
  hexward rules --settings draft.json  # as they would be with this file
  hexward rules --json | jq '.rules[] | select(.fault)'")]
pub struct Args {
    /// Print them as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

type Listed<'a> = (&'a PermissionRule, Option<Lint>);

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    let checker = args.policy.builder().checker()?;
    let policy = checker.permissions();
    let effective = policy.get_effective_rules();
    let builtin = effective.iter().filter(|rule| rule.source().kind() == SourceKind::Builtin);
    let mut rules: Vec<Listed<'_>> = builtin.map(|rule| (rule, None)).collect();
    rules.extend(policy.rules().map(|rule| (rule, policy.lint(rule))));
    rules.sort_by_key(|(rule, _)| rule.priority());
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        let mut listing = as_json(&rules, &checker);
        Redactor::new().value(&mut listing);
        writeln!(out, "{listing:#}")?;
    } else {
        write_listing(&mut out, &rules, &checker)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn as_json(rules: &[Listed<'_>], checker: &Checker) -> Value {
    let one = |(rule, lint): &Listed<'_>| {
        json!({
            "pattern": rule.pattern(),
            "action": rule.action(),
            "level": rule.level(),
            "scope": rule.scope(),
            "source": rule.source().file().map(|file| file.to_string_lossy()),
            "source_kind": rule.source().kind(),
            "reason": rule.reason(),
            "fault": lint,
        })
    };
    let mode = checker.permissions().mode_for(checker.session());
    json!({ "mode": mode, "rules": rules.iter().map(one).collect::<Vec<_>>(), "notices": checker.notices() })
}

fn write_listing(out: &mut impl Write, rules: &[Listed<'_>], checker: &Checker) -> io::Result<()> {
    let redactor = Redactor::new();
    let shown = |text: &str| printable(&redactor.text(text)).into_owned();
    for group in
        rules.chunk_by(|(a, _), (b, _)| a.level() == b.level() && a.source().file() == b.source().file())
    {
        for (first, _) in group.iter().take(1) {
            writeln!(
                out,
                "Level {}, {}, from {}",
                first.priority(),
                first.action(),
                shown(&first.source().to_string())
            )?;
        }
        for (rule, lint) in group {
            match rule.reason() {
                Some(reason) => writeln!(out, "  {:<27} {}", shown(rule.pattern()), shown(reason))?,
                None => writeln!(out, "  {}", shown(rule.pattern()))?,
            }
            if let Some(lint) = lint {
                let kind = match lint.kind {
                    LintKind::Dead => "dead",
                    LintKind::Shadowed => "shadowed",
                    _ => "dangerously broad",
                };
                writeln!(out, "    ! {kind}: {}", shown(&lint.message))?;
            }
        }
        writeln!(out)?;
    }
    writeln!(out, "Level 6: mode {}", checker.permissions().mode_for(checker.session()))?;
    checker.notices().iter().try_for_each(|notice| writeln!(out, "! {}", redactor.text(&notice.to_string())))
}
