//! `hexward audit forward`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use hexward_audit::Delivery;
use hexward_cli::summary::counted;
use hexward_core::text::printable;

use super::Site;
use crate::failure::{Failure, tell};

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward audit forward
  hexward audit forward --follow  # as a service")]
pub struct Args {
    /// Go on sending records as they are written, and wait out any outage
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON object for each destination
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, site: &Site) -> Result<ExitCode, Failure> {
    let (trail, _) = site.configured_trail()?;
    if !trail.has_destinations() {
        return Err(Failure::new(format!(
            "there is nowhere to forward to; add \"audit\": {{\"forward\": [{{\"type\": \"syslog\", \"url\": \"tls://HOST:6514\"}}]}} to {}",
            site.places.config_dir().join("settings.json").display()
        )));
    }
    let (mut pause, mut errors_before) = (SHORTEST_PAUSE, Vec::new());
    loop {
        let began = Instant::now();
        let deliveries = trail.forward();
        let errors: Vec<Option<String>> = deliveries.iter().map(|delivery| delivery.error.clone()).collect();
        let has_failed = errors.iter().any(Option::is_some);
        for delivery in &deliveries {
            if !args.follow
                || delivery.sent + delivery.refused > 0
                || (delivery.error.is_some() && errors != errors_before)
            {
                print(delivery, args.json)?;
            }
        }
        if !args.follow {
            return Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS });
        }
        errors_before = errors;
        pause = if has_failed { pause * 2 } else { began.elapsed() * 4 }.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        thread::sleep(pause);
    }
}

fn print(delivery: &Delivery, as_json: bool) -> io::Result<()> {
    if as_json {
        return writeln!(io::stdout(), "{}", serde_json::to_string(delivery)?);
    }
    if let Some(error) = &delivery.error {
        tell(format_args!(
            "{}: {}; nothing is lost, and the next try goes on from here",
            delivery.destination,
            printable(error)
        ));
    }
    if delivery.refused > 0 {
        tell(format_args!(
            "{} refused {} for good; the alert `not_forwarded` in the log says which, and why",
            delivery.destination,
            counted(delivery.refused, "record")
        ));
    }
    writeln!(io::stdout(), "{}: sent {}", delivery.destination, counted(delivery.sent, "record"))
}
