//! A guest image and the settings that boot it under QEMU. The service's tests use this too.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use hexward_testkit::{Scratch, tools_dir};
use serde_json::{Value, json};

pub fn kernel() -> PathBuf {
    tools_dir().join("microvm/vmlinuz")
}

pub fn vsock_device() -> PathBuf {
    tools_dir().join("vsock/bin/vhost-device-vsock")
}

/// Built again whenever hexward is, and shared by all tests.
pub fn image(scratch: &Scratch) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("microvm");
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let age = |file: &Path| fs::metadata(file).and_then(|found| found.modified()).ok();
    let programs = [env!("CARGO_BIN_EXE_hexward"), env!("CARGO_BIN_EXE_hexward-guest")];
    if programs.iter().any(|program| age(program.as_ref()) > age(&folder.join("image.json"))) {
        let paths = [kernel(), folder.clone()].map(|path| path.display().to_string());
        scratch.run(&["vm", "build", "--kernel", &paths[0], "--output", &paths[1]]).ok();
    }
    folder
}

/// What the user's settings hold under `sandbox`.
pub fn settings(scratch: &Scratch) -> Value {
    let qemu = json!({"accelerator": "tcg", "vsockDevice": vsock_device()});
    let machine = json!({"launcher": "qemu", "qemu": qemu, "image": image(scratch), "memoryMB": 448});
    json!({"firecracker": machine, "acceptWeaker": ["jailer"]})
}

/// The folder and id of each process of this name that works below `top`.
pub fn processes(top: &Path, name: &str) -> Vec<(PathBuf, i32)> {
    let about = |process: fs::DirEntry| {
        let folder = process.path().join("cwd").read_link().ok().filter(|folder| folder.starts_with(top))?;
        fs::read_to_string(process.path().join("comm")).ok().filter(|own| own.starts_with(name))?;
        Some((folder, process.file_name().to_str()?.parse().ok()?))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(about).collect()
}
