//! Which key does what.

use std::collections::BTreeMap;

use color_eyre::eyre::Result;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;

use super::action::{Action, ViewName};
use crate::config::{Presets, mistake, parse_toml};

pub const KEYMAPS: Presets = Presets {
    kind: "keymap",
    files: &[
        ("default", include_str!("../../keymaps/default.toml")),
        ("k9s", include_str!("../../keymaps/k9s.toml")),
        ("emacs", include_str!("../../keymaps/emacs.toml")),
    ],
};

/// A table of a keymap file. One is in force at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Layer {
    Browse,
    Dialog,
    Editor,
}

#[derive(Clone, Debug)]
pub struct Keymap {
    /// In the order of the default keymap's lines, which the help and the palette follow.
    bindings: IndexMap<(Layer, Action), Vec<Binding>>,
    views: Vec<&'static ViewName>,
}

#[derive(Clone, Debug)]
struct Binding {
    key: Key,
    /// As the file spells it.
    name: String,
}

/// A key without what terminals disagree on: a character carries its own case, and no Shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Key(KeyCode, KeyModifiers);

impl From<KeyEvent> for Key {
    fn from(KeyEvent { code, modifiers, .. }: KeyEvent) -> Self {
        let code = match code {
            KeyCode::Char(c) if modifiers.contains(KeyModifiers::SHIFT) => KeyCode::Char(c.to_ascii_uppercase()),
            KeyCode::Tab if modifiers.contains(KeyModifiers::SHIFT) => KeyCode::BackTab,
            code => code,
        };
        let implied = matches!(code, KeyCode::Char(_) | KeyCode::BackTab);
        Self(code, if implied { modifiers - KeyModifiers::SHIFT } else { modifiers })
    }
}

impl Key {
    fn parse(name: &str) -> Option<Self> {
        let mut letters = name.chars();
        if let (Some(only), None) = (letters.next(), letters.next()) {
            return Some(Self(KeyCode::Char(only), KeyModifiers::NONE));
        }
        let combination = crokey::parse(name).ok().filter(|keys| keys.codes.len() == 1)?;
        Some(KeyEvent::new(*combination.codes.first(), combination.modifiers).into())
    }
}

/// Whether a key types a character, as opposed to a chord or a named key.
pub fn is_typing(event: KeyEvent) -> bool {
    matches!(event.into(), Key(KeyCode::Char(_), KeyModifiers::NONE))
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a key such as \"ctrl-x\", or a list of keys")]
enum Keys {
    One(String),
    Many(Vec<String>),
}

impl Keymap {
    /// With no keys yet. A file may name these views as actions.
    pub fn new(views: Vec<&'static ViewName>) -> Self {
        Self { bindings: IndexMap::new(), views }
    }

    /// The default keymap, under the built-in one of this name, under the user's file of this name.
    pub fn load(name: &str, views: Vec<&'static ViewName>) -> Result<Self> {
        let mut keymap = Self::new(views);
        for (origin, text) in KEYMAPS.layers(name)? {
            keymap.overlay(&origin, &text)?;
        }
        Ok(keymap)
    }

    /// A file takes a key from whatever had it below, so a key that a later release starts to use breaks no file.
    /// The first file says which actions each table has.
    pub fn overlay(&mut self, origin: &str, text: &str) -> Result<()> {
        let is_first = self.bindings.is_empty();
        let file: BTreeMap<Layer, BTreeMap<Spanned<String>, Keys>> = parse_toml(origin, text)?;
        for (layer, table) in file {
            let mut lines: Vec<_> = table.into_iter().collect();
            lines.sort_by_key(|(name, _)| name.span().start);
            let mut taken: Vec<(Key, Action)> = Vec::new();
            for (name, keys) in lines {
                let fail = |cause: String| mistake(origin, text, name.span().start, &cause);
                let action = self
                    .action_named(name.get_ref())
                    .filter(|&action| is_first || self.bindings.contains_key(&(layer, action)));
                let action = action.ok_or_else(|| fail(self.no_such_action(layer, name.get_ref())))?;
                let mut bindings = Vec::new();
                for name in match keys {
                    Keys::One(key) => vec![key],
                    Keys::Many(keys) => keys,
                } {
                    let key = Key::parse(&name).ok_or_else(|| {
                        fail(format!("{name:?} is not a key such as x, X, ctrl-x, alt-x, enter or f5"))
                    })?;
                    if let Some((_, other)) = taken.iter().find(|(theirs, other)| *theirs == key && *other != action) {
                        return Err(fail(format!("{name:?} is bound to both {other} and {action}")));
                    }
                    if layer == Layer::Editor && is_typing(KeyEvent::new(key.0, key.1)) {
                        return Err(fail(format!("{name:?} types text in the editor; add ctrl- or alt-")));
                    }
                    taken.push((key, action));
                    bindings.push(Binding { key, name });
                }
                for (_, others) in self.bindings.iter_mut().filter(|((theirs, _), _)| *theirs == layer) {
                    others.retain(|other| bindings.iter().all(|binding| binding.key != other.key));
                }
                self.bindings.insert((layer, action), bindings);
            }
        }
        Ok(())
    }

