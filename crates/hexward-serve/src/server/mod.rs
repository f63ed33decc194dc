//! Listening, and stopping gracefully.

mod tls;

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::api::ClientAddress;
use crate::identity::Providers;
use crate::metrics::GaugeGuard;
use crate::registry::Registry;
use crate::service::{Service, Shutdown, maintenance};
use crate::{Error, api};

/// How long a client may take over its handshake or a request's head, and how long an idle connection stays.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
/// The tenants' quotas bound the threads in use long before this does.
const MAX_THREADS: usize = 8192;
/// How long killed commands get to write their last records.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// How the service listens.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerOptions {
    /// Anything but loopback needs `tls`.
    pub listen: SocketAddr,
    /// The PEM files of the certificate chain and of its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Further settings files, which hold for every tenant.
    pub settings_files: Vec<PathBuf>,
    /// How long commands may go on after a signal to stop.
    pub grace: Duration,
    /// The file that names the identity providers.
    pub identity: Option<PathBuf>,
    /// Whether to serve the operator's API.
    pub operator_api: bool,
}

impl ServerOptions {
    /// Without TLS or further settings.
    pub fn new(listen: SocketAddr) -> Self {
        Self {
            listen,
            tls: None,
            settings_files: Vec::new(),
            grace: Duration::from_secs(20),
            identity: None,
            operator_api: false,
        }
    }
}

/// A replica that has its port, and is ready to serve.
pub struct Server {
    service: Arc<Service>,
    listener: tokio::net::TcpListener,
    tls: Option<TlsAcceptor>,
    signals: [Signal; 2],
    grace: Duration,
    runtime: Runtime,
}

impl Server {
    /// Checks the options and the operator's settings, and binds the address.
    pub fn bind(mut registry: Registry, options: ServerOptions) -> Result<Self, Error> {
        let ServerOptions { listen, tls, settings_files, grace, identity, operator_api } = options;
        if tls.is_none() && !listen.ip().to_canonical().is_loopback() {
            return Err(Error::Invalid(format!(
                "tokens would travel to {listen} in the clear; give --tls-cert and --tls-key, or listen on loopback"
            )));
        }
        let real = |file: &PathBuf| fs::canonicalize(file).map_err(Error::file(file));
        registry.settings_files = settings_files.iter().map(real).collect::<Result<_, _>>()?;
        let loaded = identity.map(|file| Providers::load(&file, &registry.operator));
        let (providers, identity_files) = loaded.transpose()?.unwrap_or_default();
        registry.secret_files.extend(identity_files);
        let secrets = registry.secret_files.iter().chain(tls.as_ref().map(|(_, key)| key));
        registry.secret_files = secrets.map(real).collect::<Result<_, _>>()?;
        hexward_settings::Settings::load(&registry.operator, &registry.settings_files)
            .map_err(Error::guard)?;
        let tls = tls.map(|(certificate, key)| tls::acceptor(&certificate, &key)).transpose()?;
        allow_many_files();

        let mut builder = tokio::runtime::Builder::new_multi_thread();
        // Deciding recurses over a command's syntax, within bounds that assume a main thread's stack.
        builder.max_blocking_threads(MAX_THREADS).thread_stack_size(8 << 20).enable_all();
        let runtime = builder.build().map_err(Error::system("start the service's threads"))?;
        let entered = runtime.enter();
        let bind = || {
            let listener = TcpListener::bind(listen)?;
            listener.set_nonblocking(true)?;
            rustix::net::listen(&listener, 4096)?;
            tokio::net::TcpListener::from_std(listener)
        };
        let listener = bind().map_err(Error::system(format!("listen on {listen}")))?;
        let hear = |kind| signal(kind).map_err(Error::system("listen for signals"));
        let signals = [hear(SignalKind::terminate())?, hear(SignalKind::interrupt())?];
        drop(entered);
        Ok(Self {
            service: Arc::new(Service::new(registry, providers, operator_api)),
            listener,
            tls,
            signals,
            grace,
            runtime,
        })
    }

    /// Where it answers, with the port that it got.
    pub fn url(&self) -> io::Result<String> {
        Ok(format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.listener.local_addr()?))
    }

    /// Serves until SIGTERM or SIGINT, and then until the requests under way have ended. A second signal, or the
    /// end of the grace, kills the commands that still run.
    pub fn serve(self) -> Result<(), Error> {
        let Self { service, listener, tls, mut signals, grace, runtime } = self;
        hexward_sandbox::Quota::weaknesses()
            .iter()
            .for_each(|weakness| crate::log(format_args!("quotas: {weakness}")));
        let weak = Arc::downgrade(&service);
        let started =
            thread::Builder::new().name("maintenance".into()).spawn(move || maintenance::run(&weak));
        started.map_err(Error::system("start a thread"))?;
        runtime.block_on(async {
            let (stop, stopping) = watch::channel(());
            tokio::select! {
                () = accept(listener, tls, &service, stopping) => {}
                () = next_signal(&mut signals) => {}
            }
            service.enter(Shutdown::Draining);
            stop.send_replace(());
            // A detached command has no connection.
            let idle = async || {
                stop.closed().await;
                service.commands.closed().await;
            };
            tokio::select! {
                _ = timeout(grace, idle()) => {}
                () = next_signal(&mut signals) => {}
            }
            service.enter(Shutdown::Killing);
            let _ = timeout(KILL_TIMEOUT, idle()).await;
        });
        runtime.shutdown_timeout(KILL_TIMEOUT);
        service.work_off_backlog();
        service.guards.flush()
    }
}

async fn next_signal([terminate, interrupt]: &mut [Signal; 2]) {
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
}

async fn accept(
    listener: tokio::net::TcpListener,
    tls: Option<TlsAcceptor>,
    service: &Arc<Service>,
    stopping: watch::Receiver<()>,
) {
    let router = api::router(Arc::clone(service));
    loop {
        match listener.accept().await {
            Ok((stream, client)) => drop(tokio::spawn(serve_connection(
                stream,
                ClientAddress(client.ip()),
                tls.clone(),
                Arc::clone(service),
                router.clone(),
                stopping.clone(),
            ))),
            Err(error) => {
                crate::log(format_args!("cannot accept a connection: {error}"));
                sleep(Duration::from_millis(250)).await;
            }
        }
    }
}

async fn serve_connection(
    stream: TcpStream,
    client: ClientAddress,
    tls: Option<TlsAcceptor>,
    service: Arc<Service>,
    router: Router,
    stopping: watch::Receiver<()>,
) {
    let _counted = GaugeGuard::new(&service.metrics.connections);
    let _ = stream.set_nodelay(true);
    // Drops a client that takes no more of its answer.
    #[cfg(target_os = "linux")]
    let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, 60_000);
    match tls {
        None => serve_http(stream, client, router, stopping).await,
        Some(tls) => {
            if let Ok(Ok(stream)) = timeout(CLIENT_TIMEOUT, tls.accept(stream)).await {
                serve_http(stream, client, router, stopping).await;
            }
        }
    }
}

/// Not by `axum::serve`, which sets no limit on the time and size of a request's head. A connection's failure
/// concerns only its client.
async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    client: ClientAddress,
    router: Router,
    mut stopping: watch::Receiver<()>,
) {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(CLIENT_TIMEOUT).max_buf_size(64 << 10);
    let router = TowerToHyperService::new(router);
    let answer = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(client);
        router.call(request)
    });
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), answer));
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        _ = stopping.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

/// The usual limit of 1,024 would let a few idle clients shut all others out.
fn allow_many_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(65_536);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
