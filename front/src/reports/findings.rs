//! A worker's findings, set against what the policy accepts.

use serde::Serialize;
use shop_sql_config::Problem;
use shop_sql_messages::{call::Call, failure::Failure, findings::Findings};
use shop_sql_syntax::names::in_database;

use super::doubts;
use crate::{calls::Calls, policy_text};

#[derive(Serialize)]
pub struct Judged {
    pub findings: Vec<Finding>,
    /// Those in `review.accept` that match no finding.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale_acceptances: Vec<String>,
    /// The tables of which only some rows were looked at.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sampled: Vec<String>,
    /// The tables that could not be read to their end.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<String>,
    #[serde(skip)]
    pub has_failing_rule: bool,
    #[serde(skip)]
    pub unnamed_tables: usize,
    #[serde(skip)]
    pub definitions: Vec<(String, Option<Failure>)>,
}

#[derive(Serialize)]
pub struct Finding {
    pub id: &'static str,
    pub subject: String,
    pub message: String,
    /// This is a line of the policy file.
    pub line: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<String>,
}

pub async fn find(calls: &Calls) -> Result<Judged, String> {
    let Findings { mut found, sampled, failing, has_failing_rule, unnamed_tables } =
        of_every_database(calls).await?;
    let doubts::Examined { findings: doubtful, definitions } = doubts::examine(calls).await?;
    found.extend(doubtful);
    let accept = &calls.config.policy.review.accept;
    let places: Vec<Problem> = found
        .iter()
        .map(|finding| Problem { key: finding.key.clone(), message: String::new() })
        .collect();
    let mut findings = Vec::new();
    for (finding, line) in found.iter().zip(calls.config.policy_file.lines_of(&places)) {
        let (id, subject) = (finding.id.name(), finding.subject());
        let accepted = shop_sql_config::lookup(accept, &format!("{id}:{subject}")).cloned();
        let message = format!("{subject} {}. {}", finding.risk, finding.cure);
        findings.push(Finding { id, subject, message, line, accepted });
    }
    let matches_one =
        |key: &str| findings.iter().any(|finding| key.eq_ignore_ascii_case(&finding.key()));
    let stale_acceptances = accept.keys().filter(|key| !matches_one(key)).cloned().collect();
    Ok(Judged {
        findings,
        stale_acceptances,
        sampled,
        unreadable: failing,
        has_failing_rule,
        unnamed_tables,
        definitions,
    })
}

async fn of_every_database(calls: &Calls) -> Result<Findings, String> {
    let mut all: Findings = calls.ask_for_review(Call::FindMistakes).await?;
    for name in calls.config.attached.keys() {
        let own: Findings = calls.ask_for_review(Call::FindMistakes.about(name)).await?;
        let qualified = |table: &String| in_database(Some(name), table);
        // What is said of all tables has been said of main's.
        for mut finding in own.found.into_iter().filter(|finding| finding.table != "*") {
            finding.table = qualified(&finding.table);
            all.found.push(finding);
        }
        all.sampled.extend(own.sampled.iter().map(qualified));
        all.failing.extend(own.failing.iter().map(qualified));
        all.has_failing_rule |= own.has_failing_rule;
        all.unnamed_tables = all.unnamed_tables.saturating_add(own.unnamed_tables);
    }
    all.found.sort_by_key(|finding| finding.id);
    Ok(all)
}

impl Finding {
    /// As `review.accept` names it.
    fn key(&self) -> String {
        format!("{}:{}", self.id, self.subject)
    }
}

impl Judged {
    pub fn open(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.accepted.is_none())
    }

    /// Not yet escaped.
    pub fn lines(&self, calls: &Calls) -> Vec<String> {
        let file = &calls.config.policy_file;
        let name = policy_text::name(file);
        let mut lines = Vec::new();
        for finding in self.open() {
            lines.push(format!(
                "Warning: {} [{} at {name}:{}]",
                finding.message,
                finding.key(),
                finding.line
            ));
        }
        for finding in &self.findings {
            lines.extend(
                finding
                    .accepted
                    .iter()
                    .map(|reason| format!("Accepted: {}: {reason}", finding.key())),
            );
        }
        for key in &self.stale_acceptances {
            let stale = Problem::new(
                &["review", "accept", key],
                "matches no finding. Remove it, or correct its id or subject.",
            );
            lines.push(format!("Warning: {}", policy_text::describe(file, &[stale])));
        }
        if !self.sampled.is_empty() {
            lines.push(format!(
                "Only a sample of the rows was looked at in: {}.",
                self.sampled.join(", ")
            ));
        }
        if !self.unreadable.is_empty() {
            let tables = self.unreadable.join(", ");
            lines.push(format!(
                "Warning: reading fails, through a rule, a view's SQL or damage, in: {tables}."
            ));
        }
        lines
    }
}
