//! Gathers the findings on a policy, which are warnings of its likely mistakes, and matches them with
//! the ones that the policy's author has accepted under `review.accept`.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use shop_sql_config::{PolicyProblem, ServerConfig};
use shop_sql_messages::{
    call::WorkerCall,
    findings::{FindingsReply, PolicyFinding},
};
use shop_sql_syntax::names::qualified_name;

use super::policy_sql::{DefinitionOutcome, check_policy_sql};
use crate::{calls::CallDispatcher, policy_text};

/// All warnings of likely mistakes in a policy, and how completely the data could be checked.
#[derive(Serialize)]
pub struct PolicyFindings {
    /// Every likely mistake, accepted or not, with the gravest kinds first.
    pub findings: Vec<ReportedFinding>,
    /// The keys in the policy's `review.accept` that match no finding.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale_acceptances: Vec<String>,
    /// The names of the tables that were too large to read whole, so that only a sample was checked.
    #[serde(rename = "sampled", skip_serializing_if = "Vec::is_empty")]
    pub sampled_tables: Vec<String>,
    /// The names of the tables that could not be read to their end.
    #[serde(rename = "unreadable", skip_serializing_if = "Vec::is_empty")]
    pub unreadable_tables: Vec<String>,
    /// Whether reading failed on a table that has a mask, a row filter or a view from the policy.
    #[serde(skip)]
    pub has_failing_rule: bool,
    /// How many tables are hidden only because the policy does not name them.
    #[serde(skip)]
    pub unnamed_table_count: usize,
    /// Whether the SQL of each entry in the policy's `[definitions]` ran without an error.
    #[serde(skip)]
    pub definition_outcomes: Vec<DefinitionOutcome>,
}

/// One likely mistake in a policy, as the reviewer is shown it.
#[derive(Serialize)]
pub struct ReportedFinding {
    /// The kind of mistake, such as `weak-mask`.
    pub id: &'static str,
    /// The table, the `table.column` or the named query that the finding is about.
    pub subject: String,
    /// What could go wrong and how to mend it, in sentences.
    pub message: String,
    /// The number of the line in the policy file that the finding is nearest to.
    #[serde(rename = "line")]
    pub policy_line: usize,
    /// The reason that the policy gives for accepting the finding, or `None` if it is not accepted.
    #[serde(rename = "accepted", skip_serializing_if = "Option::is_none")]
    pub acceptance_reason: Option<String>,
}

/// Asks workers for the likely mistakes in the policy, and marks those that the policy accepts.
pub async fn gather_policy_findings(calls: &CallDispatcher) -> Result<PolicyFindings, String> {
    let in_tables = findings_of_every_database(calls).await?;
    complete_policy_findings(calls, in_tables).await
}

/// Adds the likely mistakes in the policy's SQL to those `in_tables`, and marks those that the policy
/// accepts.
pub async fn complete_policy_findings(
    calls: &CallDispatcher,
    mut in_tables: FindingsReply,
) -> Result<PolicyFindings, String> {
    let in_sql = check_policy_sql(calls).await?;
    in_tables.found.extend(in_sql.findings);
    let findings = with_lines_and_acceptances(&in_tables.found, calls.config);
    let keys_of_findings: HashSet<String> =
        findings.iter().map(|finding| finding.acceptance_key().to_ascii_lowercase()).collect();
    let mut stale_acceptances = Vec::new();
    for key in calls.config.policy.review.accept.keys() {
        if !keys_of_findings.contains(&key.to_ascii_lowercase()) {
            stale_acceptances.push(key.clone());
        }
    }
    Ok(PolicyFindings {
        findings,
        stale_acceptances,
        sampled_tables: in_tables.sampled,
        unreadable_tables: in_tables.failing,
        has_failing_rule: in_tables.has_failing_rule,
        unnamed_table_count: in_tables.unnamed_tables,
        definition_outcomes: in_sql.definition_outcomes,
    })
}

