//! Reads a cluster from saved files.

mod objects;
mod stream;

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use chrono::{TimeDelta, Utc};
use color_eyre::eyre::{Result, bail, eyre};

use self::objects::Objects;
use super::{gather_files, open_text, source_name};
use crate::model::{Cause, Cluster, Kind, LEASE_NAME, Lists, Node, Outage, Time, clip};

/// For one file, in bytes. 150,000 pods as indented JSON take about half of it.
const SIZE_LIMIT: u64 = 4 << 30;
const EXTENSIONS: [&str; 5] = ["json", "jsonl", "ndjson", "yaml", "yml"];

/// Files, folders of them, and `-` for standard input. Where an object comes twice, the later one counts.
/// A kind that they do not hold has an outage in its feed.
pub fn load(paths: &[PathBuf]) -> Result<Cluster> {
    let mut objects = Objects::default();
    for path in paths {
        let mut files = Vec::new();
        gather_files(path, &EXTENSIONS, &mut files)?;
        let before = objects.recognised;
        for file in &files {
            objects.absorb(read(file)?);
        }
        if objects.recognised == before {
            bail!("{} holds no Kubernetes object; save some with `kubectl get nodes -o yaml`", source_name(path));
        }
    }
    Ok(assemble(objects))
}

fn read(path: &Path) -> Result<Objects> {
    let name = source_name(path);
    let mut size = if path == "-" { 0 } else { path.metadata().map_or(0, |file| file.len()) };
    let mut bytes = Vec::new();
    if size <= SIZE_LIMIT {
        bytes.reserve_exact(size as usize);
        let read = open_text(path).and_then(|text| text.take(SIZE_LIMIT + 1).read_to_end(&mut bytes));
        size = read.map_err(|error| eyre!("cannot read {name}: {error}"))? as u64;
    }
    if size > SIZE_LIMIT {
        bail!("cannot read {name}: it is larger than {} GiB; save each namespace apart", SIZE_LIMIT >> 30);
    }
    stream::read(&bytes).map_err(|fault| eyre!("{name}: line {}: {}", fault.line(&bytes), clip(&fault.cause, 400)))
}

fn assemble(Objects { mut lists, present, .. }: Objects) -> Cluster {
    let saved_at = latest_time(&lists);
    lists.leases.retain(|lease| lease.name == LEASE_NAME);
    let mut cluster = Cluster::default();
    cluster.saved_at = Some(saved_at);
    for &kind in Kind::ALL {
        if present[kind as usize] {
            lists.load(kind, &mut cluster);
            continue;
        }
        let resource = kind.resource();
        let message = format!(
            "the saved files hold no {resource}; if the cluster has any, add `kubectl get {resource} -A -o json`"
        );
        cluster.feed_mut(kind).outage = Some(Outage { cause: Cause::Absent, message, since: saved_at });
    }
    cluster
}

/// One node whose clock is ahead must not make everything else look old.
fn latest_time(objects: &Lists) -> Time {
    const SKEW: TimeDelta = TimeDelta::minutes(10);
    let last_word = |node: &Node| {
        node.conditions.iter().flat_map(|condition| [condition.heartbeat, condition.transition]).flatten().max()
    };
    let claimed: Vec<_> = objects.nodes.iter().filter_map(last_word).collect();
    let added =
        objects.nodes.iter().flat_map(|node| node.taints.iter().map(|taint| taint.time_added).chain([node.created]));
    let renewed = objects.leases.iter().filter_map(|lease| lease.renewed).max();
    // A Lease that half of the nodes agree with shows the others to be wrong.
    let agreed =
        renewed.filter(|at| claimed.iter().filter(|claim| (**claim - *at).abs() <= SKEW).count() * 2 >= claimed.len());
    let believed = claimed.iter().filter(|claim| agreed.is_none_or(|at| **claim - at <= SKEW));
    let times = added
        .chain(objects.rules.iter().map(|rule| rule.created))
        .chain(objects.pods.iter().map(|pod| pod.created))
        .chain(objects.node_claims.iter().map(|claim| claim.created))
        .chain([renewed]);
    let now = Utc::now();
    times.flatten().chain(believed.copied()).max_by_key(|time| (*time <= now, *time)).unwrap_or(now)
}
