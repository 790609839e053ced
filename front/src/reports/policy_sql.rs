//! Checks the SQL of a policy's named queries, views and definitions for mistakes that give wrong
//! results, such as a join that counts rows twice. The checks are those that an agent's query gets.

use shop_sql_messages::{
    call::{PolicySqlKind, WorkerCall},
    failure::CallFailure,
    findings::{PolicyFinding, PolicyFindingKind, PolicySqlWarnings},
};

use crate::calls::{CallDispatcher, parse_reply_json};

/// The results of checking the SQL of a policy's named queries, views and definitions.
#[derive(Default)]
pub struct PolicySqlResults {
    /// A `doubtful-query` finding for each piece of SQL that may give a wrong result.
    pub findings: Vec<PolicyFinding>,
    /// Whether the SQL of each entry in the policy's `[definitions]` ran without an error.
    pub definition_outcomes: Vec<DefinitionOutcome>,
}

/// The outcome of running the SQL with which a policy defines a business term, such as "revenue".
pub struct DefinitionOutcome {
    /// The term that the policy defines.
    pub defined_term: String,
    /// The error with which the definition's SQL failed, or `None` if it ran.
    pub failure: Option<CallFailure>,
}

/// Has a worker check the SQL of each of the policy's named queries, views and definitions.
pub async fn check_policy_sql(calls: &CallDispatcher) -> Result<PolicySqlResults, String> {
    let policy = &calls.config.policy;
    let mut to_check = Vec::new();
    to_check.extend(policy.queries.keys().map(|name| (PolicySqlKind::Query, name)));
    to_check.extend(policy.views.keys().map(|name| (PolicySqlKind::View, name)));
    for (name, definition) in &policy.definitions {
        if definition.sql.is_some() {
            to_check.push((PolicySqlKind::Definition, name));
        }
    }

    let mut results = PolicySqlResults::default();
    for (kind, name) in to_check {
        let outcome = calls
            .run_unlogged_with_agent_limits(WorkerCall::CheckPolicySql(kind, name.clone()))
            .await;
        if kind == PolicySqlKind::Definition {
            let failure = outcome.as_ref().err().cloned();
            let defined_term = name.clone();
            results.definition_outcomes.push(DefinitionOutcome { defined_term, failure });
        }
        let Ok(answer) = outcome else { continue };
        let PolicySqlWarnings { doubts } = parse_reply_json(&answer.json)?;
        if !doubts.is_empty() {
            results.findings.push(doubtful_query_finding(kind, name, &doubts));
        }
    }
    Ok(results)
}

/// Makes the finding that a named query, view or definition may give a wrong result. Each warning is
/// the name of a check, and the part of the SQL that the check objects to.
fn doubtful_query_finding(
    kind: PolicySqlKind,
    name: &str,
    warnings: &[(String, String)],
) -> PolicyFinding {
    let policy_section = match kind {
        PolicySqlKind::Query => "queries",
        PolicySqlKind::View => "views",
        PolicySqlKind::Definition => "definitions",
    };
    let warnings: Vec<String> =
        warnings.iter().map(|(check, sql_part)| format!("{check} at {sql_part}")).collect();
    PolicyFinding {
        id: PolicyFindingKind::DoubtfulQuery,
        table: name.into(),
        column: None,
        risk: format!("may give a wrong result: {}", warnings.join("; ")),
        cure: "Run its SQL with `query` to see the evidence and the cure.".into(),
        key: vec![policy_section.into(), name.into(), "sql".into()],
    }
}
