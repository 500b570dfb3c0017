//! Markdown in which cluster text never becomes markup.

use crate::{
    model::{printable, printable_lines},
    report::{Remark, Tone},
};

/// A remark that continues another repeats its label, since a list has no columns.
pub fn bullets(remarks: &[Remark]) -> String {
    let mut label = "";
    let lines = remarks.iter().map(|remark| {
        label = if remark.label.is_empty() { label } else { &remark.label };
        let text = if remark.tone == Tone::Code { code(&remark.text) } else { escape(&remark.text) };
        format!("- **{label}**: {text}")
    });
    lines.collect::<Vec<_>>().join("\n")
}

pub fn table<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> String {
    let mut lines: Vec<_> = rows.map(|row| format!("| {} |", row.map(|cell| escape(&cell)).join(" | "))).collect();
    lines.insert(1, format!("|{}", "---|".repeat(N)));
    lines.join("\n")
}

pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        if "\\`*_[]<>|&~#$@".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    // Renderers turn a bare address into a link.
    escaped.replace("://", "\\://").replace("www.", "www\\.")
}

/// More backticks in a row than the text has, and at least `least`.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn code(text: &str) -> String {
    let padding = if text.contains('`') { " " } else { "" };
    format!("{0}{padding}{1}{padding}{0}", fence(text, 1), printable(text))
}

pub fn fenced(language: &str, text: &str) -> String {
    format!("{0}{language}\n{1}\n{0}", fence(text, 3), printable_lines(text))
}

#[cfg(test)]
mod tests {
    use super::{code, escape, fenced};

    #[test]
    fn text_cannot_become_markup() {
        assert_eq!(escape("<img src=x>|[a](http://b)\n# c"), r"\<img src=x\>\|\[a\](http\://b)\\n\# c");
        assert_eq!(code("a `b`"), "`` a `b` ``");
        assert_eq!(fenced("sh", "```\nb"), "````sh\n```\nb\n````");
    }
}
