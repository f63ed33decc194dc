//! What a sandbox sends to its proxy, and what comes back. Everything stays in memory.

use std::cell::RefCell;
use std::convert::Infallible;
use std::net::Ipv4Addr;

use hexward_core::net::{Endpoint, HostName, HostPattern};
use hexward_protocol::proxy::{Binding, Source};
use hexward_proxy::{Answer, Keyring, Query, Secret, address_request, read_socks_request, swap_in_head};
use hyper::header::HOST;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::join;

const STAND_IN: &str = "STANDIN";
/// It is spelled differently in JSON and in a URL, and it ends as it begins.
const VALUE: &str = "k3y/v\"lue+k3y";

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().expect("a runtime starts").block_on(future)
}

pub fn check_dns(packet: &[u8]) {
    let Some(query) = Query::parse(packet) else { return };
    if let Some(name) = query.name() {
        let text = name.to_string();
        assert!(text.bytes().all(|byte| byte.is_ascii_graphic()), "{text:?}");
        assert_eq!(HostName::parse(&text).ok(), Some(name), "the name that is shown is not the one judged");
    }
    let empty = query.reply(Answer::NoData);
    assert!(
        empty[..2] == packet[..2] && packet[12..].starts_with(&empty[12..]),
        "it answers another question"
    );
    let full = query.reply(Answer::Address(Ipv4Addr::new(192, 0, 2, 1)));
    assert!(full.len() == empty.len() + 16 && full.ends_with(&[192, 0, 2, 1]));
    assert!(Query::parse(&empty).is_none() && Query::parse(&full).is_none(), "an answer would be answered");
}

pub fn check_socks(bytes: &[u8]) {
    let mut client = join(bytes, Vec::new());
    let Ok(Some(endpoint)) = block_on(read_socks_request(&mut client)) else { return };
    let (unread, said) = client.into_inner();
    assert_eq!(said, [5, 0], "success was reported before the endpoint was judged");
    let request = &bytes[2 + usize::from(bytes[1])..bytes.len() - unread.len()];
    assert_eq!(request[1], 1, "only CONNECT is served");
    assert!(request.ends_with(&endpoint.port().to_be_bytes()), "it read into the client's own data");
    assert_eq!(HostName::parse(&endpoint.host().to_string()).ok().as_ref(), Some(endpoint.host()));
}

/// The heads that hyper reads from the bytes, as in the proxy.
fn requests(bytes: &[u8]) -> Vec<Request<()>> {
    let heads = RefCell::new(Vec::new());
    let service = service_fn(|request: Request<_>| {
        heads.borrow_mut().push(request.map(drop));
        async { Ok::<_, Infallible>(Response::new(String::new())) }
    });
    let client = TokioIo::new(join(bytes, Vec::new()));
    let _ = block_on(http1::Builder::new().half_close(true).serve_connection(client, service));
    heads.into_inner()
}

pub fn check_http(bytes: &[u8]) {
    for mut request in requests(bytes) {
        let Some(target) = address_request(&mut request) else { continue };
        let sites: Vec<_> = request.headers().get_all(HOST).iter().collect();
        let [site] = sites[..] else { panic!("the server could choose among {sites:?}") };
        // Another parser stands for the server's. What it refuses reaches no site.
        let scheme = if target.tls { "https" } else { "http" };
        let Ok(url) = url::Url::parse(&format!("{scheme}://{}/", String::from_utf8_lossy(site.as_bytes())))
        else {
            continue;
        };
        let host = HostName::parse(url.host_str().expect("it has a host")).expect("the host is one");
        let asked_for = Endpoint::new(host, url.port_or_known_default().expect("the scheme has a port"));
        assert_eq!(asked_for, target.endpoint, "the server is asked for another site than the one judged");
    }
}

/// The server sends the request back, and the input's own bytes with the value wherever they have the stand-in.
pub fn check_credentials(bytes: &[u8]) {
    let keyring = Keyring::new(&[Binding {
        name: "KEY".into(),
        stand_in: STAND_IN.into(),
        hosts: vec![HostPattern::parse("example.com").expect("it is a pattern")],
        plaintext: false,
        body: false,
        for_reads: None,
        source: Source::Value(VALUE.into()),
    }]);
    let mut reply = String::from_utf8_lossy(bytes).replace(STAND_IN, VALUE).into_bytes();
    let mut sent = vec![VALUE.to_owned()];
    for mut request in requests(bytes) {
        let (path, before) = (request.uri().path().to_owned(), request.headers().clone());
        if swap_in_head(&mut request, STAND_IN, &Secret { user: None, value: VALUE.into() }, &keyring)
            .is_none()
        {
            continue;
        }
        assert_eq!(request.uri().path(), path, "the path changed");
        assert!(request.headers().keys().eq(before.keys()), "a header came or went");
        reply.extend(request.uri().to_string().bytes());
        for (value, before) in request.headers().values().zip(before.values()) {
            reply.extend(value.as_bytes());
            sent.extend(value.to_str().ok().filter(|_| value != before).map(str::to_owned));
        }
    }
    let server = Endpoint::parse("example.com:443").expect("it is an endpoint");
    for piece in [1, 5, reply.len() + 1] {
        let mut scrubber = keyring.scrubber(&server).expect("the host is bound");
        let mut seen: Vec<u8> = reply.chunks(piece).flat_map(|piece| scrubber.push(piece)).collect();
        seen.extend(scrubber.finish());
        assert_eq!(seen.len(), reply.len(), "Content-Length is no longer true");
        let seen = String::from_utf8_lossy(&seen);
        assert!(!sent.iter().any(|spelling| seen.contains(spelling)), "the value came back in {seen:?}");
    }
}
