//! Collectors on loopback that keep what they are sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::site::Site;

trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

/// From a request's head and body: the status with any further header lines, and the answer's body.
type Script = Box<dyn FnMut(&str, &str) -> (String, String) + Send>;

#[derive(Default)]
struct Shared {
    script: Mutex<Option<Script>>,
    /// A request's head and body, or a syslog message's header and text.
    received: Mutex<Vec<(String, String)>>,
    /// How many more connections with content it takes before it fails.
    allowance: AtomicUsize,
}

pub struct Server {
    pub port: u16,
    shared: Arc<Shared>,
}

impl Server {
    pub fn http(tls: Option<Arc<ServerConfig>>) -> Self {
        Self::start(tls, answer_request)
    }

    /// From now on it answers thus. It keeps only the requests that it answers with 200.
    pub fn answer(&self, script: impl FnMut(&str, &str) -> (String, String) + Send + 'static) {
        *self.shared.script.lock().unwrap() = Some(Box::new(script));
    }

    pub fn syslog(tls: Option<Arc<ServerConfig>>) -> Self {
        Self::start(tls, read_messages)
    }

    pub fn received(&self) -> Vec<(String, String)> {
        self.shared.received.lock().unwrap().clone()
    }

    pub fn fail_after(&self, batches: usize) {
        self.shared.allowance.store(batches, Ordering::SeqCst);
    }

    fn start(tls: Option<Arc<ServerConfig>>, serve: fn(&mut dyn Stream, &Shared) -> io::Result<()>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        server.fail_after(usize::MAX);
        let shared = Arc::clone(&server.shared);
        let accept = move |mut socket: TcpStream| match &tls {
            Some(config) => serve(
                &mut StreamOwned::new(ServerConnection::new(Arc::clone(config)).unwrap(), socket),
                &shared,
            ),
            None => serve(&mut socket, &shared),
        };
        thread::spawn(move || listener.incoming().flatten().for_each(|socket| drop(accept(socket))));
        server
    }
}

impl Shared {
    fn takes_another(&self) -> bool {
        self.allowance.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1)).is_ok()
    }
}

fn answer_request(stream: &mut dyn Stream, shared: &Shared) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head)? > 2 {}
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = io::read_to_string(reader.by_ref().take(length.unwrap_or(0)))?;
    let (status, answer) = match shared.script.lock().unwrap().as_mut() {
        Some(script) => script(&head, &body),
        None => (if shared.takes_another() { "200 OK" } else { "503 Busy" }.into(), "{}".into()),
    };
    if status.starts_with("200") {
        shared.received.lock().unwrap().push((head, body));
    }
    let length = answer.len();
    write!(
        reader.get_mut(),
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{answer}"
    )?;
    reader.get_mut().flush()
}

/// A failing server closes with the batch unread, as one does that is stopped.
fn read_messages(stream: &mut dyn Stream, shared: &Shared) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(16, stream);
    if reader.fill_buf()?.is_empty() || !shared.takes_another() {
        return Ok(());
    }
    loop {
        let mut length = Vec::new();
        if reader.read_until(b' ', &mut length)? == 0 {
            return Ok(());
        }
        let message = io::read_to_string(
            reader.by_ref().take(String::from_utf8_lossy(&length).trim().parse().unwrap()),
        )?;
        let (header, text) = message.split_at(message.match_indices(' ').nth(6).unwrap().0);
        shared.received.lock().unwrap().push((header.to_owned(), text.strip_prefix(' ').unwrap().to_owned()));
    }
}

/// Leaves `cert.pem` and `key.pem` for 127.0.0.1 in the home folder. As one from `openssl req -x509`, the certificate
/// is marked as an authority.
pub fn certificate(site: &Site) -> Arc<ServerConfig> {
    let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let pair = rcgen::KeyPair::generate().unwrap();
    let made = params.self_signed(&pair).unwrap();
    site.write("{H}/cert.pem", made.pem());
    site.write("{H}/key.pem", pair.serialize_pem());
    let key = PrivatePkcs8KeyDer::from(pair.serialize_der());
    let builder = ServerConfig::builder_with_provider(hexward_env::http::tls_provider())
        .with_safe_default_protocol_versions();
    Arc::new(
        builder
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.der().clone()], key.into())
            .unwrap(),
    )
}
