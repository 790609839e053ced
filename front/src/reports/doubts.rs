//! The checks of a query, on the policy's own named queries, views and definitions.

use shop_sql_messages::{
    call::{Authored, Call},
    failure::Failure,
    findings::{Doubts, Finding, FindingId},
};

use crate::calls::{Calls, read_reply};

#[derive(Default)]
pub struct Examined {
    pub findings: Vec<Finding>,
    /// The name of each definition that has SQL, and how that failed if it did.
    pub definitions: Vec<(String, Option<Failure>)>,
}

pub async fn examine(calls: &Calls) -> Result<Examined, String> {
    let policy = &calls.config.policy;
    let with_sql = policy.definitions.iter().filter(|(_, definition)| definition.sql.is_some());
    let all = (policy.queries.keys().map(|name| (Authored::Query, "queries", name)))
        .chain(policy.views.keys().map(|name| (Authored::View, "views", name)))
        .chain(with_sql.map(|(name, _)| (Authored::Definition, "definitions", name)));
    let mut examined = Examined::default();
    for (kind, section, name) in all {
        let outcome = calls.run_as_the_agent(Call::Examine(kind, name.clone())).await;
        if kind == Authored::Definition {
            examined.definitions.push((name.clone(), outcome.clone().err()));
        }
        let Ok(answer) = outcome else { continue };
        let Doubts { doubts } = read_reply(&answer.json)?;
        let places: Vec<String> =
            doubts.iter().map(|(check, place)| format!("{check} at {place}")).collect();
        examined.findings.extend((!places.is_empty()).then(|| Finding {
            id: FindingId::DoubtfulQuery,
            table: name.clone(),
            column: None,
            risk: format!("may give a wrong result: {}", places.join("; ")),
            cure: "Run its SQL with `query` to see the evidence and the cure.".into(),
            key: vec![section.into(), name.clone(), "sql".into()],
        }));
    }
    Ok(examined)
}
