//! `policy init`: starts from every table and column, and leaves out whatever has a finding until none is left.

use std::collections::BTreeMap;

use shop_sql_engine::{
    allowance::Deadline,
    catalog::Kind,
    error::{Result, or_sql_error},
};
use shop_sql_hiding::{Reader, RealData};
use shop_sql_policy::{Hiding, Policy, TableAccess, TableRules};
use shop_sql_wire::findings::{Draft, DraftColumn, DraftTable, FindingId, Findings};

use crate::findings::findings;

/// A table's and a column's name, in lower case.
type ColumnName = (String, String);

pub fn draft(reader: &mut Reader, own: &Policy, deadline: Deadline) -> Result<Draft> {
    let mut policy = own.clone();
    (policy.tables, policy.views, policy.queries) = Default::default();
    (policy.access.tables, policy.access.hiding) = (Some(TableAccess::All), Hiding::Sealed);
    policy.access.deny_functions.clear();
    let (mut draft, joins) =
        reader.read_under(reader.rules().with_policy(policy.clone()), deadline, everything)?;
    policy.access.tables = Some(TableAccess::Listed);
    loop {
        policy.tables = rules_of(&draft);
        let findings = reader.read_under(reader.rules().with_policy(policy.clone()), deadline, findings)?;
        if !leave_out(&mut draft, &findings) {
            draft.sampled = findings.sampled;
            return Ok(draft);
        }
        while leave_out_the_other_sides(&mut draft, &joins) {}
        for table in draft.tables.iter_mut().filter(|table| !table.columns.is_empty()) {
            if table.columns.iter().all(|column| column.left_out.is_some()) {
                table.left_out.get_or_insert("has no other column".into());
            }
        }
    }
}

/// Returns a draft that shows everything, and the pairs of columns that a foreign key joins.
fn everything(RealData { agent, connection, .. }: RealData) -> Result<(Draft, Vec<[ColumnName; 2]>)> {
    let pragma = |name: &str| connection.own_number(&format!("PRAGMA {}.{name}", connection.schema));
    let database_bytes = (pragma("page_count")? * pragma("page_size")?) as u64;
    let mut draft = Draft { database_bytes, ..Draft::default() };
    let mut joins = Vec::new();
    for table in agent.tables() {
        let (columns, left_out) = match or_sql_error(agent.columns(table))? {
            Ok(columns) if table.kind == Kind::Table => (columns, None),
            Ok(_) => (Vec::new(), None),
            Err(cause) => (Vec::new(), Some(format!("cannot be read: {cause}"))),
        };
        let columns = columns.into_iter().map(|column| DraftColumn {
            left_out: column
                .name
                .contains(char::REPLACEMENT_CHARACTER)
                .then(|| "has a name that is not UTF-8".into()),
            name: column.name,
            is_join_key: false,
        });
        draft.tables.push(DraftTable { name: table.name.clone(), left_out, columns: columns.collect() });
        for part in agent.foreign_keys(table)?.concat() {
            let parent = part.references_column.map(|column| lower(&part.references_table, &column));
            joins.extend(parent.map(|parent| [lower(&table.name, &part.column), parent]));
        }
    }
    let mut columns = columns_by_name(&mut draft);
    for name in joins.iter().flatten() {
        columns.entry(name.clone()).and_modify(|column| column.is_join_key = true);
    }
    Ok((draft, joins))
}

fn lower(table: &str, column: &str) -> ColumnName {
    (table.to_ascii_lowercase(), column.to_ascii_lowercase())
}

fn columns_by_name(draft: &mut Draft) -> BTreeMap<ColumnName, &mut DraftColumn> {
    let mut columns = BTreeMap::new();
    for table in &mut draft.tables {
        columns.extend(table.columns.iter_mut().map(|column| (lower(&table.name, &column.name), column)));
    }
    columns
}

fn rules_of(draft: &Draft) -> BTreeMap<String, TableRules> {
    let rules = |table: &DraftTable| {
        let shown =
            table.columns.iter().filter(|column| column.left_out.is_none()).map(|column| column.name.clone());
        let columns = (!table.columns.is_empty()).then(|| shown.collect());
        (table.name.clone(), TableRules { columns, ..TableRules::default() })
    };
    draft.tables.iter().filter(|table| table.left_out.is_none()).map(rules).collect()
}

/// Returns whether anything more was left out.
fn leave_out(draft: &mut Draft, findings: &Findings) -> bool {
    let mut changed = false;
    for table in draft.tables.iter_mut().filter(|table| findings.failing.contains(&table.name)) {
        changed |= table.left_out.replace("could not be read to its end".into()).is_none();
    }
    for finding in &findings.found {
        let Some(table) = draft.tables.iter_mut().find(|table| table.name == finding.table) else { continue };
        let column = table.columns.iter_mut().find(|column| Some(&column.name) == finding.column.as_ref());
        let reason = finding.risk.trim_start_matches("is visible, and ");
        let (left_out, reason) = match (column, &finding.column) {
            (Some(column), _) => (&mut column.left_out, reason.to_owned()),
            (None, Some(name)) => (&mut table.left_out, format!("has the column {name}, and {reason}")),
            (None, None) if finding.id == FindingId::UnexpectedlyHidden => {
                (&mut table.left_out, reason.split_once(": ").map_or(reason, |(_, cause)| cause).to_owned())
            }
            (None, None) => (&mut table.left_out, reason.to_owned()),
        };
        changed |= left_out.is_none();
        left_out.get_or_insert(reason);
    }
    changed
}

/// Both sides of a join hold the same values. Returns whether anything more was left out.
fn leave_out_the_other_sides(draft: &mut Draft, joins: &[[ColumnName; 2]]) -> bool {
    let mut columns = columns_by_name(draft);
    let mut changed = false;
    for (one, other) in joins.iter().flat_map(|[child, parent]| [(child, parent), (parent, child)]) {
        if columns.get(one).is_some_and(|column| column.left_out.is_some())
            && let Some(column) = columns.get_mut(other).filter(|column| column.left_out.is_none())
        {
            column.left_out = Some(format!("holds the values of {}.{}", one.0, one.1));
            changed = true;
        }
    }
    changed
}
