//! `summarize`: what `summarize_database` tells the agent.

use serde_json::json;
use shop_sql_config::Tool;
use shop_sql_messages::replies::Summary;

use super::asking::{Warned, pages, remarks};
use crate::{
    calls::Calls,
    output::{Printed, SUCCESS, inert::inert},
};

pub async fn run(calls: &Calls) -> Result<Printed, String> {
    let pages: Vec<Warned<Summary>> =
        pages(calls, Tool::SummarizeDatabase, json!({}), |page: &Warned<Summary>| page.reply.more)
            .await?;
    let mut lines = Vec::new();
    for Summary { database, definitions, tables, .. } in pages.iter().map(|page| &page.reply) {
        for about in database.iter() {
            lines.push(
                about.file.clone()
                    + &about
                        .description
                        .as_ref()
                        .map(|text| format!(" -- {text}"))
                        .unwrap_or_default(),
            );
        }
        for definition in definitions.iter() {
            lines.push(format!("\"{}\" means: {}", definition.name, definition.description));
            lines.extend(
                definition.sql.iter().flat_map(|sql| sql.lines()).map(|line| format!("  {line}")),
            );
        }
        lines.extend(tables.iter().cloned());
    }
    let text = lines.iter().map(|line| inert(line) + "\n").collect();
    Ok(Printed {
        text,
        remarks: remarks(pages.iter().flat_map(|page| &page.warnings)),
        status: SUCCESS,
    })
}
