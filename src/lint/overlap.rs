//! Whether any node could match some selectors at once.

use foldhash::{HashMap, HashSet};

use crate::model::{Selector, Str};

/// What the selectors leave open for one label.
#[derive(Default)]
struct Freedom<'a> {
    present: bool,
    absent: bool,
    /// `None` is any value.
    allowed: Option<HashSet<&'a Str>>,
    barred: HashSet<&'a Str>,
}

/// A label on which the selectors cannot all be satisfied. `None` means that some node could match them all.
pub fn contradiction<'a>(selectors: &[&'a Selector]) -> Option<&'a Str> {
    let mut labels = HashMap::<&Str, Freedom>::default();
    for selector in selectors {
        let equal = selector.match_labels.iter().map(|(key, value)| (key, "In", std::slice::from_ref(value)));
        let tests = selector.match_expressions.iter().map(|need| (&need.key, &*need.operator, &need.values[..]));
        for (key, operator, values) in equal.chain(tests) {
            let label = labels.entry(key).or_default();
            match operator {
                "In" => {
                    let still = |value: &&Str| label.allowed.as_ref().is_none_or(|allowed| allowed.contains(value));
                    label.allowed = Some(values.iter().filter(still).collect());
                    label.present = true;
                }
                "NotIn" => label.barred.extend(values),
                "Exists" => label.present = true,
                "DoesNotExist" => label.absent = true,
                _ => {}
            }
        }
    }
    let impossible = labels.into_iter().filter(|(_, label)| {
        label.present && label.absent || label.allowed.as_ref().is_some_and(|allowed| allowed.is_subset(&label.barred))
    });
    impossible.map(|(key, _)| key).min()
}

#[cfg(test)]
mod tests {
    use super::contradiction;
    use crate::model::{Labels, Selector};

    #[test]
    fn agrees_with_trying_every_node() {
        let tests = ["a=1", "a=2", "a!=1", "a in (1,2)", "a notin (1,2)", "a", "!a", "b=1", "b!=1", "!b"];
        let values = [None, Some("1"), Some("2"), Some("3")];
        let node = |a: Option<&str>, b: Option<&str>| {
            [("a", a), ("b", b)].into_iter().filter_map(|(key, value)| Some((key, value?))).collect::<Labels>()
        };
        let nodes: Vec<_> = values.iter().flat_map(|a| values.map(|b| node(*a, b))).collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let [one, other] = [2, 1].map(|n| Selector::parse(&random.choose_multiple(tests, n).join(",")).unwrap());
            let overlap = nodes.iter().any(|labels| one.matches(labels) && other.matches(labels));
            assert_eq!(contradiction(&[&one, &other]).is_none(), overlap, "{one} and {other}");
        }
    }
}
