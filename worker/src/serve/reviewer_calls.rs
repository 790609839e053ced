//! The reviewer's calls that look at a database as it really is, and not as the agent sees it.

use serde::Serialize;
use shop_sql_config::{PolicyTest, lookup};
use shop_sql_messages::{
    call::{Answer, Authored, Call},
    failure::Code,
    findings::Comparison,
    json::to_json,
};
use shop_sql_rules::{Rules, plan::rule_sql};
use shop_sql_session::Reader;
use shop_sql_sqlite::{
    allowance::Deadline,
    connection::{Author, only_reads},
    error::{Error, Result, or_sql_error},
};
use shop_sql_syntax::{admission, tables_in};

use crate::{
    advice::prepare,
    settings::Settings,
    tools::{examine, examine::replace_unrestricted_with_main, policy_test},
};

/// Answers a reviewer's call that needs the database without the policy's hiding. Returns `None`
/// for any other call, which a tool then answers from the agent's view.
pub fn answer_from_real_data(
    reader: &mut Reader,
    settings: &Settings,
    call: &Call,
    deadline: Deadline,
) -> Result<Option<Answer>> {
    let policy = &settings.policy;
    let answer = match call {
        Call::ComparePolicies => {
            let Some(old_settings) = &settings.old else { return Ok(None) };
            let old_rules = old_settings.build_rules(None);
            report_as_answer(&shop_sql_review::compare(reader, old_rules, deadline)?)
        }
        Call::DraftPolicy { tenant } => {
            report_as_answer(&shop_sql_review::draft(reader, policy, tenant.as_deref(), deadline)?)
        }
        Call::ReviewPolicy => {
            report_as_answer(&reader.read_real(deadline, shop_sql_review::verdicts)?)
        }
        Call::FindMistakes => {
            report_as_answer(&reader.read_real(deadline, shop_sql_review::findings)?)
        }
        Call::Examine(Authored::View, name) => {
            let Some(view) = policy.views.get(name) else { return Ok(None) };
            let variables = Vec::from_iter(settings.variables.clone());
            reader.read_under(rules_that_hide_nothing(reader, settings), deadline, |real| {
                Ok(examine::examine_policy_view(real.agent, &view.sql, &variables))
            })?
        }
        Call::Test { index } => {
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

/// Writes a report for the reviewer as the JSON answer to a call.
fn report_as_answer(report: &impl Serialize) -> Answer {
    Answer::new(to_json(report), 0)
}

/// The reader's rules with everything removed that hides a table, a column or a row.
fn rules_that_hide_nothing(reader: &Reader, settings: &Settings) -> Rules {
    reader.rules().with_policy(settings.policy.without_rules())
}

/// Runs one of the policy's tests that names a real table as `unrestricted.table`. Such a test is
/// compiled with the rights of the policy's own rules, and not with the agent's.
fn run_test_that_reads_real_tables(
    reader: &mut Reader,
    test: &PolicyTest,
    deadline: Deadline,
) -> Result<Answer> {
    let query = admission::admit_with_placeholders(&test.sql)?;
    reader.read_real(deadline, |real| {
        let sql = real.relations().with_real_schema(&rule_sql(query.text()));
        let mut statement = real.connection.compile(Author::Policy, &sql)?;
        only_reads(&statement)?;
        policy_test::compare_with_expected_rows(&mut statement, test, &Error::from)
    })
}

/// Checks that a policy's test, which expects an error and has got `error`, fails because of the
/// policy. If so, `error` is returned. If its SQL fails on the real tables too, as with a mistyped
/// name, the test proves nothing, and the answer says that.
pub fn check_policy_causes_error(
    reader: &mut Reader,
    settings: &Settings,
    sql: &str,
    error: Error,
    deadline: Deadline,
) -> Result<Answer> {
    let names_a_policy_view =
        tables_in(sql).iter().any(|table| lookup(&settings.policy.views, &table.name).is_some());
    let is_sql_error = matches!(&error, Error::Failed(failure) if failure.code == Code::SqlError);
    if names_a_policy_view || !is_sql_error {
        return Err(error);
    }
    let sql = replace_unrestricted_with_main(sql);
    let query = admission::admit_with_placeholders(&sql)?;
    let rules = rules_that_hide_nothing(reader, settings);
    let compiled_on_real_tables = reader
        .read_under(rules, deadline, |real| or_sql_error(prepare(real.agent, &query).map(drop)))?;
    let Err(cause) = compiled_on_real_tables else { return Err(error) };
    let difference =
        format!("it would fail under any policy, since it fails on the real tables too: {cause}");
    Ok(report_as_answer(&Comparison { difference: Some(difference) }))
}
