//! `hexward vm`: the guest image of the `firecracker` back end.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crate::failure::Failure;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  hexward vm build")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Build the image that the microVM boots
    #[command(after_help = "Examples:
  hexward vm build  # the newest kernel in /boot, and busybox
  hexward vm build --kernel unpacked/boot/vmlinuz-6.1.0-cloud-amd64 --root debian-root")]
    Build(Build),
}

#[derive(clap::Args)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux builds an image"))]
struct Build {
    /// A vmlinuz or vmlinux [default: the newest in /boot]
    #[arg(long, value_name = "FILE")]
    kernel: Option<PathBuf>,
    /// The kernel's modules [default: ../lib/modules/VERSION, from the kernel's folder]
    #[arg(long, value_name = "DIR")]
    modules: Option<PathBuf>,
    /// The kernel has virtio-mmio and vsock built in
    #[arg(long, conflicts_with = "modules")]
    no_modules: bool,
    /// A folder to be the guest's root, in place of busybox
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// A statically linked busybox [default: the one on PATH]
    #[arg(long, value_name = "FILE", conflicts_with = "root")]
    busybox: Option<PathBuf>,
    /// Put it here, for sandbox.firecracker.image [default: `vm` in hexward's state]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn run(Args { verb: Verb::Build(wanted) }: Args) -> Result<ExitCode, Failure> {
    writeln!(io::stdout(), "Built the image in {}", build(wanted)?.display())?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(target_os = "linux")]
fn build(Build { kernel, modules, no_modules, root, busybox, output }: Build) -> Result<PathBuf, Failure> {
    let recipe =
        hexward_sandbox::ImageRecipe { kernel, modules, needs_no_modules: no_modules, root, busybox, output };
    let agent = std::env::current_exe()?.with_file_name("hexward-guest");
    Ok(recipe.build(&agent, &hexward::Places::current()?)?)
}

#[cfg(not(target_os = "linux"))]
fn build(_: Build) -> Result<PathBuf, Failure> {
    Err(Failure::new("the microVM needs Linux; build its image there"))
}
