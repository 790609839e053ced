//! `explain_query`.

use shop_sql_messages::{call::Answer, failure::CUT_MARK, json::to_json, replies::Plan};
use shop_sql_sqlite::error::Result;
use shop_sql_syntax::admission::OneQuery;

use crate::{
    advice::prepare,
    job::Job,
    reply::fitting::{largest_fit, nothing_fits},
};

pub fn plan(job: &Job, query: &OneQuery) -> Result<Answer> {
    prepare(job.agent, query)?;
    let lines = job.agent.steps(query)?;
    job.report_reads_of(query)?;
    let render = |count: usize| {
        let mark = (count < lines.len()).then(|| CUT_MARK.to_owned());
        to_json(&Plan { plan: lines[..count].iter().cloned().chain(mark).collect() })
    };
    largest_fit(0..=lines.len(), job.budget(), render)
        .ok_or_else(|| nothing_fits("step", job.budget()))
}
