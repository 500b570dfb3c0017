//! YAML as kubectl reads it, with the place of every key and value.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use serde_saphyr::granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, Span};

use super::{Flaw, Place, Problem, Refuser};

const DEPTH_LIMIT: usize = 100;
/// How many bytes aliases may stand for, beyond the size of the text itself.
const ALIAS_LIMIT: usize = 1 << 20;
/// Text copied from a web page is full of them, and they look like spaces.
pub(super) const NO_BREAK_SPACE: char = '\u{a0}';

/// The likeliest cause of a mistake in the syntax.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SyntaxHint {
    MarkdownFence,
    NoBreakSpace,
    Template,
    Tab,
    Encoding,
    OpenQuote,
    OpenBracket,
    Comment,
    Colon,
    Indentation,
}

#[derive(Clone, Debug)]
pub struct Yaml {
    pub place: Place,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// As it was written, and what kubectl takes it for.
    Scalar(Rc<str>, Scalar),
    List(Rc<[Yaml]>),
    /// In order, with merge keys resolved. Of keys that repeat, the last counts.
    Map(Rc<[(Yaml, Yaml)]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Null,
    Bool(bool),
    Number,
    Text,
}

impl Scalar {
    /// kubectl follows YAML 1.1, in which `yes`, `off` and `1_000` are not text.
    pub fn of_unquoted(word: &str) -> Self {
        match word {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Self::Bool(false),
            _ if is_number(word) => Self::Number,
            _ => Self::Text,
        }
    }
}

fn is_number(word: &str) -> bool {
    if !word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return false;
    }
    let digits = word.replace('_', "").to_ascii_lowercase();
    let unsigned = digits.strip_prefix(['+', '-']).unwrap_or(&digits);
    let in_base = |prefix, radix| unsigned.strip_prefix(prefix).is_some_and(|n| u64::from_str_radix(n, radix).is_ok());
    matches!(unsigned, ".inf" | ".nan")
        || in_base("0x", 16)
        || in_base("0o", 8)
        || in_base("0b", 2)
        || digits.parse().is_ok_and(f64::is_finite)
}

impl Yaml {
    /// A scalar as it was written, unless it is null.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text, scalar) if *scalar != Scalar::Null => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Scalar(_, Scalar::Null))
    }

    /// Empty for anything but a list.
    pub fn items(&self) -> &[Yaml] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    /// Empty for anything but a map.
    pub fn entries(&self) -> &[(Yaml, Yaml)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Yaml> {
        self.entries().iter().rfind(|(name, _)| name.text() == Some(key)).map(|(_, value)| value)
    }

    /// The place of a field such as `spec.conditions[0].type`, or else of the nearest thing around it.
    pub fn locate(&self, mut field: &str) -> &Place {
        let (mut node, mut place) = (self, self.entries().first().map_or(&self.place, |(key, _)| &key.place));
        loop {
            field = field.trim_start_matches(['.', '[', ']']);
            let index = field.split_once(']').and_then(|(index, rest)| Some((index.parse::<usize>().ok()?, rest)));
            let item = index.and_then(|(index, rest)| node.items().get(index).map(|item| (item, item, rest)));
            // Label keys have dots of their own, so the longest key that fits is the one meant.
            let entries = node.entries().iter().filter_map(|(key, value)| {
                let rest = field.strip_prefix(key.text()?)?;
                (rest.is_empty() || rest.starts_with(['.', '[', ']'])).then_some((key, value, rest))
            });
            let step = item.or_else(|| entries.rev().min_by_key(|(.., rest)| rest.len()));
            let Some((key, value, rest)) = step else { return place };
            place = if value.text().is_some() { &value.place } else { &key.place };
            (node, field) = (value, rest);
        }
    }
}

/// Each document in turn. A mistake in the syntax is the last item.
pub fn documents(text: &str) -> impl Iterator<Item = Result<Yaml, Box<Problem>>> {
    let mut parser = Parser::new_from_str(text);
    let mut builder = Builder { text, anchors: HashMap::default(), weight: 0, alias_room: ALIAS_LIMIT + text.len() };
    let mut broken = false;
    std::iter::from_fn(move || {
        let document = if broken { None } else { builder.node(&mut parser, 0).transpose() };
        broken = !matches!(document, Some(Ok(_)));
        document
    })
}

/// YAML lets a blank line or a comment start with a tab, but outside brackets kubectl does not.
pub(super) fn stray_tab(text: &str, document: &Yaml) -> Option<Problem> {
    let rest = Some(&text[document.place.span.start..]).filter(|rest| !rest.starts_with('{'))?;
    let lines = rest.split_inclusive('\n').take_while(|line| !line.starts_with("---"));
    let mut at = document.place.span.start;
    for (line, content) in (document.place.line..).zip(lines) {
        if content.starts_with('\t') && content.trim_start().chars().next().is_none_or(|first| first == '#') {
            let place = Place { span: at..at + 1, line, column: 1 };
            return Some(Problem::error(Flaw::StrayTab).at(&place).refused_by(Refuser::ApiServer));
        }
        at += content.len();
    }
    None
}

struct Builder<'a> {
    text: &'a str,
    /// With the weight of each.
    anchors: HashMap<usize, (Yaml, usize)>,
    /// About how many bytes have been read, with aliases written out.
    weight: usize,
    alias_room: usize,
}

