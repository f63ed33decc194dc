//! `hexward doctor`: what this machine can enforce, and how to mend what it cannot.

mod policy;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use hexward::hooks::Event;
use hexward::{Checker, Places};
use hexward_core::text::printable;
use hexward_env::program::HostProgram;
use hexward_hosts::{Finding, Host};
use hexward_sandbox::package_caches;
use hexward_undo::{Config, Store};
use serde::Serialize;

use super::options::PolicyArgs;
use crate::failure::Failure;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward doctor
  hexward doctor --backend docker

Each line is `ok`, `weak` (guarded in part), `off` (not guarded) or `BROKEN`. The status is 1 if one is broken.")]
pub struct Args {
    /// Examine this back end instead of the configured one
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// Print one JSON object for each finding
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ok,
    /// It works, with a weaker guarantee.
    Weak,
    /// It guards nothing, and that may be as the user wants it.
    Off,
    Broken,
}

#[derive(Serialize)]
struct Line {
    state: State,
    subject: String,
    message: String,
    advice: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode, Failure> {
    super::install::follow_upgrade();
    let places = Places::current()?;
    let sandbox = about_sandbox(&args);
    // With another back end named, the faults are not those of the one that hosts use.
    let calls_fail = args.backend.is_none() && sandbox.iter().any(|line| line.state == State::Broken);
    let hosts =
        Host::all().flat_map(|host| host.examine(&places)).map(|finding| about_host(finding, calls_fail));
    // It starts only when a command first connects, so nothing else would miss it until then.
    let missing_proxy = HostProgram::own("hexward-proxy", &places).err().map(|error| Line {
        state: State::Broken,
        subject: "proxy".into(),
        message: error.to_string(),
        advice: None,
    });
    let lines: Vec<Line> =
        sandbox.into_iter().chain(missing_proxy).chain(about_path(&places)).chain(hosts).collect();
    let width = lines.iter().map(|line| line.subject.len()).max().unwrap_or_default();
    let mut out = io::stdout().lock();
    for line in &lines {
        if args.json {
            writeln!(out, "{}", serde_json::to_string(line)?)?;
            continue;
        }
        let state = match line.state {
            State::Ok => "ok",
            State::Weak => "weak",
            State::Off => "off",
            State::Broken => "BROKEN",
        };
        writeln!(out, "{state:6}  {:width$}  {}", line.subject, printable(&line.message))?;
        if let Some(advice) = &line.advice {
            writeln!(out, "{:6}  {:width$}  {}", "", "", printable(advice))?;
        }
    }
    Ok(if lines.iter().any(|line| line.state == State::Broken) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn about_host(finding: Finding, calls_fail: bool) -> Line {
    let (state, advice) = match finding.healthy {
        false => (State::Broken, None),
        true if finding.is_unguarded() => (State::Off, None),
        true if finding.lacks_sandbox() => {
            (State::Weak, Some("A program that a command starts has all your rights."))
        }
        true if calls_fail => (State::Weak, Some("Its calls fail until the fault above is mended.")),
        true => (State::Ok, None),
    };
    let advice = finding.advice.or(advice.map(str::to_owned));
    Line { state, subject: finding.subject.into(), message: finding.message, advice }
}

fn about_sandbox(args: &Args) -> Vec<Line> {
    let about_settings = |state, message| Line { state, subject: "settings".into(), message, advice: None };
    let builder = args.backend.iter().fold(args.policy.builder(), |builder, name| builder.backend(name));
    let examined = builder.checker().and_then(|checker| Ok((checker.sandbox()?.examine(), checker)));
    let (checkups, checker) = match examined {
        Ok(examined) => examined,
        Err(error) => return vec![about_settings(State::Broken, error.to_string())],
    };
    // What the kernel offers inside a sandbox guards nothing while none can be made.
    let has_no_sandbox = checkups.iter().any(|checkup| checkup.is_fatal);
    let checkups = checkups.into_iter().map(|checkup| Line {
        state: match (checkup.is_fatal, &checkup.advice) {
            (true, _) => State::Broken,
            (false, Some(_)) => State::Weak,
            (false, None) if has_no_sandbox => State::Off,
            (false, None) => State::Ok,
        },
        subject: checkup.subject.into(),
        message: checkup.message,
        advice: checkup.advice,
    });
    let storage = about_storage(&checker).unwrap_or_else(|error| {
        vec![Line { state: State::Broken, subject: "undo".into(), message: error.to_string(), advice: None }]
    });
    let mut checkups: Vec<Line> = checkups.collect();
    let loosened = policy::loosened(&checker, &mut checkups)
        .unwrap_or_else(|error| vec![about_settings(State::Broken, error.to_string())]);
    checkups
        .into_iter()
        .chain(storage)
        .chain(unwritable("audit", &checker.places().audit_dir(), "every call is refused"))
        .chain(missing_runner(&checker))
        .chain(loosened)
        .chain(checker.notices().iter().map(|notice| about_settings(State::Weak, notice.to_string())))
        .collect()
}

/// The fault of WebAssembly hooks that nothing can run.
fn missing_runner(checker: &Checker) -> Option<Line> {
    let hooks = Event::ALL.iter().flat_map(|&event| checker.hooks().list_hooks(event));
    let has_veto = hooks.filter(|hook| hook.kind == "wasm").map(|hook| hook.veto).max()?;
    let error = HostProgram::own("hexward-wasm", checker.places()).err()?;
    let outcome = if has_veto { "has a veto, so its calls are refused" } else { "is skipped" };
    let message = format!("a WebAssembly hook {outcome}: {error}");
    Some(Line { state: State::Broken, subject: "hooks".into(), message, advice: None })
}

/// What undo's store and the private package caches take.
fn about_storage(checker: &Checker) -> Result<Vec<Line>, hexward::Error> {
    let (places, config) = (checker.places(), Config::from_settings(checker.settings())?);
    let store = Store::of(places, config);
    let (usage, caches) = (store.usage()?, package_caches::sizes(places));
    let megabytes = |bytes: u64| bytes.div_ceil(1 << 20);
    let limits =
        format!("of {} MB, kept for {} days", config.max_size >> 20, config.retention.as_secs() / 86_400);
    let calls = format!("{} {}", usage.calls, if usage.calls == 1 { "call" } else { "calls" });
    let copies = match usage.copies {
        0 => String::new(),
        bytes => format!(" and copies of folders in {} MB", megabytes(bytes)),
    };
    let projects = format!("{} {}", caches.len(), if caches.len() == 1 { "project's" } else { "projects'" });
    let fault = unwritable("undo", store.folder(), "no call can change a file").filter(|_| config.is_enabled);
    let undo = fault.unwrap_or_else(|| Line {
        state: if config.is_enabled { State::Ok } else { State::Off },
        subject: "undo".into(),
        message: format!(
            "{calls} in {} MB{copies}, {limits}, at {}",
            megabytes(usage.bytes),
            store.folder().display()
        ),
        advice: (!config.is_enabled)
            .then(|| "No call can be undone. Remove undo.enabled from the settings.".into()),
    });
    let message = format!(
        "{projects} package caches in {} MB, {limits}, at {}",
        megabytes(caches.iter().sum()),
        package_caches::folder(places).display()
    );
    let caches = Line { state: State::Ok, subject: "caches".into(), message, advice: None };
    Ok([undo].into_iter().chain(about_held(&store, places)).chain([caches]).collect())
}

fn about_held(store: &Store, places: &Places) -> Option<Line> {
    let (state, message, advice) = match super::review::count_waiting(&store.held(), places) {
        Ok(0) => return None,
        Ok(count) => (
            State::Ok,
            format!("{} to protected files waiting for review", super::review::counted(count)),
            "Until you run `hexward review`, commands see other files than you do.".into(),
        ),
        Err(error) => (
            State::Broken,
            format!("the held changes cannot be read, so no command runs: {error}"),
            format!("To discard them all, delete {}.", store.folder().join("held").display()),
        ),
    };
    Some(Line { state, subject: "held".into(), message, advice: Some(advice) })
}

/// The fault of a folder in which hexward cannot keep what it must. It may not have been made yet.
fn unwritable(subject: &str, folder: &Path, outcome: &str) -> Option<Line> {
    let nearest = folder.ancestors().find(|folder| folder.exists())?;
    let is_open = nearest.is_dir() && rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).is_ok();
    (!is_open).then(|| Line {
        state: State::Broken,
        subject: subject.into(),
        message: format!("{} cannot be written, so {outcome}", folder.display()),
        advice: Some(format!("Make {} a folder that you can write.", nearest.display())),
    })
}

/// The folders of `PATH` that are passed over although they lie outside this project.
fn about_path(places: &Places) -> Vec<Line> {
    let writable = places.writable_folders();
    let line = |listed: std::path::PathBuf| {
        let granted = writable.holder_of(&listed).filter(|folder| folder != places.worktree())?;
        let entry = Some(writable.entry_for(&granted)).filter(|entry| entry.exists())?;
        Some(Line {
            state: State::Weak,
            subject: "PATH".into(),
            message: format!(
                "hexward and its hooks take no program from {}, since commands could write {}",
                listed.display(),
                granted.display()
            ),
            advice: Some(format!(
                "If they no longer can, and you trust what is there, delete {}.",
                entry.display()
            )),
        })
    };
    let listed = std::env::split_paths(places.var("PATH").unwrap_or_default());
    listed.filter(|folder| folder.is_absolute()).filter_map(line).collect()
}
