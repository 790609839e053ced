//! The tool `explain_query`: the steps by which SQLite would run a query.

use shop_sql_messages::{
    call::CallAnswer, failure::TRUNCATION_MARK, json::to_json, replies::QueryPlanReply,
};
use shop_sql_sqlite::error::Result;
use shop_sql_syntax::admission::AdmittedQuery;

use crate::{
    advice::{prepare_with_hints, quicker_plans::PlannableDatabase},
    context::ToolContext,
    reply::paging::{largest_page_that_fits, nothing_fits_error},
};

/// Answers with the plan that the query would run by, one line for each step. A plan that is too long for the reply
/// is cut short, and ends in a mark that says so.
pub fn explain_query(context: &ToolContext, query: &AdmittedQuery) -> Result<CallAnswer> {
    // The query is compiled first, so that a mistake in it gets the usual error and hint.
    let mut as_written = prepare_with_hints(context.agent_view, query)?;
    let database = PlannableDatabase(context.table_finder());
    let steps = match database.explain(query.text(), &mut as_written) {
        Some(steps) => steps,
        None => context.agent_view.query_plan_lines(query)?,
    };
    context.report_tables_read_by(query)?;
    let byte_budget = context.byte_budget();
    let fitted = largest_page_that_fits(0..=steps.len(), byte_budget, |step_count| {
        let mut shown_steps = steps[..step_count].to_vec();
        if step_count < steps.len() {
            shown_steps.push(TRUNCATION_MARK.to_owned());
        }
        to_json(&QueryPlanReply { plan: shown_steps })
    });
    match fitted {
        Some(page) => Ok(page.into_answer()),
        None => Err(nothing_fits_error("step", byte_budget)),
    }
}
