//! Writes each `follows` into its table's row filter, after which it is a rule like any other.

use std::{collections::BTreeMap, rc::Rc};

use shop_sql_config::{Parent, Policy, Resolved, TableRules, lookup};
use shop_sql_ipc::problem::Problem;
use shop_sql_sqlite::{
    catalog::{Affinity, Catalog, Column, Kind, primary_key},
    connection::Connection,
    error::{Error, Result},
};
use shop_sql_syntax::names::{suggestion, typed};

use super::rule_sql::{UNRESTRICTED, names_in_rule};

/// Lists of parents can double a filter's length at every step.
const MAX_FILTER_BYTES: usize = 200_000;
const MAX_CHAIN: usize = 30;

pub fn with_follows_resolved(
    policy: &Rc<Policy>,
    connection: &Connection,
    catalog: &Catalog,
) -> Result<Rc<Policy>> {
    let mut resolver = Resolver {
        policy,
        stated: policy.rules_by_table(),
        connection,
        catalog,
        done: BTreeMap::new(),
        open: Vec::new(),
    };
    let mut resolved = Rc::clone(policy);
    // A table that the database lacks is reported with the policy's other misfits.
    for (name, _) in policy
        .tables
        .iter()
        .filter(|(name, rules)| !rules.follows.0.is_empty() && catalog.find(name).is_some())
    {
        let rules = resolver.rules(name)?;
        Rc::make_mut(&mut resolved).tables.insert(name.clone(), rules);
    }
    Ok(resolved)
}

struct Resolver<'a> {
    policy: &'a Policy,
    stated: BTreeMap<String, &'a TableRules>,
    connection: &'a Connection,
    catalog: &'a Catalog,
    /// By name in lower case.
    done: BTreeMap<String, TableRules>,
    /// The tables that are being resolved, from the first child on.
    open: Vec<String>,
}

/// One column of a key.
struct Part {
    child: Column,
    parent: Column,
    /// That under which the parent's values are unique.
    collation: String,
}