impl<'a> Builder<'a> {
    /// `None` at the end of a list, a map or the text.
    fn node(
        &mut self,
        events: &mut impl Iterator<Item = Result<(Event<'a>, Span), ScanError>>,
        depth: usize,
    ) -> Result<Option<Yaml>, Box<Problem>> {
        let (event, span) = loop {
            match events.next().transpose().map_err(|error| self.mistake(&error))? {
                None | Some((Event::SequenceEnd | Event::MappingEnd, _)) => return Ok(None),
                Some(found) if found.0.is_node() => break found,
                Some(_) => {}
            }
        };
        let place = self.place(span.start, span.end);
        let too_much = |flaw| Box::new(Problem::error(flaw).at(&place));
        if depth > DEPTH_LIMIT {
            return Err(too_much(Flaw::TooDeep { limit: DEPTH_LIMIT }));
        }
        let (anchor, weight_before) = (event.anchor_id(), self.weight);
        self.weight += 1;
        let value = match event {
            Event::Alias(id) => {
                let (node, weight) = self.anchors.get(&id).ok_or_else(|| too_much(Flaw::AliasCycle))?;
                let room = self.alias_room.checked_sub(*weight);
                self.alias_room = room.ok_or_else(|| too_much(Flaw::AliasesTooLarge))?;
                self.weight += weight;
                node.value.clone()
            }
            Event::Scalar(text, style, _, tag) => {
                self.weight += text.len();
                let is_text = tag.map_or(style != ScalarStyle::Plain, |tag| {
                    !matches!(tag.core_suffix(), Some("bool" | "int" | "float" | "null"))
                });
                let scalar = if is_text { Scalar::Text } else { Scalar::of_unquoted(&text) };
                Value::Scalar(text.into(), scalar)
            }
            _ => {
                let children = std::iter::from_fn(|| self.node(events, depth + 1).transpose());
                let children = children.collect::<Result<Vec<_>, _>>()?;
                if matches!(event, Event::SequenceStart(..)) { Value::List(children.into()) } else { map(children) }
            }
        };
        let node = Yaml { place, value };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, (node.clone(), self.weight - weight_before));
        }
        Ok(Some(node))
    }

    fn place(&self, start: Marker, end: Marker) -> Place {
        let [from, to] = [start, end].map(|mark| self.text.floor_char_boundary(mark.byte_offset().unwrap_or(0)));
        Place { span: from..to.max(from), line: start.line().max(1), column: start.col() + 1 }
    }

    fn mistake(&self, error: &ScanError) -> Box<Problem> {
        let mut place = self.place(*error.marker(), *error.marker());
        // The parser blames the value that comes before the tab.
        if *error.kind() == ErrorKind::TabInPlainScalar
            && let Some((before, _)) = self.text[place.span.start..].split_once('\t')
            && let Some((_, indent)) = before.rsplit_once('\n')
        {
            let (at, line) = (place.span.start + before.len(), place.line + before.matches('\n').count());
            place = Place { span: at..at + 1, line, column: indent.chars().count() + 1 };
        }
        let line = self.text.lines().nth(place.line - 1).unwrap_or_default();
        let nearby = || self.text.lines().skip(place.line.saturating_sub(2)).take(2);
        let hint = match error.kind() {
            _ if line.trim_start().starts_with("```") => SyntaxHint::MarkdownFence,
            _ if nearby().any(|line| line.contains(NO_BREAK_SPACE)) => SyntaxHint::NoBreakSpace,
            _ if line.contains("{{") => SyntaxHint::Template,
            _ if line.trim_start_matches(' ').starts_with('\t') => SyntaxHint::Tab,
            _ if self.text.contains('\0') => SyntaxHint::Encoding,
            ErrorKind::UnclosedQuotedScalar | ErrorKind::InvalidQuotedScalarIndent => SyntaxHint::OpenQuote,
            ErrorKind::UnclosedFlowCollection { .. } => SyntaxHint::OpenBracket,
            ErrorKind::CommentNotSeparated => SyntaxHint::Comment,
            ErrorKind::SimpleKeyExpected => SyntaxHint::Colon,
            _ => SyntaxHint::Indentation,
        };
        let problem = Problem::error(Flaw::Syntax { cause: error.info().to_string(), hint });
        Box::new(problem.at(&place).refused_by(Refuser::ApiServer))
    }
}

/// `children` are keys and values in turn.
fn map(children: Vec<Yaml>) -> Value {
    let mut children = children.into_iter();
    let pairs = std::iter::from_fn(|| children.next().zip(children.next()));
    let (merges, mut entries): (Vec<_>, Vec<_>) = pairs
        .partition(|(key, value)| key.text() == Some("<<") && matches!(value.value, Value::Map(_) | Value::List(_)));
    if !merges.is_empty() {
        let mut taken: HashSet<_> = entries.iter().map(|(key, _)| key.text().map(str::to_owned)).collect();
        let sources = merges.iter().flat_map(|(_, source)| std::iter::once(source).chain(source.items()));
        let merged = sources.flat_map(Yaml::entries).filter(|(key, _)| taken.insert(key.text().map(str::to_owned)));
        entries.extend(merged.cloned());
    }
    Value::Map(entries.into())
}