/// Asks a worker for the findings on each database, and merges them. The tables of an attached
/// database get its name as a prefix.
pub async fn findings_of_every_database(calls: &CallDispatcher) -> Result<FindingsReply, String> {
    let mut all: FindingsReply =
        calls.run_review_call_and_parse(WorkerCall::FindPolicyMistakes).await?;
    for name in calls.config.attached.keys() {
        let attached: FindingsReply = calls
            .run_review_call_and_parse(WorkerCall::FindPolicyMistakes.for_database(name))
            .await?;
        let qualified = |table: &String| qualified_name(Some(name), table);
        for mut finding in attached.found {
            // A finding on `*` is about all tables, and the main database has reported it already.
            if finding.table != "*" {
                finding.table = qualified(&finding.table);
                all.found.push(finding);
            }
        }
        all.sampled.extend(attached.sampled.iter().map(qualified));
        all.failing.extend(attached.failing.iter().map(qualified));
        all.has_failing_rule |= attached.has_failing_rule;
        all.unnamed_tables = all.unnamed_tables.saturating_add(attached.unnamed_tables);
    }
    all.found.sort_by_key(|finding| finding.id);
    Ok(all)
}

/// Gives each of a worker's findings its line in the policy file, and the policy's reason for
/// accepting it if there is one.
fn with_lines_and_acceptances(
    findings: &[PolicyFinding],
    config: &ServerConfig,
) -> Vec<ReportedFinding> {
    if findings.is_empty() {
        // Finding the lines means parsing the policy file again.
        return Vec::new();
    }
    let mut reasons_by_key = HashMap::new();
    for (key, reason) in &config.policy.review.accept {
        reasons_by_key.entry(key.to_ascii_lowercase()).or_insert(reason);
    }
    let policy_keys: Vec<PolicyProblem> = findings
        .iter()
        .map(|finding| PolicyProblem { key: finding.key.clone(), message: String::new() })
        .collect();
    let mut all = Vec::new();
    for (finding, policy_line) in
        findings.iter().zip(config.policy_file.line_numbers_of(&policy_keys))
    {
        let subject = finding.subject();
        let mut reported = ReportedFinding {
            id: finding.id.name(),
            message: format!("{subject} {}. {}", finding.risk, finding.cure),
            subject,
            policy_line,
            acceptance_reason: None,
        };
        let reason = reasons_by_key.get(&reported.acceptance_key().to_ascii_lowercase());
        reported.acceptance_reason = reason.map(|&reason| reason.clone());
        all.push(reported);
    }
    all
}

impl ReportedFinding {
    /// Returns `id:subject`, the key under which a policy's `review.accept` would accept the finding.
    fn acceptance_key(&self) -> String {
        format!("{}:{}", self.id, self.subject)
    }
}

impl PolicyFindings {
    /// Returns the findings that the policy's author has not accepted.
    pub fn unaccepted_findings(&self) -> impl Iterator<Item = &ReportedFinding> {
        self.findings.iter().filter(|finding| finding.acceptance_reason.is_none())
    }

    /// Describes the findings in lines for a person to read. The caller must still escape the lines
    /// for a terminal.
    pub fn unescaped_report_lines(&self, config: &ServerConfig) -> Vec<String> {
        let file = &config.policy_file;
        let file_name = policy_text::policy_display_name(file);
        let mut lines = Vec::new();
        for finding in self.unaccepted_findings() {
            let ReportedFinding { message, policy_line, .. } = finding;
            let key = finding.acceptance_key();
            lines.push(format!("Warning: {message} [{key} at {file_name}:{policy_line}]"));
        }
        for finding in &self.findings {
            if let Some(reason) = &finding.acceptance_reason {
                lines.push(format!("Accepted: {}: {reason}", finding.acceptance_key()));
            }
        }
        for key in &self.stale_acceptances {
            let stale = PolicyProblem::new(
                &["review", "accept", key],
                "matches no finding. Remove it, or correct its id or subject.",
            );
            lines.push(format!(
                "Warning: {}",
                policy_text::describe_policy_problems(file, &[stale])
            ));
        }
        if !self.sampled_tables.is_empty() {
            let tables = self.sampled_tables.join(", ");
            lines.push(format!("Only a sample of the rows was looked at in: {tables}."));
        }
        if !self.unreadable_tables.is_empty() {
            let tables = self.unreadable_tables.join(", ");
            lines.push(format!(
                "Warning: reading fails, through a rule, a view's SQL or damage, in: {tables}."
            ));
        }
        lines
    }
}
