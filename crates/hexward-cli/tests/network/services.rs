//! With Node, npm, OpenSSH and gh.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::Stdio;

use hexward_testkit::tools_dir;
use serde_json::json;

use crate::credentials::bound_over_https;
use crate::fixture::{Running, Server, TOKEN, World, assert_refused};
use crate::grants::assert_pushed;
use crate::reads::{init, unasked};

#[test]
#[ignore = "needs node; run scripts/test-services"]
fn node_authenticates_though_its_fetch_ignores_the_proxy_variables() {
    let (world, _server, url) = bound_over_https();
    let printed = world.unredacted(&format!(
        r#"node -e 'const headers = {{Authorization: "Bearer " + process.env.API_TOKEN}};
        (async () => {{ for (const page of ["/", "/echo"]) console.log(await (await fetch("{url}" + page, {{headers}})).text()) }})()'"#
    ));
    assert!(
        printed.starts_with("authorized\n\n[\"Bearer [REDACTED]") && !printed.contains(TOKEN),
        "{printed}"
    );
    assert!(world.logged("network", "allowed").iter().any(|record| record["via"] == "direct"));
}

/// The user's registry, with the package `leaf`.
pub fn with_npm_package(world: &mut World) -> Server {
    let server = world.https();
    let site = format!("https://{}/files", server.at("127.0.0.1"));
    let version =
        json!({"name": "leaf", "version": "1.0.0", "dist": {"tarball": format!("{site}/leaf.tgz")}});
    world.write_json("../served/package/package.json", &version);
    let listing = json!({"name": "leaf", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}});
    world.write_json("../served/files/leaf", &listing);
    world.sh("cd ../served; tar czf files/leaf.tgz package");
    world.write("package.json", "{}");
    world.write(
        "{H}/.npmrc",
        format!("registry={site}/\nfetch-retries=0\naudit=false\nupdate-notifier=false\n"),
    );
    server
}

#[test]
#[ignore = "needs npm; run scripts/test-services"]
fn an_approved_npm_install_reaches_the_users_registry() {
    let mut world = World::new();
    let _server = with_npm_package(&mut world);
    world.inside("npm install leaf").ok();
    assert!(world.path("node_modules/leaf/package.json").exists());
}

/// sshd for one connection. In a user namespace with a password file of its own, it needs no account on the machine.
const SSHD: &str = r#"mount --bind "$1/passwd" /etc/passwd && exec unshare --map-user=1000 --map-group=1000 "$2" -i -f /dev/null \
    -h "$1/host-key" -o "AuthorizedKeysFile $1/key.pub" -o "StrictModes no""#;

/// An empty remote behind an alias for sshd, and the user's agent with its key. Returns the agent and sshd's port.
fn with_ssh_remote(world: &mut World) -> (Running, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let socket = world.root.join("agent");
    world.set_var("SSH_AUTH_SOCK", &socket);
    let (agent, _) = Running::start(world.command("ssh-agent").arg("-Da").arg(&socket));
    world.write(
        "../served/passwd",
        format!("root:x:0:0::/:/bin/sh\ngit:x:1000:1000::{}/served:/bin/sh\n", world.root.display()),
    );
    world.write("{H}/.ssh/config", format!("Host work\n HostName api.test\n Port {port}\n User git\n UserKnownHostsFile {}/.ssh/known_hosts\n", world.home.display()));
    world.sh(&format!(
        r#"git commit -qm one --allow-empty; git remote add origin work:a.git; cd ../served; git init -q --bare a.git
        ssh-keygen -qt ed25519 -N '' -f host-key; ssh-keygen -qt ed25519 -N '' -f key; ssh-add -q key; cp key.pub {{W}}
        echo "[api.test]:{port} $(cat host-key.pub)" >{{H}}/.ssh/known_hosts"#
    ));
    let mut sshd = world.command("unshare");
    sshd.args(["-rm", "sh", "-c", SSHD, "sh"])
        .arg(world.root.join("served"))
        .arg(tools_dir().join("openssh/bin/sshd"));
    std::thread::spawn(move || {
        for client in listener.incoming() {
            let client = OwnedFd::from(client.unwrap());
            let _ = sshd.stdin(client.try_clone().unwrap()).stdout(client).status();
            // It would keep the connection open.
            sshd.stdin(Stdio::null()).stdout(Stdio::null());
        }
    });
    (agent, port)
}

#[test]
#[ignore = "needs OpenSSH; run scripts/test-services"]
fn a_fetch_over_ssh_needs_no_prompt_and_cannot_push() {
    let mut world = World::new();
    let (_agent, port) = with_ssh_remote(&mut world);
    // The user's own ssh connects, and knows nothing of `sandbox.network.hosts`.
    world.sh("sed -i s/api.test/127.0.0.1/ {H}/.ssh/*; git push -q ../served/a.git main; git clone -q --bare . ../served/b.git");
    world.sh("git clone -q -b main ../served/a.git ../c; cd ../c; seq 99999 >n; git add n; git commit -qm two; git push -q");
    init(&world);
    let script = "git fetch -q && git log -1 --format=%s origin/main && git ls-remote origin main | wc -l; echo ${SSH_AUTH_SOCK-none}";
    assert_eq!(unasked(&world, script).ok(), "two\n1\nnone\n");

    // Git's own configuration is the one way to change what such a call asks for.
    for command in ["git-receive-pack", "git-upload-pack b.git; true"] {
        world.sh(&format!("git config remote.origin.uploadpack '{command}'"));
        assert_refused(&unasked(&world, "git fetch"), "SSH login was not sent");
    }
    world.sh("git config --unset remote.origin.uploadpack");
    world.write("task.sh", format!("git push ssh://git@127.0.0.1:{port}/a.git main:new"));
    assert_refused(&unasked(&world, "bash task.sh"), "cannot be checked");
    world.sh("ssh-add -qD");
    assert_refused(&unasked(&world, "git fetch"), "Permission denied");
}

#[test]
#[ignore = "needs OpenSSH; run scripts/test-services"]
fn an_approved_push_logs_in_through_the_ssh_agent_which_it_cannot_change() {
    let mut world = World::new();
    let (_agent, port) = with_ssh_remote(&mut world);
    world.list(&[format!("127.0.0.1:{port}")]);

    let sign = "ssh-keygen -Y sign -n git -f key.pub <key.pub >/dev/null";
    world.sh(sign);
    world.write("misuse.sh", format!("ssh-add -l | wc -l; ssh-add -D || echo kept; {sign} || echo unsigned"));
    assert_eq!(world.inside("git push -qu origin main && bash misuse.sh").ok(), "1\nkept\nunsigned\n");
    assert_pushed(&world);
    assert_eq!(world.logged("credential", "used").len(), 1);
    assert_eq!(world.sh("ssh-add -l | grep -c ED25519; find {H} -type s"), "1");
    assert_eq!(world.inside("echo ${SSH_AUTH_SOCK-none}").ok(), "none\n");
}

#[test]
#[ignore = "needs gh; run scripts/test-services"]
fn an_approved_gh_call_uses_the_users_token() {
    let mut world = World::new();
    let server = world.https();
    world.set_var("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", tools_dir().join("gh/bin").display()));
    world.set_var("GH_ENTERPRISE_TOKEN", TOKEN);
    world.list(&[server.at("127.0.0.1")]);
    world.sh(&format!("git remote add origin https://{}/me/a.git", server.at("api.test")));
    let ran = world.inside("gh api user; env | cut -c-23 | grep ^GH_TOKEN | tr = ' '");
    assert_eq!(ran.stdout, "authorized\nGH_TOKEN hexwardstandin\n", "{ran:#?}");
}
