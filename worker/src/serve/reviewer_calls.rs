//! The reviewer's calls that look at a database as it really is, and not as the agent sees it.

use serde::Serialize;
use shop_sql_config::{PolicyTest, get_ignoring_case};
use shop_sql_messages::{
    call::{CallAnswer, CallReply, PolicySqlKind, WorkerCall},
    failure::FailureCode,
    findings::PolicyTestReply,
    json::to_json,
    review::ReviewProgress,
};
use shop_sql_rules::plan::rule_sql;
use shop_sql_session::DatabaseReader;
use shop_sql_sqlite::{
    allowance::Deadline,
    connection::{SqlAuthor, require_read_only},
    error::{Error, Result, catch_sql_error},
};
use shop_sql_syntax::{admission, names::quote_name, tables_in};

use crate::{
    advice::prepare_with_hints,
    reply::pipe,
    settings::WorkerSettings,
    tools::{examine, examine::replace_unrestricted_with_main, policy_test},
};

/// About how many reports of progress are sent for one pass over many tables.
const PROGRESS_REPORTS_PER_PASS: usize = 100;

/// Answers a reviewer's call that needs the database without the policy's hiding. Returns `None`
/// for any other call, which a tool then answers from the agent's view.
pub fn answer_from_real_data(
    reader: &mut DatabaseReader,
    settings: &WorkerSettings,
    call: &WorkerCall,
    deadline: Deadline,
) -> Result<Option<CallAnswer>> {
    let policy = &settings.policy;
    let answer = match call {
        WorkerCall::ComparePolicies => {
            let Some(old_settings) = &settings.under_old_policy else { return Ok(None) };
            let old_rules = old_settings.build_rules(None);
            report_as_answer(&shop_sql_review::apply_both_policies(reader, old_rules, deadline)?)
        }
        WorkerCall::DraftPolicy { tenant_column: tenant } => {
            report_as_answer(&shop_sql_review::draft_policy(
                reader,
                policy,
                tenant.as_deref(),
                deadline,
                report_progress,
            )?)
        }
        WorkerCall::ReviewPolicy => {
            report_as_answer(&reader.read_as_reviewer(deadline, shop_sql_review::table_verdicts)?)
        }
        WorkerCall::FindPolicyMistakes => {
            report_as_answer(&reader.read_as_reviewer(deadline, |real| {
                shop_sql_review::find_policy_mistakes(real, report_progress)
            })?)
        }
        WorkerCall::CheckPolicySql(PolicySqlKind::View, name) => {
            let Some(view) = policy.views.get(name) else { return Ok(None) };
            examine_on_real_tables(reader, settings, &view.sql, deadline)?
        }
        WorkerCall::CheckPolicySql(PolicySqlKind::RowFilter, table) => {
            let Some(filter) = policy.tables.get(table).and_then(|rules| rules.rows.as_ref())
            else {
                return Ok(None);
            };
            let query = format!("SELECT 1 FROM {} WHERE ({filter}\n)", quote_name(table));
            examine_on_real_tables(reader, settings, &query, deadline)?
        }
        WorkerCall::RunPolicyTest { index } => {
            let Some(test) = policy.tests.get(*index) else { return Ok(None) };
            let reads_real_tables = replace_unrestricted_with_main(&test.sql) != test.sql;
            if !reads_real_tables {
                return Ok(None);
            }
            run_test_that_reads_real_tables(reader, test, deadline)?
        }
        _ => return Ok(None),
    };
    Ok(Some(answer))
}

/// Tells the front how many tables have been checked. Of many tables, only some are reported.
fn report_progress(progress: ReviewProgress) {
    let ReviewProgress { checked_tables, total_tables } = progress;
    let step = total_tables.div_ceil(PROGRESS_REPORTS_PER_PASS);
    if checked_tables == total_tables || checked_tables.is_multiple_of(step) {
        // If the front has gone, sending the answer will find that out.
        let _ = pipe::send_to_front(&CallReply::ReviewProgress(progress));
    }
}

/// Checks a query that one of the policy's rules stands for, on the real tables.
fn examine_on_real_tables(
    reader: &mut DatabaseReader,
    settings: &WorkerSettings,
    sql: &str,
    deadline: Deadline,
) -> Result<CallAnswer> {
    let variables = Vec::from_iter(settings.variables.clone());
    reader.read_as_reviewer_without_rules(deadline, |real| {
        Ok(examine::examine_rule(real.agent, sql, &variables))
    })
}

/// Writes a report for the reviewer as the JSON answer to a call.
fn report_as_answer(report: &impl Serialize) -> CallAnswer {
    CallAnswer::new(to_json(report), 0)
}

/// Runs one of the policy's tests that names a real table as `unrestricted.table`. Such a test is
/// compiled with the rights of the policy's own rules, and not with the agent's.
fn run_test_that_reads_real_tables(
    reader: &mut DatabaseReader,
    test: &PolicyTest,
    deadline: Deadline,
) -> Result<CallAnswer> {
    let query = admission::admit_with_placeholders(&test.sql)?;
    reader.read_as_reviewer(deadline, |real| {
        let sql = real.resolver().with_real_schema(&rule_sql(query.text()));
        let mut statement = real.connection.compile(SqlAuthor::Policy, &sql)?;
        require_read_only(&statement)?;
        policy_test::compare_with_expected_rows(&mut statement, test, &Error::from)
    })
}

/// Checks that a policy's test, which expects an error and has got `error`, fails because of the
/// policy. If so, `error` is returned. If its SQL fails on the real tables too, as with a mistyped
/// name, the test proves nothing, and the answer says that.
pub fn check_policy_causes_error(
    reader: &mut DatabaseReader,
    settings: &WorkerSettings,
    sql: &str,
    error: Error,
    deadline: Deadline,
) -> Result<CallAnswer> {
    let names_a_policy_view = tables_in(sql)
        .iter()
        .any(|table| get_ignoring_case(&settings.policy.views, &table.name).is_some());
    let is_sql_error =
        matches!(&error, Error::Failed(failure) if failure.code == FailureCode::SqlError);
    if names_a_policy_view || !is_sql_error {
        return Err(error);
    }
    let sql = replace_unrestricted_with_main(sql);
    let query = admission::admit_with_placeholders(&sql)?;
    let compiled_on_real_tables = reader.read_as_reviewer_without_rules(deadline, |real| {
        catch_sql_error(prepare_with_hints(real.agent, &query).map(drop))
    })?;
    let Err(cause) = compiled_on_real_tables else { return Err(error) };
    let difference =
        format!("it would fail under any policy, since it fails on the real tables too: {cause}");
    Ok(report_as_answer(&PolicyTestReply { difference: Some(difference) }))
}
