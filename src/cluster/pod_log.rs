//! The end of a container's log, as it grows.

use std::collections::VecDeque;

use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;

use super::{Api, ApiError, Call, error::root_cause, paths};
use crate::model::{Key, Pod, Str};

/// One run of one container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogSource {
    pub container: Str,
    /// The run before its last restart.
    pub previous: bool,
}

pub struct PodLog {
    pub source: LogSource,
    /// All the logs that the pod has.
    pub sources: Vec<LogSource>,
    /// An error if the server would not open it.
    pub body: Result<LogTail, ApiError>,
}

/// The last [`LogTail::MOST_LINES`] lines. Their text is raw, and whoever shows it makes it printable.
pub struct LogTail {
    api: Api,
    body: Body,
    lines: Lines,
}

#[derive(Default)]
struct Lines {
    whole: VecDeque<String>,
    unfinished: Vec<u8>,
}

impl PodLog {
    /// With no `source`, the one that is likeliest to say why the pod is not ready.
    pub async fn open(api: &Api, pod: &Key, source: Option<LogSource>) -> Result<Self, ApiError> {
        let path = paths::pod(&pod.namespace, &pod.name);
        let object: Value = api.get(&path).await?;
        let sources = sources(&object);
        let source = source.or_else(|| likeliest(&object)).or_else(|| sources.first().cloned());
        let source = source.ok_or_else(|| ApiError::Garbled("the pod has no container".into()))?;
        let call = Call::get(format!("{path}/log"))
            .query("container", &source.container)
            .query(if source.previous { "previous" } else { "follow" }, "true")
            .query("tailLines", &LogTail::MOST_LINES.to_string())
            .compressed(false);
        let body = api.open(call).await;
        let body =
            body.map(|response| LogTail { api: api.clone(), body: response.into_body(), lines: Lines::default() });
        Ok(Self { source, sources, body })
    }
}

fn sources(pod: &Value) -> Vec<LogSource> {
    let each = |list: &'static str| pod.pointer(list).and_then(Value::as_array).into_iter().flatten();
    let mut sources = Vec::new();
    for name in each("/spec/containers").chain(each("/spec/initContainers")).filter_map(|one| one["name"].as_str()) {
        sources.push(LogSource { container: name.into(), previous: false });
        let mut statuses = each("/status/containerStatuses").chain(each("/status/initContainerStatuses"));
        if statuses.any(|status| status["name"] == name && status["lastState"]["terminated"].is_object()) {
            sources.push(LogSource { container: name.into(), previous: true });
        }
    }
    sources
}

fn likeliest(object: &Value) -> Option<LogSource> {
    let pod = <Pod as serde::Deserialize>::deserialize(object).ok()?;
    if let Some(container) = pod.container_trouble().filter(|container| !pod.ready && container.is_failing()) {
        let before = LogSource { container: container.name.clone(), previous: true };
        let previous = container.crashes() && sources(object).contains(&before);
        return Some(LogSource { previous, ..before });
    }
    let default = object["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"].as_str()?;
    sources(object).into_iter().find(|source| source.container == default)
}

impl LogTail {
    pub const MOST_LINES: usize = 2000;
    /// The rest of a longer line is dropped.
    pub const LONGEST_LINE: usize = 2000;

    /// Waits for more. False once the log has ended. Safe to cancel.
    pub async fn read(&mut self) -> Result<bool, ApiError> {
        // A container may say nothing for days, so there is no deadline.
        let frame = self.body.frame().await.transpose().map_err(|error| self.api.unreachable(root_cause(&error)))?;
        if let Some(bytes) = frame.as_ref().and_then(|frame| frame.data_ref()) {
            self.lines.add(bytes);
        }
        Ok(frame.is_some())
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.lines.iter()
    }
}

impl Lines {
    fn add(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = (LogTail::LONGEST_LINE + 1).saturating_sub(self.unfinished.len());
            self.unfinished.extend(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                if self.whole.len() == LogTail::MOST_LINES {
                    self.whole.pop_front();
                }
                self.whole.push_back(text(&std::mem::take(&mut self.unfinished)));
            }
        }
    }

    fn iter(&self) -> impl Iterator<Item = String> {
        self.whole.iter().cloned().chain((!self.unfinished.is_empty()).then(|| text(&self.unfinished)))
    }
}

fn text(line: &[u8]) -> String {
    let line = line.trim_ascii_end();
    let ellipsis = if line.len() > LogTail::LONGEST_LINE { "…" } else { "" };
    String::from_utf8_lossy(&line[..line.len().min(LogTail::LONGEST_LINE)]).replace('\t', "    ") + ellipsis
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_however_they_arrive() {
        let log = "one\r\n\ttwo é\n\nlast".as_bytes();
        for size in 1..=log.len() {
            let mut lines = Lines::default();
            log.chunks(size).for_each(|chunk| lines.add(chunk));
            assert_eq!(Vec::from_iter(lines.iter()), ["one", "    two é", "", "last"], "{size}");
        }
    }

    #[test]
    fn keeps_the_end_of_a_long_log_and_the_start_of_a_long_line() {
        let mut lines = Lines::default();
        (0..10_000).for_each(|i| lines.add(format!("{i}\n").as_bytes()));
        (0..1000).for_each(|_| lines.add(&[b'x'; 1000]));
        let lines: Vec<_> = lines.iter().collect();
        assert_eq!((lines.len(), &*lines[0]), (LogTail::MOST_LINES + 1, "8000"));
        assert_eq!(lines[LogTail::MOST_LINES], "x".repeat(LogTail::LONGEST_LINE) + "…");
    }
}
