//! The image that hexward makes itself when none is set. It holds only the links at the top, such as `/bin`,
//! which no mount can provide.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::client::Client;
use crate::SandboxError;
use crate::plan::mounts::{Content, Mount};

/// Each link's name and target.
pub(super) struct Empty(BTreeMap<PathBuf, PathBuf>);

impl Empty {
    pub fn of(root: &Path) -> Self {
        let entries = fs::read_dir(root).into_iter().flatten().flatten();
        Self(
            entries
                .filter_map(|entry| Some((entry.file_name().into(), fs::read_link(entry.path()).ok()?)))
                .collect(),
        )
    }

    pub fn from_mounts(mounts: &[Mount]) -> Self {
        let link = |mount: &Mount| match (mount.content, mount.path.parent()) {
            (Content::Link(target), Some(top)) if top == Path::new("/") => {
                Some((mount.path.file_name()?.into(), target.into()))
            }
            _ => None,
        };
        Self(mounts.iter().filter_map(link).collect())
    }

    /// Under `localhost`, so that no registry can ever be asked for it.
    pub fn name(&self) -> String {
        format!("localhost/hexward-empty:{:.12}", hexward_env::sha256(format!("{:?}", self.0)))
    }

    pub fn import(&self, client: &Client) -> Result<(), SandboxError> {
        let archive = self.archive().map_err(SandboxError::at("pack an empty image"))?;
        client.run(&["import", "-", &self.name()], &archive).map(drop).map_err(|said| client.explain(&said))
    }

    fn archive(&self) -> io::Result<Vec<u8>> {
        let header = |kind| {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(0o755);
            header.set_size(0);
            header.set_uid(0);
            header.set_gid(0);
            header
        };
        let mut archive = tar::Builder::new(Vec::new());
        archive.append_data(&mut header(tar::EntryType::Directory), "proc", io::empty())?;
        for (name, target) in &self.0 {
            archive.append_link(&mut header(tar::EntryType::Symlink), name, target)?;
        }
        archive.into_inner()
    }
}
