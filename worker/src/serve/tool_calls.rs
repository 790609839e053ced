//! Picks the tool for a call, admits the call's SQL, and runs the tool on the agent's view.

use shop_sql_config::{NamedQuery, ParameterKind, Policy};
use shop_sql_ipc::argument::ParameterValue;
use shop_sql_messages::{
    call::{CallAnswer, PolicySqlKind, WorkerCall},
    failure::FailureCode,
};
use shop_sql_sqlite::error::{Error, Result};
use shop_sql_syntax::admission;

use super::routing;
use crate::{
    context::ToolContext,
    reply::listing::Listing,
    tools::{
        all_rows, describe, examine, explain, export, list_tables, policy_test, profile, query,
        query::ReadAheadCache, schema, search, summary, table_argument::find_table_and_report_read,
        timed_out,
    },
};

/// The error for a call to a tool or a named query that the policy does not offer.
pub fn not_offered_error() -> Error {
    FailureCode::PolicyDenied.with_message("The policy does not offer this tool.").into()
}

/// Runs the tool that the context's call names, and returns the tool's answer.
///
/// `whole_policy` has the named queries, definitions and tests, which the policy of an attached
/// database lacks. `has_sent_rows` records whether `query --all` has already streamed any rows.
pub fn run_tool(
    context: &ToolContext,
    whole_policy: &Policy,
    read_ahead_cache: &mut ReadAheadCache,
    has_sent_rows: &mut bool,
) -> Result<CallAnswer> {
    let call = &context.request.call;
    let max_sql_bytes = context.policy.limits.max_sql_bytes;
    match call {
        WorkerCall::ListTables { offset, .. }
        | WorkerCall::DatabaseSchema { offset, .. }
        | WorkerCall::Summary { offset, .. }
        | WorkerCall::Search { offset, .. } => {
            Ok(run_listing_tool(context, *offset)?.into_answer())
        }
        WorkerCall::DescribeTable { table, offset } => {
            describe::describe_table(context, find_table_and_report_read(context, table)?, *offset)
        }
        WorkerCall::Profile { table, offset } => {
            profile::profile_table(context, find_table_and_report_read(context, table)?, *offset)
        }
        WorkerCall::Explain { sql } => {
            let query = admission::admit(sql, max_sql_bytes)?;
            explain::explain_query(context, &query)
        }
        WorkerCall::Query { sql, arguments, .. } | WorkerCall::AllRows { sql, arguments, .. }
            if context.request.has_timed_out =>
        {
            let query = admission::admit_with_values(sql, max_sql_bytes, arguments)?;
            Err(timed_out::timeout_with_likely_cause(context, whole_policy, &query))
        }
        WorkerCall::Query { sql, arguments, paging } => {
            let query = admission::admit_with_values(sql, max_sql_bytes, arguments)?;
            query::answer_query_page(context, &query, arguments, *paging, read_ahead_cache)
        }
        WorkerCall::AllRows { sql, arguments, format } => {
            let query = admission::admit_with_values(sql, max_sql_bytes, arguments)?;
            all_rows::stream_all_rows(context, &query, arguments, *format, has_sent_rows)
        }
        WorkerCall::NamedQuery { name, arguments, paging } => {
            let named = whole_policy.queries.get(name).ok_or_else(not_offered_error)?;
            check_argument_types(named, arguments)?;
            let query = admission::admit_with_placeholders(&named.sql)?;
            query::answer_query_page(context, &query, arguments, *paging, read_ahead_cache)
        }
        WorkerCall::CheckPolicySql(PolicySqlKind::Query, name) => {
            let named = whole_policy.queries.get(name).ok_or_else(not_offered_error)?;
            Ok(examine::examine_named_query(context, named))
        }
        WorkerCall::CheckPolicySql(PolicySqlKind::Definition, _) => {
            let sql = routing::sql_of_call(call, whole_policy).ok_or_else(not_offered_error)?;
            examine::examine_definition(context, sql)
        }
        WorkerCall::MeasureSealedCopy => export::measure_sealed_copy(context),
        WorkerCall::ExportSealedCopy => export::send_sealed_copy(context),
        WorkerCall::RunPolicyTest { index } => {
            let test = whole_policy.tests.get(*index).ok_or_else(not_offered_error)?;
            policy_test::run_policy_test(context, test)
        }
        // These calls need the real data, so no tool answers them.
        WorkerCall::CheckPolicy
        | WorkerCall::DraftPolicy { .. }
        | WorkerCall::CheckPolicySql(PolicySqlKind::View | PolicySqlKind::RowFilter, _)
        | WorkerCall::ComparePolicies
        | WorkerCall::ReviewPolicy
        | WorkerCall::FindPolicyMistakes => Err(not_offered_error()),
    }
}

/// Runs the listing or search tool that the context's call names, and returns its typed page. The
/// page starts at `offset` within this database, whatever offset the call itself has.
pub fn run_listing_tool(context: &ToolContext, offset: u64) -> Result<Listing> {
    match &context.request.call {
        WorkerCall::ListTables { filter, .. } => {
            list_tables::list_tables(context, filter.as_deref(), offset)
        }
        WorkerCall::DatabaseSchema { filter, .. } => {
            schema::get_database_schema(context, filter.as_deref(), offset)
        }
        WorkerCall::Summary { filter, .. } => {
            summary::summarize_database(context, filter.as_deref(), offset)
        }
        WorkerCall::Search { text, table, .. } => {
            search::search_values(context, text, table.as_deref(), offset)
        }
        _ => Err(not_offered_error()),
    }
}

/// Refuses an argument that is not a parameter of the named query, or not of the parameter's type.
/// A type limits what the query can be asked: in SQLite any text compares above every number.
fn check_argument_types(query: &NamedQuery, arguments: &[(String, ParameterValue)]) -> Result<()> {
    for (name, argument) in arguments {
        let declared_type = query.params.get(name).map(|parameter| parameter.kind);
        let has_declared_type = match (declared_type, argument) {
            (Some(ParameterKind::String), ParameterValue::String(_))
            | (Some(ParameterKind::Integer | ParameterKind::Number), ParameterValue::Integer(_))
            | (Some(ParameterKind::Boolean), ParameterValue::Boolean(_)) => true,
            (Some(ParameterKind::Number), ParameterValue::Number(number)) => number.is_finite(),
            _ => false,
        };
        if !has_declared_type {
            let message = format!("{name} is not an argument of this tool, or not of its type.");
            return Err(FailureCode::InvalidArgument.with_message(message).into());
        }
    }
    Ok(())
}
