//! What the fleet's containers log.

use serde_json::Value;

use super::gates::{CSI, GATES};
use crate::demo::api::text;

/// The lines so far, and the one that it goes on repeating. `pod` is as the server holds it.
pub fn of(pod: &Value, container: &str, previous: bool) -> (Vec<String>, String) {
    let (name, node) = (text(&pod["metadata"]["name"]), text(&pod["spec"]["nodeName"]));
    let mut lines =
        vec![format!("INFO  {container} 1.8 is starting in {name} on {node}"), "INFO  loaded its configuration".into()];
    let is_ready = !previous && pod["status"]["containerStatuses"][0]["ready"] == true;
    let Some(gate) = GATES.iter().find(|gate| gate.rule == container) else {
        lines.push("INFO  listening on :8080".into());
        return (lines, "INFO  GET /healthz 200".into());
    };
    if gate.is(&CSI) {
        lines.push("INFO  a startup taint is lifted only in the first 10 minutes after the start".into());
    }
    let last = if is_ready { format!("INFO  {}", gate.passing[1]) } else { format!("ERROR {}", gate.failing[1]) };
    lines.push(last.clone());
    (lines, last)
}
