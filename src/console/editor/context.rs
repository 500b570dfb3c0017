//! Where in a rule the cursor is. It goes by indentation, because half-typed text does not parse.

use std::ops::Range;

use super::buffer::Cursor;

/// One line of block YAML. Positions are in bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Parts<'a> {
    pub indent: usize,
    /// Where it goes on after any `- `.
    pub body: usize,
    pub key: Option<&'a str>,
    /// After the key, or all of the body if there is none. It has no comment and no space at either end.
    pub value: &'a str,
    pub value_at: usize,
    /// The length of the line if there is none.
    pub comment_at: usize,
}

impl<'a> Parts<'a> {
    pub fn of(line: &'a str) -> Self {
        let after_spaces = |at: usize| line.len() - line[at..].trim_start_matches(' ').len();
        let indent = after_spaces(0);
        let body = if line[indent..].starts_with("- ") { after_spaces(indent + 1) } else { indent };
        let (mut quote, mut colon, mut comment_at, mut last) = (None, None, line.len(), ' ');
        for (at, c) in line[body..].char_indices().map(|(at, c)| (body + at, c)) {
            match (quote, c) {
                (Some(open), _) if c == open && last != '\\' => quote = None,
                (None, '"' | '\'') if " [{,".contains(last) => quote = Some(c),
                (None, '#') if last == ' ' => {
                    comment_at = at;
                    break;
                }
                (None, ':') if line[at + 1..].chars().next().is_none_or(|next| next == ' ') => {
                    colon = colon.or(Some(at))
                }
                _ => {}
            }
            last = c;
        }
        let colon = if line[body..].starts_with(['{', '[']) { None } else { colon };
        let value_at = colon.map_or(body, |colon| after_spaces(colon + 1));
        let value = line[value_at..comment_at].trim_end();
        Self { indent, body, key: colon.map(|colon| &line[body..colon]), value, value_at, comment_at }
    }

    fn is_item(&self) -> bool {
        self.body > self.indent
    }

    fn is_blank(&self) -> bool {
        !self.is_item() && self.key.is_none() && self.value.is_empty()
    }

    /// Where the line after this one most likely starts.
    pub fn next_indent(&self) -> usize {
        match self.key {
            Some(_) if self.value.is_empty() => self.body + 2,
            Some(_) => self.body,
            None => self.indent,
        }
    }
}

/// Stands for an item of a list in a path.
pub const ITEM: &str = "-";

pub struct Context<'a> {
    /// The keys from the top down to what is being typed.
    pub path: Vec<&'a str>,
    /// What is being typed could be a key: there is none before it on its line.
    pub starts_line: bool,
    /// It is a key, and has its colon already.
    pub has_colon: bool,
    /// The word, up to the cursor and without quotes.
    pub typed: &'a str,
    /// The whole word, in characters.
    pub columns: Range<usize>,
    /// Where the line's key starts.
    pub depth: usize,
    /// Keys and values beside the word, or beside the key or the list that it is in.
    pub neighbours: Vec<(&'a str, &'a str)>,
}

fn unquoted(word: &str) -> &str {
    word.trim_matches(['"', '\''])
}

impl<'a> Context<'a> {
    pub fn at(lines: &'a [String], (row, column): Cursor) -> Option<Self> {
        let line = &lines[row];
        let at = line.char_indices().nth(column).map_or(line.len(), |(at, _)| at);
        let here = Parts::of(&line[..at]);
        // In a comment, or up against the colon or the dash.
        if here.comment_at < at || line[..at].ends_with(':') || here.value == ITEM {
            return None;
        }
        let (mut path, owner) = ancestors(lines, row, &here);
        path.extend(here.key.map(unquoted));
        let mut start = here.value_at;
        if here.value.starts_with('[') {
            path.push(ITEM);
            start = at - line[..at].rsplit(['[', ',']).next()?.trim_start().len();
        }
        let typed = &line[start..at];
        if typed.contains([' ', '{', ']']) {
            return None;
        }
        let rest = line[at..].split([' ', ':', ',', ']']).next()?;
        let starts_line = here.key.is_none() && start == here.body;
        let is_listed_value = starts_line && path.ends_with(&["values", ITEM]);
        let owner = if is_listed_value { owner } else { None };
        let (block_row, block) = owner.unwrap_or((row, here.clone()));
        Some(Self {
            path,
            starts_line,
            has_colon: line[at + rest.len()..].starts_with(':'),
            typed: unquoted(typed),
            columns: line[..start].chars().count()..column + rest.chars().count(),
            depth: here.body,
            neighbours: neighbours(lines, block_row, &block),
        })
    }

