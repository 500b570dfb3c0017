//! One file a view, with its rows, questions, keys and drawing.

mod gates;
mod incidents;
mod labels;
pub mod nodes;
pub mod overview;
pub mod pods;
pub mod rules;
mod timeline;

use clap::builder::PossibleValue;

use super::{View, action::ViewName};

/// In the order of their tabs.
pub const VIEWS: &[&dyn View] =
    &[&overview::Overview, &nodes::Nodes, &rules::Rules, &pods::Pods, &labels::Labels, &timeline::Timeline];

pub fn view_names() -> Vec<&'static ViewName> {
    VIEWS.iter().map(|view| view.name()).collect()
}

impl Default for &'static dyn View {
    fn default() -> Self {
        &overview::Overview
    }
}

impl PartialEq for dyn View {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl clap::ValueEnum for &'static dyn View {
    fn value_variants<'a>() -> &'a [Self] {
        VIEWS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name().name))
    }
}
