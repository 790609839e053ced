//! Runs the checks on SQL that the policy's author wrote. The outcome may end up in a CI log, so it quotes no value.

use shop_sql_config::{MAIN, NamedQuery, variables::default_of};
use shop_sql_ipc::argument::Argument;
use shop_sql_messages::{call::Answer, findings::Doubts, json::to_json};
use shop_sql_session::AgentView;
use shop_sql_sqlite::{connection::bind, error::Result};
use shop_sql_syntax::{admission, places_of_database, tables_in, token::rewrite};

use crate::{
    advice::{
        checks::{Doubt, Ran, doubts},
        diagnose, prepare,
    },
    job::Job,
};

/// A condition on a parameter without a default is taken to hold.
pub fn named_query(job: &Job, query: &NamedQuery) -> Answer {
    let defaults =
        query.params.iter().filter_map(|(name, own)| Some((name.clone(), default_of(own)?)));
    answer(job.doubts(&query.sql, &Vec::from_iter(defaults), Ran::NOT))
}

/// It must also run to its end.
pub fn definition(job: &Job, sql: &str) -> Result<Answer> {
    let query = admission::admit_with_placeholders(sql)?;
    let mut statement = prepare(job.agent, &query)?;
    bind(&mut statement, &[])?;
    let mut rows = statement.raw_query();
    while rows.next().map_err(|error| diagnose(job.agent, error, &query))?.is_some() {}
    Ok(answer(job.doubts(sql, &[], Ran::NOT)))
}

/// `everything` is a view of the database under no rule, since one of `[views]` can read what is withheld.
pub fn view(everything: &AgentView, sql: &str, variables: &[(String, Argument)]) -> Answer {
    answer(doubts(everything, &[], &without_unrestricted(sql), variables, Ran::NOT))
}

pub fn without_unrestricted(sql: &str) -> String {
    let places = places_of_database(sql, &tables_in(sql), "unrestricted");
    rewrite(sql, |token| places.contains_key(&token.start).then(|| format!(" {MAIN}")))
}

fn answer(all: Vec<Doubt>) -> Answer {
    Answer::new(
        to_json(&Doubts {
            doubts: all.into_iter().map(|doubt| (doubt.check.into(), doubt.place)).collect(),
        }),
        0,
    )
}
