//! Finds the tables that the agent sees differently under the new policy, directly or by drift.
//!
//! A row filter, a mask or a view reads other tables as the agent sees them. So its meaning *drifts*
//! when those tables' rules change, even if its own text stays the same. The table that it belongs to
//! then differs too, and can pass the difference on to further tables.

use std::collections::{BTreeMap, BTreeSet};

use shop_sql_config::{Policy, get_ignoring_case};
use shop_sql_messages::review::PolicyVisibility;
use shop_sql_syntax::{
    names::mentioned_names,
    tables_in,
    tree::{Expr, ExprKind, JoinKind, ResultNaming},
};

use crate::{
    implication::{FilterTerm, implies},
    old_and_new::OldAndNew,
    sql_text::{is_same_sql, parse_as_select_result, wrapped_in_select},
    under_policy::{TableUnderPolicy, TablesUnderPolicy, shown_table},
};

/// How a table's visible rows differ under the new policy. A later variant is a larger difference.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum RowSetChange {
    /// Both policies provably show the same rows.
    #[default]
    Unchanged,
    /// The new policy provably shows no row that the old policy withheld.
    OnlyLosesRows,
    /// The new policy may show rows that the old policy withheld.
    MayGainRows,
}

/// How the agent's view of one table differs between the old and the new policy.
#[derive(Clone, Default, PartialEq)]
struct TableDifference {
    /// How the table's visible rows differ.
    row_change: RowSetChange,
    /// The lowercase names of the columns that appear, disappear or may hold other values.
    changed_columns: BTreeSet<String>,
}

/// The tables that the agent sees differently under the new policy than under the old one.
pub struct ChangedTables {
    /// How each table differs, by its name in lower case. An unchanged table has no entry.
    differences: BTreeMap<String, TableDifference>,
}

impl ChangedTables {
    /// Finds every table that the agent sees differently, also through the tables that it reads.
    pub fn between(policies: OldAndNew<&Policy>, tables: &OldAndNew<TablesUnderPolicy>) -> Self {
        let mut changed = Self { differences: BTreeMap::new() };
        // Each round spreads the known differences to the tables that read them. A difference only
        // ever grows, so the rounds end.
        loop {
            let before_round = changed.differences.clone();
            for name in tables.old.keys().chain(tables.new.keys()) {
                let old = shown_table(&tables.old, name);
                let new = shown_table(&tables.new, name);
                let difference = changed.table_difference(policies, old, new);
                changed.record_difference(name, difference);
            }
            if changed.differences == before_round {
                return changed;
            }
        }
    }

    /// Adds `difference` to what is already known to differ in the table of this lowercase name.
    fn record_difference(&mut self, table: &str, difference: TableDifference) {
        if difference == TableDifference::default() {
            return;
        }
        let known = self.differences.entry(table.into()).or_default();
        known.row_change = known.row_change.max(difference.row_change);
        known.changed_columns.extend(difference.changed_columns);
    }

    /// Works out how one table differs between the policies, given the changed tables found so far.
    /// `old` or `new` is `None` if that policy does not show the table.
    fn table_difference(
        &self,
        policies: OldAndNew<&Policy>,
        old: Option<&TableUnderPolicy>,
        new: Option<&TableUnderPolicy>,
    ) -> TableDifference {
        match (old, new) {
            (None, None) => TableDifference::default(),
            (Some(old), Some(new)) if !self.underlying_data_may_differ(policies, old, new) => {
                TableDifference {
                    row_change: self.row_change(old, new),
                    changed_columns: self.changed_columns(old, new),
                }
            }
            _ => TableDifference {
                row_change: RowSetChange::MayGainRows,
                changed_columns: BTreeSet::new(),
            },
        }
    }

    /// Whether a view or a full-text table may hold other data under the new policy, even before its
    /// own masks and row filter are applied.
    fn underlying_data_may_differ(
        &self,
        policies: OldAndNew<&Policy>,
        old: &TableUnderPolicy,
        new: &TableUnderPolicy,
    ) -> bool {
        let views = policies.map(|policy| get_ignoring_case(&policy.views, &new.name));
        if let (Some(old_view), Some(new_view)) = (views.old, views.new) {
            return !self.means_the_same(&old_view.sql, &new_view.sql);
        }
        !self.changed_base_tables(old, new).is_empty()
    }

    /// Returns the lowercase names of the changed tables that a view in the database is defined on.
    pub fn changed_base_tables(
        &self,
        old: &TableUnderPolicy,
        new: &TableUnderPolicy,
    ) -> BTreeSet<String> {
        let base_tables = old.restricted_base_tables.iter().chain(&new.restricted_base_tables);
        base_tables
            .map(|name| name.to_ascii_lowercase())
            .filter(|name| self.differences.contains_key(name))
            .collect()
    }

    /// Returns the lowercase names of a table's columns that appear, disappear or may hold other
    /// values under the new policy.
    fn changed_columns(&self, old: &TableUnderPolicy, new: &TableUnderPolicy) -> BTreeSet<String> {
        let mut changed = BTreeSet::new();
        for name in old.columns.keys().chain(new.columns.keys()) {
            let is_unchanged = match (old.shown_column(name), new.shown_column(name)) {
                (
                    Some(PolicyVisibility::Masked { mask: old_mask }),
                    Some(PolicyVisibility::Masked { mask: new_mask }),
                ) => self.means_the_same(old_mask, new_mask),
                (old_verdict, new_verdict) => old_verdict == new_verdict,
            };
            if !is_unchanged {
                changed.insert(name.clone());
            }
        }
        changed
    }

