//! Running a kubeconfig's credential plugin, once.

use std::{io, process::Stdio};

use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

use super::Prompts;
use crate::{
    cluster::{ApiError, error::plugin_failure},
    model::{Time, clip},
};

/// No credential comes near this, and a plugin that prints without end must not fill the memory.
const LONGEST_OUTPUT: u64 = 1 << 20;

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Time>,
}

/// Dropping the future kills the plugin. Errors name only the program, since its arguments may be secret.
pub async fn run(exec: &ExecConfig, prompts: Prompts) -> Result<Status, ApiError> {
    let Some(program) = exec.command.as_deref().filter(|program| !program.is_empty()) else {
        return Err(ApiError::Login("the kubeconfig's `exec` has no `command`".into()));
    };
    let cannot_run = |error: io::Error| {
        let mut cause = format!("cannot run the credential plugin {program}: {error}");
        if let (io::ErrorKind::NotFound, Some(hint)) = (error.kind(), &exec.install_hint) {
            cause += &format!("; {}", clip(&hint.split_whitespace().collect::<Vec<_>>().join(" "), 300));
        }
        ApiError::Login(cause)
    };
    let interactive = prompts == Prompts::Allowed && exec.interactive_mode != Some(ExecInteractiveMode::Never);
    let mut child = command(program, exec, interactive).spawn().map_err(cannot_run)?;
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let (status, stdout, stderr) = tokio::try_join!(child.wait(), read(stdout), read(stderr)).map_err(cannot_run)?;
    if !status.success() {
        return Err(plugin_failure(program, status, &stderr));
    }
    // kubectl takes YAML too. A parser's error would quote the output, and with it the token.
    let credential = serde_json::from_slice(&stdout).ok().or_else(|| serde_saphyr::from_slice(&stdout).ok());
    credential.map(|credential: ExecCredential| credential.status).ok_or_else(|| {
        ApiError::Login(format!("what {program} printed is not an ExecCredential with a valid `status`; run it to see"))
    })
}

fn command(program: &str, exec: &ExecConfig, interactive: bool) -> Command {
    let mut spec = json!({"interactive": interactive});
    if let Some(cluster) = &exec.cluster {
        spec["cluster"] = json!(cluster);
    }
    let info = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec});
    let variables = exec.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value")));
    let mut command = Command::new(program);
    command.args(exec.args.iter().flatten()).envs(variables).env("KUBERNETES_EXEC_INFO", info.to_string());
    command.stdout(Stdio::piped()).kill_on_drop(true);
    if !interactive {
        command.stdin(Stdio::null()).stderr(Stdio::piped());
    }
    command
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(LONGEST_OUTPUT).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}
