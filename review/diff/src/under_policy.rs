//! What one policy does to each table and column, in a form that is easy to compare by name.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use shop_sql_config::{Policy, TableAccess, TableRules, get_ignoring_case};
use shop_sql_messages::{
    comparison::PolicyComparison,
    review::{PolicyVisibility, ReviewedTable},
};

use crate::old_and_new::OldAndNew;

/// What one policy does to every table and view of a database, by the table's name in lower case.
pub type TablesUnderPolicy = BTreeMap<String, TableUnderPolicy>;

/// What one policy does to one table or view.
pub struct TableUnderPolicy {
    /// The table's name, in its original letter case.
    pub name: String,
    /// The kind of schema object, such as `table`, `view`, `shadow` or `system`.
    pub kind: String,
    /// Whether the policy shows or hides the table as a whole.
    pub verdict: PolicyVisibility,
    /// The SQL condition that a row must meet to be visible, if the table has one.
    pub row_filter: Option<String>,
    /// What the policy does to each of the table's columns, by the column's name in lower case.
    pub columns: BTreeMap<String, ColumnUnderPolicy>,
    /// For a view, the names of the tables with rules that the view reads.
    pub restricted_base_tables: Vec<String>,
}

/// What one policy does to one column.
pub struct ColumnUnderPolicy {
    /// The column's name, in its original letter case.
    pub name: String,
    /// Whether the column is visible, masked or hidden.
    pub verdict: PolicyVisibility,
}

impl TableUnderPolicy {
    /// Returns the verdict on a column, unless the column is hidden or missing.
    pub fn shown_column(&self, lowercase_name: &str) -> Option<&PolicyVisibility> {
        let verdict = &self.columns.get(lowercase_name)?.verdict;
        if verdict.is_hidden() { None } else { Some(verdict) }
    }
}

/// Looks a table up by its name in lower case. Returns `None` if the table is hidden or missing.
pub fn shown_table<'a>(
    tables: &'a TablesUnderPolicy,
    lowercase_name: &str,
) -> Option<&'a TableUnderPolicy> {
    tables.get(lowercase_name).filter(|table| !table.verdict.is_hidden())
}

/// Works out what each of the two policies does to each table. The worker's verdicts are used if both
/// policies fit the database. If the old policy does not fit, both are judged by their texts.
pub fn tables_under_both(
    policies: OldAndNew<&Policy>,
    verdicts: &PolicyComparison,
) -> OldAndNew<TablesUnderPolicy> {
    if let Ok(old_verdicts) = &verdicts.old {
        return OldAndNew { old: from_verdicts(old_verdicts), new: from_verdicts(&verdicts.new) };
    }
    let mut old = tables_to_judge_by_text(policies.old, policies, &verdicts.new);
    let filters_hashes = policies.map(hash_of_all_filters);
    for table in old.values_mut() {
        // Under `access.tables = "named"`, the old policy may have shown more tables than it lists.
        // Taking those as hidden can report a gain that is none, and cannot overlook a gain.
        let is_allowed = allows_table_by_text(policies.old, &table.name);
        apply_policy_text(table, policies.old, is_allowed, filters_hashes.old);
    }
    let mut new = tables_to_judge_by_text(policies.new, policies, &verdicts.new);
    for table in new.values_mut() {
        let is_shown_because_named =
            policies.new.table_access() == TableAccess::Named && !table.verdict.is_hidden();
        let is_allowed = is_shown_because_named || allows_table_by_text(policies.new, &table.name);
        apply_policy_text(table, policies.new, is_allowed, filters_hashes.new);
    }
    OldAndNew { old, new }
}

/// Indexes a worker's verdicts on tables and columns by their names in lower case.
fn from_verdicts(verdicts: &[ReviewedTable]) -> TablesUnderPolicy {
    let mut tables = TablesUnderPolicy::new();
    for table in verdicts {
        let mut columns = BTreeMap::new();
        for column in &table.columns {
            columns.insert(
                column.name.to_ascii_lowercase(),
                ColumnUnderPolicy { name: column.name.clone(), verdict: column.verdict.clone() },
            );
        }
        let indexed = TableUnderPolicy {
            name: table.name.clone(),
            kind: table.kind.clone(),
            verdict: table.verdict.clone(),
            row_filter: table.rows.clone(),
            columns,
            restricted_base_tables: table.restricted_by.clone(),
        };
        tables.insert(table.name.to_ascii_lowercase(), indexed);
    }
    tables
}

