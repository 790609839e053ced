//! Decides each verdict: what the policy says, and what must go because it derives from that.

use std::collections::HashSet;

use shop_sql_lexer::token::{Token, tokens};
use shop_sql_wire::{
    policy::{Policy, TableAccess, TableRules, lookup},
    review::Verdict,
};

use super::Exposure;
use crate::{
    error::Result,
    sql::{
        Session,
        catalog::{Kind, Object, shadow_suffixes, text},
        structure::Column,
    },
};

/// Why the policy itself hides a table, if it does.
pub fn stated_reason(table: &Object, policy: &Policy) -> Option<&'static str> {
    match policy.rules_for(&table.name) {
        Some(rules) if rules.hidden => Some("hidden by the policy"),
        _ if table.is_internal() => Some("internal to SQLite, and may hold any table's data"),
        None if policy.access.tables == TableAccess::Listed => Some("not listed in the policy"),
        _ => None,
    }
}

pub fn column_verdicts(table: &Object, columns: &[Column], rules: &TableRules) -> Vec<(String, Verdict)> {
    let stated = |name: &str| match lookup(&rules.mask, name) {
        _ if rules.hides(name) && rules.columns.is_some() => Verdict::hidden("not listed in the policy"),
        _ if rules.hides(name) => Verdict::hidden("hidden by the policy"),
        Some(mask) => Verdict::Masked { mask: mask.clone() },
        None => Verdict::Visible,
    };
    let mut verdicts: Vec<_> =
        columns.iter().map(|column| (column.name.clone(), stated(&column.name))).collect();
    let definitions = arguments(tokens(&table.sql));
    // One generated column can be computed from another, declared before or after it.
    while let Some((at, source)) = (0..columns.len()).find_map(|at| {
        if !columns[at].generated || verdicts[at].1 != Verdict::Visible {
            return None;
        }
        let expression = definitions.get(at)?.iter().skip_while(|token| !token.is("AS"));
        let mut withheld = verdicts.iter().filter(|(_, verdict)| *verdict != Verdict::Visible);
        withheld
            .find(|(name, _)| expression.clone().any(|token| token.names(name)))
            .map(|(name, _)| (at, name.clone()))
    }) {
        verdicts[at].1 = Verdict::hidden(format!("generated from {source}, which is withheld"));
    }
    verdicts
}

/// Hides the virtual tables that read a restricted table directly, or copy it, past its view.
pub fn hide_dependent_virtual_tables(
    session: &Session,
    policy: &Policy,
    exposure: &mut Exposure,
) -> Result<()> {
    let catalog = session.catalog()?;
    let sql = format!("SELECT sql FROM {}.sqlite_schema WHERE type = 'trigger'", session.schema);
    let triggers = session.own_rows(&sql, |row| Ok(text(row, 0)))?;
    let mut pending: Vec<(&Object, HashSet<String>)> = Vec::new();
    for table in catalog.objects() {
        let Kind::Virtual(module) = &table.kind else { continue };
        let mut sources = sources_in_arguments(table, module);
        if module.starts_with("fts") {
            let feeding =
                triggers.iter().flatten().filter(|sql| tokens(sql).any(|token| token.names(&table.name)));
            let named = feeding.flat_map(|sql| tokens(sql)).filter(|token| !token.names(&table.name));
            sources.extend(named.filter_map(|token| Some(catalog.find(&token.name()?)?.name.clone())));
        }
        pending.push((table, sources));
    }
    // A view counts as restricted here: through a virtual table it would read the real tables.
    let is_restricted = |exposure: &Exposure, name: &str| {
        exposure.restricts(name) || catalog.find(name).is_some_and(|source| source.kind == Kind::View)
    };
    while let Some((table, source)) =
        pending.iter().filter(|(table, _)| !exposure.hides_table(&table.name)).find_map(|(table, sources)| {
            Some((table, sources.iter().filter(|source| is_restricted(exposure, source)).min()?))
        })
    {
        exposure.hide(&table.name, format!("derives from {source}, and the policy cannot restrict it"));
    }
    for (owner, _) in &pending {
        // An unknown module's own tables look like any other, except for their prefix.
        let keeps_unknown_tables =
            matches!(&owner.kind, Kind::Virtual(module) if shadow_suffixes(module).is_empty());
        if keeps_unknown_tables && exposure.restricts(&owner.name) {
            let prefix = format!("{}_", owner.name.to_ascii_lowercase());
            let owned =
                catalog.objects().iter().filter(|table| table.name.to_ascii_lowercase().starts_with(&prefix));
            for table in owned.filter(|table| policy.rules_for(&table.name).is_none()) {
                exposure.hide(&table.name, format!("may hold the data of {}", owner.name));
            }
        }
    }
    Ok(())
}

/// The names in a virtual table's arguments that could be tables which it reads.
fn sources_in_arguments(table: &Object, module: &str) -> HashSet<String> {
    // The arguments of a module that stores data are its columns, apart from `content = table`.
    let stores_data = !shadow_suffixes(module).is_empty();
    let mut sources = HashSet::new();
    for argument in arguments(table.module_call()) {
        let candidates = match argument.iter().position(|token| token.is("=")) {
            // FTS5 accepts any prefix of an option's name.
            Some(1) if "content".starts_with(&argument[0].text.to_ascii_lowercase()) => &argument[2..],
            _ if stores_data => &[],
            _ => &argument[..],
        };
        sources.extend(candidates.iter().filter_map(|token| Some(token.name()?.into_owned())));
    }
    sources
}

/// The comma-separated parts of the first pair of parentheses.
fn arguments<'a>(tokens: impl Iterator<Item = Token<'a>>) -> Vec<Vec<Token<'a>>> {
    let (mut parts, mut part, mut depth) = (Vec::new(), Vec::new(), 0);
    for token in tokens.skip_while(|token| !token.is("(")).skip(1) {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        match depth {
            ..0 => break,
            0 if token.is(",") => parts.push(std::mem::take(&mut part)),
            _ => part.push(token),
        }
    }
    parts.push(part);
    parts
}
