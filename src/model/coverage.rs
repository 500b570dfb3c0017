//! The time that a history speaks for. Outside it, and in its gaps, no news is not good news.

use serde::Serialize;

use super::Time;

/// Older ones are merged, which claims less.
const MOST_GAPS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Coverage {
    pub sources: Vec<Covered>,
    /// Oldest first.
    pub gaps: Vec<Gap>,
    /// Why a source could not be read.
    pub unread: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Covered {
    pub source: Witness,
    pub from: Time,
    /// `None` while it goes on.
    pub to: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Witness {
    /// They tell of rules' taints, readiness and evictions, and not of other tools' taints.
    Events,
    AuditLog,
    Recording,
    /// The console's own.
    Watch,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gap {
    pub from: Time,
    pub to: Time,
    pub cause: String,
}

impl Coverage {
    /// `None` if nothing is covered.
    pub fn start(&self) -> Option<Time> {
        self.sources.iter().map(|covered| covered.from).min()
    }

    pub fn end(&self, now: Time) -> Option<Time> {
        self.sources.iter().map(|covered| covered.to.unwrap_or(now)).max()
    }

    /// Whether pods and budgets were being watched at that time.
    pub fn saw_workloads(&self, at: Time) -> bool {
        let watches = self.sources.iter().filter(|one| matches!(one.source, Witness::Recording | Witness::Watch));
        watches.into_iter().any(|one| one.from <= at && one.to.is_none_or(|to| at <= to))
            && !self.gaps.iter().any(|gap| (gap.from..gap.to).contains(&at))
    }

    pub fn add_gap(&mut self, gap: Gap) {
        if self.gaps.len() == MOST_GAPS {
            let oldest = self.gaps.remove(0);
            self.gaps[0].from = oldest.from;
        }
        self.gaps.push(gap);
    }

    /// Claims nothing before `start`.
    pub fn cut(&mut self, start: Time) {
        self.sources.retain(|covered| covered.to.is_none_or(|to| start <= to));
        self.gaps.retain(|gap| start < gap.to);
        let starts = self.sources.iter_mut().map(|covered| &mut covered.from);
        for from in starts.chain(self.gaps.iter_mut().map(|gap| &mut gap.from)) {
            *from = start.max(*from);
        }
    }

    /// Adds another source's. Where the two do not meet, there is a gap.
    pub fn join(&mut self, other: Self) {
        self.sources.extend(other.sources);
        self.unread.extend(other.unread);
        self.gaps.extend(other.gaps);
        self.sources.sort_by_key(|covered| covered.from);
        let mut reached = self.start();
        for covered in &self.sources {
            let is_known = |from| self.gaps.iter().any(|gap: &Gap| gap.from == from);
            if let Some(from) =
                reached.filter(|reached| (covered.from - *reached).num_seconds() > 5 && !is_known(*reached))
            {
                self.gaps.push(Gap { from, to: covered.from, cause: "no source covers it".into() });
            }
            reached = reached.zip(covered.to).map(|(reached, to)| reached.max(to));
        }
        self.gaps.sort_by_key(|gap| gap.from);
    }
}
