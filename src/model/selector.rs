//! Label selectors: the API's structured form, and the text that `kubectl -l` takes.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{Labels, Str, is_label_key, is_label_value, null_as_default};

/// A selector as the API stores it, which may be malformed. Empty selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<Str, Str>,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Requirement {
    pub key: Str,
    pub operator: Str,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Str>,
}

impl Requirement {
    /// Whether a label with this value, or an absent one, passes. `None` for an operator that selectors lack.
    pub fn admits(&self, value: Option<&Str>) -> Option<bool> {
        let listed = || value.is_some_and(|value| self.values.contains(value));
        match self.operator.as_str() {
            "In" => Some(listed()),
            "NotIn" => Some(!listed()),
            "Exists" => Some(value.is_some()),
            "DoesNotExist" => Some(value.is_none()),
            _ => None,
        }
    }

    /// Why Kubernetes would not evaluate it.
    pub fn defect(&self) -> Option<String> {
        let Self { key, operator, values } = self;
        match (operator.as_str(), values.is_empty()) {
            ("In" | "NotIn", true) => Some(format!("{operator} on {key:?} needs at least one value")),
            ("Exists" | "DoesNotExist", false) => Some(format!("{operator} on {key:?} takes no values")),
            ("In" | "NotIn" | "Exists" | "DoesNotExist", _) => label_defect(key, values),
            _ => Some(format!("operator {operator:?} is not one of In, NotIn, Exists, DoesNotExist")),
        }
    }
}

/// Why `key` with any of `values` cannot be a label.
pub fn label_defect<'a>(key: &str, values: impl IntoIterator<Item = &'a Str>) -> Option<String> {
    if !is_label_key(key) {
        return Some(format!("{key:?} is not a valid label key"));
    }
    values.into_iter().find(|value| !is_label_value(value)).map(|value| format!("{value:?} is not a valid label value"))
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Meaningful when there is no [`defect`](Self::defect).
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|need| need.admits(labels.get(&need.key)) == Some(true))
    }

    pub fn defect(&self) -> Option<String> {
        let in_labels = self.match_labels.iter().find_map(|(key, value)| label_defect(key, [value]));
        in_labels.or_else(|| self.match_expressions.iter().find_map(Requirement::defect))
    }

    /// Without its malformed parts: the nearest thing to what its author meant.
    pub fn well_formed_part(&self) -> Self {
        let mut part = self.clone();
        part.match_labels.retain(|key, value| label_defect(key, [&*value]).is_none());
        part.match_expressions.retain(|need| need.defect().is_none());
        part
    }

    pub fn keys(&self) -> impl Iterator<Item = &Str> {
        self.match_labels.keys().chain(self.match_expressions.iter().map(|need| &need.key))
    }

    /// Reads `a=b,c!=d,e in (f,g),h,!i`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut in_list = false;
        let parts = text.split(|c| {
            in_list = c == '(' || in_list && c != ')';
            c == ',' && !in_list
        });
        let match_expressions =
            parts.map(str::trim).filter(|part| !part.is_empty()).map(parse_requirement).collect::<Result<_, _>>()?;
        let selector = Self { match_expressions, ..Self::default() };
        selector.defect().map_or(Ok(selector), Err)
    }
}

fn parse_requirement(text: &str) -> Result<Requirement, String> {
    let (key, operator, values) = if let Some((head, list)) = text.split_once('(') {
        let list = list.strip_suffix(')').ok_or("a list of values ends with )")?;
        match head.split_whitespace().collect::<Vec<_>>()[..] {
            [key, "in"] => (key, "In", list.split(',').collect()),
            [key, "notin"] => (key, "NotIn", list.split(',').collect()),
            _ => return Err("write KEY in (A,B) or KEY notin (A,B)".into()),
        }
    } else if let Some((key, value)) = text.split_once("!=") {
        (key, "NotIn", vec![value])
    } else if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
        (key, "In", vec![value])
    } else {
        text.strip_prefix('!').map_or((text, "Exists", vec![]), |key| (key, "DoesNotExist", vec![]))
    };
    let values = values.into_iter().map(|value| value.trim().into()).collect();
    Ok(Requirement { key: key.trim().into(), operator: operator.into(), values })
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { key, operator, values } = self;
        match (operator.as_str(), &values[..]) {
            ("Exists", []) => write!(f, "{key}"),
            ("DoesNotExist", []) => write!(f, "!{key}"),
            ("In", [value]) => write!(f, "{key}={value}"),
            ("NotIn", [value]) => write!(f, "{key}!={value}"),
            _ => write!(f, "{key} {} ({})", operator.to_lowercase(), values.join(",")),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("every node");
        }
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        f.write_str(&labels.chain(self.match_expressions.iter().map(ToString::to_string)).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_selectors_match_as_in_kubectl() {
        let labels = Labels::from_iter([("pool", "gpu"), ("role", "")]);
        for (text, expected) in [
            ("", true),
            ("pool=gpu", true),
            ("pool == gpu, role", true),
            ("pool!=gpu", false),
            ("zone!=a", true),
            ("pool in (db, gpu),!zone", true),
            ("pool notin (db,gpu)", false),
            ("role=", true),
            ("zone=", false),
        ] {
            assert_eq!(Selector::parse(text).unwrap().matches(&labels), expected, "{text}");
        }
    }

    #[test]
    fn malformed_text_is_refused() {
        for text in ["pool in (a", "pool on (a)", "=a", "a=b c", "a/b/c=d"] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }
}
