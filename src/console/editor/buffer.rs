//! The text, with the habits of a YAML editor, and undo by the word or the action.

use std::{collections::VecDeque, ops::Range};

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::style::Style;
use tui_textarea::{CursorMove, TextArea, WrapMode};

use super::{context::Parts, typed};

/// The widget counts rows and columns in 16 bits.
const BYTE_LIMIT: usize = 256 << 10;
const LINE_LIMIT: usize = 10_000;
pub const LIMITS: &str = "256 KiB and 10,000 lines";
const UNDO_LIMIT: usize = 200;
const INDENT: usize = 2;

/// Line and character, from 0.
pub type Cursor = (usize, usize);

pub struct Buffer {
    /// Empty while the text is too large, which keeps the text whole but not editable.
    area: TextArea<'static>,
    text: String,
    changes: u64,
    undo: VecDeque<(String, Cursor)>,
    redo: Vec<(String, Cursor)>,
    /// What the last edit was, and where it left the cursor.
    run: Option<(Run, Cursor)>,
    overflowed: bool,
}

/// Edits of one sort, one after another, are undone together.
#[derive(Clone, Copy, PartialEq)]
enum Run {
    Word,
    Erasing,
}

fn fits(text: &str) -> bool {
    text.len() <= BYTE_LIMIT && memchr::memchr_iter(b'\n', text.as_bytes()).count() < LINE_LIMIT
}

/// Terminals paste line breaks as CR.
fn with_newlines(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

impl Buffer {
    pub fn new(text: &str) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::Glyph);
        area.set_tab_length(INDENT as u8);
        area.set_max_histories(0);
        // The palette is known only when drawing, so these are painted afterwards.
        area.set_cursor_line_style(Style::new());
        area.set_selection_style(Style::new());
        area.set_search_style(Style::new());
        let (undo, redo) = Default::default();
        let mut buffer = Self { area, text: String::new(), changes: 0, undo, redo, run: None, overflowed: false };
        buffer.load(with_newlines(text), (0, 0));
        buffer
    }

    pub fn area(&self) -> &TextArea<'static> {
        &self.area
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn lines(&self) -> &[String] {
        self.area.lines()
    }

    pub fn cursor(&self) -> Cursor {
        let cursor = self.area.cursor();
        (cursor.0, cursor.1)
    }

    /// Goes up when the text changes.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn is_too_large(&self) -> bool {
        !fits(&self.text)
    }

    /// Whether an edit was turned down for its size since the last call.
    pub fn take_overflow(&mut self) -> bool {
        std::mem::take(&mut self.overflowed)
    }

    pub fn jump(&mut self, (row, column): Cursor) {
        let [row, column] = [row, column].map(|n| u16::try_from(n).unwrap_or(u16::MAX));
        self.area.cancel_selection();
        self.area.move_cursor(CursorMove::Jump(row, column));
    }

    pub fn key(&mut self, key: KeyEvent) {
        let (row, column) = self.cursor();
        let before: String = self.lines()[row].chars().take(column).collect();
        let in_indent = column > 0 && before.bytes().all(|byte| byte == b' ') && !self.area.is_selecting();
        match key.code {
            KeyCode::Enter => self.paste(&format!("\n{:1$}", "", Parts::of(&before).next_indent().min(200))),
            KeyCode::BackTab => {
                let spaces = Parts::of(&self.lines()[row]).indent.min(INDENT);
                self.replace_in_line(0..spaces, "");
                self.jump((row, column.saturating_sub(spaces)));
            }
            KeyCode::Backspace if in_indent => self.replace_in_line((column - 1) / INDENT * INDENT..column, ""),
            KeyCode::Backspace | KeyCode::Delete => self.edit(Some(Run::Erasing), |area| _ = area.input(key)),
            _ => self.edit(typed(key).filter(|c| *c != ' ').map(|_| Run::Word), |area| _ = area.input(key)),
        }
    }

    /// False unless the cursor is within the line's indentation.
    pub fn indent(&mut self) -> bool {
        let (row, column) = self.cursor();
        let within = column <= Parts::of(&self.lines()[row]).indent;
        if within {
            self.edit(None, |area| _ = area.insert_tab());
        }
        within
    }

    pub fn paste(&mut self, text: &str) {
        self.overflowed = !fits(text);
        if !self.overflowed {
            self.edit(None, |area| _ = area.insert_str(with_newlines(text)));
        }
    }

    pub fn replace_in_line(&mut self, columns: Range<usize>, text: &str) {
        self.jump((self.cursor().0, columns.start));
        self.edit(None, |area| {
            area.delete_str(columns.len());
            area.insert_str(text);
        });
    }

    pub fn set_text(&mut self, text: &str) {
        let text = with_newlines(text);
        if text != self.text {
            self.remember(self.cursor());
            self.load(text, self.cursor());
        }
    }

    pub fn undo(&mut self) -> bool {
        let Some((text, cursor)) = self.undo.pop_back() else { return false };
        self.redo.push((self.text.clone(), self.cursor()));
        self.load(text, cursor);
        true
    }

    pub fn redo(&mut self) -> bool {
        let Some((text, cursor)) = self.redo.pop() else { return false };
        self.undo.push_back((self.text.clone(), self.cursor()));
        self.load(text, cursor);
        true
    }

    /// Looks for the very text, in any case, from the cursor on. An empty one ends the search.
    pub fn search(&mut self, query: &str) {
        let literal: String = query.chars().map(|c| format!("\\x{{{:x}}}", u32::from(c))).collect();
        let pattern = if query.is_empty() { literal } else { format!("(?i){literal}") };
        if self.area.set_search_pattern(pattern).is_ok() {
            self.area.search_forward(true);
        }
    }

    pub fn next_match(&mut self, forward: bool) {
        _ = if forward { self.area.search_forward(false) } else { self.area.search_back(false) };
    }

    fn edit(&mut self, run: Option<Run>, change: impl FnOnce(&mut TextArea<'static>)) {
        if self.is_too_large() {
            return;
        }
        let cursor = self.cursor();
        change(&mut self.area);
        let text = self.lines().join("\n");
        if !fits(&text) {
            self.overflowed = true;
            self.show(cursor);
        } else if text != self.text {
            if run.is_none_or(|run| self.run != Some((run, cursor))) {
                self.remember(cursor);
            }
            self.run = run.map(|run| (run, self.cursor()));
            self.text = text;
            self.changes += 1;
        }
    }

    fn remember(&mut self, cursor: Cursor) {
        if self.undo.len() == UNDO_LIMIT {
            self.undo.pop_front();
        }
        self.undo.push_back((self.text.clone(), cursor));
        self.redo.clear();
    }

    fn load(&mut self, text: String, cursor: Cursor) {
        (self.text, self.run) = (text, None);
        self.changes += 1;
        self.show(cursor);
    }

    fn show(&mut self, cursor: Cursor) {
        self.area.select_all();
        self.area.insert_str(if fits(&self.text) { &self.text } else { "" });
        self.jump(cursor);
    }
}
