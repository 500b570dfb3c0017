//! Syntax colour, one line at a time.

use ratatui::style::Style;

use super::{Palette, context::Parts};
use crate::lint::yaml::Scalar;

/// The style of the character that starts at each byte of the line.
pub fn styles<'a>(line: &'a str, palette: &'a Palette) -> impl Fn(usize) -> Style + 'a {
    let parts = Parts::of(line);
    let key_end = parts.body + parts.key.map_or(0, str::len);
    let is_flow = parts.value.starts_with(['[', '{']);
    let value = match parts.value {
        "---" | "..." => palette.quiet,
        quoted if quoted.starts_with(['"', '\'']) => palette.string,
        word if Scalar::of_unquoted(word) != Scalar::Text => palette.literal,
        _ => palette.text,
    };
    move |at| match at {
        _ if at >= parts.comment_at => palette.comment,
        _ if (parts.body..key_end).contains(&at) => palette.key,
        _ if at < parts.value_at || is_flow && b"[]{},".contains(&line.as_bytes()[at]) => palette.quiet,
        _ => value,
    }
}
