//! Writes each table's `tenant`, `follows` and `referenced_by` into its row filter, after which
//! they are a rule like any other.
//!
//! Each of the three keys gives a **key condition**, which the server writes. The table's `rows` is
//! its **own filter**, which the policy's author writes. A row is visible if it meets them all. The
//! own filter is put in parentheses that it cannot close, so it can only narrow.
//!
//! | Key | Its condition |
//! |---|---|
//! | `orders.tenant = "org"` | `orders.org = :tenant` |
//! | `items.follows = "orders"` | `EXISTS (SELECT 1 FROM unrestricted.orders WHERE orders.id = +items.order_id AND (orders.org = :tenant))` |
//! | `users.referenced_by = "orders"` | `users.id IN (SELECT +orders.user_id FROM unrestricted.orders WHERE orders.org = :tenant)` |
//!
//! The whole filter is written in several forms, which pass the same rows. See `FilterForms`.

use std::{collections::BTreeMap, rc::Rc};

use shop_sql_config::{
    ParameterKind, Policy, RelatedTable, ResolvedRowFilter, TableRules, get_ignoring_case,
};
use shop_sql_ipc::problem::PolicyProblem;
use shop_sql_sqlite::{
    catalog::{Catalog, ObjectKind, TableColumn},
    connection::GuardedConnection,
    error::{Error, Result},
};
use shop_sql_syntax::{
    admission::check_rule_sql,
    names::{did_you_mean, quote_if_needed},
};

use super::{
    failing_filters::{FilterRisk, risk_of_filter},
    foreign_key::ForeignKeyLink,
    rule_sql::{column_of_table, plain_names_in_rule},
};

/// The longest row filter that the keys may produce. A list of tables can double a filter's length
/// at every step.
const MAX_FILTER_BYTES: usize = 200_000;
/// The most tables in a chain in which each table's filter depends on that of the next.
const MAX_CHAIN_LENGTH: usize = 30;

/// Returns a copy of `policy` in which each table's `rows` also holds the conditions of its keys
/// `tenant`, `follows` and `referenced_by`.
pub fn with_row_filters_resolved(
    policy: &Rc<Policy>,
    connection: &GuardedConnection,
    catalog: &Catalog,
) -> Result<Rc<Policy>> {
    let mut writer = RowFilterWriter {
        policy,
        stated_rules: policy.rules_by_table(),
        connection,
        catalog,
        resolved_tables: BTreeMap::new(),
        chain_in_progress: Vec::new(),
    };
    let mut resolved = Rc::clone(policy);
    for (name, rules) in &policy.tables {
        // The fit check reports a table that the database lacks, with the policy's other problems.
        let exists =
            catalog.find(name).is_some() || get_ignoring_case(&policy.views, name).is_some();
        if !writer.writes_filter_of(rules) || !exists {
            continue;
        }
        let table = writer.resolve_table(name)?;
        Rc::make_mut(&mut resolved).tables.insert(name.clone(), table.rules.clone());
    }
    Ok(resolved)
}

/// Writes the condition that `table.column` holds the value of the tenant's variable. Returns
/// `None` if the policy has no such variable.
pub fn tenant_condition(
    policy: &Policy,
    connection: &GuardedConnection,
    table: &str,
    column: &str,
) -> Option<String> {
    condition_on_value(policy, connection, table, column, &column_of_table(table, column))
}

/// Writes the condition that `value`, which is the SQL for `table.column`, is the tenant's.
///
/// A string is compared twice. The first comparison can use the column's index, but under the
/// column's collation and affinity it could take `ACME` for `acme`, or 7 for `07`.
fn condition_on_value(
    policy: &Policy,
    connection: &GuardedConnection,
    table: &str,
    column: &str,
    value: &str,
) -> Option<String> {
    let (variable, declaration) = policy.tenant_variable()?;
    let has_foreign_collation = connection.has_foreign_columns()
        && connection.stored_columns(table).unwrap_or_default().iter().any(|stored| {
            stored.name.eq_ignore_ascii_case(column) && stored.foreign_collation.is_some()
        });
    let collation = if has_foreign_collation { " COLLATE BINARY" } else { "" };
    let mut condition = format!("{value}{collation} = :{variable}");
    if declaration.kind == ParameterKind::String {
        condition += &format!(" AND CAST({value} AS TEXT) COLLATE BINARY = :{variable}");
    }
    Some(condition)
}

