//! Why a replacement did not start, or did not end.

use crate::{model::Str, ops::WriteError};

#[derive(Debug, thiserror::Error)]
pub enum ReplaceError {
    #[error("{0}; nothing was written")]
    Obstacle(String),
    #[error("nothing was written: {0}")]
    NotStarted(StepError),
    /// Of a change that takes only a patch.
    #[error(transparent)]
    Patch(StepError),
    #[error("the replacement stopped: {cause}; resume it from {twin}")]
    Stopped { twin: Str, cause: StepError },
    #[error("{0} is replacing nothing")]
    NoTwin(Str),
}

#[derive(Debug, thiserror::Error)]
pub enum StepError {
    #[error("cannot {verb} {rule}: {cause}")]
    Request { verb: &'static str, rule: String, cause: WriteError },
    /// Somebody else's write is in the way.
    #[error("{0}")]
    Interference(String),
    #[error("after {seconds} s, {pending}")]
    Stalled { seconds: u64, pending: String },
}

impl StepError {
    pub(super) fn request(verb: &'static str, rule: &str, cause: impl Into<WriteError>) -> Self {
        Self::Request { verb, rule: rule.into(), cause: cause.into() }
    }

    pub(super) fn deleted(rule: &str) -> Self {
        Self::Interference(format!("somebody deleted {rule}"))
    }
}
