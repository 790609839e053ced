//! Checks the SQL of a policy's named queries, views, row filters and definitions for mistakes that
//! give wrong results, such as a join that counts rows twice. The checks are those that an agent's query gets.

use std::collections::BTreeMap;

use shop_sql_config::{MAIN_DATABASE_NAME, TableRules};
use shop_sql_messages::{
    call::{CallAnswer, PolicySqlKind, WorkerCall},
    failure::CallFailure,
    findings::{PolicyFinding, PolicyFindingKind, PolicySqlWarnings},
};
use shop_sql_syntax::names::qualified_name;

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

/// Has a worker check the SQL of each of the policy's named queries, views, definitions and row filters.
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
        let section = match kind {
            PolicySqlKind::Query => "queries",
            PolicySqlKind::View => "views",
            _ => "definitions",
        };
        let key = vec![section.into(), name.clone(), "sql".into()];
        results.findings.extend(doubtful_query_finding(name.clone(), key, &answer)?);
    }

    results.findings.extend(check_row_filters(calls, None, &policy.tables).await?);
    for (name, database) in &policy.databases {
        results.findings.extend(check_row_filters(calls, Some(name), &database.tables).await?);
    }
    Ok(results)
}

/// Has a worker check the row filter of each of the `tables` of one database. `attached_name` is
/// `None` for the main database.
async fn check_row_filters(
    calls: &CallDispatcher,
    attached_name: Option<&str>,
    tables: &BTreeMap<String, TableRules>,
) -> Result<Vec<PolicyFinding>, String> {
    let mut findings = Vec::new();
    for (table, _) in tables.iter().filter(|(_, rules)| rules.rows.is_some()) {
        let call = WorkerCall::CheckPolicySql(PolicySqlKind::RowFilter, table.clone());
        let request = call.for_database(attached_name.unwrap_or(MAIN_DATABASE_NAME));
        let Ok(answer) = calls.run_unlogged_with_agent_limits(request).await else { continue };
        let mut key = Vec::new();
        if let Some(name) = attached_name {
            key.extend(["databases".to_owned(), name.to_owned()]);
        }
        key.extend(["tables".to_owned(), table.clone(), "rows".to_owned()]);
        findings.extend(doubtful_query_finding(
            qualified_name(attached_name, table),
            key,
            &answer,
        )?);
    }
    Ok(findings)
}

/// Makes the finding that the SQL at the policy's `key` may give a wrong result, if the worker's
/// `answer` has any warning.
fn doubtful_query_finding(
    subject: String,
    key: Vec<String>,
    answer: &CallAnswer,
) -> Result<Option<PolicyFinding>, String> {
    let PolicySqlWarnings { doubts } = parse_reply_json(&answer.json)?;
    if doubts.is_empty() {
        return Ok(None);
    }
    let warnings: Vec<String> =
        doubts.iter().map(|(check, sql_part)| format!("{check} at {sql_part}")).collect();
    Ok(Some(PolicyFinding {
        id: PolicyFindingKind::DoubtfulQuery,
        table: subject,
        column: None,
        risk: format!("may give a wrong result: {}", warnings.join("; ")),
        cure: "Run its SQL with `query`, and no policy, to see the evidence and the cure.".into(),
        key,
    }))
}
