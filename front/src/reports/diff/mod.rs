//! `policy diff`: what the agent gains and loses. A change widens unless it provably does not.

mod change;
mod condition;
mod drift;
mod settings;
mod sight;
mod tables;

use serde::Serialize;
use shop_sql_config::{Config, MAIN, Policy};
use shop_sql_messages::{call::Call, comparison::TwoPlans, json::to_json};
use shop_sql_syntax::names::in_database;

use self::change::{Change, Changes, code};
use crate::{
    calls::Calls,
    output::{
        CANNOT_START, FAILURE, Printed, SUCCESS,
        inert::{inert, inert_json},
    },
    policy_text,
};

#[derive(Serialize)]
struct Report {
    widens: bool,
    changes: Vec<Change>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// Its statuses are those of `diff`.
pub async fn run(calls: &Calls, json: bool) -> Printed {
    match compare(calls).await {
        Ok(report) => Printed {
            text: if json { inert_json(&to_json(&report)) + "\n" } else { in_words(&report) },
            remarks: Vec::new(),
            status: if report.widens { FAILURE } else { SUCCESS },
        },
        Err(cause) => Printed { text: String::new(), remarks: vec![cause], status: CANNOT_START },
    }
}

async fn compare(calls: &Calls) -> Result<Report, String> {
    let (new, old) = (calls.config, old_config(calls)?);
    policy_text::check(old)?;
    let (mut changes, mut warnings) = (Changes::default(), Vec::new());
    compare_tables(calls, MAIN, [&old.policy, &new.policy], &mut changes, &mut warnings).await?;
    for name in new.policy.databases.keys() {
        // One that is gained is a change of the settings.
        let (Some(before), Some(after)) =
            (old.policy.of_attached(name), new.policy.of_attached(name))
        else {
            continue;
        };
        let mut own = Changes::default();
        compare_tables(calls, name, [&before, &after], &mut own, &mut warnings).await?;
        for change in own.0 {
            let is_a_query = change
                .subject
                .strip_prefix("queries.")
                .is_some_and(|query| after.queries.contains_key(query));
            changes.add(
                in_database((!is_a_query).then_some(name), &change.subject),
                change.widens,
                change.message,
            );
        }
    }
    settings::compare(old, new, &mut changes);
    let mut changes = changes.0;
    changes.sort_by_key(|change| !change.widens);
    Ok(Report { widens: changes.iter().any(|change| change.widens), changes, warnings })
}

/// Compares one database under its old and its new rules.
async fn compare_tables(
    calls: &Calls,
    database: &str,
    policies: [&Policy; 2],
    changes: &mut Changes,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    let plans: TwoPlans = calls.ask_for_review(Call::ComparePolicies.about(database)).await?;
    let sights = match &plans.old {
        Ok(old) => [sight::from_plan(old), sight::from_plan(&plans.new)],
        Err(problems) => {
            let problems: Vec<String> =
                policy_text::describe(&old_config(calls)?.policy_file, problems)
                    .lines()
                    .map(code)
                    .collect();
            warnings.push(format!(
                "The old policy no longer fits this database, so only the texts were compared. Views and columns that \
                 show as a consequence are missing, and no rows were counted. {}",
                problems.join(" ")
            ));
            sight::from_texts(policies, &plans.new)
        }
    };
    tables::compare(
        policies,
        tables::has_pseudonyms(&old_config(calls)?.policy),
        &sights,
        &plans.rows,
        changes,
    );
    Ok(())
}

fn old_config(calls: &Calls) -> Result<&Config, &'static str> {
    calls.config.old.as_deref().ok_or("there is no old policy")
}

/// Markdown that also reads as plain text.
fn in_words(Report { widens, changes, warnings }: &Report) -> String {
    let mut parts = vec![match (widens, changes.is_empty()) {
        (true, _) => "The new policy WIDENS access.".to_owned(),
        (false, false) => "The new policy does not widen access.".into(),
        (false, true) => "The two policies have the same effect.".into(),
    }];
    parts.extend(warnings.iter().map(|warning| inert(warning)));
    for (widens, heading) in [(true, "Widens, or may widen"), (false, "Does not widen")] {
        let listed = changes.iter().filter(|change| change.widens == widens);
        let lines: Vec<String> = listed
            .map(|change| inert(&format!("- {}: {}", code(&change.subject), change.message)))
            .collect();
        if !lines.is_empty() {
            parts.push(format!("{heading} ({}):\n\n{}", lines.len(), lines.join("\n")));
        }
    }
    parts.join("\n\n") + "\n"
}
