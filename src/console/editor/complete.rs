//! What could be written at the cursor.

use std::ops::Range;

use super::{
    Vocabulary,
    buffer::Cursor,
    context::{Context, ITEM},
};
use crate::{
    console::fuzzy::{self, Match},
    lint::{
        ANNOTATIONS, OPERATORS,
        schema::{Form, Schema},
        written,
    },
    model::{READINESS_PREFIX, REPORTER, Str, count},
};

const CHOICE_LIMIT: usize = 200;
/// Allowed, but of no use in a rule that a person writes.
const NOT_OFFERED: [&str; 4] = ["status", "generateName", "finalizers", "timeAdded"];

pub struct Completion {
    /// Never empty.
    pub choices: Vec<Choice>,
    pub selected: usize,
    /// What a choice replaces on the cursor's line.
    pub columns: Range<usize>,
    /// The user opened it or moved in it. Otherwise it came up while typing, and Enter is still a new line.
    pub asked_for: bool,
}

pub struct Choice {
    pub word: String,
    pub note: String,
    pub insertion: String,
    /// Something else comes after it.
    pub leads_on: bool,
}

/// A word on offer, before it is known to match.
struct Candidate<'a> {
    word: &'a str,
    note: Note,
    /// For a key, the form of its value.
    opens: Option<Form>,
}

#[derive(Clone, Copy)]
enum Note {
    Text(&'static str),
    Nodes(usize),
}

impl Completion {
    pub fn at(lines: &[String], cursor: Cursor, vocabulary: &Vocabulary, asked_for: bool) -> Option<Self> {
        let context = Context::at(lines, cursor)?;
        let candidates = candidates(&context, vocabulary)?;
        if !asked_for
            && (context.typed.is_empty() || candidates.iter().any(|candidate| candidate.word == context.typed))
        {
            return None;
        }
        let mut ways = vec![Match::PrefixOfKey, Match::Inside];
        if asked_for {
            ways.push(Match::Typo);
        }
        let ranked = fuzzy::best_first(&candidates, context.typed, &ways, |candidate| (candidate.word, ""));
        let choices = ranked.into_iter().take(CHOICE_LIMIT).map(|candidate| choice(candidate, &context, vocabulary));
        let choices: Vec<_> = choices.collect();
        (!choices.is_empty()).then_some(Self { choices, selected: 0, columns: context.columns, asked_for })
    }

    pub fn step(&mut self, by: isize) {
        self.selected = (self.selected + self.choices.len()).saturating_add_signed(by) % self.choices.len();
        self.asked_for = true;
    }
}

fn choice(candidate: &Candidate, context: &Context, vocabulary: &Vocabulary) -> Choice {
    let Candidate { word, note, opens } = *candidate;
    let opens = if context.has_colon { None } else { opens };
    let below = format!(":\n{}", " ".repeat(context.depth + 2));
    let after = match opens {
        None => String::new(),
        Some(Form::List) => below + "- ",
        Some(Form::Fields | Form::Map) => below,
        Some(_) => ": ".into(),
    };
    let is_bool = context.path == ["spec", "dryRun"];
    Choice {
        word: word.into(),
        note: match note {
            Note::Text(text) => text.split(". ").next().unwrap_or_default().trim_end_matches('.').into(),
            Note::Nodes(nodes) => format!("{nodes} of {}", count(vocabulary.nodes, "node")),
        },
        insertion: if is_bool { word.into() } else { written(word) + &after },
        leads_on: opens.is_some(),
    }
}

fn plain(word: &str) -> Candidate<'_> {
    Candidate { word, note: Note::Text(""), opens: None }
}

fn candidates<'a>(context: &Context, vocabulary: &'a Vocabulary) -> Option<Vec<Candidate<'a>>> {
    let step = |schema: Schema, key: &&str| if *key == ITEM { schema.item() } else { schema.field(key) };
    let schema = context.path.iter().try_fold(Schema::rule(), step)?;
    let counted = |counts: &'a [(Str, usize)]| {
        counts.iter().map(|(word, nodes)| Candidate { word, note: Note::Nodes(*nodes), opens: None })
    };
    let Vocabulary { conditions, labels, taints, daemon_sets, .. } = vocabulary;
    let mut found: Vec<_> = match (schema.form(), &context.path[..]) {
        (Form::Fields | Form::Map, _) if !context.starts_line => return None,
        (Form::Fields, _) => {
            let mut fields: Vec<_> = schema.fields().collect();
            fields.retain(|(name, field)| field.form() != Form::Unchecked && !NOT_OFFERED.contains(name));
            fields.sort_by_key(|(name, _)| !schema.required().any(|required| required == *name));
            let keys = fields.into_iter().map(|(word, field)| Candidate {
                word,
                note: Note::Text(field.description()),
                opens: Some(field.form()),
            });
            keys.collect()
        }
        (_, [.., "matchLabels"]) => {
            counted(&labels.keys).map(|candidate| Candidate { opens: Some(Form::Text), ..candidate }).collect()
        }
        (_, [.., "annotations"]) => {
            ANNOTATIONS.map(|(word, about)| Candidate { word, note: Note::Text(about), opens: Some(Form::Text) }).into()
        }
        (_, [.., "annotations", REPORTER]) => daemon_sets.iter().map(|set| plain(set.as_str())).collect(),
        (_, [.., "matchLabels", key]) => counted(labels.values(key)).collect(),
        (_, [.., "matchExpressions", ITEM, "key"]) => counted(&labels.keys).collect(),
        (_, [.., "operator"]) => OPERATORS.map(plain).into(),
        (_, [.., "values", ITEM]) => counted(labels.values(context.neighbour("key")?)).collect(),
        (_, [.., "conditions", ITEM, "type"]) => counted(&conditions.keys).collect(),
        (_, [.., "requiredStatus"]) => {
            let reported = conditions.values(context.neighbour("type").unwrap_or_default());
            let nodes = |word| reported.iter().find(|(status, _)| *status == word).map_or(0, |(_, nodes)| *nodes);
            schema.choices().map(|word| Candidate { word, note: Note::Nodes(nodes(word)), opens: None }).collect()
        }
        (_, [.., "taint", "key"]) => [plain(READINESS_PREFIX)].into_iter().chain(counted(&taints.keys)).collect(),
        (Form::Bool, _) => ["true", "false"].map(plain).into(),
        _ => schema.choices().map(plain).collect(),
    };
    found.retain(|candidate| candidate.opens.is_none() || context.neighbour(candidate.word).is_none());
    Some(found)
}
