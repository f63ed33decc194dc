//! The program `hexward-kubernetes`, from hexward's side.

use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

use hexward_env::program::{HostProgram, host_variables};
use hexward_protocol::pod::{PodSpec, Request};

use crate::SandboxError;
use crate::backends::guest::{InstanceSpec, Program, quoted};
use crate::host_env::HostEnv;

/// For leaving the pod and deleting it.
const GRACE: Duration = Duration::from_secs(40);

pub(super) struct Client {
    program: HostProgram,
    /// The operator's, for the address of the cluster and for a kubeconfig's credential plug-in.
    environment: Vec<(OsString, OsString)>,
}

impl Client {
    pub fn find(host_env: HostEnv) -> Result<Self, SandboxError> {
        let environment = host_variables(host_env.places().owner()).into_iter().collect();
        Ok(Self { program: host_env.sibling("hexward-kubernetes")?, environment })
    }

    /// What it prints.
    pub fn ask(&self, request: &Request) -> Result<String, SandboxError> {
        let mut command = self.program.command();
        command.args(words(request)?).envs(self.environment.iter().cloned()).stdin(Stdio::null());
        let output = command.output().map_err(SandboxError::at("start hexward-kubernetes"))?;
        let [said, fault] =
            [output.stdout, output.stderr].map(|text| quoted(&String::from_utf8_lossy(&text)));
        if output.status.success() { Ok(said) } else { Err(SandboxError::failed(fault)) }
    }

    /// Has a monitor keep it attached to the pod.
    pub fn attached_to(&self, spec: &PodSpec) -> Result<InstanceSpec, SandboxError> {
        let arguments =
            [self.program.path().into()].into_iter().chain(words(&Request::Attach(spec.clone()))?);
        Ok(InstanceSpec {
            programs: vec![Program { arguments: arguments.collect(), ..Program::default() }],
            environment: self.environment.clone(),
            grace: GRACE,
            ..InstanceSpec::default()
        })
    }
}

fn words(request: &Request) -> Result<[OsString; 2], SandboxError> {
    Ok(["--request".into(), serde_json::to_string(request).map_err(SandboxError::failed)?.into()])
}