/// Collects every table and column that the database has or that either policy names. Leaves out
/// SQLite's internal tables, and the views that the other policy defines and `policy` does not.
fn tables_to_judge_by_text(
    policy: &Policy,
    both_policies: OldAndNew<&Policy>,
    database_tables: &[ReviewedTable],
) -> TablesUnderPolicy {
    let both_policies = [both_policies.old, both_policies.new];
    let mut tables = from_verdicts(database_tables);
    tables.retain(|_, table| table.kind != "shadow" && table.kind != "system");
    for naming_policy in both_policies {
        for name in naming_policy.tables.keys().chain(naming_policy.views.keys()) {
            let table =
                tables.entry(name.to_ascii_lowercase()).or_insert_with(|| empty_table(name));
            for rules in both_policies.iter().filter_map(|either| either.rules_for(name)) {
                add_columns_named_in_rules(table, rules);
            }
        }
    }
    tables.retain(|name, _| {
        let is_policy_view = both_policies.iter().any(|either| defines_view(either, name));
        !is_policy_view || defines_view(policy, name)
    });
    tables
}

/// Makes a visible table without columns, for a name that a policy has and the database lacks.
fn empty_table(name: &str) -> TableUnderPolicy {
    TableUnderPolicy {
        name: name.into(),
        kind: "table".into(),
        verdict: PolicyVisibility::Visible,
        row_filter: None,
        columns: BTreeMap::new(),
        restricted_base_tables: Vec::new(),
    }
}

/// Adds to `table` each column that its rules hide, list or mask, unless the table has it already.
fn add_columns_named_in_rules(table: &mut TableUnderPolicy, rules: &TableRules) {
    let listed = rules.columns.iter().flatten();
    for name in rules.hide.iter().chain(listed).chain(rules.mask.keys()) {
        let column = ColumnUnderPolicy { name: name.clone(), verdict: PolicyVisibility::Visible };
        table.columns.entry(name.to_ascii_lowercase()).or_insert(column);
    }
}

/// Whether the policy's `[views]` section defines a view of this name.
fn defines_view(policy: &Policy, name: &str) -> bool {
    get_ignoring_case(&policy.views, name).is_some()
}

/// Whether the policy allows all tables, lists this table, or defines it as a view.
fn allows_table_by_text(policy: &Policy, table: &str) -> bool {
    policy.table_access() == TableAccess::All
        || policy.rules_for(table).is_some()
        || defines_view(policy, table)
}

/// Sets a table's verdicts and row filter to what the policy's text states. `is_allowed` says
/// whether the policy's `access.tables` setting lets the table be shown at all.
fn apply_policy_text(
    table: &mut TableUnderPolicy,
    policy: &Policy,
    is_allowed: bool,
    filters_hash: u64,
) {
    let no_rules = TableRules::default();
    let rules = policy.rules_for(&table.name).unwrap_or(&no_rules);
    let hidden = PolicyVisibility::hidden("hidden by the policy");
    table.verdict =
        if is_allowed && !rules.hidden { PolicyVisibility::Visible } else { hidden.clone() };
    table.row_filter = row_filter_by_text(rules, filters_hash);
    for column in table.columns.values_mut() {
        column.verdict = if rules.hides_column(&column.name) {
            hidden.clone()
        } else if let Some(mask) = get_ignoring_case(&rules.mask, &column.name) {
            PolicyVisibility::Masked { mask: mask.clone() }
        } else {
            PolicyVisibility::Visible
        };
    }
}

/// Returns a table's row filter as the policy's text states it.
///
/// Without the database's foreign keys, `follows` and `referenced_by` cannot be expanded, and a
/// change to any table's filter could reach a table with such a key. So these keys and `tenant`
/// become a made-up call, whose argument is `filters_hash`, a hash of all the policy's filters.
fn row_filter_by_text(rules: &TableRules, filters_hash: u64) -> Option<String> {
    if !rules.has_key_conditions() {
        return rules.rows.clone();
    }
    let own_filter = rules.rows.as_deref().unwrap_or("1");
    Some(format!("({own_filter}\n) AND follows('{filters_hash:x}')"))
}

/// Hashes the text of every key of a policy that filters rows.
fn hash_of_all_filters(policy: &Policy) -> u64 {
    let all_filters: Vec<_> = policy
        .tables
        .iter()
        .map(|(name, other)| {
            (name, &other.rows, &other.tenant, &other.follows, &other.referenced_by)
        })
        .collect();
    BuildHasherDefault::<DefaultHasher>::default().hash_one(format!("{all_filters:?}"))
}
