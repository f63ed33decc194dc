//! The Node package as a user gets it. The benchmark uses this too.

use hexward_testkit::manual::repository;
use hexward_testkit::{Scratch, tools_dir};

/// Packs a copy of it, and installs that in the scratch project.
pub fn install_package(scratch: &Scratch) {
    let (source, modules) = (repository().join("node"), tools_dir().join("typescript/node_modules"));
    scratch.sh(&format!(
        r#"set -e
        export npm_config_offline=true npm_config_update_notifier=false
        mkdir ../package
        tar -C '{}' --exclude=./node_modules --exclude=./dist -c . | tar -C ../package -x
        ln -s '{}' ../package/node_modules
        (cd ../package && npm pack)
        echo '{{"type": "module"}}' >package.json
        npm install --no-audit --no-fund ../package/hexward-*.tgz"#,
        source.display(),
        modules.display()
    ));
}
