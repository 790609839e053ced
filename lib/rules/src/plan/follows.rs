//! Writes each `follows` into its table's row filter, after which it is a rule like any other.
//!
//! `tables.orders.follows = "customers"` shows an order, the **child**, only if its **parent** customer passes the
//! parent's row filter. That condition is written in two forms, which mean the same:
//!
//! | Form | Example | Used for |
//! |---|---|---|
//! | Spelt out | `EXISTS (SELECT 1 FROM unrestricted.customers WHERE customers.id = +orders.customer_id AND (region = :region))` | Passing the filter on to grandchildren, and wherever the quick form could differ |
//! | Quick | `orders.customer_id IN (SELECT customers.id FROM customers)` | The child's own filter. The visible parents are filtered already, and an index can lead from them to their children |

use std::{collections::BTreeMap, rc::Rc};

use shop_sql_config::{FollowedParent, Policy, ResolvedRowFilter, TableRules, get_ignoring_case};
use shop_sql_ipc::problem::PolicyProblem;
use shop_sql_sqlite::{
    catalog::{Affinity, Catalog, ObjectKind, TableColumn},
    connection::GuardedConnection,
    error::{Error, Result},
};
use shop_sql_syntax::names::{did_you_mean, quote_if_needed};

use super::{
    follows_key::{FollowedKeyColumn, find_followed_key},
    rule_sql::{UNRESTRICTED_SCHEMA, plain_names_in_rule},
};

/// The longest row filter that `follows` may produce. A list of parents can double a filter's length at every step.
const MAX_FILTER_BYTES: usize = 200_000;
/// The most tables in a chain in which each table follows the next.
const MAX_FOLLOWS_CHAIN: usize = 30;

/// Returns a copy of `policy` in which each table's `follows` has been written into that table's row filter.
pub fn with_follows_resolved(
    policy: &Rc<Policy>,
    connection: &GuardedConnection,
    catalog: &Catalog,
) -> Result<Rc<Policy>> {
    let mut resolver = FollowsResolver {
        policy,
        stated_rules: policy.rules_by_table(),
        connection,
        catalog,
        resolved_rules: BTreeMap::new(),
        chain_in_progress: Vec::new(),
    };
    let mut resolved = Rc::clone(policy);
    for (name, rules) in &policy.tables {
        // The fit check reports a table that the database lacks, with the policy's other problems.
        if rules.follows.0.is_empty() || catalog.find(name).is_none() {
            continue;
        }
        let rules = resolver.resolve_table(name)?;
        Rc::make_mut(&mut resolved).tables.insert(name.clone(), rules);
    }
    Ok(resolved)
}

/// Turns each table's `follows` setting into a row filter, resolving a parent's before its child's.
struct FollowsResolver<'a> {
    policy: &'a Policy,
    /// Each table's rules as the policy states them, by the table's name in lower case.
    stated_rules: BTreeMap<String, &'a TableRules>,
    connection: &'a GuardedConnection,
    catalog: &'a Catalog,
    /// The rules of each table whose `follows` is already in its row filter, by the table's name in lower case.
    resolved_rules: BTreeMap<String, TableRules>,
    /// The tables that are being resolved. Each is the parent of the table before it.
    chain_in_progress: Vec<String>,
}

/// The SQL condition that a child table's row has a visible parent row, in two forms that mean the same.
struct ParentIsVisibleSql {
    /// The form that runs fastest. It may read the parent table as the agent sees it.
    faster_equivalent_sql: String,
    /// The form that reads the real parent table and repeats the parent's row filter.
    spelt_out: String,
}

