//! The network and credentials as an embedding program, an administrator and another back end meet them.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use hexward::sandbox::{NetworkPolicy, RunOptions, Stream};
use hexward::{Answer, Guard, Places, ToolCall};
use hexward_protocol::proxy::{ListenerKind, Order, Report, Terms};
use hexward_protocol::unix;
use hexward_protocol::unix::Inbox;
use serde_json::json;

use crate::credentials::{CURL, bind, bound_over_https};
use crate::fixture::{HEXWARD, Running, TOKEN, World};

/// A guard whose every question a person answers with yes.
fn guard(world: &mut World) -> Guard {
    world.set_var(
        "PATH",
        format!("{}:/usr/local/bin:/usr/bin:/bin", Path::new(HEXWARD).parent().unwrap().display()),
    );
    let places = Places::new(&world.work, &world.env).unwrap().with_system_root(&world.root);
    Guard::builder().places(places).asker(|_| Answer::Once).open().unwrap()
}

/// Both streams.
fn run(guard: &Guard, script: &str, options: RunOptions) -> String {
    let options = options.stdin(Stream::Null).stdout(Stream::Piped).stderr(Stream::Piped);
    let permit = guard.authorize(&ToolCall::bash(script), guard.session()).unwrap();
    let output =
        guard.sandbox().unwrap().wrap_execution(permit, options).unwrap().wait_with_output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn a_network_policy_adds_hosts_or_denies_them_all() {
    let mut world = World::new();
    let (listed, other) = (world.http(), world.http());
    world.list(&[listed.at("127.0.0.1")]);
    let guard = guard(&mut world);
    let reaches = |at: String, options| {
        world.write("job", format!("curl -fsS http://{at}/"));
        run(&guard, "bash job", options) == "anonymous\n"
    };
    let under = |policy| RunOptions::new().network_policy(policy);
    assert!(reaches(listed.at("127.0.0.1"), RunOptions::new()));
    assert!(!reaches(listed.at("127.0.0.1"), under(NetworkPolicy::deny_all())));
    assert!(!reaches(other.at("127.0.0.1"), RunOptions::new()));
    assert!(reaches(
        other.at("127.0.0.1"),
        under(NetworkPolicy::allow_list([other.at("127.0.0.1")]).unwrap())
    ));
}

#[test]
fn a_requested_credential_is_a_handle_that_serves_one_command() {
    let (mut world, server, url) = bound_over_https();
    bind(&world, &server, json!({"onRequest": true}));
    let guard = guard(&mut world);
    let sandbox = guard.sandbox().unwrap();
    let handle = sandbox.credentials_request("API_TOKEN").unwrap();
    assert!(!format!("{handle:?} {}", handle.stand_in()).contains(TOKEN));
    assert_eq!(handle.hosts(), ["api.test"]);

    let fetch = format!("{CURL} {url}/");
    assert_eq!(run(&guard, &fetch, RunOptions::new()), "anonymous\n");
    assert_eq!(run(&guard, &fetch, RunOptions::new().credential(handle)), "authorized\n");
    let unknown = sandbox.credentials_request("OTHER").unwrap_err().to_string();
    assert!(unknown.contains("add it to sandbox.credentials.envVars"), "{unknown}");
}

#[test]
fn an_administrator_can_keep_the_list_to_themselves() {
    let mut world = World::new();
    let (managed, own) = (world.http(), world.http());
    world.list(&[own.at("127.0.0.1")]);
    let fetch = format!("curl -fs {} {}", managed.at("127.0.0.1"), own.at("127.0.0.1"));
    assert_eq!(run(&guard(&mut world), &fetch, RunOptions::new()), "anonymous\n".repeat(2));

    let network = json!({"allowedDomains": [managed.at("127.0.0.1")], "allowManagedDomainsOnly": true});
    world.write_json("../etc/hexward/settings.json", &json!({"sandbox": {"network": network}}));
    world.run(&["allow", &own.at("127.0.0.1")]).ok();
    let printed = run(&guard(&mut world), &fetch, RunOptions::new());
    assert!(
        printed.starts_with("anonymous\nhexward: ") && printed.contains("allowManagedDomainsOnly"),
        "{printed}"
    );
    assert_eq!(own.requests().matches("GET").count(), 1);
}

#[test]
fn the_proxy_serves_what_is_carried_out_of_a_sandbox_that_it_cannot_enter() {
    let world = World::new();
    let (listed, other) = (world.http(), world.http());
    let (control, theirs) = UnixStream::pair().unwrap();
    let host = Running(
        world.command(env!("CARGO_BIN_EXE_hexward-proxy")).stdin(OwnedFd::from(theirs)).spawn().unwrap(),
    );
    let send = |order: Order, sockets: &[_]| {
        unix::send(control.as_fd(), &unix::encode(&order).unwrap(), sockets).unwrap()
    };

    let mut terms = Terms { version: hexward_protocol::proxy::VERSION, ..Terms::default() };
    terms.policy.allow(listed.at("127.0.0.1").parse().unwrap(), "test");
    send(Order::Open(Box::new(terms)), &[]);
    let listener = UnixListener::bind(world.root.join("door")).unwrap();
    let (agent, door) = std::os::unix::net::UnixDatagram::pair().unwrap();
    send(Order::Listeners { pid: 0, listeners: vec![ListenerKind::Guest] }, &[door.as_fd()]);
    let fetch = |site: String| {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let arrival =
                    unix::encode(&hexward_protocol::proxy::FromGuest::Connection { id: 4, to: None })
                        .unwrap();
                unix::send(agent.as_fd(), &arrival, &[listener.accept().unwrap().0.as_fd()]).unwrap();
            });
            world.sh(&format!("curl -s --unix-socket ../door --request-target http://{site}/ http://{site}/"))
        })
    };
    assert_eq!(fetch(listed.at("127.0.0.1")), "anonymous");
    assert!(fetch(other.at("127.0.0.1")).starts_with("hexward: the sandbox refused"));

    send(Order::Finish, &[]);
    host.finish();
    let mut inbox = Inbox::default();
    while inbox.fill(control.as_fd()).is_ok() {}
    let reports: Vec<Report> = std::iter::from_fn(|| inbox.take().unwrap()).collect();
    let whole = matches!(
        reports[..],
        [
            Report::Ready { .. },
            Report::Network { .. },
            Report::Network { .. },
            Report::Finished { last: true }
        ]
    );
    assert!(whole, "{reports:?}");
}
