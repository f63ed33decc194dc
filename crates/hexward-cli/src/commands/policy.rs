//! `hexward policy`: the ready policies, for those who have no checkout.

#[derive(clap::Args)]
#[command(after_help = "Examples:
  hexward policy minimal >~/.config/hexward/settings.json
  hexward policy professional >.hexward/settings.json && hexward trust
  hexward policy enterprise | sudo install -Dm644 /dev/stdin /etc/hexward/settings.json")]
pub struct Args {
    /// Whom it is for
    scale: Scale,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scale {
    /// One person, in their own settings
    Minimal,
    /// A team and its CI, in a project's settings
    Professional,
    /// An organisation, in a machine's managed settings
    Enterprise,
}

impl Args {
    pub fn text(&self) -> &'static str {
        match self.scale {
            Scale::Minimal => include_str!("../../policies/minimal.json"),
            Scale::Professional => include_str!("../../policies/professional.json"),
            Scale::Enterprise => include_str!("../../policies/enterprise.json"),
        }
    }
}