    pub fn neighbour(&self, key: &str) -> Option<&'a str> {
        self.neighbours.iter().find(|(name, _)| *name == key).map(|(_, value)| *value)
    }
}

/// The path to the line, and the nearest line above that has it as a child.
fn ancestors<'a>(lines: &'a [String], row: usize, here: &Parts) -> (Vec<&'a str>, Option<(usize, Parts<'a>)>) {
    let (mut path, mut owner) = (Vec::from_iter(here.is_item().then_some(ITEM)), None);
    let mut depth = here.indent;
    let above = lines[..row].iter().enumerate().rev().take_while(|(_, line)| !line.starts_with("---"));
    for (row, parts) in above.map(|(row, line)| (row, Parts::of(line))).filter(|(_, parts)| !parts.is_blank()) {
        // The dashes of a list may be level with its key.
        let encloses = parts.body < depth || parts.body == depth && path.last() == Some(&ITEM);
        if encloses && let Some(key) = parts.key {
            path.push(unquoted(key));
            depth = parts.body;
            owner.get_or_insert((row, parts.clone()));
        }
        if parts.is_item() && parts.body == depth {
            path.push(ITEM);
            depth = parts.indent;
        }
    }
    path.reverse();
    (path, owner)
}

/// The other entries of the map that the line is in.
fn neighbours<'a>(lines: &'a [String], row: usize, here: &Parts) -> Vec<(&'a str, &'a str)> {
    let filled = |line: &'a String| Some(Parts::of(line)).filter(|parts| !parts.is_blank());
    let within = |parts: &Parts| parts.indent >= here.body && parts.value != "---";
    let mut found: Vec<_> = lines[row + 1..].iter().filter_map(filled).take_while(within).collect();
    if !here.is_item() {
        for parts in lines[..row].iter().rev().filter_map(filled) {
            let is_first = !within(&parts);
            found.push(parts);
            if is_first {
                break;
            }
        }
    }
    let level = found.into_iter().filter(|parts| parts.body == here.body);
    level.filter_map(|parts| Some((unquoted(parts.key?), unquoted(parts.value)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_path_in_any_style_of_indentation() {
        for (text, expected) in [
            ("sp|", Some(" sp")),
            ("spec:\n  taint:\n    key: a\n  # note\n\n  enf|", Some("spec enf")),
            ("spec:\n  conditions:\n    - type: \"Re|ady\"", Some("spec.conditions.-.type Re")),
            ("spec:\n  conditions:\n  - type: A\n  - type: B\n    req|", Some("spec.conditions.- req")),
            ("spec:\n    conditions:\n    -   type: A\n    -   |", Some("spec.conditions.- ")),
            ("e:\n- key: a\n  values: [x, y|]", Some("e.-.values.- y")),
            ("e:\n- values:\n  - x\n  - é|", Some("e.-.values.- é")),
            ("spec:\n---\n  a|", Some(" a")),
            ("a: b # c|", None),
            ("a:|", None),
            ("a: {b|", None),
        ] {
            let (before, _) = text.split_once('|').unwrap();
            let cursor = (before.matches('\n').count(), before.rsplit('\n').next().unwrap().chars().count());
            let lines: Vec<_> = text.replace('|', "").split('\n').map(String::from).collect();
            let found = Context::at(&lines, cursor).map(|found| format!("{} {}", found.path.join("."), found.typed));
            assert_eq!(found.as_deref(), expected, "{text}");
        }
    }
}
