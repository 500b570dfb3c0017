//! In the demo, a line that says what to try here.

use crate::console::{
    Action::{self, BlastRadius, Edit, Enforce, Fix, Logs, Lose, Mark, NewRule, Open, Vouch},
    ClusterSource, State,
};

/// By the name of the view. Each `{}` is the key of the next action.
const TIPS: [(&str, &str, &[Action]); 5] = [
    ("overview", "{} explains a finding and {} applies its fix; on `cni`, {} shows the log", &[Open, Fix, Logs]),
    ("nodes", "{} on a held node; or mark some with {}, and {} shows life without them", &[Open, Mark, Lose]),
    (
        "rules",
        "on the dry run, {} shows its blast radius and {} enforces it; {} edits, {} starts one",
        &[BlastRadius, Enforce, Edit, NewRule],
    ),
    ("pods", "{} follows a Pending pod to the node and the agent that it waits for", &[Open]),
    ("labels", "{} on the flagged label shows who set it, and {} vouches for it", &[Open, Vouch]),
];

pub fn tip(state: &State) -> Option<String> {
    if state.info.source != ClusterSource::Demo || !state.screens.shows_view() {
        return None;
    }
    let (_, text, actions) = TIPS.into_iter().find(|(view, ..)| *view == state.view.name().name)?;
    let cue = |action: &Action| state.settings.keymap.cue(*action);
    Some(actions.iter().fold(format!("Try: {text}."), |text, action| text.replacen("{}", &cue(action), 1)))
}
