//! The text side of the rule editor. It does no I/O of its own: [`Drafts`] and its neighbours are for the caller.

mod buffer;
mod colour;
mod complete;
mod context;
mod drafts;
mod draw;
mod external;
mod save;
mod server;
mod texts;
mod vocabulary;

use std::{path::PathBuf, sync::Arc};

use crossterm::event::{KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
pub use drafts::{Draft, Drafts};
pub use draw::Palette;
pub use external::Handover;
pub use save::{FileText, Overwrite, Save, SaveOutcome};
pub use texts::{TEMPLATES, text_for_node, text_of_rule};
pub use vocabulary::Vocabulary;

use self::{
    buffer::{Buffer, Cursor},
    complete::Completion,
};
use crate::{
    lint::{self, Flaw, Problem, ProblemKind},
    model::Rule,
};

/// Where the text came from.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    New,
    Rule(Arc<Rule>),
    File(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    /// Offers completions, or takes the one on offer. Before a line's text, it indents.
    Complete,
    Undo,
    Redo,
    /// Opens the search line, or goes to the next match.
    Search,
    NextProblem,
}

pub struct Editor {
    buffer: Buffer,
    origin: Origin,
    saved: String,
    revision: u64,
    /// Each rule in the text, by its first line from 0. `None` for one that cannot be read.
    rules: Vec<(usize, Option<Arc<Rule>>)>,
    /// The one under the cursor.
    rule: Option<Arc<Rule>>,
    problems: Vec<Problem>,
    mode: Mode,
    /// Shown until the next key.
    notice: Option<String>,
}

#[derive(Default)]
enum Mode {
    #[default]
    Typing,
    Completing(Completion),
    Searching(Search),
}

struct Search {
    query: String,
    from: Cursor,
}

impl Editor {
    pub fn new(text: String, origin: Origin) -> Self {
        let buffer = Buffer::new(&text);
        let mut editor = Self {
            saved: buffer.text().into(),
            buffer,
            origin,
            revision: 0,
            rules: vec![],
            rule: None,
            problems: vec![],
            mode: Mode::Typing,
            notice: None,
        };
        editor.reread();
        editor
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// After the text has been saved to a file or applied.
    pub fn set_origin(&mut self, origin: Origin) {
        self.origin = origin;
    }

    pub fn text(&self) -> String {
        self.buffer.text().into()
    }

    /// Goes up whenever [`text`](Self::text) or [`rule`](Self::rule) changes.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The rule under the cursor, if an API server would store it. It may still have errors among the problems.
    pub fn rule(&self) -> Option<Arc<Rule>> {
        self.rule.clone()
    }

    /// Those that cannot be read count too.
    pub fn rule_count(&self) -> usize {
        self.rules.len()
    }

    /// In the order of the text.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    pub fn is_modified(&self) -> bool {
        self.saved != self.buffer.text()
    }

    /// `text` is what was written, which the user may have typed on from since.
    pub fn mark_saved(&mut self, text: String) {
        self.saved = text;
    }

    /// Takes a file's text as one step to undo. False, with nothing changed, if it is too large.
    pub fn reload(&mut self, text: &str) -> bool {
        let loaded = Buffer::new(text);
        if loaded.is_too_large() {
            return false;
        }
        self.set_text(text.into());
        self.saved = loaded.text().into();
        true
    }

    /// Completions or the search line are open, and take Enter, Tab and Esc.
    pub fn is_busy(&self) -> bool {
        !matches!(self.mode, Mode::Typing)
    }

    /// Closes the completions or the search line. False if neither was open.
    pub fn dismiss(&mut self) -> bool {
        self.buffer.search("");
        !matches!(std::mem::take(&mut self.mode), Mode::Typing)
    }

    pub fn key(&mut self, key: KeyEvent, vocabulary: &Vocabulary) {
        if key.kind == KeyEventKind::Release {
            return;
        }
        self.update(|editor| match (&mut editor.mode, key.code) {
            (_, KeyCode::Esc) => _ = editor.dismiss(),
            (Mode::Searching(_), _) => editor.search_key(key),
            (_, KeyCode::Tab) => editor.complete(vocabulary),
            (Mode::Completing(offer), KeyCode::Down) => offer.step(1),
            (Mode::Completing(offer), KeyCode::Up | KeyCode::BackTab) => offer.step(-1),
            (Mode::Completing(offer), KeyCode::Enter) if offer.asked_for => editor.complete(vocabulary),
            (mode, code) => {
                let narrows = matches!(mode, Mode::Completing(_)) && code == KeyCode::Backspace;
                let asked_for = matches!(mode, Mode::Completing(offer) if offer.asked_for);
                editor.buffer.key(key);
                let offers = narrows || typed(key).is_some_and(|c| c != ' ' && c != ':');
                editor.mode = if offers { editor.offer(vocabulary, asked_for) } else { Mode::Typing };
            }
        });
    }

    pub fn command(&mut self, command: Command, vocabulary: &Vocabulary) {
        self.update(|editor| match (command, &editor.mode) {
            (Command::Complete | Command::Search, Mode::Searching(_)) => editor.buffer.next_match(true),
            (Command::Complete, _) => editor.complete(vocabulary),
            (Command::Search, _) => {
                editor.mode = Mode::Searching(Search { query: String::new(), from: editor.buffer.cursor() });
            }
            (Command::Undo | Command::Redo, _) => {
                editor.dismiss();
                let (done, verb) = match command {
                    Command::Undo => (editor.buffer.undo(), "undo"),
                    _ => (editor.buffer.redo(), "redo"),
                };
                editor.notice = (!done).then(|| format!("nothing to {verb}"));
            }
            (Command::NextProblem, _) => {
                editor.dismiss();
                let places = editor.problems.iter().filter_map(start_of);
                match places.clone().find(|place| *place > editor.buffer.cursor()).or_else(|| places.min()) {
                    Some(place) => editor.buffer.jump(place),
                    None => editor.notice = Some("no problem to go to".into()),
                }
            }
        });
    }

    /// As it is, with no added indentation, and as one step to undo.
    pub fn paste(&mut self, text: &str) {
        self.update(|editor| match &editor.mode {
            Mode::Searching(_) => editor.change_query(|query| query.push_str(text.lines().next().unwrap_or_default())),
            _ => {
                editor.dismiss();
                editor.buffer.paste(text);
            }
        });
    }

    /// One step to undo.
    pub fn set_text(&mut self, text: String) {
        self.update(|editor| {
            editor.dismiss();
            editor.buffer.set_text(&text);
        });
    }

    /// The server's warnings, or its refusal. They stay among the problems until the text changes.
    pub fn show_server(&mut self, answer: Result<Vec<String>, String>) {
        let first_line = self.document().map_or(0, |(line, _)| *line);
        self.problems.retain(|problem| problem.kind() != ProblemKind::Server);
        self.problems.extend(server::problems(self.buffer.text(), first_line + 1, &answer));
        self.problems.sort_by_key(start_of);
        self.notice = answer.is_ok().then(|| "the server accepts this rule".into());
    }

    /// What only the cluster shows to be wrong with [`rule`](Self::rule), in place of what it showed before.
    pub fn show_cluster(&mut self, doubts: &[Problem]) {
        let shown = self.problems.iter().filter(|problem| problem.kind() == ProblemKind::Cluster);
        if shown.clone().count() != doubts.len()
            || !shown.clone().all(|old| doubts.iter().any(|new| new.flaw == old.flaw))
        {
            let first_line = self.document().map_or(0, |(line, _)| *line);
            self.problems.retain(|problem| problem.kind() != ProblemKind::Cluster);
            self.problems.extend(server::placed(self.buffer.text(), first_line + 1, doubts.to_vec()));
            self.problems.sort_by_key(start_of);
        }
    }

    fn update(&mut self, change: impl FnOnce(&mut Self)) {
        let before = self.buffer.changes();
        self.notice = None;
        change(self);
        if self.buffer.take_overflow() {
            self.notice = Some(format!("not changed: the editor takes at most {}", buffer::LIMITS));
        }
        if self.buffer.changes() == before { self.follow_cursor() } else { self.reread() }
    }

    fn reread(&mut self) {
        let mut reading = if self.buffer.is_too_large() {
            let problem = Problem::error(Flaw::TooLargeToEdit { limits: buffer::LIMITS });
            lint::Reading { problems: vec![problem], ..Default::default() }
        } else {
            lint::read_rules(self.buffer.text())
        };
        if reading.found == 0 && reading.problems.is_empty() {
            reading.problems.push(Problem::error(Flaw::NoRule));
        }
        let parses = !reading
            .problems
            .iter()
            .any(|problem| matches!(problem.kind(), ProblemKind::Syntax | ProblemKind::TooLarge));
        let rules: Vec<_> = reading.rules.into_iter().map(Arc::new).collect();
        let outline = if parses { reading.outline } else { vec![] };
        self.rules =
            outline.into_iter().map(|(line, index)| (line - 1, index.map(|index| rules[index].clone()))).collect();
        self.problems = reading.problems;
        self.revision += 1;
        self.follow_cursor();
    }

    fn document(&self) -> Option<&(usize, Option<Arc<Rule>>)> {
        self.rules.iter().rfind(|(line, _)| *line <= self.buffer.cursor().0).or(self.rules.first())
    }

    /// A rule that has not changed stays the same `Arc`.
    fn follow_cursor(&mut self) {
        let rule = self.document().and_then(|(_, rule)| rule.clone());
        if rule != self.rule {
            self.rule = rule;
            self.revision += 1;
        }
    }

    fn offer(&self, vocabulary: &Vocabulary, asked_for: bool) -> Mode {
        let offer = Completion::at(self.buffer.lines(), self.buffer.cursor(), vocabulary, asked_for);
        offer.map_or(Mode::Typing, Mode::Completing)
    }

    fn complete(&mut self, vocabulary: &Vocabulary) {
        if let Mode::Completing(offer) = std::mem::take(&mut self.mode) {
            let choice = &offer.choices[offer.selected];
            self.buffer.replace_in_line(offer.columns, &choice.insertion);
            if choice.leads_on {
                self.mode = self.offer(vocabulary, true);
            }
            return;
        }
        let (row, column) = self.buffer.cursor();
        let rest = self.buffer.lines()[row].trim_start_matches(' ');
        let is_before_text = !rest.is_empty() && column + rest.len() <= self.buffer.lines()[row].len();
        if !is_before_text {
            self.mode = self.offer(vocabulary, true);
        }
        if !self.is_busy() && !self.buffer.indent() {
            self.notice = Some("nothing to complete here".into());
        }
    }

    fn search_key(&mut self, key: KeyEvent) {
        match (key.code, typed(key)) {
            (_, Some(c)) => self.change_query(|query| query.push(c)),
            (KeyCode::Backspace, _) => self.change_query(|query| _ = query.pop()),
            (KeyCode::Down | KeyCode::Tab, _) => self.buffer.next_match(true),
            (KeyCode::Up | KeyCode::BackTab, _) => self.buffer.next_match(false),
            _ => _ = self.dismiss(),
        }
    }

    fn change_query(&mut self, change: impl FnOnce(&mut String)) {
        let Mode::Searching(search) = &mut self.mode else { return };
        change(&mut search.query);
        search.query.truncate(search.query.floor_char_boundary(200));
        self.buffer.jump(search.from);
        self.buffer.search(&search.query);
    }
}

fn start_of(problem: &Problem) -> Option<Cursor> {
    problem.place.as_ref().map(|place| (place.line - 1, place.column - 1))
}

/// The character that a key writes.
fn typed(key: KeyEvent) -> Option<char> {
    let plain = !key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
    key.code.as_char().filter(|c| plain && !c.is_control())
}
