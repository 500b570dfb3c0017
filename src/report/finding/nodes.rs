//! Findings about the conditions that hold nodes, and their reporters.

use chrono::TimeDelta;

use super::Words;
use crate::{
    analysis::{
        Correlation, FoundBy, PATIENCE,
        findings::{
            deadlock::{Deadlock, DeadlockState, LockedOutBy},
            held::{Example, Held},
            signal::{Flapping, Stale},
            unreported::Unreported,
        },
    },
    model::{HOLD_AFTER, RELEASE_AFTER, STALE_AFTER, Time, age, count, some_of},
    report::{
        Remark, Tone,
        conditions::{self, reporter_fix},
        kubectl::{self, kubectl},
    },
};

pub fn deadlock(deadlock: &Deadlock, rule: &str, nodes: usize) -> Words {
    let Deadlock { condition, reporter, state, locked_out_by, taints, evicts } = deadlock;
    let who = format!("ds/{}", reporter.daemon_set.name);
    let suffers = if *evicts { "is evicted by" } else { "does not tolerate" };
    let message = match locked_out_by {
        LockedOutBy::OwnRule if reporter.found_by == FoundBy::Name => {
            format!("{who} {suffers} the taint, and {} waits for what it provides", condition.kind)
        }
        LockedOutBy::OwnRule => format!("{who} {suffers} the taint that it is meant to clear"),
        LockedOutBy::OtherRule { rule: other, circular: true } => {
            format!("{who} {suffers} the taint of rule {other}, which in turn waits for {rule}")
        }
        LockedOutBy::OtherRule { rule: other, circular: false } => format!("{who} {suffers} the taint of rule {other}"),
        LockedOutBy::Taint { taint } => format!("{who} {suffers} {taint}, on nodes that it is meant to clear"),
        LockedOutBy::Selector => format!("the nodeSelector or affinity of {who} leaves out nodes that it must clear"),
    };
    let nodes = count(nodes, "node");
    let looks = format!("kubectl shows it {}/{} ready, as it leaves such nodes out", reporter.ready, reporter.desired);
    let effect = match (state, evicts) {
        (DeadlockState::Waiting, _) => format!("it cannot start on {nodes} until the other rule lets go"),
        (DeadlockState::Deadlocked, true) => {
            format!("the taint removes its pod from {nodes}, and none comes back; {looks}")
        }
        (DeadlockState::Deadlocked, false) => format!("its pod is never created on {nodes}; {looks}"),
        (_, true) => "the first failure on a node evicts it, and nothing is left to report the recovery".into(),
        (DeadlockState::Irreplaceable, false) => {
            format!("its pod still runs on {nodes} with the taint, but is never replaced once it goes")
        }
        (DeadlockState::Latent, false) => {
            "a node that joins with the taint, or loses the pod while held, is never released".into()
        }
    };
    let words = Words::new(message)
        .detail("condition", format!("{} must be {}", condition.kind, condition.required_status))
        .detail("reporter", conditions::introduce(reporter));
    let words = match locked_out_by {
        LockedOutBy::Selector => words.fix(kubectl::on_daemon_set("edit", &reporter.daemon_set)),
        _ => words.detail("taint", some_of(taints, 4)).fix(kubectl::tolerate(reporter, taints)),
    };
    words.details([Remark::new("effect", effect, if deadlock.is_certain() { Tone::Bad } else { Tone::Warning })])
}

pub fn held(Held { unmet, kubelet_silent, in_common, examples }: &Held, now: Time) -> Words {
    let silent = if *kubelet_silent { "the kubelet has stopped reporting, and " } else { "" };
    let unmet = some_of(unmet.iter().map(|unmet| format!("{} is {}", unmet.condition, unmet.reading)), 3);
    let shared = in_common.first().map(|first| format!("; {}", correlation(first, "held"))).unwrap_or_default();
    let mut words = Words::new(format!("{silent}{unmet}{shared}"));
    for Example { condition, reporter } in examples {
        let text = format!("on {}, {}", reporter.node, conditions::state(condition, now));
        words.details.extend([Remark::new("condition", text, Tone::Bad), conditions::reporter(reporter)]);
    }
    words.fix = examples.first().map(|Example { reporter, .. }| {
        if *kubelet_silent { kubectl(["describe", "node", &reporter.node]) } else { reporter_fix(reporter) }
    });
    words.details(Remark::block("in common", in_common.iter().map(|shared| (correlation(shared, "held"), Tone::Plain))))
}

/// "image=v2 on 3 of 3 held, 0 of 18 others".
pub fn correlation(
    Correlation { key, value, is_version, in_group, group, in_others, others }: &Correlation,
    state: &str,
) -> String {
    let joint = if *is_version { " " } else { "=" };
    format!("{key}{joint}{value} on {in_group} of {group} {state}, {in_others} of {others} others")
}

pub fn unreported(Unreported { condition, failing, misspelling, reporter }: &Unreported, selected: usize) -> Words {
    let mut words = Words::new(format!("no selected node reports {}", condition.kind));
    if let Some(near) = misspelling {
        words.message += &format!("; {} of {selected} report {}", near.nodes, conditions::meant_name(near));
    }
    if condition.met_by(None) {
        words.message += "; absent passes, so it guards nothing";
        let counted = match &condition.default_status {
            Some(status) => format!("defaultStatus makes it count as {status}"),
            None => "it counts as Unknown".into(),
        };
        words.details.push(Remark::new("effect", format!("{counted}, which is what the rule asks"), Tone::Warning));
    } else if *failing > 0 {
        words.details.push(Remark::new("effect", format!("{} cannot pass", count(*failing, "node")), Tone::Bad));
    }
    words.details.push(conditions::reporter(reporter));
    let Some(near) = misspelling else { return words.fix(reporter_fix(reporter)) };
    let note = Remark::new("note", "conditions are immutable: replace the rule", Tone::Quiet);
    words.details([note]).fix(conditions::meant_entry(near))
}

pub fn stale(Stale { condition, stale_after_seconds, reporter }: &Stale) -> Words {
    let effect = match stale_after_seconds.and_then(TimeDelta::try_seconds) {
        Some(limit) => format!("{STALE_AFTER} is {}, so it counts as Unknown", age(limit)),
        None => format!("the rule goes on believing its last word; {STALE_AFTER} would hold such nodes"),
    };
    let words = Words::new(format!("the heartbeat of {condition} has stopped")).detail("effect", effect);
    words.details([conditions::reporter(reporter)]).fix(reporter_fix(reporter))
}

pub fn flapping(Flapping { condition, changes, damped, reporter }: &Flapping, rule: &str) -> Words {
    let [hold, release] = [format!("{HOLD_AFTER}=30s"), format!("{RELEASE_AFTER}=2m")];
    let fix = if *damped {
        reporter_fix(reporter)
    } else {
        kubectl(["annotate", "nodereadinessrule", rule, &hold, &release])
    };
    let message = format!("{condition} changed {changes} times or more in {}", age(PATIENCE));
    Words::new(message).details([conditions::reporter(reporter)]).fix(fix)
}
