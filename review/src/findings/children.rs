//! The finding `unfiltered-child`: a table that shows rows which belong to another table's withheld
//! rows.
//!
//! A row belongs to another by a foreign key, as an order's items belong to the order. Or both tables
//! have the same *tenant column*: one that a row filter compares with a policy variable, as in
//! `customer_id = :customer`.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use shop_sql_config::TableRules;
use shop_sql_messages::findings::{PolicyFindingKind, related_tables_toml};
use shop_sql_rules::{
    plan::PlanEntry,
    tenants::{Tie, Ties, variable_name},
};
use shop_sql_sqlite::catalog::ObjectKind;
use shop_sql_syntax::{
    names::{quote_if_needed, words_of_name},
    tree::{Expr, ExprKind, QueryTree},
};

use super::finder::{FindingSubject, PolicyMistakeFinder, RULES_OWN_TABLE, rule_expression};
use crate::foreign_keys::{DeclaredForeignKey, ForeignKeyGraph};

/// Column names that many unrelated tables have, so that sharing one says nothing about two tables.
const GENERIC_COLUMN_NAMES: [&str; 7] = ["id", "uuid", "pk", "key", "code", "name", "slug"];

/// The columns, variables and tables that one table's row filter depends on.
#[derive(Default)]
struct RowFilterInputs {
    /// The lowercase names of the table's own columns that the filter compares or uses in a subquery.
    tested_columns: BTreeSet<String>,
    /// Whether the filter reads another table through that table's own row filter.
    reads_filtered_table: bool,
    /// The names of the policy variables that the filter uses.
    variables: BTreeSet<String>,
    /// The filter's tests of the form `column = :variable`, each as the column's name in lower case and
    /// the variable's name.
    column_variable_equalities: Vec<(String, String)>,
}

/// What each table's row filter depends on, by the table's name. A table without a filter has no entry.
type FilterInputsByTable = BTreeMap<String, RowFilterInputs>;

/// A table whose row filter compares one of its columns with a policy variable.
#[derive(Clone, Copy)]
struct TableFilteredByVariable<'a> {
    /// The name of the filtered table.
    table: &'a str,
    /// The name of the policy variable that the filter compares the column with.
    variable: &'a str,
}

