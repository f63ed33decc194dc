//! The subcommands.

mod allow;
mod approve;
mod audit;
mod changes;
mod check;
mod completions;
mod doctor;
#[cfg(test)]
mod examples;
mod expose;
mod guard;
mod hook;
mod hooks;
mod init;
mod install;
mod man;
mod mcp;
mod options;
mod policy;
mod review;
mod rules;
mod run;
mod service;
mod suggest;
mod trust;
mod undo;
mod vm;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use hexward_cli::service_args::{serve, tenant};

use crate::failure::{FAILED, Failure};

/// Decides, sandboxes and records the tool calls of AI agents.
#[derive(Parser)]
#[command(name = "hexward", version)]
#[command(after_help = "Examples:
  hexward install                 # guard every agent that you have
  hexward run -- cargo test       # decide a command, run it in the sandbox, record it
  hexward check -- 'git push -f'  # explain a decision
  hexward undo                    # take back what the last call did to files
  hexward audit show --since 1h   # what was done, and who allowed it

`hexward help COMMAND` has each command's options and examples.")]
enum Command {
    /// Decide a command, run it in the sandbox, and record it
    Run(run::Args),
    /// Explain how a command would be decided, without running it
    Check(check::Args),
    /// List what calls have done to files, or show it as a diff
    Changes(changes::Args),
    /// Take back what a call or a session did to files
    Undo(undo::Args),
    /// Apply or discard the held changes to protected files
    Review(review::Args),
    /// List the rules in force, and point out faulty ones
    Rules(rules::Args),
    /// Propose rules for the prompts that you keep approving
    Suggest(suggest::Args),
    /// List the hooks in force
    Hooks(hooks::Args),
    /// Pin the settings files and hook programs as they are now
    Trust(trust::Args),
    /// Let sandboxed commands reach a host
    Allow(allow::Args),
    /// Open the port of a server in the sandbox, for your browser
    Expose(expose::Args),
    /// Answer an ask that an agent could not put to you
    Approve(approve::Args),
    /// Write a starter policy for this project
    Init(init::Args),
    /// Print a ready policy: minimal, professional or enterprise
    Policy(policy::Args),
    /// Guard Claude Code, Codex, Gemini CLI, Copilot CLI or OpenCode
    Install(install::Args),
    /// Take out what `install` put in
    #[command(after_help = "Examples:
  hexward uninstall claude
  sudo hexward uninstall codex --managed")]
    Uninstall(install::UninstallArgs),
    /// Guard an MCP server
    Mcp(mcp::Args),
    /// Read, verify and export the audit log
    Audit(audit::Args),
    /// Decide and run calls for tenants, over HTTP
    Serve(serve::Args),
    /// Manage the tenants and tokens of the service
    Tenant(tenant::Args),
    /// Build the image of the `firecracker` back end
    Vm(vm::Args),
    /// Say what this machine can enforce, and how to mend what it cannot
    Doctor(doctor::Args),
    /// Answer one hook call of a host; `install` sets this up
    #[command(after_help = "Examples:
  hexward hook claude <payload.json")]
    Hook(hook::Args),
    /// Guard the calls of the program that starts it; the Python and Node packages do
    Guard(guard::Args),
    /// Print the JSON Schema of a settings file, for editors
    #[command(after_help = "Examples:
  hexward schema >settings.schema.json")]
    Schema,
    /// Print a shell's completions
    Completions(completions::Args),
    /// Print the manual page
    #[command(after_help = "Examples:
  hexward man | man -l -
  hexward man >~/.local/share/man/man1/hexward.1")]
    Man,
}

pub fn run() -> Result<ExitCode, Failure> {
    if let Some(status) = hook::intercept(&Vec::from_iter(std::env::args_os())) {
        return status;
    }
    if let Some(args) = run::Args::among(&Vec::from_iter(std::env::args_os())) {
        return run::run(args);
    }
    let command = match Command::try_parse() {
        Ok(command) => command,
        Err(usage) => {
            usage.print()?;
            return Ok(if usage.use_stderr() { ExitCode::from(FAILED) } else { ExitCode::SUCCESS });
        }
    };
    let status = match command {
        Command::Run(args) => run::run(args),
        Command::Check(args) => check::run(args),
        Command::Changes(args) => changes::run(args),
        Command::Undo(args) => undo::run(args),
        Command::Review(args) => review::run(args),
        Command::Rules(args) => rules::run(args),
        Command::Suggest(args) => suggest::run(args),
        Command::Hooks(args) => hooks::run(args),
        Command::Trust(args) => trust::run(args),
        Command::Allow(args) => allow::run(args),
        Command::Expose(args) => expose::run(args),
        Command::Approve(args) => approve::run(args),
        Command::Init(args) => init::run(args),
        Command::Policy(args) => print(args.text()),
        Command::Install(args) => install::run(args),
        Command::Uninstall(args) => install::uninstall(args),
        // A thread of the gateway may hold standard output for ever.
        Command::Mcp(args) => return mcp::run(args),
        Command::Audit(args) => audit::run(args),
        Command::Serve(_) | Command::Tenant(_) => service::exec(),
        Command::Vm(args) => vm::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Hook(args) => hook::run(args),
        Command::Guard(args) => guard::run(&args),
        Command::Schema => print(format!("{:#}\n", hexward::schema())),
        Command::Completions(args) => print(args.script(&Command::command())),
        Command::Man => print(man::page(Command::command())?),
    }?;
    // At exit, a failure to write the last unfinished line would go unnoticed.
    io::stdout().flush()?;
    Ok(status)
}

fn print(text: impl AsRef<[u8]>) -> Result<ExitCode, Failure> {
    io::stdout().write_all(text.as_ref())?;
    Ok(ExitCode::SUCCESS)
}
