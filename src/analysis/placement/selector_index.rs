//! Finds, among many selectors, the few that could match a pod.

use foldhash::HashMap;

use crate::model::{Labels, Selector, Str};

/// A namespace (or all of them) and a label that a match must have (or none).
type Shelf<'a> = (Option<&'a Str>, Option<(&'a Str, &'a Str)>);

#[derive(Default)]
pub struct SelectorIndex<'a>(HashMap<Shelf<'a>, Vec<usize>>);

impl<'a> SelectorIndex<'a> {
    pub fn insert(&mut self, namespace: Option<&'a Str>, selector: &'a Selector, id: usize) {
        let crowd = |label: &(&'a Str, &'a Str)| self.0.get(&(namespace, Some(*label))).map_or(0, Vec::len);
        let listed = selector.match_expressions.iter().find(|need| need.operator == "In");
        let labels = match (selector.match_labels.iter().min_by_key(crowd), listed) {
            (Some(label), _) => vec![Some(label)],
            (None, Some(need)) => need.values.iter().map(|value| Some((&need.key, value))).collect(),
            (None, None) => vec![None],
        };
        for label in labels {
            let ids = self.0.entry((namespace, label)).or_default();
            if ids.last() != Some(&id) {
                ids.push(id);
            }
        }
    }

    /// Every id whose selector matches, each once, and maybe others.
    pub fn candidates(&self, namespace: &'a Str, labels: &'a Labels) -> impl Iterator<Item = usize> {
        let labels = labels.iter().map(Some).chain([None]);
        let shelves = labels.flat_map(move |label| [(Some(namespace), label), (None, label)]);
        shelves.filter_map(|shelf| self.0.get(&shelf)).flatten().copied()
    }
}
