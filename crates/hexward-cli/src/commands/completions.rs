//! `hexward completions`.

use clap::{Arg, Command};
use clap_complete::Shell;

const MODES: [&str; 5] = ["default", "accept_edits", "plan", "bypass_permissions", "accept_all"];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward completions bash >~/.local/share/bash-completion/completions/hexward
  hexward completions zsh >~/.zfunc/_hexward  # a folder in $fpath
  hexward completions fish >~/.config/fish/completions/hexward.fish")]
pub struct Args {
    /// The shell that will read them
    shell: Shell,
}

impl Args {
    pub fn script(&self, program: &Command) -> Vec<u8> {
        // The generator panics if it cannot write, so it is kept away from the pipe.
        let mut script = Vec::new();
        let mut offered = offered(program).version(env!("CARGO_PKG_VERSION"));
        clap_complete::generate(self.shell, &mut offered, program.get_name(), &mut script);
        script
    }
}

/// The command as a person types it. The generator would offer hidden commands too, and no mode's name.
fn offered(command: &Command) -> Command {
    let with_choices =
        |arg: &Arg| if arg.get_id() == "mode" { arg.clone().value_parser(MODES) } else { arg.clone() };
    Command::new(&*command.get_name().to_owned().leak())
        .about(command.get_about().cloned().unwrap_or_default())
        .args(command.get_arguments().map(with_choices))
        .groups(command.get_groups().cloned())
        .subcommands(command.get_subcommands().filter(|inner| !inner.is_hide_set()).map(offered))
}