/// Writes each table's whole row filter, after those of the tables that it depends on.
struct RowFilterWriter<'a> {
    policy: &'a Policy,
    /// Each table's rules as the policy states them, by the table's name in lower case.
    stated_rules: BTreeMap<String, &'a TableRules>,
    connection: &'a GuardedConnection,
    catalog: &'a Catalog,
    /// The tables whose filters have been written, by their names in lower case.
    resolved_tables: BTreeMap<String, Rc<ResolvedTable>>,
    /// The tables that are being resolved. The filter of each depends on the table after it.
    chain_in_progress: Vec<ChainLink>,
}

/// A table whose filter is being written.
struct ChainLink {
    /// The table's name.
    table: String,
    /// The key of the table that is being read, such as `follows`.
    key: &'static str,
}

/// A table whose key conditions have been written.
struct ResolvedTable {
    /// The table's rules, in which `rows` is the whole filter.
    rules: TableRules,
    /// The table's whole row filter, if it has one.
    filter: Option<FilterForms>,
}

/// A row filter, or one of its key conditions, in each form that is needed.
#[derive(Clone)]
struct FilterForms {
    /// The form for a reviewer. It reads the real tables, and joins its parts with `AND`.
    readable: String,
    /// The form that the table itself runs under. It may read a parent as the agent sees it, since
    /// the visible parents are filtered already, and an index can lead from them to their children.
    quick: String,
    /// The form that is repeated in the filter of a table that follows this one.
    for_children: String,
    /// The form that is repeated in the filter of a table that is `referenced_by` this one. Unlike
    /// the other forms, it does not pass a row that is shared by its NULL.
    for_referenced: String,
}

impl FilterForms {
    /// A condition that has the same text in every form.
    fn alike(sql: String) -> Self {
        Self {
            readable: sql.clone(),
            quick: sql.clone(),
            for_children: sql.clone(),
            for_referenced: sql,
        }
    }

    /// Joins the `parts` of each form with an `operator`, such as `" AND "`.
    fn join(parts: &[Self], operator: &str) -> Self {
        let join_form =
            |form: fn(&Self) -> &str| parts.iter().map(form).collect::<Vec<_>>().join(operator);
        Self {
            readable: join_form(|part| &part.readable),
            quick: join_form(|part| &part.quick),
            for_children: join_form(|part| &part.for_children),
            for_referenced: join_form(|part| &part.for_referenced),
        }
    }

    /// Puts each form in parentheses.
    fn parenthesized(self) -> Self {
        Self {
            readable: format!("({})", self.readable),
            quick: format!("({})", self.quick),
            for_children: format!("({})", self.for_children),
            for_referenced: format!("({})", self.for_referenced),
        }
    }
}

