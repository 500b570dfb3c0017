//! Everything that a key can do. Keymaps, help, hints and the palette all come from this list.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    #[strum(disabled)]
    Show(&'static ViewName),
    NextView,
    PreviousView,
    Down,
    Up,
    PageDown,
    PageUp,
    Top,
    Bottom,
    Open,
    Back,
    Filter,
    Sort,
    ReverseSort,
    ShowNodes,
    ShowPods,
    Logs,
    Describe,
    Events,
    Yaml,
    BlastRadius,
    Lose,
    Copy,
    GroupMap,
    Column,
    TogglePane,
    Enforce,
    NewRule,
    Edit,
    DeleteRule,
    ResumeReplacement,
    InstallCrd,
    Mark,
    MarkAll,
    Exempt,
    Cordon,
    RemoveTaint,
    Fix,
    Vouch,
    RemoveLabel,
    Guards,
    Probe,
    Earlier,
    Later,
    EarlierIncident,
    LaterIncident,
    GoToTime,
    Now,
    Host,
    Context,
    LogIn,
    Theme,
    Command,
    Help,
    Redraw,
    Suspend,
    Quit,
    Yes,
    Accept,
    Option,
    Apply,
    Save,
    Complete,
    NextProblem,
    PreviewDown,
    PreviewUp,
    Undo,
    Redo,
    Search,
    ExternalEditor,
}

/// How a view is known to the user.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct ViewName {
    /// In keymaps, in the palette and after `--view`.
    pub name: &'static str,
    pub title: &'static str,
    pub description: &'static str,
}

/// A heading in the help.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Group {
    Views,
    Move,
    Look,
    Rules,
    Nodes,
    Labels,
    Time,
    Console,
    Dialogs,
    Editor,
}

pub struct Declaration {
    pub group: Group,
    pub description: &'static str,
    /// It can write to the cluster, so a read-only console refuses it.
    pub writes: bool,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Show(view) => view.name,
            other => other.into(),
        })
    }
}

impl Action {
    pub fn declaration(self) -> Declaration {
        let reads = |group, description| Declaration { group, description, writes: false };
        let writes = |group, description| Declaration { group, description, writes: true };
        match self {
            Self::Show(view) => reads(Group::Views, view.description),
            Self::NextView => reads(Group::Views, "the next view"),
            Self::PreviousView => reads(Group::Views, "the previous view"),
            Self::Down => reads(Group::Move, "down a row"),
            Self::Up => reads(Group::Move, "up a row"),
            Self::PageDown => reads(Group::Move, "down a page"),
            Self::PageUp => reads(Group::Move, "up a page"),
            Self::Top => reads(Group::Move, "to the first row"),
            Self::Bottom => reads(Group::Move, "to the last row"),
            Self::Open => reads(Group::Move, "explain the selection in full; on a page, open the marked row"),
            Self::Back => reads(Group::Move, "close or cancel; in a view, clear the filter, then the marks"),
            Self::Filter => reads(Group::Look, "filter by words, !word or a label selector"),
            Self::Sort => reads(Group::Look, "sort the nodes by the next column"),
            Self::ReverseSort => reads(Group::Look, "reverse the order of the nodes"),
            Self::ShowNodes => reads(Group::Look, "list the nodes that the selection is about"),
            Self::ShowPods => reads(Group::Look, "list every pod of the nodes"),
            Self::Logs => reads(Group::Look, "follow the pod's log; again, choose a container"),
            Self::Describe => reads(Group::Look, "show the Events of the pod or the node"),
            Self::Events => reads(Group::Look, "show the Events of all nodes"),
            Self::Lose => reads(Group::Look, "what if the marked nodes, a pool or a zone go"),
            Self::Column => reads(Group::Look, "show or hide a label as a column of the nodes"),
            Self::Fix => writes(Group::Nodes, "apply the fix: restart an agent, add a toleration or lift a taint"),
            Self::Yaml => reads(Group::Look, "show the object as YAML"),
            Self::BlastRadius => reads(Group::Look, "what the rule would do; again, if every selected node fails"),
            Self::Copy => reads(Group::Look, "copy the fix, the YAML or the name"),
            Self::GroupMap => reads(Group::Look, "group the fleet map by another label"),
            Self::TogglePane => reads(Group::Look, "show or hide the detail pane"),
            Self::Enforce => writes(Group::Rules, "enforce a dry run, or go back to one"),
            Self::NewRule => reads(Group::Rules, "write a new rule, or reopen a draft"),
            Self::Edit => reads(Group::Rules, "edit the rule"),
            Self::DeleteRule => writes(Group::Rules, "delete the rule"),
            Self::ResumeReplacement => writes(Group::Rules, "finish a replacement that was interrupted"),
            Self::InstallCrd => writes(Group::Rules, "add the NodeReadinessRule CRD to the cluster"),
            Self::Mark => reads(Group::Nodes, "mark or unmark the node"),
            Self::MarkAll => reads(Group::Nodes, "mark every node in the list"),
            Self::Exempt => writes(Group::Nodes, "release the nodes from their rules for a while"),
            Self::Cordon => writes(Group::Nodes, "cordon or uncordon the nodes"),
            Self::RemoveTaint => writes(Group::Nodes, "remove the readiness taints that no rule owns"),
            Self::Vouch => writes(Group::Labels, "set a flagged label again, as yourself"),
            Self::RemoveLabel => writes(Group::Labels, "remove a flagged label"),
            Self::Guards => reads(Group::Labels, "what stops a node from labelling itself"),
            Self::Probe => writes(Group::Labels, "test NodeRestriction with a dry run as a node"),
            Self::Earlier => reads(Group::Time, "rewind to the change before"),
            Self::Later => reads(Group::Time, "go on to the next change"),
            Self::EarlierIncident => reads(Group::Time, "rewind to the incident before"),
            Self::LaterIncident => reads(Group::Time, "go on to the next incident"),
            Self::GoToTime => reads(Group::Time, "rewind to a time"),
            Self::Now => reads(Group::Time, "come back to the present, or to a recording's end"),
            Self::Host => writes(Group::Console, "start or stop enforcing the rules from this console"),
            Self::Context => reads(Group::Console, "switch to another context"),
            Self::LogIn => reads(Group::Console, "log in again and reconnect"),
            Self::Theme => reads(Group::Console, "try another theme"),
            Self::Command => reads(Group::Console, "find an action by name"),
            Self::Help => reads(Group::Console, "list the keys"),
            Self::Redraw => reads(Group::Console, "draw the whole screen again"),
            Self::Suspend => reads(Group::Console, "suspend to the shell"),
            Self::Quit => reads(Group::Console, "quit"),
            Self::Yes => reads(Group::Dialogs, "confirm"),
            Self::Accept => reads(Group::Dialogs, "take what is typed or chosen"),
            Self::Option => reads(Group::Dialogs, "switch the dialog's option"),
            Self::Apply => writes(Group::Editor, "send the rule to the cluster, after a confirmation"),
            Self::Save => reads(Group::Editor, "save to a file"),
            Self::Complete => reads(Group::Editor, "complete from the cluster"),
            Self::NextProblem => reads(Group::Editor, "go to the next problem"),
            Self::PreviewDown => reads(Group::Editor, "scroll the preview down"),
            Self::PreviewUp => reads(Group::Editor, "scroll the preview up"),
            Self::Undo => reads(Group::Editor, "undo"),
            Self::Redo => reads(Group::Editor, "redo"),
            Self::Search => reads(Group::Editor, "search the text"),
            Self::ExternalEditor => reads(Group::Editor, "edit in $EDITOR"),
        }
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
