//! The sheets that are one long list: nodes, pods, Events, the lines of a log.

use super::Sheet;
use crate::{
    cluster::LogSource,
    model::{Cluster, Key, Regarding, Time},
    report::{Entries, Listing, Remark, Tone, event_rows, node_rows, pod_rows},
};

/// More would make every key slow.
const MOST_ROWS: usize = 10_000;

pub fn list(cluster: &Cluster, Listing { title, entries }: &Listing, now: Time) -> Sheet {
    let (mut rows, names): (_, Vec<_>) = match entries {
        Entries::Nodes(names) => {
            let nodes = names.iter().filter_map(|name| cluster.nodes.get(name)).map(AsRef::as_ref);
            (node_rows(cluster, nodes.take(MOST_ROWS)), names.iter().map(ToString::to_string).collect())
        }
        Entries::Pods(keys) => {
            let pods = keys.iter().filter_map(|key| cluster.pods.get(key)).map(AsRef::as_ref);
            (pod_rows("POD", pods.take(MOST_ROWS), true, now), keys.iter().map(ToString::to_string).collect())
        }
        Entries::Rows(rows) => {
            let sheet = Sheet::new(title, rows.iter().take(MOST_ROWS).cloned().collect());
            return sheet.copying_remarks("the list", rows);
        }
    };
    let shown = rows.len().saturating_sub(1);
    if shown < names.len() {
        let rest = if shown == MOST_ROWS { "more; the copy key takes every name" } else { "no longer in the cluster" };
        rows.push(Remark::line(format!("  and {} {rest}", names.len() - shown), Tone::Quiet));
    }
    Sheet::new(format!("{title} ({})", names.len()), rows).copying_lines("the names", names.join("\n"))
}

pub fn events(cluster: &Cluster, regarding: &Regarding, now: Time) -> Sheet {
    let Regarding { kind, key } = regarding;
    let title = if key.name.is_empty() {
        "Events of all nodes".into()
    } else {
        format!("Events of {} {key}", kind.to_lowercase())
    };
    match event_rows(cluster, regarding, MOST_ROWS, now) {
        rows if !rows.is_empty() => Sheet::new(title, rows.clone()).copying_remarks("the Events", &rows),
        _ if cluster.replay.is_some() => Sheet::note(title, "Events are not recorded; see the Timeline.", Tone::Quiet),
        _ if cluster.saved_at.is_some() => Sheet::note(title, "The saved files hold none.", Tone::Quiet),
        _ => Sheet::note(title, "Loading…", Tone::Quiet),
    }
}

/// `ending` says why no more lines will come.
pub fn log(pod: &Key, source: &LogSource, lines: Vec<String>, ending: Option<Remark>) -> Sheet {
    let run = if source.previous { ", the run before its last restart" } else { "" };
    let quiet =
        (lines.is_empty() && ending.is_none()).then(|| Remark::line("Nothing has been logged yet.", Tone::Quiet));
    let text = lines.join("\n");
    let remarks = lines.into_iter().map(|line| Remark { hang: Some(2), ..Remark::plain("", line) });
    Sheet::new(format!("Log of {}: {}{run}", pod.name, source.container), remarks.chain(quiet).chain(ending).collect())
        .copying_lines("the log", text)
}