impl Resolver<'_> {
    fn refusal(&self, message: String) -> Error {
        let child = self.open.last().expect("a table is being resolved");
        let key =
            self.policy.tables.keys().find(|key| key.eq_ignore_ascii_case(child)).unwrap_or(child);
        Error::Misfit(vec![Problem {
            key: self.policy.key_in_file(vec!["tables".into(), key.clone(), "follows".into()]),
            message,
        }])
    }

    fn rules(&mut self, table: &str) -> Result<TableRules> {
        let key = table.to_ascii_lowercase();
        let mut rules =
            self.done.get(&key).or(self.stated.get(&key).copied()).cloned().unwrap_or_default();
        if rules.follows.0.is_empty() || rules.resolved.is_some() {
            return Ok(rules);
        }
        if self.open.iter().any(|open| open.eq_ignore_ascii_case(table))
            || self.open.len() == MAX_CHAIN
        {
            let chain = self.open.join(", ");
            return Err(self.refusal(format!(
                "it is part of a circle, or of a chain of over {MAX_CHAIN} tables: {chain}, {table}."
            )));
        }
        self.open.push(table.into());
        let own = Vec::from_iter(rules.rows.iter().map(|rows| format!("({rows}\n)")));
        let (mut quick, mut spelt_out) = (own.clone(), own);
        for parent in &mut rules.follows.0 {
            let [one, other] = self.conditions(table, parent)?;
            quick.push(one);
            spelt_out.push(other);
        }
        let spelt_out = spelt_out.join(" AND ");
        if spelt_out.len() > MAX_FILTER_BYTES {
            return Err(self.refusal(
                "the filters that it passes on are too long together. Follow fewer tables.".into(),
            ));
        }
        rules.resolved =
            Some(Resolved { stated_rows: rules.rows.replace(quick.join(" AND ")), spelt_out });
        self.open.pop();
        self.done.insert(key, rules.clone());
        Ok(rules)
    }

    /// The quickest condition that the child's row has a visible parent, and the same on the real tables. Fills in `parent`.
    fn conditions(&mut self, child: &str, parent: &mut Parent) -> Result<[String; 2]> {
        let Some(stored) =
            self.catalog.find(&parent.table).filter(|stored| stored.kind == Kind::Table)
        else {
            let near = suggestion(
                &parent.table,
                self.catalog.objects().iter().map(|object| object.name.as_str()),
            );
            return Err(self.refusal(format!("the database has no table {}.{near}", parent.table)));
        };
        parent.table.clone_from(&stored.name);
        let (key, rules) = (self.key(child, parent)?, self.rules(&stored.name)?);
        parent.columns = key.iter().map(|part| part.child.name.clone()).collect();
        let Some(filter) = rules.spelt_out_rows() else {
            return Err(self.refusal(format!(
                "{} has neither `rows` nor `follows`, so there is no filter to pass on.",
                stored.name
            )));
        };
        let (own, other) = (typed(child), typed(&stored.name));
        let has_collation = |table: &str, column: &Column, wanted: &str| {
            self.connection
                .declared_collation(table, &column.name)
                .is_some_and(|own| own.eq_ignore_ascii_case(wanted))
        };
        // The `+` takes the child's affinity away, so that the parent's alone counts.
        let equal = |Part { child, parent, collation }: &Part| {
            let collate = if has_collation(&stored.name, parent, collation) {
                String::new()
            } else {
                format!(" COLLATE {}", typed(collation))
            };
            format!("{other}.{}{collate} = +{own}.{} AND ", typed(&parent.name), typed(&child.name))
        };
        let equalities: String = key.iter().map(equal).collect();
        let spelt_out =
            format!("EXISTS (SELECT 1 FROM {UNRESTRICTED}.{other} WHERE {equalities}({filter}\n))");
        // Where it means the same, the visible parents are read, which are filtered already and can lead to their children.
        let quick = match &key[..] {
            [Part { child: column, parent, collation }]
                if shows_as_is(&rules, parent)
                    && Affinity::of(&column.declared_type)
                        == Affinity::of(&parent.declared_type)
                    && ![column, parent].iter().any(|one| {
                        one.declared_type.eq_ignore_ascii_case("ANY")
                            || one.foreign_collation.is_some()
                    })
                    && self.catalog.find(child).is_some_and(|child| child.kind == Kind::Table)
                    && has_collation(child, column, collation) =>
            {
                format!(
                    "{own}.{} IN (SELECT {other}.{} FROM {other})",
                    typed(&column.name),
                    typed(&parent.name)
                )
            }
            _ => spelt_out.clone(),
        };
        Ok([quick, spelt_out])
    }

    fn key(&self, child: &str, Parent { table, columns }: &Parent) -> Result<Vec<Part>> {
        let (own, other) =
            (self.connection.stored_columns(child)?, self.connection.stored_columns(table)?);
        let stored = self.catalog.find(child).filter(|child| child.kind == Kind::Table);
        let mut declared = stored
            .map(|child| self.connection.stored_foreign_keys(child, self.catalog))
            .transpose()?
            .unwrap_or_default();
        declared.retain(|key| {
            let is_named = key.len() == columns.len()
                && key
                    .iter()
                    .all(|part| columns.iter().any(|name| name.eq_ignore_ascii_case(&part.column)));
            key[0].references_table == *table && (columns.is_empty() || is_named)
        });
        let names: Vec<(String, String)> = match (&declared[..], primary_key(&other)) {
            ([key], _) => key
                .iter()
                .map(|part| {
                    (part.column.clone(), part.references_column.clone().unwrap_or_default())
                })
                .collect(),
            (_, primary) if !primary.is_empty() && primary.len() == columns.len() => {
                columns.iter().cloned().zip(primary).collect()
            }
            (_, primary) if !columns.is_empty() => {
                return Err(self.refusal(format!(
                    "`columns` must match the primary key of {table}, which is ({}).",
                    primary.join(", ")
                )));
            }
            (keys, _) => {
                let count = if keys.is_empty() { "no foreign key" } else { "several foreign keys" };
                let cure = format!("follows = {{ table = {table:?}, columns = [\"…\"] }}");
                return Err(self.refusal(format!(
                    "{child} declares {count} to {table}. Name its columns: {cure}."
                )));
            }
        };
        let find = |all: &[Column], table: &str, name: &str| {
            let near = || suggestion(name, all.iter().map(|column| column.name.as_str()));
            let found = all.iter().find(|column| column.name.eq_ignore_ascii_case(name)).cloned();
            found.ok_or_else(|| self.refusal(format!("{table} has no column {name}.{}", near())))
        };
        let mut indexes = self.connection.stored_indexes(table)?;
        let is_referenced = |column: &Option<String>| {
            names
                .iter()
                .any(|(_, name)| column.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name)))
        };
        indexes.retain(|index| {
            index.unique
                && !index.partial
                && index.columns.len() == names.len()
                && index.columns.iter().all(|column| is_referenced(&column.name))
        });
        let part = |(own_name, other_name): &(String, String)| {
            let (child, parent) = (find(&own, child, own_name)?, find(&other, table, other_name)?);
            let indexed = indexes.first().and_then(|index| {
                index.columns.iter().find(|column| column.name.as_ref() == Some(&parent.name))
            });
            let collation = indexed
                .map(|column| column.collation.clone())
                .or((parent.is_rowid).then(|| "BINARY".into()));
            let not_unique = || {
                self.refusal(format!("the key refers to {table}.{other_name}, which is not unique, so a row could have two parents."))
            };
            Ok(Part { collation: collation.ok_or_else(not_unique)?, child, parent })
        };
        names.iter().map(part).collect()
    }
}

/// A mask that reads other tables could lead back to the child.
fn shows_as_is(rules: &TableRules, column: &Column) -> bool {
    !(rules.hidden
        || rules.hides(&column.name)
        || column.generated
        || lookup(&rules.mask, &column.name).is_some())
        && rules.mask.values().all(|mask| names_in_rule(mask).is_empty())
}
