//! A blast radius in nodes: the map of pools, and how full the open nodes get.

use std::cmp::Reverse;

use crate::{
    analysis::{Capacity, Part},
    model::some_of,
    report::{Entries, Link, Remark, Row, Tone},
};

const MOST_POOLS: usize = 6;
/// A larger pool has a cell for several nodes.
const MOST_CELLS: usize = 30;

/// A row for each pool, those that change first. `verb` says what is done to a node that closes.
pub fn map(pools: &[Part], verb: &str) -> Vec<Remark> {
    let mut pools: Vec<_> = pools.iter().collect();
    pools.sort_by_key(|pool| Reverse((pool.to_add, pool.to_remove)));
    let per_cell = pools.iter().map(|pool| pool.selected.div_ceil(MOST_CELLS)).max().unwrap_or(1).max(1);
    let row = |pool: &&Part| {
        let name = pool.name.as_deref().unwrap_or("nodes");
        let runs = [("✕", pool.to_add), ("◌", pool.held - pool.to_add), ("●", pool.selected - pool.held)];
        let cells: String = runs.into_iter().map(|(shape, nodes)| shape.repeat(nodes.div_ceil(per_cell))).collect();
        let link = Link::nodes(format!("Nodes of {name} that change"), &pool.changed);
        Row { cells: [name.to_owned(), cells, changes(pool, verb)], tone: Tone::Plain, link }
    };
    let mut remarks = Remark::table(pools.iter().take(MOST_POOLS).map(row));
    if pools.len() > MOST_POOLS {
        let all = Link::list("Pools", Entries::Rows(Remark::table(pools.iter().map(row))));
        remarks.push(Remark::line(format!("and {} more pools", pools.len() - MOST_POOLS), Tone::Quiet).linked(all));
    }
    remarks
}

/// "holds 3 of 27, and 2 are held already".
fn changes(part: &Part, verb: &str) -> String {
    let changes = [(verb, part.to_add), ("releases", part.to_remove)].into_iter().filter(|(_, nodes)| *nodes > 0);
    let changes: Vec<_> = changes.map(|(verb, nodes)| format!("{verb} {nodes}")).collect();
    let staying = part.held - part.to_add;
    match (changes.is_empty(), staying) {
        (true, 0) => format!("{} unchanged", part.selected),
        (true, _) => format!("{staying} of {} held already", part.selected),
        (false, 0) => format!("{} of {}", changes.join(" and "), part.selected),
        (false, _) => format!("{} of {}; {staying} held already", changes.join(" and "), part.selected),
    }
}

pub fn by_zone(zones: &[Part]) -> Option<Remark> {
    let mut touched: Vec<_> = zones.iter().filter(|zone| zone.name.is_some() && !zone.changed.is_empty()).collect();
    touched.sort_by_key(|zone| Reverse(zone.to_add));
    let is_closed = |zone: &&Part| zone.to_add > 0 && zone.held == zone.selected;
    let tone = if touched.iter().any(is_closed) { Tone::Warning } else { Tone::Plain };
    let described = touched.iter().map(|zone| {
        let changes = changes(&Part { held: zone.to_add, ..Part::clone(zone) }, "holds");
        format!("{} {changes}", zone.name.as_deref().unwrap_or_default())
    });
    (!touched.is_empty()).then(|| Remark::new("by zone", some_of(described, 6), tone))
}

/// It is full only at the whole, and empty only at nothing.
pub fn share_bar(share: f64) -> String {
    const CELLS: usize = 10;
    let full = ((share * CELLS as f64) as usize).clamp(usize::from(share > 0.0), CELLS);
    "█".repeat(full) + &"░".repeat(CELLS - full)
}

/// How much of the open nodes is requested, before and after.
pub fn bars(capacities: &[Capacity]) -> Vec<Remark> {
    let rows = capacities.iter().map(|Capacity { resource, before, after, requested, .. }| {
        let (name, scale, unit) = match resource.as_str() {
            "cpu" => ("CPU", 1.0, " cores"),
            "memory" => ("memory", f64::from(1 << 30), " GiB"),
            other => (other, 1.0, ""),
        };
        let amount = |amount: f64| {
            if amount / scale < 10.0 { (amount / scale * 10.0).round() / 10.0 } else { (amount / scale).round() }
        };
        let open = if before == after {
            format!("of {}{unit}", amount(*after))
        } else {
            format!("of {} → {}{unit}", amount(*before), amount(*after))
        };
        let percent =
            |requested: f64, of: f64| if of > 0.0 { format!("{:.0}%", requested / of * 100.0) } else { "-".into() };
        let (shares, bar, is_over) = match *requested {
            Some([was, will]) => {
                let shares = format!("{} → {}", percent(was, *before), percent(will, *after));
                (shares, share_bar(if *after > 0.0 { will / after } else { 1.0 }), will > *after)
            }
            None => ("unknown".into(), String::new(), false),
        };
        let tone = if is_over || *after == 0.0 && *before > 0.0 { Tone::Bad } else { Tone::Plain };
        Row { cells: [format!("{name} requested"), shares, bar, open], tone, link: None }
    });
    Remark::table(rows)
}
