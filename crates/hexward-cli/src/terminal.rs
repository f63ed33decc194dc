//! Asking the person at the terminal, whatever the standard streams carry.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};

use hexward::{Answer, Decision};
use hexward_core::redact::Redactor;
use hexward_core::text::printable;
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};

pub struct Terminal(File);

impl Terminal {
    /// The controlling terminal, if a person is looking at it. An agent's commands often inherit one
    /// while their output is captured, and a question there would wait for ever.
    pub fn open() -> Option<Self> {
        if !io::stderr().is_terminal() && !io::stdin().is_terminal() {
            return None;
        }
        let file = File::options().read(true).write(true).open("/dev/tty").ok()?;
        (tcgetpgrp(&file).ok()? == rustix::process::getpgrp()).then_some(Self(file))
    }

    /// Anything but a yes is a no.
    pub fn approve(&mut self, decision: &Decision) -> Answer {
        let mut question = format!("hexward: {}\n", describe_ask(decision));
        let can_save = !decision.suggested_rules().is_empty();
        question += if can_save { "Allow? [o]nce, [a]lways, [N]o: " } else { "Allow? [o]nce, [N]o: " };
        match self.ask(&question).unwrap_or_default().as_str() {
            "o" | "once" | "y" | "yes" => Answer::Once,
            "a" | "always" if can_save => Answer::Always,
            _ => Answer::No,
        }
    }

    /// Anything but a yes is a no.
    pub fn confirm(&mut self, question: &str) -> io::Result<bool> {
        Ok(matches!(self.ask(&format!("{question} [y/N] "))?.as_str(), "y" | "yes"))
    }

    /// The answer, trimmed and in lower case. What was typed before the question is not an answer to it.
    pub fn ask(&mut self, question: &str) -> io::Result<String> {
        tcflush(&self.0, QueueSelector::IFlush)?;
        self.0.write_all(question.as_bytes())?;
        let mut answer = [0; 256];
        let length = self.0.read(&mut answer)?;
        Ok(String::from_utf8_lossy(answer.get(..length).unwrap_or_default()).trim().to_lowercase())
    }
}

/// The whole call, the reason and what a yes grants, safe to show in a terminal.
pub fn describe_ask(decision: &Decision) -> String {
    let (redactor, call) = (Redactor::new(), decision.call());
    let shown = |text: &str| printable(&redactor.text(text)).into_owned();
    let subject = match call.field("command").filter(|_| call.is_shell()) {
        Some(command) => shown(command),
        None => shown(&format!("{} {}", call.tool_name(), call.tool_input())),
    };
    let mut text = format!("run {subject}\n  {}", shown(decision.reason()));
    let needs = decision.needs().to_string();
    if !needs.is_empty() {
        text += &format!("\n  A yes grants this call: {}.", shown(&needs));
    }
    text
}
