//! An audit as a Markdown record. Cluster text never becomes markup.

use super::AuditReport;
use crate::{
    analysis::trust::BOOTSTRAP_POLICY,
    model::{printable, printable_lines},
    ops::trust::Answer,
    report::{FindingReport, Remark, Tone, fix_remarks},
};

const EVIDENCE: &str = "\
An audit log is proof: it names the authenticated identity. managedFields is a hint: a writer picks its own name there, \
and can rewrite the list. Where there is neither, the writer is unknown, which is neither clean nor guilty.";

pub fn render(audit: &AuditReport) -> String {
    let mut blocks = vec!["# Node label audit".to_owned(), format!("Result: {}.", audit.totals())];
    blocks.extend(["## Scope".into(), bullets(&audit.scope()), EVIDENCE.into(), "## Findings".into()]);
    blocks.extend(audit.findings.iter().enumerate().flat_map(|(index, one)| finding(index + 1, one)));
    if audit.findings.is_empty() {
        blocks.push("None.".into());
    }
    blocks.push("## Labels".into());
    blocks.push(match audit.nodes {
        None => "Unknown: no nodes were read.".into(),
        Some(_) if audit.labels.is_empty() => "No label is trusted or depended on.".into(),
        Some(_) => table(audit.label_rows()),
    });
    for label in &audit.labels {
        let mut remarks = label.remarks.clone();
        remarks.extend(label.fix.iter().flat_map(|fix| fix_remarks(fix)));
        blocks.extend([format!("### {}", escape(&label.key)), bullets(&remarks)]);
    }
    blocks.extend(["## Guards".into(), bullets(&audit.guards.remarks())]);
    if audit.guards.bootstrap_policy.answer != Answer::Yes {
        blocks.push("This policy keeps nodes and reporters from writing the bootstrap annotation:".into());
        blocks.push(fenced("yaml", BOOTSTRAP_POLICY.trim_end()));
    }
    blocks.join("\n\n") + "\n"
}

fn finding(number: usize, finding: &FindingReport) -> Vec<String> {
    let mut facts = vec![Remark::plain("kind", finding.kind().name())];
    if !finding.nodes.is_empty() {
        facts.push(Remark::plain("nodes", finding.nodes.join(", ")));
    }
    facts.extend(finding.details.iter().cloned());
    let heading = format!("### {number}. {}: {}", finding.severity, escape(&finding.message));
    [heading, bullets(&facts)].into_iter().chain(finding.fix.iter().map(|fix| fenced("sh", fix))).collect()
}

/// A remark that continues another repeats its label, since a list has no columns.
fn bullets(remarks: &[Remark]) -> String {
    let mut label = "";
    let lines = remarks.iter().map(|remark| {
        label = if remark.label.is_empty() { label } else { &remark.label };
        let text = if remark.tone == Tone::Code { code(&remark.text) } else { escape(&remark.text) };
        format!("- **{label}**: {text}")
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn table<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> String {
    let mut lines: Vec<_> = rows.map(|row| format!("| {} |", row.map(|cell| escape(&cell)).join(" | "))).collect();
    lines.insert(1, format!("|{}", "---|".repeat(N)));
    lines.join("\n")
}

fn escape(text: &str) -> String {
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

fn fenced(language: &str, text: &str) -> String {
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
