//! Lines in `/etc/passwd` and `/etc/group` for a user whom only a directory service knows.
//!
//! That service is out of the sandbox's reach, and ssh, Java and others fail for a user without a name.

use std::ffi::OsStr;
use std::path::Path;

use hexward_core::sandbox::{Exposure, FsPolicy, Origin};
use hexward_env::Places;
use uzers::os::unix::UserExt;

pub(super) fn provide(policy: &mut FsPolicy, places: &Places, home: &Path) {
    let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    if uid == 0 {
        return;
    }
    add_if_missing(policy, "/etc/passwd", uid, || {
        let user = uzers::get_user_by_uid(uid);
        let name = field(user.as_ref().map(|user| user.name()).or_else(|| places.var("USER"))?)?;
        let shell = user.as_ref().and_then(|user| field(user.shell().as_os_str())).unwrap_or("/bin/sh");
        Some(format!("{name}:x:{uid}:{gid}:{name}:{}:{shell}", field(home.as_os_str())?))
    });
    add_if_missing(policy, "/etc/group", gid, || {
        let group = uzers::get_group_by_gid(gid);
        Some(format!(
            "{}:x:{gid}:",
            field(group.as_ref().map(|group| group.name()).or_else(|| places.var("USER"))?)?
        ))
    });
}

fn add_if_missing(policy: &mut FsPolicy, file: &str, id: u32, line: impl FnOnce() -> Option<String>) {
    let Ok(text) = std::fs::read_to_string(file) else { return };
    let id = id.to_string();
    if !text.lines().any(|line| line.split(':').nth(2) == Some(&id))
        && let Some(line) = line()
    {
        policy.grant(file, Exposure::Text(format!("{}\n{line}\n", text.trim_end()).into()), Origin::Session);
    }
}

fn field(text: &OsStr) -> Option<&str> {
    text.to_str().filter(|text| !text.contains([':', '\n']))
}
