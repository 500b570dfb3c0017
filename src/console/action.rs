//! Everything that a key can do. Keymaps, help, hints and the palette all come from this list.

use strum::EnumMessage;

/// Each variant's comment is its description on screen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString, EnumMessage)]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    /// what needs you, the rules and the fleet map
    Overview,
    /// every node, with its taints and conditions
    Nodes,
    /// every rule, with its progress
    Rules,
    /// Pending pods, by workload
    Pods,
    /// trusted labels, and who set them
    Labels,
    /// changes, decisions and writes
    Timeline,
    /// the next view
    NextView,
    /// the previous view
    PreviousView,

    /// down a row
    Down,
    /// up a row
    Up,
    /// down a page
    PageDown,
    /// up a page
    PageUp,
    /// to the first row
    Top,
    /// to the last row
    Bottom,
    /// explain the selection in full
    Open,
    /// close or cancel; in a view, clear the filter, then the marks
    Back,

    /// filter by words, !word or a label selector
    Filter,
    /// sort the nodes by the next column
    Sort,
    /// reverse the order of the nodes
    ReverseSort,
    /// list the nodes that the selection is about
    ShowNodes,
    /// show the object as YAML
    Yaml,
    /// what the rule would do; again, if every selected node fails
    BlastRadius,
    /// copy the fix, the YAML or the name
    Copy,
    /// group the fleet map by another label
    GroupMap,
    /// show or hide the detail pane
    TogglePane,

    /// enforce a dry run, or go back to one
    Enforce,
    /// write a new rule, or reopen a draft
    NewRule,
    /// edit the rule
    Edit,
    /// delete the rule
    DeleteRule,
    /// finish a replacement that was interrupted
    ResumeReplacement,
    /// add the NodeReadinessRule CRD to the cluster
    InstallCrd,

    /// mark or unmark the node
    Mark,
    /// mark every node in the list
    MarkAll,
    /// release the nodes from their rules for a while
    Exempt,
    /// cordon or uncordon the nodes
    Cordon,
    /// remove the readiness taints that no rule owns
    RemoveTaint,

    /// set a flagged label again, as yourself
    Vouch,
    /// remove a flagged label
    RemoveLabel,
    /// what stops a node from labelling itself
    Guards,
    /// test NodeRestriction with a dry run as a node
    Probe,

    /// start or stop enforcing the rules from this console
    Host,
    /// switch to another context
    Context,
    /// log in again and reconnect
    LogIn,
    /// try another theme
    Theme,
    /// find an action by name
    Command,
    /// list the keys
    Help,
    /// draw the whole screen again
    Redraw,
    /// suspend to the shell
    Suspend,
    /// quit
    Quit,

    /// confirm
    Yes,
    /// take what is typed or chosen
    Accept,
    /// switch the dialog's option
    Option,

    /// send the rule to the cluster, after a confirmation
    Apply,
    /// save to a file
    Save,
    /// complete from the cluster
    Complete,
    /// go to the next problem
    NextProblem,
    /// scroll the preview down
    PreviewDown,
    /// scroll the preview up
    PreviewUp,
    /// undo
    Undo,
    /// redo
    Redo,
    /// search the text
    Search,
    /// edit in $EDITOR
    ExternalEditor,
}

impl Action {
    pub fn description(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }

    /// Its heading in the help.
    pub fn group(self) -> &'static str {
        const STARTS: [(Action, &str); 6] = [
            (Action::Host, "Console"),
            (Action::Vouch, "Labels"),
            (Action::Mark, "Nodes"),
            (Action::Enforce, "Rules"),
            (Action::Filter, "Look"),
            (Action::Down, "Move"),
        ];
        STARTS.iter().find(|(first, _)| self >= *first).map_or("Views", |(_, group)| group)
    }

    /// How many rows it moves, where a page has `page` of them.
    pub fn rows(self, page: usize) -> Option<isize> {
        let page = page.max(1).cast_signed();
        Some(match self {
            Self::Down => 1,
            Self::Up => -1,
            Self::PageDown => page,
            Self::PageUp => -page,
            Self::Top => isize::MIN,
            Self::Bottom => isize::MAX,
            _ => return None,
        })
    }
}