impl FollowsResolver<'_> {
    /// The error that reports `message` against the `follows` of the table that is being resolved.
    fn follows_error(&self, message: String) -> Error {
        let child = self.chain_in_progress.last().expect("a table is being resolved");
        let section = self.policy.tables.keys().find(|key| key.eq_ignore_ascii_case(child));
        let key = vec!["tables".into(), section.unwrap_or(child).clone(), "follows".into()];
        Error::PolicyMismatch(vec![PolicyProblem { key: self.policy.key_in_file(key), message }])
    }

    /// Returns the rules of `table`, with its `follows`, if it has one, written into its row filter.
    fn resolve_table(&mut self, table: &str) -> Result<TableRules> {
        let key = table.to_ascii_lowercase();
        let known = self.resolved_rules.get(&key).or(self.stated_rules.get(&key).copied());
        let mut rules = known.cloned().unwrap_or_default();
        if rules.follows.0.is_empty() || rules.resolved_follows.is_some() {
            return Ok(rules);
        }
        let is_circular =
            self.chain_in_progress.iter().any(|name| name.eq_ignore_ascii_case(table));
        if is_circular || self.chain_in_progress.len() == MAX_FOLLOWS_CHAIN {
            let chain = self.chain_in_progress.join(", ");
            return Err(self.follows_error(format!(
                "it is part of a circle, or of a chain of over {MAX_FOLLOWS_CHAIN} tables: {chain}, {table}."
            )));
        }
        self.chain_in_progress.push(table.into());

        let stated_rows = rules.rows.take();
        let mut quick = Vec::new();
        let mut spelt_out = Vec::new();
        if let Some(own_filter) = &stated_rows {
            quick.push(format!("({own_filter}\n)"));
            spelt_out.push(format!("({own_filter}\n)"));
        }
        for parent in &mut rules.follows.0 {
            let condition = self.resolve_parent(table, parent)?;
            quick.push(condition.faster_equivalent_sql);
            spelt_out.push(condition.spelt_out);
        }
        let spelt_out = spelt_out.join(" AND ");
        if spelt_out.len() > MAX_FILTER_BYTES {
            return Err(self.follows_error(
                "the filters that it passes on are too long together. Follow fewer tables.".into(),
            ));
        }
        rules.rows = Some(quick.join(" AND "));
        rules.resolved_follows =
            Some(ResolvedRowFilter { stated_filter: stated_rows, expanded_filter: spelt_out });

        self.chain_in_progress.pop();
        self.resolved_rules.insert(key, rules.clone());
        Ok(rules)
    }

    /// Writes the condition that a row of `child` has a visible row in `parent`. Also completes `parent` with the
    /// stored spelling of its table's name and with the child's key columns.
    fn resolve_parent(
        &mut self,
        child: &str,
        parent: &mut FollowedParent,
    ) -> Result<ParentIsVisibleSql> {
        let stored = self.catalog.find(&parent.table);
        let Some(stored) = stored.filter(|stored| stored.kind == ObjectKind::Table) else {
            let names = self.catalog.objects().iter().map(|object| object.name.as_str());
            let nearest = did_you_mean(&parent.table, names);
            let message = format!("the database has no table {}.{nearest}", parent.table);
            return Err(self.follows_error(message));
        };
        parent.table.clone_from(&stored.name);
        let key = find_followed_key(self.connection, self.catalog, child, parent)?
            .map_err(|mistake| self.follows_error(mistake))?;
        parent.columns = key.iter().map(|column| column.child.name.clone()).collect();

        let parent_rules = self.resolve_table(&stored.name)?;
        let Some(parent_filter) = parent_rules.expanded_row_filter() else {
            return Err(self.follows_error(format!(
                "{} has neither `rows` nor `follows`, so there is no filter to pass on.",
                stored.name
            )));
        };
        let spelt_out = self.spelt_out_condition(child, &stored.name, &key, parent_filter);
        let quick = match &key[..] {
            [column] if self.can_read_visible_parents(child, column, &parent_rules) => {
                quick_condition(child, &stored.name, column)
            }
            _ => spelt_out.clone(),
        };
        Ok(ParentIsVisibleSql { faster_equivalent_sql: quick, spelt_out })
    }

    /// Writes the condition that the real table `parent` has a row that matches the `child` row's key and passes `parent_filter`.
    fn spelt_out_condition(
        &self,
        child: &str,
        parent: &str,
        key: &[FollowedKeyColumn],
        parent_filter: &str,
    ) -> String {
        let mut conditions = Vec::new();
        for column in key {
            let mut parent_value =
                format!("{}.{}", quote_if_needed(parent), quote_if_needed(&column.parent.name));
            if !self.has_collation(parent, &column.parent, &column.collation) {
                parent_value += &format!(" COLLATE {}", quote_if_needed(&column.collation));
            }
            // The `+` takes the child's affinity away, so that the parent's alone counts.
            let child_value =
                format!("+{}.{}", quote_if_needed(child), quote_if_needed(&column.child.name));
            conditions.push(format!("{parent_value} = {child_value}"));
        }
        conditions.push(format!("({parent_filter}\n)"));
        format!(
            "EXISTS (SELECT 1 FROM {UNRESTRICTED_SCHEMA}.{} WHERE {})",
            quote_if_needed(parent),
            conditions.join(" AND ")
        )
    }

    /// Whether looking for the `child`'s one-column `key` among the visible parents gives the same rows as looking in
    /// the real parent table with its filter. The agent must see the parent's key, and both columns must compare alike.
    fn can_read_visible_parents(
        &self,
        child: &str,
        key: &FollowedKeyColumn,
        parent_rules: &TableRules,
    ) -> bool {
        let compares_unusually = |column: &TableColumn| {
            column.declared_type.eq_ignore_ascii_case("ANY") || column.foreign_collation.is_some()
        };
        // A parent's mask that reads other tables could lead back to the child.
        let masks_read_other_tables =
            parent_rules.mask.values().any(|mask| !plain_names_in_rule(mask).is_empty());
        is_certainly_unmasked(parent_rules, &key.parent)
            && !masks_read_other_tables
            && Affinity::from_declared_type(&key.child.declared_type)
                == Affinity::from_declared_type(&key.parent.declared_type)
            && !compares_unusually(&key.child)
            && !compares_unusually(&key.parent)
            && self.catalog.find(child).is_some_and(|child| child.kind == ObjectKind::Table)
            && self.has_collation(child, &key.child, &key.collation)
    }

    /// Whether `table` declares its `column` with this collation.
    fn has_collation(&self, table: &str, column: &TableColumn, collation: &str) -> bool {
        let declared = self.connection.declared_collation(table, &column.name);
        declared.is_some_and(|declared| declared.eq_ignore_ascii_case(collation))
    }
}

/// Writes the condition that the `child` row's one-column `key` is among the keys of the visible rows of `parent`.
fn quick_condition(child: &str, parent: &str, key: &FollowedKeyColumn) -> String {
    let child_value = format!("{}.{}", quote_if_needed(child), quote_if_needed(&key.child.name));
    let parent_value = format!("{}.{}", quote_if_needed(parent), quote_if_needed(&key.parent.name));
    format!("{child_value} IN (SELECT {parent_value} FROM {})", quote_if_needed(parent))
}

/// Whether a table's `rules` certainly let the agent see the real values of `column`. A generated column is never
/// certain, since the plan hides it if it is computed from a withheld one.
fn is_certainly_unmasked(rules: &TableRules, column: &TableColumn) -> bool {
    let is_masked = get_ignoring_case(&rules.mask, &column.name).is_some();
    !(rules.hidden || rules.hides_column(&column.name) || column.generated || is_masked)
}
