//! One line of text being typed.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tui_textarea::TextArea;

#[derive(Clone, Debug, Default)]
pub struct Input(Box<TextArea<'static>>);

impl Input {
    pub fn new(text: &str) -> Self {
        let mut input = Self::default();
        input.paste(text);
        input
    }

    pub fn text(&self) -> &str {
        self.0.lines().first().map_or("", String::as_str)
    }

    /// The text before the cursor, and from it on.
    pub fn halves(&self) -> (&str, &str) {
        let text = self.text();
        text.split_at(text.char_indices().nth(self.0.cursor().1).map_or(text.len(), |(at, _)| at))
    }

    pub fn key(&mut self, key: KeyEvent) {
        match (key.code, key.modifiers) {
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => _ = self.0.delete_line_by_head(),
            (KeyCode::Enter | KeyCode::Tab, _) | (KeyCode::Char('m' | 'j'), KeyModifiers::CONTROL) => {}
            _ => _ = self.0.input(key),
        }
    }

    pub fn paste(&mut self, text: &str) {
        self.0.insert_str(text.trim_end_matches(['\r', '\n']).replace(char::is_control, " "));
    }
}