    /// Compares a table's old and new row filter, and says how the table's visible rows differ.
    pub fn row_change(&self, old: &TableUnderPolicy, new: &TableUnderPolicy) -> RowSetChange {
        let (old_filter, new_filter) = match (&old.row_filter, &new.row_filter) {
            (None, None) => return RowSetChange::Unchanged,
            (None, Some(_)) => return RowSetChange::OnlyLosesRows,
            (Some(_), None) => return RowSetChange::MayGainRows,
            (Some(old_filter), Some(new_filter)) => (old_filter, new_filter),
        };
        if self.means_the_same(old_filter, new_filter) {
            return RowSetChange::Unchanged;
        }
        let keeps_meaning = |term: FilterTerm| self.changed_tables_read_by(&term.sql()).is_empty();
        if implies(new_filter, old_filter, &keeps_meaning)
            && implies(old_filter, new_filter, &keeps_meaning)
        {
            return RowSetChange::Unchanged;
        }
        let cannot_pass_more =
            |term: FilterTerm| keeps_meaning(term) || self.is_lookup_in_shrunken_tables(term);
        if implies(new_filter, old_filter, &cannot_pass_more) {
            return RowSetChange::OnlyLosesRows;
        }
        RowSetChange::MayGainRows
    }

    /// Whether an old and a new piece of SQL have the same text, and read nothing that has changed.
    fn means_the_same(&self, old_sql: &str, new_sql: &str) -> bool {
        is_same_sql(old_sql, new_sql) && self.changed_tables_read_by(new_sql).is_empty()
    }

    /// Returns the lowercase names of the tables that `sql` reads and whose change it could notice:
    /// those with other rows, and those with a change in a column that `sql` may read.
    pub fn changed_tables_read_by(&self, sql: &str) -> BTreeSet<String> {
        let mut changed = BTreeSet::new();
        for table in tables_in(&wrapped_in_select(sql)) {
            // `unrestricted.TABLE` is the real table, which no policy changes.
            let database = table.database.as_deref();
            if database.is_some_and(|database| database.eq_ignore_ascii_case("unrestricted")) {
                continue;
            }
            let name = table.name.to_ascii_lowercase();
            let Some(difference) = self.differences.get(&name) else { continue };
            if difference.row_change != RowSetChange::Unchanged
                || may_read_any_column(sql, &difference.changed_columns)
            {
                changed.insert(name);
            }
        }
        changed
    }

    /// Whether a filter's term is a simple `IN (SELECT …)` or `EXISTS (SELECT …)`, and the only change
    /// to what it reads is that tables have lost rows. Such a term cannot become true for more rows.
    fn is_lookup_in_shrunken_tables(&self, term: FilterTerm) -> bool {
        if !is_simple_lookup(term) {
            return false;
        }
        let sql = term.sql();
        self.changed_tables_read_by(&sql).iter().all(|name| {
            let difference = &self.differences[name];
            difference.row_change == RowSetChange::OnlyLosesRows
                && !may_read_any_column(&sql, &difference.changed_columns)
        })
    }
}

/// Whether a filter's term is `x IN (SELECT …)` or `EXISTS (SELECT …)` with a subquery that only
/// joins and filters tables. Fewer rows in those tables then cannot give the subquery a new row.
fn is_simple_lookup(FilterTerm { tree, expr }: FilterTerm) -> bool {
    let (ExprKind::InQuery(query) | ExprKind::Exists(query)) = expr.op else { return false };
    let query = &tree.queries[query];
    let [select] = &query.arms[..] else { return false };

    // Any function call among the results could be an aggregate.
    let mut result_nodes = select.results.iter().flat_map(|output| output.expr.subexpressions());
    let may_aggregate = result_nodes.any(|node| node.as_call().is_some())
        || !select.groups.is_empty()
        || select.having.is_some();
    let sorts_or_limits = !query.order.is_empty() || !query.limit.is_empty();
    let has_only_inner_joins_of_tables = select.from.iter().all(|join| {
        matches!(join.kind, JoinKind::Inner | JoinKind::Cross)
            && tree.sources[join.source].table.is_some()
    });
    let mut all_nodes = tree.expressions(query).chain(&expr.args).flat_map(Expr::subexpressions);
    let has_other_subquery = all_nodes.any(|node| node.subquery().is_some());

    has_only_inner_joins_of_tables && !may_aggregate && !sorts_or_limits && !has_other_subquery
}

/// Whether `sql` may read one of the columns with these lowercase names. SQL that cannot be parsed
/// may read any column, and so may a `*` or a `NATURAL` join, which read columns without naming them.
fn may_read_any_column(sql: &str, columns: &BTreeSet<String>) -> bool {
    if columns.is_empty() {
        return false;
    }
    let Some(tree) = parse_as_select_result(sql) else { return true };
    for select in tree.queries.iter().flat_map(|query| &query.arms) {
        let has_star = select.results.iter().any(|output| output.naming == ResultNaming::Star);
        let has_natural_join = select.from.iter().any(|join| join.is_natural);
        if has_star || has_natural_join {
            return true;
        }
    }
    mentioned_names(sql).any(|name| columns.contains(&name))
}