impl PolicyMistakeFinder<'_> {
    /// Reports each visible table that is not filtered although its rows belong to those of a filtered
    /// table, by a foreign key or by a shared tenant column.
    pub fn check_for_unfiltered_child_tables(
        &mut self,
        foreign_keys: &ForeignKeyGraph,
        ties: &Ties,
    ) {
        let rules_by_table = self.policy.rules_by_table();
        let mut filters = FilterInputsByTable::new();
        for entry in self.plan.entries() {
            if let Some(rules) = rules_by_table.get(&entry.name.to_ascii_lowercase())
                && let Some(inputs) = self.analyze_row_filter(entry, rules)
            {
                filters.insert(entry.name.clone(), inputs);
            }
        }
        let tenant_columns = columns_compared_with_variables(&filters, foreign_keys);
        let no_filter = RowFilterInputs::default();
        for entry in self.plan.shown_entries().filter(|entry| entry.kind == ObjectKind::Table) {
            let own_filter = filters.get(&entry.name).unwrap_or(&no_filter);
            for key in foreign_keys.keys_declared_by(&entry.name) {
                if key.parent_table == entry.name {
                    continue;
                }
                let ancestors = self.filtered_ancestor_tables(key, foreign_keys, &filters);
                let not_inherited = ancestors.iter().find(|ancestor| {
                    !is_settled_by_ties(ties, &entry.name, ancestor)
                        && !own_filter.inherits_filter(&filters[*ancestor], key)
                });
                if let Some(ancestor) = not_inherited {
                    self.report_filter_not_inherited(entry, key, ancestor, foreign_keys);
                }
            }
            if ties.tie_of(&entry.name).is_none() {
                self.report_unfiltered_tenant_columns(
                    entry,
                    own_filter,
                    &tenant_columns,
                    foreign_keys,
                );
            }
        }
    }

    /// Works out which columns, variables and tables a table's row filter depends on, including what it
    /// inherits through `follows`. Returns `None` if the table has no filter that can be parsed.
    fn analyze_row_filter(&self, entry: &PlanEntry, rules: &TableRules) -> Option<RowFilterInputs> {
        let tree = self.parse_rule(entry, rules.expanded_row_filter()?)?;
        let mut inputs = RowFilterInputs::default();
        for node in rule_expression(&tree).into_iter().flat_map(Expr::subexpressions) {
            if node.is_comparison() || node.subquery().is_some() {
                inputs.tested_columns.extend(columns_of_rules_own_table(&tree, node));
            }
        }
        let other_tables = &tree.sources[RULES_OWN_TABLE + 1..];
        inputs.reads_filtered_table =
            other_tables.iter().any(|source| self.is_read_through_row_filter(source));
        inputs.variables =
            tree.all_subexpressions().filter_map(variable_name).map(String::from).collect();
        for node in tree.root().arms[0].conditions().flat_map(Expr::subexpressions) {
            if matches!(node.op, ExprKind::Infix("=" | "IS") | ExprKind::InList)
                && let Some(column) = columns_of_rules_own_table(&tree, node).first()
                && let Some(variable) = node.subexpressions().find_map(variable_name)
            {
                inputs.column_variable_equalities.push((column.clone(), variable.into()));
            }
        }
        Some(inputs)
    }

    /// Names the tables with a row filter that a foreign key leads to: its parent table, and the tables
    /// that further keys lead to through hidden tables.
    fn filtered_ancestor_tables(
        &self,
        key: &DeclaredForeignKey,
        foreign_keys: &ForeignKeyGraph,
        filters: &FilterInputsByTable,
    ) -> Vec<String> {
        let mut filtered = Vec::new();
        let mut visited = HashSet::new();
        let mut to_visit = vec![&key.parent_table];
        loop {
            let next = to_visit.pop();
            let Some(table) = next else { return filtered };
            if visited.contains(table) {
                continue;
            }
            visited.insert(table);
            if filters.contains_key(table) {
                filtered.push(table.clone());
            }
            if self.plan.hides_table(table) {
                to_visit.extend(foreign_keys.keys_declared_by(table).map(|key| &key.parent_table));
            }
        }
    }

    /// Reports that `child` has a foreign key which leads to the filtered table `ancestor`, and yet shows
    /// the rows that belong to that table's withheld rows.
    fn report_filter_not_inherited(
        &mut self,
        child: &PlanEntry,
        key: &DeclaredForeignKey,
        ancestor: &str,
        foreign_keys: &ForeignKeyGraph,
    ) {
        let parent = &key.parent_table;
        let follows_value = related_tables_toml(&[foreign_keys.relation_to_parent(key)]);
        let mut cure = format!("Pass the filter on: follows = {follows_value}.");
        if ancestor != parent {
            cure += &format!(" Let {parent} follow its parent too.");
        }
        self.report_finding(
            PolicyFindingKind::UnfilteredChild,
            FindingSubject::whole_table(&child.name),
            format!("shows the rows that belong to the withheld rows of {ancestor}"),
            cure,
        );
    }

    /// Reports a table that has a column by which another table is filtered, such as `customer_id`, and
    /// is not filtered by the same policy variable itself.
    fn report_unfiltered_tenant_columns(
        &mut self,
        entry: &PlanEntry,
        own_filter: &RowFilterInputs,
        tenant_columns: &BTreeMap<String, TableFilteredByVariable>,
        foreign_keys: &ForeignKeyGraph,
    ) {
        if own_filter.reads_filtered_table || tenant_columns.is_empty() {
            return;
        }
        let Some(real_table) = self.real.connection.relation_schema(&entry.name) else { return };
        for column in real_table.columns.iter() {
            let names =
                [column.to_ascii_lowercase(), foreign_keys.root_column(&entry.name, column)];
            let filtered_elsewhere = names
                .iter()
                .filter_map(|name| tenant_columns.get(name))
                .find(|other| !own_filter.variables.contains(other.variable));
            let Some(TableFilteredByVariable { table, variable }) = filtered_elsewhere else {
                continue;
            };
            let is_tenant = self.policy.tenant_variable().is_some_and(|(name, _)| name == variable);
            let setting = if is_tenant {
                format!("tenant = {column:?}")
            } else {
                format!("rows = {:?}", format!("{} = :{variable}", quote_if_needed(column)))
            };
            self.report_finding(
                PolicyFindingKind::UnfilteredChild,
                FindingSubject::whole_table(&entry.name),
                format!("shows every {column}, while {table} is filtered by that column"),
                format!("Filter it too: {setting}."),
            );
        }
    }
}

