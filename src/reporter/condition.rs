//! Puts the outcome of a check into a Node.

use std::time::Duration;

use serde_json::{Value, json};

use super::check::{CheckResult, Reason};
use crate::{
    cluster::ApiError,
    model::{Time, stamp},
};

/// False, with no change to the condition, when it says the same and is younger than `heartbeat`.
pub fn set(
    node: &mut Value,
    kind: &str,
    health: &CheckResult,
    heartbeat: Duration,
    now: Time,
) -> Result<bool, ApiError> {
    let conditions = conditions(node).ok_or_else(|| ApiError::Garbled("it is not a Node".into()))?;
    let mut fresh = json!({
        "type": kind,
        "status": if health.reason == Reason::Ok { "True" } else { "False" },
        "reason": health.reason.as_str(),
        "message": health.message,
        "lastHeartbeatTime": stamp(now),
        "lastTransitionTime": stamp(now),
    });
    let Some(current) = conditions.iter_mut().find(|condition| condition["type"] == kind) else {
        conditions.push(fresh);
        return Ok(true);
    };
    let beat = current["lastHeartbeatTime"].as_str().and_then(|text| text.parse::<Time>().ok());
    // One from the future has no age, and is put right.
    let recent = beat.and_then(|beat| (now - beat).to_std().ok()).is_some_and(|age| age < heartbeat);
    if recent && ["status", "reason", "message"].iter().all(|field| current[field] == fresh[field]) {
        return Ok(false);
    }
    if current["status"] == fresh["status"] && current["lastTransitionTime"].is_string() {
        fresh["lastTransitionTime"] = current["lastTransitionTime"].take();
    }
    *current = fresh;
    Ok(true)
}

fn conditions(node: &mut Value) -> Option<&mut Vec<Value>> {
    let status = node.get_mut("status")?.as_object_mut()?;
    status.entry("conditions").or_insert_with(|| json!([])).as_array_mut()
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn writes_on_a_change_or_a_heartbeat_and_dates_only_changes_of_status() {
        let at = |second| Time::UNIX_EPOCH + TimeDelta::seconds(second);
        let mut node = json!({"status": {"future": 1}});
        for (second, reason, message, written, transition) in [
            (10, Reason::Ok, "a", true, 10),
            (69, Reason::Ok, "a", false, 10),
            (70, Reason::Ok, "a", true, 10),
            (71, Reason::NotReady, "a", true, 71),
            (72, Reason::NotReady, "b", true, 71),
            (73, Reason::NoAnswer, "b", true, 71),
            (0, Reason::NoAnswer, "b", true, 71),
        ] {
            let health = CheckResult { reason, message: message.into() };
            assert_eq!(set(&mut node, "C", &health, Duration::from_secs(60), at(second)), Ok(written), "at {second}");
            assert_eq!(node["status"]["conditions"][0]["lastTransitionTime"], stamp(at(transition)), "at {second}");
        }
        assert_eq!((&node["status"]["future"], &node["status"]["conditions"][1]), (&json!(1), &Value::Null));
        let health = CheckResult { reason: Reason::Ok, message: String::new() };
        assert!(set(&mut json!([]), "C", &health, Duration::ZERO, at(0)).is_err());
    }
}
