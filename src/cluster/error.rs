//! What can go wrong between nodegate and a cluster.

use std::{process::ExitStatus, time::Duration};

use kube::client::AuthError;

use crate::model::{Cause, Kind, clip};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    #[error("nodegate is read-only here, so nothing was written")]
    ReadOnly,
    #[error("cannot log in: {0}")]
    Login(String),
    #[error("cannot reach {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("{message}")]
    Refused { code: u16, message: String, retry_after: Option<Duration> },
    #[error("cannot read the server's answer: {0}")]
    Garbled(String),
}

impl ApiError {
    /// The HTTP status, if the server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    pub fn cause(&self) -> Cause {
        match self {
            Self::Login(_) | Self::Refused { code: 401, .. } => Cause::Unauthenticated,
            Self::Refused { code: 403, .. } => Cause::Forbidden,
            Self::Refused { code: 404, .. } => Cause::Absent,
            _ => Cause::Unreachable,
        }
    }

    /// Why `verb` on a kind failed, with the next step.
    pub fn explain(&self, verb: &str, kind: Kind) -> String {
        let resource = kind.resource();
        match (self.cause(), self) {
            (Cause::Absent, _) if kind == Kind::Rules => {
                "this cluster has no NodeReadinessRule CRD; `nodegate install --crd-only` adds it".into()
            }
            (Cause::Absent, _) => format!("this server has no {resource}; check that it is a Kubernetes API server"),
            (Cause::Forbidden, _) => {
                format!("you may not {verb} {resource}; ask for the viewer role in `nodegate install --print`")
            }
            (Cause::Unauthenticated, Self::Login(_)) => self.to_string(),
            (Cause::Unauthenticated, _) => "the server refused your credentials; log in again".into(),
            (Cause::Unreachable, Self::Unreachable { .. }) => format!("{self}; check the network and the context"),
            (Cause::Unreachable, _) => format!("cannot {verb} {resource}: {self}"),
        }
    }
}

pub trait Optional<T> {
    /// Takes a 404 for `None`.
    fn optional(self) -> Result<Option<T>, ApiError>;
}

impl<T> Optional<T> for Result<T, ApiError> {
    fn optional(self) -> Result<Option<T>, ApiError> {
        self.map(Some).or_else(|error| if error.is_not_found() { Ok(None) } else { Err(error) })
    }
}

/// The innermost cause: outer layers of a network error say only where it passed through.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// Its standard output may hold a token, so only its complaints are shown.
pub(super) fn plugin_failure(program: &str, status: ExitStatus, stderr: &[u8]) -> ApiError {
    let complaint = String::from_utf8_lossy(stderr);
    ApiError::Login(match complaint.trim() {
        "" => format!("{program} failed ({status})"),
        complaint => format!("{program} failed ({status}): {}", clip(complaint, 300)),
    })
}

/// The failure of a kubeconfig's `auth-provider`, if that is what this is.
pub(super) fn provider_failure(error: &kube::Error) -> Option<ApiError> {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    Some(match causes.find_map(|error| error.downcast_ref::<AuthError>())? {
        AuthError::AuthExecRun { cmd, out } => plugin_failure(cmd, out.status, &out.stderr),
        error => ApiError::Login(error.to_string()),
    })
}
