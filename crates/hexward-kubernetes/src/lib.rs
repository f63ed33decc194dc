//! Makes, reaches and collects the pods of the `kubernetes` back end.
//!
//! `hexward_protocol::pod` has what hexward, this program and a pod say to each other.
//!
//! This crate serves hexward alone, and promises nothing to others.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

mod attachment;
mod cluster;
mod manifest;
mod relay;
mod status;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use hexward_protocol::pod::Request;

use self::cluster::Cluster;

const USAGE: &str = "hexward starts this program itself; use `hexward run --backend kubernetes`.
To delete the pods that have ended or never started: hexward-kubernetes collect [NAMESPACE]";

/// For a request that hexward waits for.
const TIMEOUT: Duration = Duration::from_secs(60);

/// What went wrong and, after the last semicolon, what to do.
type Fault = String;

/// The whole of the program `hexward-kubernetes`.
pub fn main() -> ExitCode {
    let words: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(|error| error.to_string()).and_then(|runtime| runtime.block_on(run(&words))) {
        Ok(said) => {
            let _ = said.map(|said| writeln!(io::stdout(), "{said}"));
            ExitCode::SUCCESS
        }
        Err(fault) => {
            let _ = writeln!(io::stderr(), "{fault}");
            ExitCode::FAILURE
        }
    }
}

async fn run(words: &[&str]) -> Result<Option<String>, Fault> {
    match words {
        ["--version"] => Ok(Some(concat!("hexward-kubernetes ", env!("CARGO_PKG_VERSION")).into())),
        ["--help"] => Ok(Some(USAGE.into())),
        ["collect", namespace @ ..] if namespace.len() < 2 => {
            let cluster = Cluster::usual(namespace.first().map(|name| (*name).into())).await?;
            Ok(Some(format!("deleted pods: {}", cluster.collect().await?)))
        }
        ["--request", request] => match serde_json::from_str(request) {
            Ok(Request::Attach(spec)) => {
                attachment::run(&Cluster::of(&spec.session).await?, &spec).await.map(|()| None)
            }
            Ok(Request::Examine(spec)) => {
                in_time(Cluster::of(&spec.session).await?.examine(&spec)).await.map(Some)
            }
            Ok(Request::Remove(session)) => {
                in_time(Cluster::of(&session).await?.remove(&session)).await.map(|()| None)
            }
            Err(_) => Err("hexward-kubernetes is of another version; install hexward again".into()),
        },
        _ => Err(USAGE.into()),
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let done = tokio::time::timeout(TIMEOUT, work).await;
    done.unwrap_or_else(|_| Err("the cluster does not answer; check its address in the kubeconfig".into()))
}
