//! The keys of the keymap in use.

use super::Sheet;
use crate::{
    console::{Action, Keymap, action::Group, keymap::Layer},
    report::{Remark, Tone},
};

/// The editor's keys come first while it is open.
pub fn sheet(keymap: &Keymap, editing: bool) -> Sheet {
    let layers = if editing {
        [Layer::Editor, Layer::Dialog, Layer::Browse]
    } else {
        [Layer::Browse, Layer::Editor, Layer::Dialog]
    };
    let mut remarks = Vec::new();
    let mut heading = None;
    for (layer, action) in layers.into_iter().flat_map(|layer| keymap.actions(layer).map(move |action| (layer, action)))
    {
        let group = match layer {
            Layer::Browse => action.declaration().group,
            Layer::Editor => Group::Editor,
            Layer::Dialog => Group::Dialogs,
        };
        let keys = keymap.keys(layer, action).collect::<Vec<_>>().join(" ");
        let label = if heading.replace(group) == Some(group) { String::new() } else { group.to_string() };
        remarks.push(Remark::new(label, format!("{keys:16} {action:19} {}", description(layer, action)), Tone::Plain));
    }
    Sheet::new("Keys", remarks)
}

fn description(layer: Layer, action: Action) -> &'static str {
    match (layer, action) {
        (Layer::Editor, Action::Back) => "close the editor, and keep the text as a draft",
        (Layer::Editor, Action::Open) => "show the preview in full, where its rows open",
        (Layer::Dialog, Action::Accept) => "take what is typed or chosen, or open the marked row",
        (Layer::Editor, Action::Copy) => "copy the text",
        (Layer::Dialog, Action::Back) => "cancel",
        _ => action.declaration().description,
    }
}
