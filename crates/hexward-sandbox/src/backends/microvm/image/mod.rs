//! The guest image: a folder with a kernel, an initial file system and a manifest.

mod archive;
mod kernel;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hexward_env::Places;
use hexward_env::program::HostProgram;
use hexward_protocol::vm::{FORMAT, MODULES};
use serde::{Deserialize, Serialize};

use self::archive::Archive;
use crate::SandboxError;

pub(super) const KERNEL: &str = "vmlinux";
pub(super) const FILES: &str = "initrd";
const MANIFEST: &str = "image.json";
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    /// The agent in the image speaks only to the hexward that it came with.
    hexward: String,
}

/// An image that this hexward can boot.
#[derive(Debug)]
pub(super) struct Image {
    pub(super) folder: PathBuf,
    /// The size of its files, which the guest holds in memory.
    pub(super) length: u64,
}

impl Image {
    pub(super) fn open(folder: PathBuf) -> Result<Self, SandboxError> {
        let fault = |what: &str| {
            let folder = folder.display();
            SandboxError::failed(format_args!(
                "the microVM's image in {folder} {what}; run `hexward vm build`"
            ))
        };
        let manifest = fs::read(folder.join(MANIFEST)).map_err(|_| fault("is missing"))?;
        let manifest = serde_json::from_slice::<Manifest>(&manifest).ok();
        if !manifest.is_some_and(|manifest| manifest.format == FORMAT && manifest.hexward == VERSION) {
            return Err(fault("was built by another version of hexward"));
        }
        fs::metadata(folder.join(KERNEL)).map_err(|_| fault("has no kernel"))?;
        let length = fs::metadata(folder.join(FILES)).map_err(|_| fault("has no files"))?.len();
        Ok(Self { folder, length })
    }
}

/// Where the image is unless a setting says otherwise. All tenants of a service boot the operator's.
pub(super) fn default_folder(places: &Places) -> PathBuf {
    places.owner().state_dir().join("vm")
}

/// What a microVM's image is built from. Each part that is not given is looked for on this machine.
#[derive(Debug, Default)]
pub struct ImageRecipe {
    /// A `vmlinuz` or `vmlinux` for x86-64.
    pub kernel: Option<PathBuf>,
    /// That kernel's `lib/modules/VERSION`.
    pub modules: Option<PathBuf>,
    /// The kernel has virtio-mmio and vsock built in.
    pub needs_no_modules: bool,
    /// A folder that becomes the guest's root, in place of busybox.
    pub root: Option<PathBuf>,
    /// A statically linked busybox.
    pub busybox: Option<PathBuf>,
    /// Where the image goes.
    pub output: Option<PathBuf>,
}

impl ImageRecipe {
    /// Builds the image with `agent` as its first process, and returns its folder.
    pub fn build(&self, agent: &Path, places: &Places) -> Result<PathBuf, SandboxError> {
        if !cfg!(target_arch = "x86_64") {
            return Err(SandboxError::failed("the microVM runs only on x86-64; choose another back end"));
        }
        let source = self.kernel.clone().map_or_else(kernel::installed, Ok)?;
        let kernel = kernel::unpacked(&source, places)?;
        let mut archive = Archive::default();
        match &self.root {
            Some(root) => archive.add_root(root)?,
            None => archive.add_busybox(&self.find_busybox(places)?)?,
        }
        archive.complete(agent)?;
        if !self.needs_no_modules {
            let folder = self.modules.clone().map_or_else(|| kernel::modules_beside(&source), Ok)?;
            for (position, (name, module)) in kernel::modules(&folder, places)?.into_iter().enumerate() {
                archive.add_file(&format!("{MODULES}/{position:02}-{name}.ko"), 0o600, module);
            }
        }
        let folder = self.output.clone().unwrap_or_else(|| default_folder(places));
        let put = |name: &str, write: &dyn Fn(&fs::File) -> std::io::Result<()>| {
            let draft = tempfile::NamedTempFile::new_in(&folder)?;
            write(draft.as_file())?;
            // The jailed Firecracker is another user.
            draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
            draft.persist(folder.join(name)).map(drop).map_err(|failure| failure.error)
        };
        let manifest = Manifest { format: FORMAT, hexward: VERSION.into() };
        hexward_env::files::make_private_folder(&folder)
            .and_then(|()| put(FILES, &|file| archive.write(file)))
            .and_then(|()| put(KERNEL, &|mut file| std::io::Write::write_all(&mut file, &kernel)))
            .and_then(|()| put(MANIFEST, &|file| Ok(serde_json::to_writer(file, &manifest)?)))
            .map_err(SandboxError::at(&format!("write the image to {}", folder.display())))?;
        Ok(folder)
    }

    fn find_busybox(&self, places: &Places) -> Result<HostProgram, SandboxError> {
        let named = self.busybox.as_ref().map_or("busybox".into(), |path| places.cwd().join(path));
        HostProgram::named_by_person(named, places.cwd(), places).map_err(|_| {
            SandboxError::failed(
                "there is no busybox on PATH; install busybox-static, or give --busybox or --root",
            )
        })
    }
}

fn read(path: &Path) -> Result<Vec<u8>, SandboxError> {
    fs::read(path).map_err(SandboxError::at(&format!("read {}", path.display())))
}

/// The little-endian number of `N` bytes at an offset.
fn number<const N: usize>(bytes: &[u8], offset: usize) -> Option<usize> {
    let digits = bytes.get(offset..)?.first_chunk::<N>()?;
    Some(digits.iter().rev().fold(0, |sum, digit| sum << 8 | usize::from(*digit)))
}
