//! `policy init`: starts from every table and column, and leaves out whatever has a finding until none is left.

use std::collections::{BTreeMap, HashMap};

use shop_sql_config::{
    Follows, Hiding, Parameter, ParameterKind, Parent, Policy, TableAccess, TableRules,
};
use shop_sql_messages::findings::{Draft, DraftColumn, DraftTable, Findings};
use shop_sql_session::{Reader, RealData};
use shop_sql_sqlite::{
    allowance::Deadline,
    catalog::Kind,
    error::{Result, or_sql_error},
};

use crate::{findings::findings, related::Related, tenants};

pub fn draft(
    reader: &mut Reader,
    own: &Policy,
    tenant: Option<&str>,
    deadline: Deadline,
) -> Result<Draft> {
    let mut open = own.without_rules();
    open.access.hiding = Hiding::Sealed;
    let rules = |reader: &Reader, policy: &Policy| reader.rules().with_policy(policy.clone());
    let (mut draft, related) = reader.read_under(rules(reader, &open), deadline, everything)?;
    let mut policy = open.clone();
    policy.access.tables = Some(TableAccess::Listed);
    let unset = Parameter { kind: ParameterKind::String, description: None, default: None };
    policy.variables.insert(tenants::VARIABLE.into(), unset);
    // The filters come last, so that the values of every tenant are looked at.
    let mut to_tie = tenant;
    loop {
        policy.tables = rules_of(&draft);
        let findings = reader.read_under(rules(reader, &policy), deadline, findings)?;
        if draft.tenant_type.is_none() {
            draft.sampled.clone_from(&findings.sampled);
        }
        if leave_out(&mut draft, &findings) {
            leave_out_what_holds_the_same(&mut draft);
        } else if let Some(column) = to_tie.take() {
            reader.read_under(rules(reader, &open), deadline, |real| {
                tenants::tie(&mut draft, real, &related, column)
            })?;
        } else {
            return Ok(draft);
        }
    }
}

/// A draft that shows everything.
fn everything(real: RealData) -> Result<(Draft, Related)> {
    let (RealData { agent, connection, .. }, related) = (real, Related::in_database(real)?);
    let pragma =
        |name: &str| connection.own_number(&format!("PRAGMA {}.{name}", connection.schema));
    let database_bytes = (pragma("page_count")? * pragma("page_size")?) as u64;
    let mut draft = Draft { database_bytes, ..Draft::default() };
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
            kind: related.source_of(&table.name, &column.name),
            name: column.name,
        });
        draft.tables.push(DraftTable {
            name: table.name.clone(),
            left_out,
            columns: columns.collect(),
            ..DraftTable::default()
        });
    }
    Ok((draft, related))
}

fn rules_of(draft: &Draft) -> BTreeMap<String, TableRules> {
    let rules = |table: &DraftTable| {
        let shown = table
            .columns
            .iter()
            .filter(|column| column.left_out.is_none())
            .map(|column| column.name.clone());
        let parents = table
            .follows
            .iter()
            .map(|(table, columns)| Parent { table: table.clone(), columns: columns.clone() });
        let rules = TableRules {
            hidden: table.left_out.is_some(),
            columns: (!table.columns.is_empty() && table.left_out.is_none())
                .then(|| shown.collect()),
            rows: table.rows.clone(),
            follows: Follows(parents.collect()),
            ..TableRules::default()
        };
        (table.name.clone(), rules)
    };
    draft
        .tables
        .iter()
        .filter(|table| table.left_out.is_none() || table.is_followed)
        .map(rules)
        .collect()
}

/// Returns whether anything more was left out.
fn leave_out(draft: &mut Draft, findings: &Findings) -> bool {
    let mut changed = false;
    for table in draft.tables.iter_mut().filter(|table| findings.failing.contains(&table.name)) {
        changed |= table.left_out.replace("could not be read to its end".into()).is_none();
    }
    for finding in &findings.found {
        let Some(table) = draft.tables.iter_mut().find(|table| table.name == finding.table) else {
            continue;
        };
        let column =
            table.columns.iter_mut().find(|column| Some(&column.name) == finding.column.as_ref());
        let (left_out, reason) = match (column, &finding.column) {
            (Some(column), _) => (&mut column.left_out, finding.risk.clone()),
            (None, Some(name)) => {
                (&mut table.left_out, format!("its column {name} {}", finding.risk))
            }
            (None, None) => (&mut table.left_out, finding.risk.clone()),
        };
        changed |= left_out.is_none();
        left_out.get_or_insert(reason);
    }
    changed
}

/// Both sides of a foreign key hold the same values.
fn leave_out_what_holds_the_same(draft: &mut Draft) {
    let mut first_of_kind = HashMap::new();
    for table in &draft.tables {
        for column in table.columns.iter().filter(|column| column.left_out.is_some()) {
            first_of_kind
                .entry(column.kind.clone())
                .or_insert(format!("{}.{}", table.name, column.name));
        }
    }
    for table in draft.tables.iter_mut().filter(|table| !table.columns.is_empty()) {
        for column in table.columns.iter_mut().filter(|column| column.left_out.is_none()) {
            column.left_out =
                first_of_kind.get(&column.kind).map(|other| format!("holds the values of {other}"));
        }
        if table.columns.iter().all(|column| column.left_out.is_some()) {
            table.left_out.get_or_insert("has no other column".into());
        }
    }
}
