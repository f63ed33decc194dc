//! A distribution's kernel in the form that Firecracker boots, and the modules that lead to vsock.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use hexward_env::Places;
use hexward_env::program::HostProgram;
use memchr::memmem;

use super::{number, read};
use crate::SandboxError;

const WANTED: &[&str] = &["virtio_mmio", "vmw_vsock_virtio_transport"];
const ELF: &[u8] = b"\x7fELF";
/// The kernel packs itself in LZ4's legacy format: this, and then blocks with their lengths.
const LZ4: &[u8] = b"\x02\x21\x4c\x18";
const LZ4_BLOCK: usize = 8 << 20;
const GZIP: &[u8] = b"\x1f\x8b";
const UNPACKERS: &[(&[u8], &str)] = &[(GZIP, "gzip"), (b"\xfd7zXZ", "xz"), (b"\x28\xb5\x2f\xfd", "zstd")];

/// The newest kernel in `/boot`.
pub(super) fn installed() -> Result<PathBuf, SandboxError> {
    let entries = fs::read_dir("/boot").into_iter().flatten().flatten();
    let kernels = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("vmlinuz-"));
    let newest = kernels.max_by_key(|entry| entry.metadata().and_then(|found| found.modified()).ok());
    newest.map(|entry| entry.path()).ok_or_else(|| {
        SandboxError::failed(
            "there is no kernel in /boot; give one with --kernel. Debian's package linux-image-cloud-amd64 has \
             one that suits, and `dpkg-deb -x` unpacks it without installing it",
        )
    })
}

pub(super) fn unpacked(path: &Path, places: &Places) -> Result<Vec<u8>, SandboxError> {
    let file = read(path)?;
    let kernel = match payload(&file) {
        // All but gzip have the unpacked size appended.
        Some(packed) if packed.starts_with(GZIP) => unpack(packed, path, places)?,
        Some(packed) => {
            unpack(packed.split_last_chunk::<4>().map_or(packed, |(stream, _)| stream), path, places)?
        }
        None => file,
    };
    kernel.starts_with(ELF).then_some(kernel).ok_or_else(|| {
        let path = path.display();
        SandboxError::failed(format_args!(
            "{path} is no kernel for x86-64; give a vmlinuz or vmlinux with --kernel"
        ))
    })
}

/// The packed kernel in a `vmlinuz`, by the header of the x86 boot protocol.
fn payload(file: &[u8]) -> Option<&[u8]> {
    file.get(0x202..0x206).filter(|magic| magic == b"HdrS")?;
    let start = (number::<1>(file, 0x1f1)? + 1) * 512 + number::<4>(file, 0x248)?;
    file.get(start..start + number::<4>(file, 0x24c)?)
}

/// Returns what is not packed as it is.
fn unpack(packed: &[u8], origin: &Path, places: &Places) -> Result<Vec<u8>, SandboxError> {
    let fault = |what: &str| SandboxError::failed(format_args!("cannot unpack {}: {what}", origin.display()));
    if let Some(blocks) = packed.strip_prefix(LZ4) {
        return unpack_lz4(blocks).ok_or_else(|| fault("it is damaged"));
    }
    let Some((_, program)) = UNPACKERS.iter().find(|(magic, _)| packed.starts_with(magic)) else {
        return Ok(packed.into());
    };
    let mut input = tempfile::tempfile().map_err(SandboxError::at("make a temporary file"))?;
    input
        .write_all(packed)
        .and_then(|()| input.rewind())
        .map_err(SandboxError::at("write a temporary file"))?;
    let ran = HostProgram::find(program, places)
        .and_then(|found| found.command().arg("-dc").stdin(input).output())
        .ok();
    let ran = ran.ok_or_else(|| fault(&format!("that takes the program {program}; install it")))?;
    ran.status.success().then_some(ran.stdout).ok_or_else(|| fault("it is damaged"))
}

fn unpack_lz4(mut blocks: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    while !blocks.is_empty() {
        let (block, rest) = blocks.get(4..)?.split_at_checked(number::<4>(blocks, 0)?)?;
        plain.extend(lz4_flex::block::decompress(block, LZ4_BLOCK).ok()?);
        blocks = rest;
    }
    Some(plain)
}

/// For `ROOT/boot/vmlinuz-VERSION`, that is `ROOT/lib/modules/VERSION`.
pub(super) fn modules_beside(kernel: &Path) -> Result<PathBuf, SandboxError> {
    let real = kernel.canonicalize().unwrap_or_else(|_| kernel.into());
    let version = real.file_name().and_then(|name| Some(name.to_str()?.split_once('-')?.1));
    let folders = ["lib/modules", "usr/lib/modules"].into_iter();
    let mut folders = folders.filter_map(|folder| Some(real.parent()?.parent()?.join(folder).join(version?)));
    folders.find(|folder| folder.is_dir()).ok_or_else(|| {
        SandboxError::failed(format_args!(
            "the modules of {} were not found; give their folder with --modules, or --no-modules if it has \
             virtio-mmio and vsock built in",
            kernel.display()
        ))
    })
}

/// The modules to load, each after those that it depends on.
pub(super) fn modules(folder: &Path, places: &Places) -> Result<Vec<(String, Vec<u8>)>, SandboxError> {
    let mut module_index =
        ModuleIndex { folder, places, files: BTreeMap::new(), done: Vec::new(), chosen: Vec::new() };
    let mut pending = vec![folder.to_owned()];
    while let Some(entries) = pending.pop().map(fs::read_dir) {
        for entry in entries.into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path());
            } else {
                module_index.files.extend(module_name(&entry.path()).map(|name| (name, entry.path())));
            }
        }
    }
    let built_in = fs::read_to_string(folder.join("modules.builtin")).unwrap_or_default();
    module_index.done.extend(built_in.lines().filter_map(|line| module_name(line.as_ref())));
    WANTED.iter().try_for_each(|name| module_index.choose(name))?;
    Ok(module_index.chosen)
}

struct ModuleIndex<'a> {
    folder: &'a Path,
    places: &'a Places,
    files: BTreeMap<String, PathBuf>,
    /// Built in, or chosen.
    done: Vec<String>,
    chosen: Vec<(String, Vec<u8>)>,
}

impl ModuleIndex<'_> {
    fn choose(&mut self, name: &str) -> Result<(), SandboxError> {
        if self.done.iter().any(|done| done == name) {
            return Ok(());
        }
        self.done.push(name.into());
        let file = self.files.get(name).ok_or_else(|| {
            SandboxError::failed(format_args!(
                "{} lacks the module {name}; install the kernel's further modules, or give another with --kernel",
                self.folder.display()
            ))
        })?;
        let module = unpack(&read(file)?, file, self.places)?;
        // An unpacked package has no `modules.dep`, but each module names its own needs.
        let needs = memmem::find(&module, b"\0depends=").and_then(|start| module.get(start + 9..));
        let needs = needs.and_then(|rest| rest.split(|byte| *byte == 0).next()).unwrap_or_default();
        for need in String::from_utf8_lossy(needs).split_terminator(',') {
            self.choose(&need.replace('-', "_"))?;
        }
        self.chosen.push((name.into(), module));
        Ok(())
    }
}

fn module_name(file: &Path) -> Option<String> {
    Some(file.file_name()?.to_str()?.split_once(".ko")?.0.replace('-', "_"))
}
