//! Which mounts are left to `hexward-init`: those that only hide or guard a part of what bwrap has shown.
//!
//! bwrap reads the whole mount table again for each mount, and follows a link that stands in its place.

use crate::plan::mounts::{Backing, Content, Mount};

/// Parts a list into bwrap's mounts and the covers. What has one of bwrap's below it must come first, and is bwrap's.
pub(super) fn part<'a>(mounts: &[Mount<'a>]) -> (Vec<Mount<'a>>, Vec<Mount<'a>>) {
    let (mut bwraps, mut covers): (Vec<Mount>, Vec<Mount>) = Default::default();
    for mount in mounts.iter().rev() {
        let is_cover = mount.backing == Backing::Host
            && matches!(
                mount.content,
                Content::Again { .. } | Content::Hidden { .. } | Content::Text { .. } | Content::StandIn(_)
            )
            && bwraps.last().is_none_or(|next| !next.path.starts_with(mount.path));
        if is_cover { &mut covers } else { &mut bwraps }.push(*mount);
    }
    bwraps.reverse();
    covers.reverse();
    (bwraps, covers)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use hexward_core::sandbox::Origin;

    use super::*;

    #[test]
    fn a_guard_with_a_grant_below_it_is_left_to_bwrap() {
        let mount = |(path, content, backing): (&'static str, _, _)| Mount {
            path: Path::new(path),
            content,
            backing,
            base: Path::new("/"),
            origin: &Origin::AllowedFolder,
        };
        let mounts = [
            ("/w", Content::Host { writable: true }, Backing::Own),
            ("/w/a", Content::Again { writable: false }, Backing::Host),
            ("/w/a/.env", Content::Hidden { is_folder: false }, Backing::Host),
            ("/w/a/out", Content::Host { writable: true }, Backing::Host),
            ("/w/b", Content::Again { writable: true }, Backing::Host),
            ("/w/b/hooks", Content::Again { writable: false }, Backing::Host),
            ("/x", Content::Text { content: b"", executable: false }, Backing::Own),
        ];
        let (bwraps, covers) = part(&mounts.map(mount));
        let paths = |mounts: Vec<Mount<'static>>| {
            Vec::from_iter(mounts.iter().map(|mount| mount.path.to_str().unwrap()))
        };
        assert_eq!(paths(bwraps), ["/w", "/w/a", "/w/a/out", "/x"]);
        assert_eq!(paths(covers), ["/w/a/.env", "/w/b", "/w/b/hooks"]);
    }
}
