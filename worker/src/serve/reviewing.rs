//! The reviewer's calls that look at a database itself, and not at what the agent sees.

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
    tools::{examine, examine::without_unrestricted, policy_test},
};

/// None for any other call.
pub fn answer(
    reader: &mut Reader,
    settings: &Settings,
    call: &Call,
    deadline: Deadline,
) -> Option<Result<Answer>> {
    let policy = &settings.policy;
    Some(match call {
        Call::ComparePolicies => {
            report(shop_sql_review::compare(reader, settings.old.as_deref()?.rules(None), deadline))
        }
        Call::DraftPolicy { tenant } => {
            report(shop_sql_review::draft(reader, policy, tenant.as_deref(), deadline))
        }
        Call::ReviewPolicy => report(reader.read_real(deadline, shop_sql_review::verdicts)),
        Call::FindMistakes => report(reader.read_real(deadline, shop_sql_review::findings)),
        Call::Examine(Authored::View, name) => {
            let (view, variables) =
                (policy.views.get(name)?, Vec::from_iter(settings.variables.clone()));
            reader.read_under(no_rules(reader, settings), deadline, |real| {
                Ok(examine::view(real.agent, &view.sql, &variables))
            })
        }
        Call::Test { index } => {
            let test = policy
                .tests
                .get(*index)
                .filter(|test| without_unrestricted(&test.sql) != test.sql)?;
            beside_the_real_tables(reader, test, deadline)
        }
        _ => return None,
    })
}

fn report(found: Result<impl Serialize>) -> Result<Answer> {
    Ok(Answer::new(to_json(&found?), 0))
}

fn no_rules(reader: &Reader, settings: &Settings) -> Rules {
    reader.rules().with_policy(settings.policy.without_rules())
}

/// A test that names `unrestricted.` is read as a rule is.
fn beside_the_real_tables(
    reader: &mut Reader,
    test: &PolicyTest,
    deadline: Deadline,
) -> Result<Answer> {
    let query = admission::admit_with_placeholders(&test.sql)?;
    reader.read_real(deadline, |real| {
        let sql = real.relations().with_real_schema(&rule_sql(query.text()));
        let mut statement = real.connection.compile(Author::Policy, &sql)?;
        only_reads(&statement)?;
        policy_test::compare(&mut statement, test, &Error::from)
    })
}

/// For a test that has failed as it expects to. One with a mistyped name would do so under any policy.
pub fn unless_it_fails_anyway(
    reader: &mut Reader,
    settings: &Settings,
    sql: &str,
    error: Error,
    deadline: Deadline,
) -> Result<Answer> {
    let names_a_view =
        tables_in(sql).iter().any(|table| lookup(&settings.policy.views, &table.name).is_some());
    if names_a_view || !matches!(&error, Error::Failed(failure) if failure.code == Code::SqlError) {
        return Err(error);
    }
    let sql = without_unrestricted(sql);
    let query = admission::admit_with_placeholders(&sql)?;
    let compiled = reader.read_under(no_rules(reader, settings), deadline, |real| {
        or_sql_error(prepare(real.agent, &query).map(drop))
    })?;
    let cause = compiled.err().ok_or(error)?;
    report(Ok(Comparison {
        difference: Some(format!(
            "it would fail under any policy, since it fails on the real tables too: {cause}"
        )),
    }))
}
