//! Follows withheld data through the triggers that copy it.

use std::collections::BTreeMap;

use shop_sql_engine::catalog::Kind;
use shop_sql_hiding::plan::{Entry, Exposure};
use shop_sql_syntax::{
    sources::sources,
    token::{Kind as TokenKind, Token, tokens},
};
use shop_sql_wire::{findings::FindingId, review::Verdict};

use super::examiner::{Examiner, Place};

/// What one statement of a trigger does.
struct Flow<'a> {
    sql: &'a str,
    from: Vec<&'a Entry>,
    to: Vec<&'a Entry>,
}

impl<'a> Examiner<'a> {
    pub fn copies_by_triggers(&mut self) {
        let flows = self.flows();
        // For each table that is filled from withheld data, the table that this started in.
        let mut filled: BTreeMap<&str, &str> = BTreeMap::new();
        loop {
            let known = filled.len();
            for flow in &flows {
                for target in &flow.to {
                    let origin_of = |source: &&'a Entry| match filled.get(source.name.as_str()) {
                        Some(&origin) if source.name != target.name => Some(origin),
                        _ => gives_withheld_data(source, target, flow.sql).then_some(source.name.as_str()),
                    };
                    if let Some(origin) = flow.from.iter().find_map(origin_of) {
                        filled.entry(&target.name).or_insert(origin);
                    }
                }
            }
            if filled.len() == known {
                break;
            }
        }
        for (table, origin) in filled {
            if self
                .plan
                .entry(table)
                .is_some_and(|entry| !matches!(entry.exposure, Exposure::Hidden(_) | Exposure::Rebuilt))
            {
                let risk = format!("is visible, and triggers fill it from what is withheld of {origin}");
                self.report(
                    FindingId::CopiedByTrigger,
                    Place::table(table, &[]),
                    risk,
                    "Hide it, or give it the same rules.",
                );
            }
        }
    }

    fn flows(&self) -> Vec<Flow<'a>> {
        let mut flows = Vec::new();
        for trigger in &self.catalog.triggers {
            // What is written to a view comes from the application.
            let fired_by = self.plan.entry(&trigger.table).filter(|entry| entry.kind != Kind::View);
            let mut start =
                tokens(&trigger.sql).find(|token| token.is("BEGIN")).map_or(0, |begin| begin.end());
            for end in tokens(&trigger.sql).filter(|token| token.is(";")) {
                let Some(sql) = trigger.sql.get(start..end.start) else { continue };
                let mut flow = Flow { sql, from: Vec::from_iter(fired_by), to: Vec::new() };
                for source in sources(sql) {
                    let side = if source.is_written { &mut flow.to } else { &mut flow.from };
                    side.extend(self.plan.entry(&source.name));
                }
                flows.push(flow);
                start = end.end();
            }
        }
        flows
    }
}

fn gives_withheld_data(source: &Entry, target: &Entry, sql: &str) -> bool {
    let Some(restriction) = source.restriction() else { return !source.is_shown() };
    let all: Vec<Token> = tokens(sql).filter(|token| token.kind != TokenKind::String).collect();
    let selects_all = all
        .windows(2)
        .any(|pair| pair[1].is("*") && ["SELECT", "DISTINCT", ",", "."].iter().any(|word| pair[0].is(word)));
    let is_read = |column: &str| selects_all || all.iter().any(|token| token.names(column));
    // A column that the target withholds too, under the same name, has not got out.
    let stays_withheld = |column: &str| {
        target.restriction().and_then(|own| own.verdict(column)).is_some_and(|own| *own != Verdict::Visible)
    };
    let leaks_column = restriction
        .columns
        .iter()
        .any(|(name, verdict)| *verdict != Verdict::Visible && is_read(name) && !stays_withheld(name));
    let target_is_filtered = target.restriction().is_some_and(|own| own.rows.is_some());
    leaks_column || restriction.rows.is_some() && !target_is_filtered
}
