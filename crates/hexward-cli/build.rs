//! Links `hexward-guest` statically, because it runs in images whose C library is not the host's.
//!
//! The usual switch, `crt-static`, cannot be set for one program, and `cargo install` ignores a repository's own
//! configuration. So the linker is given a folder in which each shared library's name leads to its archive.

use std::path::PathBuf;
use std::{env, fs, io};

/// The libraries that Rust's standard library asks for, and their archives.
const ARCHIVES: &[(&str, &str)] = &[
    ("c", "-l:libc.a -l:libgcc_eh.a -l:libgcc.a"),
    ("dl", "-l:libdl.a"),
    ("gcc_s", "-l:libgcc_eh.a -l:libgcc.a"),
    ("m", "-l:libm.a"),
    ("pthread", "-l:libpthread.a"),
    ("rt", "-l:librt.a"),
    ("util", "-l:libutil.a"),
];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    if variable("CARGO_CFG_TARGET_OS") != "linux"
        || variable("CARGO_CFG_TARGET_ENV") != "gnu"
        || variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static")
    {
        return Ok(());
    }
    if !has_static_libc(&variable("RUSTC_LINKER")) {
        println!(
            "cargo::warning=there is no libc.a, so hexward-guest will not run in containers or microVMs"
        );
        return Ok(());
    }
    let folder = PathBuf::from(variable("OUT_DIR"));
    for (library, archives) in ARCHIVES {
        fs::write(folder.join(format!("lib{library}.so")), format!("GROUP({archives})\n"))?;
    }
    println!("cargo::rustc-link-arg-bin=hexward-guest=-L{}", folder.display());
    println!("cargo::rustc-link-arg-bin=hexward-guest=-static-pie");
    Ok(())
}

/// Fedora and its relatives ship it in a package of its own.
#[expect(clippy::disallowed_methods, reason = "a build script is no part of the product")]
fn has_static_libc(linker: &str) -> bool {
    let mut compiler = std::process::Command::new(if linker.is_empty() { "cc" } else { linker });
    compiler.arg("-print-file-name=libc.a").output().is_ok_and(|found| found.stdout.starts_with(b"/"))
}
