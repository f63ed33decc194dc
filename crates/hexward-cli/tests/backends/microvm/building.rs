//! `hexward vm build`.

use hexward_testkit::Scratch;
use serde_json::json;

use super::{Microvm, image};
use crate::suite::{HEXWARD, Rig};

#[test]
fn what_is_missing_or_unfit_is_named_with_its_remedy() {
    let scratch = Scratch::new(HEXWARD);
    scratch.write("vmlinux", b"\x7fELF");
    scratch.write("text", "no kernel");
    scratch.sh("mkdir -p empty root/bin; touch root/bin/sh");
    for (options, words) in [
        ("--kernel absent", "cannot read absent"),
        ("--kernel text", "give a vmlinuz or vmlinux"),
        ("--kernel vmlinux --busybox /bin/bash", "install busybox-static"),
        ("--kernel vmlinux --root empty", "no /bin/sh"),
        ("--kernel vmlinux --root root", "give their folder with --modules"),
        ("--kernel vmlinux --root root --modules empty", "lacks the module virtio_mmio"),
    ] {
        let ran = scratch.run(&format!("vm build {options}").split(' ').collect::<Vec<_>>());
        assert!(ran.status == 125 && ran.stderr.contains(words), "{options}: {ran:#?}");
    }

    // A boot header that points at a packed kernel.
    scratch.sh("gzip -k vmlinux");
    let (packed, mut header) = (std::fs::read(scratch.path("vmlinux.gz")).unwrap(), [0; 1024]);
    header[0x202..0x206].copy_from_slice(b"HdrS");
    (header[0x1f1], header[0x24c]) = (1, packed.len() as u8);
    scratch.write("vmlinuz", [&header, packed.as_slice()].concat());
    let image = || scratch.run(&["doctor", "--backend", "firecracker"]).stdout;
    assert!(image().contains("is missing") && image().contains("hexward vm build"));
    scratch.run(&["vm", "build", "--kernel", "vmlinuz", "--root", "root", "--no-modules"]).ok();
    assert_eq!(scratch.read("{H}/.local/state/hexward/vm/vmlinux"), "\x7fELF");
    assert!(image().contains("with room for"));
    scratch.sh(r#"sed -i 's/"format":1/"format":0/' {H}/.local/state/hexward/vm/image.json"#);
    assert!(image().contains("another version"));
}

#[test]
#[ignore = "needs QEMU and a kernel; run scripts/test-services"]
fn git_works_in_a_root_folder_of_the_users() {
    let rig = Rig::<Microvm>::new();
    rig.sh("mkdir -p {H}/root/bin {H}/root/usr/bin; cd {H}/root; cp $(command -v busybox) bin/
        for name in sh cat; do ln -s busybox bin/$name; done; cp /usr/bin/git usr/bin/
        cp --parents -L $(ldd usr/bin/git | grep -o '/[^ ]*') .; cp --parents -r /usr/share/git-core/templates .");
    let (kernel, root) = (image::kernel(), rig.path("{H}/root"));
    rig.run(&["vm", "build", "--kernel", kernel.to_str().unwrap(), "--root", root.to_str().unwrap()]).ok();
    rig.configure(json!({"firecracker": {"image": "~/.local/state/hexward/vm"}}));
    // One secret is tracked and has changed since; the other is neither tracked nor ignored.
    rig.sh(
        "echo '/probe*' >.gitignore; git add -A .gitignore vault; git commit -qm key; echo newer >vault/key",
    );
    let ran = rig.script(
        &[],
        "set -e; git reset -q --hard; echo more >>README; git add -A; git commit -qm more; git remote add o ../o
        git worktree add -q linked; git init -q sub; git -C sub commit -q --allow-empty -m first; git status --short",
    );
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("?? linked/\n?? sub/\n", ""));
    let state = "git show --name-status --format=%s; git remote; git -C linked status --short; git -C sub log --format=%s";
    assert_eq!(rig.sh(&format!("{state}; cat vault/key; git fsck")), "more\n\nM\tREADME\no\nfirst\nnewer");
}
