//! A pod's log, which a real server would fetch from the kubelet.

use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};

use super::{failure::Failure, read, request::RequestInfo, store::Storage};
use crate::demo::seed::logs;

const LINE_EVERY: Duration = Duration::from_secs(2);

pub fn follow(store: &Storage, target: &RequestInfo) -> Result<impl Stream<Item = Bytes> + Send + use<>, Failure> {
    let pod = super::store::decode(&read::get(store, target)?);
    let (lines, repeated) = logs::of(&pod, &target.query("container"), target.flag("previous"));
    let clock = store.clock.clone();
    let stamped = move |line: String| Bytes::from(format!("{} {line}\n", clock.now().format("%H:%M:%S")));
    let more = stream::repeat(repeated).take(if target.flag("follow") { usize::MAX } else { 0 }).then(|line| async {
        tokio::time::sleep(LINE_EVERY).await;
        line
    });
    Ok(stream::iter(lines).chain(more).map(stamped))
}