impl RowFilterInputs {
    /// Whether this row filter seems to carry on the filter of a table that `key` leads to. It does if the
    /// two share a variable. It also does if it tests every column of the foreign key, and either reads
    /// a filtered table or has no variable of the other filter to repeat.
    fn inherits_filter(&self, ancestor_filter: &Self, key: &DeclaredForeignKey) -> bool {
        let shares_a_variable = !self.variables.is_disjoint(&ancestor_filter.variables);
        let tests_whole_key = key
            .child_columns()
            .all(|column| self.tested_columns.contains(&column.to_ascii_lowercase()));
        let needs_no_variable = self.reads_filtered_table || ancestor_filter.variables.is_empty();
        shares_a_variable || (tests_whole_key && needs_no_variable)
    }
}

/// Returns the lowercase names of the columns of a rule's own table that a part of the rule reads.
fn columns_of_rules_own_table(parsed_rule: &QueryTree, part: &Expr) -> BTreeSet<String> {
    let columns = parsed_rule.columns_within(part).into_iter();
    let own_columns = columns.filter(|column| column.source == RULES_OWN_TABLE);
    own_columns.map(|column| parsed_rule.declared_name(column).to_ascii_lowercase()).collect()
}

/// Whether the ties already say what `child` may show of the rows that belong to `ancestor`. That is
/// so if the ancestor is tied to the tenant, and the child is tied too or is marked as shared.
fn is_settled_by_ties(ties: &Ties, child: &str, ancestor: &str) -> bool {
    ties.tie_of(ancestor).is_some_and(|tie| !matches!(tie, Tie::OwnFile))
        && (ties.tie_of(child).is_some() || ties.is_marked_shared(child))
}

/// Finds the columns that some row filter compares with a policy variable, and maps each to that table
/// and variable. A column is listed under its own name, under the `table.column` that its foreign keys
/// end at, and under the name of every foreign key column that ends there too.
fn columns_compared_with_variables<'f>(
    filters: &'f FilterInputsByTable,
    foreign_keys: &ForeignKeyGraph,
) -> BTreeMap<String, TableFilteredByVariable<'f>> {
    let mut key_names_by_root: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for key in &foreign_keys.keys {
        for column in key.child_columns() {
            let root = foreign_keys.root_column(&key.child_table, column);
            key_names_by_root.entry(root).or_default().insert(column.to_ascii_lowercase());
        }
    }
    let mut by_column_name = BTreeMap::new();
    for (table, filter) in filters {
        for (column, variable) in &filter.column_variable_equalities {
            let root = foreign_keys.root_column(table, column);
            let mut names = vec![column.clone(), root.clone()];
            names.extend(key_names_by_root.get(&root).into_iter().flatten().cloned());
            for name in names {
                if !is_generic_column_name(&name) {
                    by_column_name.insert(name, TableFilteredByVariable { table, variable });
                }
            }
        }
    }
    by_column_name
}

/// Whether a column's name is a single word that many unrelated tables use, such as `id` or `name`.
pub fn is_generic_column_name(column: &str) -> bool {
    matches!(&words_of_name(column)[..], [only] if GENERIC_COLUMN_NAMES.contains(&only.as_str()))
}
