//! Waiting on conditions rather than on the clock.

use std::time::Duration;

/// How long any wait may take. Generous, because it is only ever used up by a failing test.
pub const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(25);

/// What a check returns: `false` and `None` mean "not yet".
pub trait Outcome {
    type Value;
    fn reached(self) -> Option<Self::Value>;
}

impl Outcome for bool {
    type Value = ();
    fn reached(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn reached(self) -> Option<T> {
        self
    }
}

/// Repeats `check` until it succeeds, and panics naming `what` if it never does.
pub async fn eventually<O: Outcome, F: Future<Output = O>>(what: &str, check: impl FnMut() -> F) -> O::Value {
    poll(check).await.unwrap_or_else(|| panic!("waited {PATIENCE:?} in vain for: {what}"))
}

/// Like `eventually`, for callers that have more to say about a failure.
pub(super) async fn poll<O: Outcome, F: Future<Output = O>>(mut check: impl FnMut() -> F) -> Option<O::Value> {
    let attempts = async {
        loop {
            if let Some(value) = check().await.reached() {
                return value;
            }
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::time::timeout(PATIENCE, attempts).await.ok()
}
