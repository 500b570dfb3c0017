//! The one way to change an object that others write to as well: read it, check it, and write with a precondition.

use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::cluster::{Api, ApiError, Call, backoff};

/// Heartbeats and status writes cause conflicts, but not this many in a row.
const ATTEMPTS: u32 = 10;
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    /// The object is no longer what the write was meant for. The text says how.
    #[error("{0}")]
    Stale(String),
    /// Every attempt met a conflict.
    #[error("others keep writing to it")]
    Contended,
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl WriteError {
    /// The object was gone at the read or at the write.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Api(error) if error.is_not_found())
    }
}

/// Reads the object at `path` and sends the write that `decide` makes of it, which must carry a precondition. If
/// another writer comes in between, it starts again. False if `decide` found nothing to write.
pub async fn guarded_write<T: DeserializeOwned>(
    api: &Api,
    path: &str,
    decide: impl Fn(T) -> Result<Option<Call>, WriteError>,
) -> Result<bool, WriteError> {
    let mut attempt = 1;
    loop {
        let Some(write) = decide(api.get(path).await?)? else { return Ok(false) };
        let is_json_patch = write.is_json_patch();
        let Err(error) = api.send(write).await else { return Ok(true) };
        // A failed test in a JSON Patch is a 422 that does not say which one; the next read does.
        let may_be_outrun = error.is_conflict() || is_json_patch && error.code() == Some(422);
        if !may_be_outrun || attempt == ATTEMPTS {
            return Err(if error.is_conflict() { WriteError::Contended } else { error.into() });
        }
        tokio::time::sleep(backoff(attempt, LONGEST_PAUSE)).await;
        attempt += 1;
    }
}
