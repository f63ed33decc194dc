//! `hexward man`: one page for all commands, made from their help.

use std::io::{self, Write};

use clap::Command;
use clap_mangen::Man;

const DESCRIPTION: &str = ".SH DESCRIPTION
hexward stands between an AI agent and the machine.
Every tool call is decided by one policy, runs in a sandbox built from that policy, and leaves a tamper-evident record.
It needs no settings, and reads the permission rules in Claude Code's.";

const CLOSING: &str = r".SH EXIT STATUS
\fBhexward run\fR exits with the command's own status, or 128 plus the number of its signal. These are hexward's:
.TP
124
The time limit was reached.
.TP
125
hexward failed, or was called wrongly.
.TP
126
The call was refused.
.TP
127
The program was not found.
.SH ENVIRONMENT
.TP
\fBXDG_CONFIG_HOME\fR, \fBXDG_STATE_HOME\fR, \fBXDG_DATA_HOME\fR, \fBXDG_CACHE_HOME\fR
Move the folders below.
.TP
\fBNO_COLOR\fR
Turns colour off.
.TP
\fBHEXWARD_SANDBOX\fR
Is 1 inside the sandbox.
.SH FILES
.TP
\fI/etc/hexward/settings.json\fR
The administrator's settings.
.TP
\fI\(ti/.config/hexward/settings.json\fR
Yours.
.TP
\fI.hexward/settings.json\fR, \fI.hexward/settings.local.json\fR
A project's. Claude Code's settings files are read too.
.TP
\fI\(ti/.local/state/hexward\fR
The audit log, its key, and the pins of \fBhexward trust\fR.
.TP
\fI\(ti/.local/share/hexward/bin\fR
The copy of the programs that agents call.
.TP
\fI\(ti/.cache/hexward\fR
The sandbox's package caches.
";

pub fn page(program: Command) -> io::Result<Vec<u8>> {
    let mut program = program.disable_help_subcommand(true);
    program.build();
    let (man, mut page) = (Man::new(program.clone()), Vec::new());
    writeln!(page, r#".TH HEXWARD 1 "" "hexward {}""#, env!("CARGO_PKG_VERSION"))?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    writeln!(page, "{DESCRIPTION}")?;
    write_remarks(&program, &mut page)?;
    write_commands_of(&program, &mut page)?;
    page.write_all(CLOSING.as_bytes())?;
    Ok(page)
}

fn write_commands_of(parent: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_bin_name().unwrap_or_default().to_uppercase();
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        writeln!(page, ".SH {name}\n{}.", escaped(&about))?;
        let usage = command.clone().render_usage().to_string();
        writeln!(page, ".PP\n.nf\n{}\n.fi", escaped(&usage))?;
        let mut options = Vec::new();
        Man::new(command.clone()).render_options_section(&mut options)?;
        for line in String::from_utf8_lossy(&options).lines().filter(|line| !line.starts_with(".SH")) {
            writeln!(page, "{line}")?;
        }
        write_remarks(command, page)?;
        write_commands_of(command, page)?;
    }
    Ok(())
}

/// What follows the options in the help. Examples keep their lines.
fn write_remarks(command: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    let remarks = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    for paragraph in remarks.split_terminator("\n\n") {
        match paragraph.starts_with("Examples") {
            true => writeln!(page, ".PP\n.nf\n{}\n.fi", escaped(paragraph))?,
            false => writeln!(page, ".PP\n{}", escaped(paragraph))?,
        }
    }
    Ok(())
}

/// Left alone, roff would typeset these characters as others, and a copied example would not run.
fn escaped(text: &str) -> String {
    let plain =
        [("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("`", r"\(ga"), ("~", r"\(ti"), ("\n.", "\n\\&.")];
    plain.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
}
