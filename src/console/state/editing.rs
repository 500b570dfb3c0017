//! The editor while it is open, with what goes with it.

use std::sync::Arc;

use crate::{
    analysis::Scenario,
    console::{
        editor::{Editor, FileText, Vocabulary},
        sheet::Topic,
    },
    lint::ProblemKind,
    model::Rule,
};

pub struct Editing {
    pub editor: Editor,
    pub vocabulary: Vocabulary,
    /// The name that the text is kept under until it is saved or applied.
    pub draft: String,
    /// The revision of the text that the draft has.
    pub drafted: u64,
    /// The draft could not be written, and the user has not yet been stopped from leaving because of that.
    pub unkept: bool,
    /// The file that was last opened or saved, as it was then.
    pub file: Option<FileText>,
    /// No key has been pressed since the user asked to save, so the answer may still ask them a question.
    pub awaits_save: bool,
    /// The text as it last parsed.
    pub last_good: Option<Arc<Rule>>,
    pub scenario: Scenario,
    pub scroll: usize,
}

impl Editing {
    /// The rule to preview. A label whose value is not typed yet would be dropped, and the rule select too much.
    pub fn rule(&self) -> Option<Arc<Rule>> {
        let lacks_value = self.editor.problems().iter().any(|problem| problem.kind() == ProblemKind::NoValue);
        if lacks_value { None } else { self.editor.rule() }
    }

    pub fn topic(&self) -> Option<Topic> {
        Some(Topic::Draft(self.last_good.clone()?, self.scenario))
    }
}
