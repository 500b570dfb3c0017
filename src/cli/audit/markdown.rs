//! An audit as a Markdown record.

use super::AuditReport;
use crate::{
    analysis::trust::BOOTSTRAP_POLICY,
    cli::markdown::{bullets, escape, fenced, table},
    ops::trust::Answer,
    report::{FindingReport, Remark, fix_remarks},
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