    fn action_named(&self, name: &str) -> Option<Action> {
        let view = self.views.iter().find(|view| view.name == name);
        view.map(|view| Action::Show(view)).or_else(|| name.parse().ok())
    }

    fn no_such_action(&self, layer: Layer, name: &str) -> String {
        if let Some((home, _)) = self.bindings.keys().find(|(_, action)| action.to_string() == name) {
            return format!("[{layer}] has no action {name:?}; it is in [{home}]");
        }
        let names: Vec<_> = self.actions(layer).map(|action| action.to_string()).collect();
        match crate::model::suggest(name, names.iter().map(String::as_str)) {
            Some(nearest) => format!("[{layer}] has no action {name:?}; the nearest is {nearest}"),
            None => format!("[{layer}] has no action {name:?}"),
        }
    }

    pub fn action(&self, layer: Layer, event: KeyEvent) -> Option<Action> {
        self.actions(layer)
            .find(|&action| self.bindings[&(layer, action)].iter().any(|bound| bound.key == event.into()))
    }

    /// Bound or not.
    pub fn actions(&self, layer: Layer) -> impl Iterator<Item = Action> {
        self.bindings.keys().filter(move |(theirs, _)| *theirs == layer).map(|(_, action)| *action)
    }

    pub fn keys(&self, layer: Layer, action: Action) -> impl Iterator<Item = &str> {
        self.bindings.get(&(layer, action)).into_iter().flatten().map(|binding| binding.name.as_str())
    }

    /// How to tell somebody to do it: its first key, or else its name in the palette.
    pub fn cue(&self, action: Action) -> String {
        self.keys(Layer::Browse, action).next().map_or_else(|| format!(":{action}"), str::to_owned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn over_default(text: &str) -> Result<Keymap> {
        let mut keymap = Keymap::new(crate::console::view_names());
        keymap.overlay("default", KEYMAPS.files[0].1)?;
        keymap.overlay("mine.toml", text).map(|()| keymap)
    }

    #[test]
    fn every_preset_leaves_every_default_action_a_key() {
        for (name, text) in KEYMAPS.files {
            let keymap = over_default(text).unwrap();
            let unbound: Vec<_> =
                keymap.bindings.iter().filter(|(_, keys)| keys.is_empty()).map(|(at, _)| at.1).collect();
            assert_eq!(unbound, [Action::Events, Action::Theme], "{name}");
        }
    }

    #[test]
    fn a_file_changes_only_what_it_names() {
        let keymap = over_default("\u{feff}[browse]\r\nquit = []\r\nyaml = ['j', 'Ctrl-Y', 'shift-z']\r\n").unwrap();
        for (code, modifiers, expected) in [
            (KeyCode::Char('q'), KeyModifiers::NONE, None),
            (KeyCode::Char('y'), KeyModifiers::NONE, None),
            (KeyCode::Char('j'), KeyModifiers::NONE, Some(Action::Yaml)),
            (KeyCode::Char('y'), KeyModifiers::CONTROL, Some(Action::Yaml)),
            (KeyCode::Char('Z'), KeyModifiers::SHIFT, Some(Action::Yaml)),
            (KeyCode::Down, KeyModifiers::NONE, Some(Action::Down)),
            (KeyCode::Char('G'), KeyModifiers::SHIFT, Some(Action::Bottom)),
            (KeyCode::Char('?'), KeyModifiers::SHIFT, Some(Action::Help)),
            (KeyCode::BackTab, KeyModifiers::SHIFT, Some(Action::PreviousView)),
        ] {
            assert_eq!(keymap.action(Layer::Browse, KeyEvent::new(code, modifiers)), expected, "{code:?}");
        }
        assert_eq!(keymap.cue(Action::Quit), ":quit");
    }

    #[test]
    fn mistakes_name_their_line() {
        for (text, expected) in [
            ("[browse]\nqiut = 'x'", "mine.toml:2: [browse] has no action \"qiut\"; the nearest is quit"),
            ("[browse]\nyaml = 'x'\n\nedit = 'x'", "mine.toml:4: \"x\" is bound to both yaml and edit"),
            ("[browse]\nyaml = 'hyper-x'", "mine.toml:2: \"hyper-x\" is not a key"),
            ("[browse]\nyaml = 3", "mine.toml:2: expected a key"),
            ("[editor]\nsave = 's'", "mine.toml:2: \"s\" types text"),
            ("[editor]\nnodes = 'f2'", "mine.toml:2: [editor] has no action"),
            ("\n[brows]", "mine.toml:2: unknown name `brows`"),
        ] {
            let error = over_default(text).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
