//! Links the programs statically where the C library allows that.
//!
//! Loading shared libraries costs more than deciding a call, and the guest agent must run in any image. The
//! usual switch, `crt-static`, cannot be set by a package, and `cargo install` ignores a repository's own
//! configuration. So the linker is given a folder in which each shared library's name leads to its archive.

use std::path::{Path, PathBuf};
use std::process::Command;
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

/// The standard library does without these unless they are linked in, and then forks to start a program.
const WEAKLY_USED: &[&str] = &["gnu_get_libc_version", "posix_spawn_file_actions_addchdir_np"];

/// Crates whose large tables no call needs.
const SELDOM_READ: &[&str] =
    &["encoding_rs", "hexward_serve", "hyper", "icu_", "rustls", "stringprep", "tokio", "toml", "unicode_"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=HEXWARD_LINK_DYNAMICALLY");
    let variable = |name| env::var(name).unwrap_or_default();
    if variable("CARGO_CFG_TARGET_OS") != "linux"
        || variable("CARGO_CFG_TARGET_ENV") != "gnu"
        || variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static")
        || variable("HOST") != variable("TARGET")
        || !variable("HEXWARD_LINK_DYNAMICALLY").is_empty()
    {
        return Ok(());
    }
    let folder = PathBuf::from(variable("OUT_DIR"));
    for (library, archives) in ARCHIVES {
        fs::write(folder.join(format!("lib{library}.so")), format!("GROUP({archives})\n"))?;
    }
    // A fixed address spares each start the rewriting of some eighty pages of pointers.
    let mut arguments = vec![format!("-L{}", folder.display()), "-static".to_owned(), "-no-pie".to_owned()];
    arguments.extend(WEAKLY_USED.iter().map(|symbol| format!("-Wl,-u,{symbol}")));
    if makes_working_program(&folder, &arguments) {
        arguments.iter().for_each(|word| println!("cargo::rustc-link-arg-bins={word}"));
    } else {
        println!(
            "cargo::warning=glibc's static libraries (glibc-static) are missing, so hexward will start more \
             slowly, and its guest agent will not run in other images"
        );
        return Ok(());
    }
    if variable("PROFILE") != "release" {
        return Ok(());
    }
    // The kernel caches a file that was written through a mapping in large pieces. Only lld has the option.
    for tuning in [format!("-T{}", write_layout(&folder)?.display()), "-Wl,--mmap-output-file".to_owned()] {
        if makes_working_program(&folder, &[arguments.as_slice(), std::slice::from_ref(&tuning)].concat()) {
            println!("cargo::rustc-link-arg-bin=hexward={tuning}");
        }
    }
    Ok(())
}

/// A linker script that puts what a call uses side by side, so that a start maps half as many pages, and away from
/// what runs before `main`, so that the kernel can cache it in large pieces. A name that no longer exists does no harm.
fn write_layout(folder: &Path) -> io::Result<PathBuf> {
    let (mut functions, mut members) = (String::new(), String::new());
    for group in include_str!("function-order.txt").split("\n\n") {
        let names = group.lines().filter(|line| !line.starts_with('#'));
        let (of_libc, of_rust): (Vec<_>, Vec<_>) = names.partition(|name| name.ends_with(".o"));
        members.extend(of_libc.iter().map(|name| format!("*libc.a:{name}(.text .text.*)\n")));
        // Within one pattern the compiler's order holds, in which a crate's copies of a generic stay together.
        let sections: String =
            of_rust.iter().map(|name| format!(".text.{name}* .text.unlikely.{name}*\n")).collect();
        functions.extend((!sections.is_empty()).then(|| format!("*({sections})\n")));
    }
    let tables: String = SELDOM_READ.iter().map(|name| format!("*(.rodata.*{name}*)\n")).collect();
    let text = include_str!("layout.ld").replace("/* members */", &members);
    let script = folder.join("layout.ld");
    fs::write(&script, text.replace("/* functions */", &functions).replace("/* tables */", &tables))?;
    Ok(script)
}

fn makes_working_program(folder: &Path, arguments: &[String]) -> bool {
    let (source, program) = (folder.join("probe.rs"), folder.join("probe"));
    let text = "fn main() { assert!(std::panic::catch_unwind(|| panic!()).is_err()) }";
    let succeeds = |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    rustc
        .arg(&source)
        .arg("-o")
        .arg(&program)
        .args(arguments.iter().map(|word| format!("-Clink-arg={word}")));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default().split_terminator('\x1f'));
    fs::write(&source, text).is_ok() && succeeds(&mut rustc) && succeeds(&mut Command::new(program))
}