impl RowFilterWriter<'_> {
    /// The error that reports `message` against the key that is being read.
    fn error(&self, message: impl Into<String>) -> Error {
        let ChainLink { table, key } =
            self.chain_in_progress.last().expect("a table is in progress");
        let section = self.policy.tables.keys().find(|name| name.eq_ignore_ascii_case(table));
        let key = vec!["tables".into(), section.unwrap_or(table).clone(), (*key).into()];
        let problem = PolicyProblem { key: self.policy.key_in_file(key), message: message.into() };
        Error::PolicyMismatch(vec![problem])
    }

    /// Whether the server writes the whole row filter of a table with these rules. In a policy
    /// with a tenant's variable it also does so for a `rows` alone, since that can tie the table.
    fn writes_filter_of(&self, rules: &TableRules) -> bool {
        rules.has_key_conditions()
            || (rules.rows.is_some() && self.policy.tenant_variable().is_some())
    }

    /// Notes which key of the current table is being read, so that an error can name it.
    fn start_reading(&mut self, key: &'static str) {
        self.chain_in_progress.last_mut().expect("a table is in progress").key = key;
    }

    /// Returns the rules and the whole row filter of `table`.
    fn resolve_table(&mut self, table: &str) -> Result<Rc<ResolvedTable>> {
        let lower_name = table.to_ascii_lowercase();
        if let Some(resolved) = self.resolved_tables.get(&lower_name) {
            return Ok(Rc::clone(resolved));
        }
        let mut rules = self.stated_rules.get(&lower_name).copied().cloned().unwrap_or_default();
        if rules.has_key_conditions() {
            self.refuse_circle_or_long_chain(table)?;
        }
        self.chain_in_progress.push(ChainLink { table: table.into(), key: "rows" });
        // The front has checked this too, but the tenant's condition must not rest on the front.
        if let Some(Err(mistake)) = rules.rows.as_deref().map(check_rule_sql) {
            return Err(self.error(format!("{mistake}.")));
        }

        let mut filter = rules.rows.clone().map(FilterForms::alike);
        if self.writes_filter_of(&rules) {
            let whole = self.whole_filter(table, &mut rules)?;
            if rules.has_key_conditions() && whole.for_children.len() > MAX_FILTER_BYTES {
                return Err(self.error(
                    "the filters that it passes on are too long together. Name fewer tables.",
                ));
            }
            let stated_filter = rules.rows.replace(whole.quick.clone());
            rules.resolved_filter =
                Some(ResolvedRowFilter { stated_filter, expanded_filter: whole.readable.clone() });
            filter = Some(whole);
        }

        self.chain_in_progress.pop();
        let resolved = Rc::new(ResolvedTable { rules, filter });
        self.resolved_tables.insert(lower_name, Rc::clone(&resolved));
        Ok(resolved)
    }

    /// Fails if the filter of `table` depends on itself, or ends too long a chain of tables.
    fn refuse_circle_or_long_chain(&self, table: &str) -> Result<()> {
        let chain: Vec<&str> = self.chain_in_progress.iter().map(|link| &*link.table).collect();
        let is_circular = chain.iter().any(|name| name.eq_ignore_ascii_case(table));
        if !is_circular && chain.len() < MAX_CHAIN_LENGTH {
            return Ok(());
        }
        Err(self.error(format!(
            "it is part of a circle, or of a chain of over {MAX_CHAIN_LENGTH} tables: {}, {table}.",
            chain.join(", ")
        )))
    }

    /// Writes the whole row filter of a table. Also completes each entry of
    /// `follows` and `referenced_by` with the stored spelling of its table and its key's columns.
    fn whole_filter(&mut self, table: &str, rules: &mut TableRules) -> Result<FilterForms> {
        let tenant = self.tenant_part(table, rules)?;
        let mut parts = Vec::from_iter(tenant.clone());
        for parent in &mut rules.follows.0 {
            parts.push(self.follows_part(table, parent)?);
        }
        let mut alternatives = Vec::new();
        for referrer in &mut rules.referenced_by.0 {
            alternatives.push(self.referenced_by_part(table, referrer)?);
        }
        if alternatives.len() > 1 {
            parts.push(FilterForms::join(&alternatives, " OR ").parenthesized());
        } else {
            parts.extend(alternatives);
        }

        let Some(stated) = &rules.rows else { return Ok(FilterForms::join(&parts, " AND ")) };
        let own = format!("({stated}\n)");
        let plain = if parts.is_empty() {
            FilterForms::alike(stated.clone())
        } else {
            FilterForms::join(&[&parts[..], &[FilterForms::alike(own.clone())]].concat(), " AND ")
        };
        let risk = risk_of_filter(self.connection, self.catalog, table, stated);
        let FilterRisk::MayFail { safe_equalities } = risk else { return Ok(plain) };
        let equalities = Vec::from_iter(safe_equalities.into_iter().map(FilterForms::alike));
        parts.extend(equalities.clone());
        if parts.is_empty() {
            return Ok(plain);
        }

        // The CASE lets only the rows that pass the other terms reach the own filter. Some of those
        // terms are repeated before it, where they can use an index. Another table's filter is not
        // repeated in the forms that are passed on, which would double in length at every step.
        let guard = FilterForms::join(&parts, " AND ");
        let guarded = |guard: &str| format!("CASE WHEN {guard} THEN {own} END");
        let mut terms = Vec::from_iter(tenant);
        terms.extend(equalities);
        terms.push(FilterForms {
            for_referenced: guarded(&guard.for_referenced),
            ..FilterForms::alike(guarded(&guard.for_children))
        });
        Ok(FilterForms {
            readable: plain.readable,
            quick: format!("{} AND {}", guard.quick, guarded(&guard.for_children)),
            ..FilterForms::join(&terms, " AND ")
        })
    }

    /// Writes the condition of a table's key `tenant`, if it has that key.
    fn tenant_part(&mut self, table: &str, rules: &TableRules) -> Result<Option<FilterForms>> {
        let Some(tenant) = &rules.tenant else { return Ok(None) };
        self.start_reading("tenant");
        let with_null = |is_own: &str, value: &str| {
            if tenant.shares_null {
                format!("({is_own} OR {value} IS NULL)")
            } else {
                is_own.into()
            }
        };
        let condition_on = |value: &str| {
            condition_on_value(self.policy, self.connection, table, &tenant.column, value)
                .ok_or_else(|| self.error("the policy has no variable `tenant`."))
        };
        let value = column_of_table(table, &tenant.column);
        let is_own = condition_on(&value)?;
        // A reviewer gets the bare name, as a filter that is written by hand has it.
        let bare_value = quote_if_needed(&tenant.column);
        Ok(Some(FilterForms {
            readable: with_null(&condition_on(&bare_value)?, &bare_value),
            for_referenced: is_own.clone(),
            ..FilterForms::alike(with_null(&is_own, &value))
        }))
    }

    /// Writes the condition that a row of `child` refers to a visible row of `parent`.
    fn follows_part(&mut self, child: &str, parent: &mut RelatedTable) -> Result<FilterForms> {
        self.start_reading("follows");
        if self.catalog.find(child).is_none() {
            return Err(
                self.error("one of [views] cannot follow a table. Join that table in its SQL.")
            );
        }
        parent.table = self.stored_name_of_table(&parent.table)?;
        let link = self.find_link(child, &parent.table, &parent.columns)?;
        parent.columns = link.child_column_names();

        let resolved = self.resolve_table(&parent.table)?;
        let Some(parent_filter) = &resolved.filter else {
            return Err(self.error(format!(
                "{} has no `tenant`, `rows`, `follows` or `referenced_by`, so there is no filter to \
                 pass on.",
                parent.table
            )));
        };
        let mut part = FilterForms::alike(link.parent_row_meets(&parent_filter.for_children));
        part.readable = link.parent_row_meets(&parent_filter.readable);
        if let Some(quick) = link.is_among_visible_parents()
            && can_be_read_by_children(&resolved.rules, &link.columns[0].parent)
        {
            part.quick = quick;
        }
        Ok(part)
    }

    /// Writes the condition that a visible row of `referrer` refers to a row of `table`.
    fn referenced_by_part(
        &mut self,
        table: &str,
        referrer: &mut RelatedTable,
    ) -> Result<FilterForms> {
        self.start_reading("referenced_by");
        let table = self.stored_name_of_table(table)?;
        referrer.table = self.stored_name_of_table(&referrer.table)?;
        let link = self.find_link(&referrer.table, &table, &referrer.columns)?;
        referrer.columns = link.child_column_names();

        let resolved = self.resolve_table(&referrer.table)?;
        let Some(filter) = &resolved.filter else {
            let is_shown =
                self.policy.rules_for(&referrer.table).is_some_and(|rules| !rules.hidden);
            if !is_shown {
                return Err(self.error(format!(
                    "{} is not shown and has no filter, so it is unclear which of its rows count. \
                     Give it `tenant`, `follows` or `rows`.",
                    referrer.table
                )));
            }
            return Ok(FilterForms::alike(link.some_child_row_meets("1")));
        };
        let mut part = FilterForms::alike(link.some_child_row_meets(&filter.for_referenced));
        let mut readable = filter.readable.clone();
        if let Some(tenant) = resolved.rules.tenant.as_ref().filter(|tenant| tenant.shares_null) {
            let column = column_of_table(&referrer.table, &tenant.column);
            readable += &format!(" AND {column} IS NOT NULL");
        }
        part.readable = link.some_child_row_meets(&readable);
        Ok(part)
    }

    /// The name of an ordinary table as the database spells it. Fails for anything else.
    fn stored_name_of_table(&self, name: &str) -> Result<String> {
        match self.catalog.find(name) {
            Some(stored) if stored.kind == ObjectKind::Table => Ok(stored.name.clone()),
            Some(_) => Err(self.error(format!("{name} is not an ordinary table."))),
            None => {
                let names = self.catalog.objects().iter().map(|object| object.name.as_str());
                let nearest = did_you_mean(name, names);
                Err(self.error(format!("the database has no table {name}.{nearest}")))
            }
        }
    }

    /// Finds the foreign key from `child` to `parent` that the policy means by `columns`.
    fn find_link(&self, child: &str, parent: &str, columns: &[String]) -> Result<ForeignKeyLink> {
        ForeignKeyLink::find(self.connection, self.catalog, child, parent, columns)?
            .map_err(|mistake| self.error(mistake))
    }
}

/// Whether a child's filter can look its key up in the parent as the agent sees it. The parent's
/// `rules` must certainly show the real values of its `key`. A generated column is never certain,
/// since the plan hides it if it is computed from a withheld one.
fn can_be_read_by_children(rules: &TableRules, key: &TableColumn) -> bool {
    let is_masked = get_ignoring_case(&rules.mask, &key.name).is_some();
    // A parent's mask that reads other tables could lead back to the child.
    let masks_read_tables = rules.mask.values().any(|mask| !plain_names_in_rule(mask).is_empty());
    !(rules.hidden
        || rules.hides_column(&key.name)
        || key.generated
        || is_masked
        || masks_read_tables)
}
