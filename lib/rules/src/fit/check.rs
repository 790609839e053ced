//! Checks that everything the policy names exists in the database, and that each rule means what it says.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hasher},
};

use shop_sql_config::{TableRules, get_ignoring_case};
use shop_sql_ipc::problem::PolicyProblem;
use shop_sql_messages::failure::truncate_with_mark;
use shop_sql_sqlite::{
    catalog::ObjectKind,
    connection::SqlAuthor,
    error::{Error, Result},
    storage::{Snapshot, SupervisorClient},
};
use shop_sql_syntax::{ResolveError, names::did_you_mean, tree::QueryTree};

use super::{
    circular_rules::find_circular_rules, foreign_semantics::find_foreign_semantics,
    name_bindings::hash_name_bindings, named_queries::named_query_problem,
    self_comparisons::find_self_comparison, untied_tables::problems_of_untied_tables,
};
use crate::{
    plan::{
        Exposure, PlanEntry, PlannedDatabase, QueryToCheck, ViewExpansion, VisibilityPlan,
        means_agents_table, rule_query,
    },
    tenants::Ties,
};

/// The most problems that one misfit reports. More would not fit in a message between processes, or be read.
const MAX_PROBLEMS: usize = 20;
/// The length to which the message of one problem is cut.
const MAX_PROBLEM_LENGTH: usize = 1000;
/// The number of the group of rules that are always in force. The meaning of each group's names is
/// pinned apart. A mask on a name in `columns` is a group of its own, since it is in force only
/// while its column exists.
const RULES_ALWAYS_IN_FORCE: u16 = 0;

/// A snapshot of a database that is being served to the agent, with the channel to the supervisor.
#[derive(Clone, Copy)]
pub struct ServedSnapshot<'a> {
    /// The state of the database on which the plan was computed.
    pub snapshot: &'a Snapshot,
    /// The channel to the supervisor, which remembers what the rules' names meant when the server started.
    pub supervisor_client: &'a SupervisorClient,
}

/// Fails unless the policy fits the database. Call this before the plan is enforced, since it replaces the
/// connection's temporary views.
///
/// With `served`, the check also fails if a name in a rule has come to mean another column since the server
/// started, because the rule was reviewed for its first meaning.
pub fn check_fit(planned: &PlannedDatabase, served: Option<ServedSnapshot>) -> Result<()> {
    let mut check =
        FitCheck { planned, problems: Vec::new(), name_bindings: BTreeMap::new(), masks_seen: 0 };
    check.check_whole_policy()?;
    if !check.problems.is_empty() {
        return Err(Error::PolicyMismatch(check.problems));
    }
    let Some(ServedSnapshot { snapshot, supervisor_client }) = served else { return Ok(()) };
    if check.name_bindings.is_empty() {
        return Ok(());
    }
    // The supervisor keeps the first meaning for good, so that meaning must not come from a torn read.
    snapshot.confirm(supervisor_client)?;
    for (group, bindings) in check.name_bindings {
        let has_first_meaning = supervisor_client.pin_name_bindings(group, bindings.finish())?;
        if !has_first_meaning {
            let message = "a migration has changed what a name in a rule refers to. Check the rules, and restart the server.";
            let key = planned.policy.key_in_file(vec!["tables".into()]);
            return Err(Error::PolicyMismatch(vec![PolicyProblem {
                key,
                message: message.into(),
            }]));
        }
    }
    Ok(())
}

/// One run of the check that a policy fits a database, with what it has found so far.
struct FitCheck<'a> {
    planned: &'a PlannedDatabase,
    /// The ways in which the policy does not fit.
    problems: Vec<PolicyProblem>,
    /// For each group of rules, a running hash of which column each name in them refers to.
    name_bindings: BTreeMap<u16, DefaultHasher>,
    /// How many masks the policy has in the tables that have been checked, whether in force or not.
    masks_seen: usize,
}

impl FitCheck<'_> {
    /// Records a problem with the policy's setting at `key`, unless there are already too many problems.
    fn report_problem(&mut self, key: &[&str], message: String) {
        if self.problems.len() < MAX_PROBLEMS {
            let PolicyProblem { key, message } =
                PolicyProblem::new(key, truncate_with_mark(&message, MAX_PROBLEM_LENGTH));
            self.problems
                .push(PolicyProblem { key: self.planned.policy.key_in_file(key), message });
        }
    }

    /// Checks each section of the policy that names something in the database.
    fn check_whole_policy(&mut self) -> Result<()> {
        let PlannedDatabase { policy, plan, .. } = self.planned;
        for (name, rules) in &policy.tables {
            match plan.entry(name) {
                Some(entry) => self.check_table_rules(name, entry, rules)?,
                None => self.report_missing_table(name),
            }
            self.masks_seen += rules.mask.len();
        }
        for name in policy.views.keys() {
            self.check_policy_view(name);
        }
        self.report_circular_rules();
        self.check_denied_functions_exist()?;
        // An attached database's policy repeats the named queries, which are checked with `main`.
        if policy.attached_as.is_none() {
            for (name, query) in &policy.queries {
                if let Some(message) = named_query_problem(self.planned, &query.sql)? {
                    self.report_problem(&["queries", name, "sql"], message);
                }
            }
        }
        // A table whose rule has a mistake would be reported a second time, as not tied.
        if self.problems.is_empty() && policy.requires_ties() {
            self.report_untied_tables()?;
        }
        Ok(())
    }

    /// Reports each table that shows, and that is neither tied to the tenant nor marked as shared.
    fn report_untied_tables(&mut self) -> Result<()> {
        let policy = &self.planned.policy;
        let untied = Ties::decide(self.planned.resolver(), policy)?.untied_tables();
        for PolicyProblem { key, message } in problems_of_untied_tables(policy, &untied) {
            let key: Vec<&str> = key.iter().map(String::as_str).collect();
            self.report_problem(&key, message);
        }
        Ok(())
    }

    /// Reports that the policy has rules for a table that the database lacks.
    fn report_missing_table(&mut self, name: &str) {
        // Finding the nearest name is slow in a large schema, so it is skipped once the problem would be dropped.
        if self.problems.len() >= MAX_PROBLEMS {
            return;
        }
        let objects = self.planned.catalog.objects();
        let nearest = did_you_mean(name, objects.iter().map(|object| object.name.as_str()));
        let message = format!("the database has no table or view {name}.{nearest}");
        self.report_problem(&["tables", name], message);
    }

    /// Reports each table or view whose rules read, directly or not, that same table or view.
    fn report_circular_rules(&mut self) {
        let PlannedDatabase { policy, plan, .. } = self.planned;
        for (name, next) in find_circular_rules(plan) {
            let section =
                if get_ignoring_case(&policy.views, name).is_some() { "views" } else { "tables" };
            let message = format!(
                "its rules are circularly defined: they read {next}, whose rules lead back here. To read the real \
                 table, write unrestricted.{next}."
            );
            self.report_problem(&[section, name], message);
        }
    }

    /// Reports each name in `access.deny_functions` that is no SQL function.
    fn check_denied_functions_exist(&mut self) -> Result<()> {
        let PlannedDatabase { connection, policy, .. } = self.planned;
        for name in &policy.access.deny_functions {
            let known = connection.function_names()?;
            if !known.iter().any(|function| function.eq_ignore_ascii_case(name)) {
                let nearest = did_you_mean(name, known.iter().map(String::as_str));
                let message = format!("there is no function {name}.{nearest}");
                self.report_problem(&["access", "deny_functions"], message);
            }
        }
        Ok(())
    }

    /// Checks the columns, the masks and the row filter that the policy gives under `[tables.KEY]`.
    fn check_table_rules(
        &mut self,
        key: &str,
        entry: &PlanEntry,
        rules: &TableRules,
    ) -> Result<()> {
        if !rules.withholds_part_of_table() && rules.notes.is_empty() {
            return Ok(());
        }
        let columns = self.planned.resolver().column_names_before_rules(entry);
        // A view that the rules cannot be tried on is hidden whole, so a typo exposes nothing.
        let is_hidden_view = entry.kind == ObjectKind::View && !entry.is_shown();
        if is_hidden_view && columns.is_empty() {
            return Ok(());
        }
        for name in &rules.hide {
            self.check_column_exists(&["tables", key, "hide"], name, entry, &columns);
        }
        // A mask or a note on a name in `columns` waits until its column exists.
        let is_listed = |name: &str| rules.columns.is_some() && !rules.hides_column(name);
        for name in rules.mask.keys().filter(|name| !is_listed(name)) {
            self.check_column_exists(&["tables", key, "mask", name], name, entry, &columns);
        }
        for name in rules.notes.keys().filter(|name| !is_listed(name)) {
            self.check_column_exists(&["tables", key, "notes", name], name, entry, &columns);
        }
        if let Some(tenant) = &rules.tenant
            && !has_column(&columns, &tenant.column)
        {
            let section = self.planned.policy.section_with_tenant_keys(key);
            self.check_column_exists(&[section, key, "tenant"], &tenant.column, entry, &columns);
            return Ok(());
        }
        if is_hidden_view {
            return Ok(());
        }
        for (position, (name, mask)) in rules.mask.iter().enumerate() {
            let mut group = RULES_ALWAYS_IN_FORCE;
            if is_listed(name) {
                if !has_column(&columns, name) {
                    continue;
                }
                group = u16::try_from(self.masks_seen + position + 1).unwrap_or(group);
            }
            self.check_mask_or_filter(
                &["tables", key, "mask", name],
                mask,
                entry,
                &columns,
                group,
            )?;
        }
        if let Some(filter) = &rules.rows {
            let rows_key = ["tables", key, "rows"];
            self.check_mask_or_filter(&rows_key, filter, entry, &columns, RULES_ALWAYS_IN_FORCE)?;
        }
        Ok(())
    }

    /// Reports a problem at `key` unless `name` is among `columns`, which are those of `entry`.
    fn check_column_exists(
        &mut self,
        key: &[&str],
        name: &str,
        entry: &PlanEntry,
        columns: &[String],
    ) {
        if !has_column(columns, name) {
            let nearest = did_you_mean(name, columns.iter().map(String::as_str));
            self.report_problem(key, format!("{} has no column {name}.{nearest}", entry.name));
        }
    }

    /// Checks `rule`, which is a mask or the row filter of `entry`. `columns` are the entry's, for suggesting a name.
    /// `group` is the number of the group of rules with which its meaning is pinned.
    fn check_mask_or_filter(
        &mut self,
        key: &[&str],
        rule: &str,
        entry: &PlanEntry,
        columns: &[String],
        group: u16,
    ) -> Result<()> {
        let sql = rule_query(&entry.source_before_rules(), rule);
        let query = QueryToCheck {
            author: SqlAuthor::Policy,
            sql: &sql,
            column_list: "",
            rule_of: Some(entry),
        };
        match self.planned.resolver().check_meaning(query)? {
            Ok(checked) => self.check_compiled_rule(key, &sql, &checked.tree, group),
            Err(objection) => self.report_problem(key, objection.message_suggesting(columns)),
        }
        Ok(())
    }

    /// Checks the view that the policy defines under `[views.NAME]`.
    fn check_policy_view(&mut self, name: &str) {
        let PlannedDatabase { policy, plan, .. } = self.planned;
        let key = ["views", name, "sql"];
        let Some(entry) = plan.entry(name).filter(|entry| entry.is_policy_view) else {
            let message =
                format!("the database already has a table or view {name}. Choose another name.");
            return self.report_problem(&key, message);
        };
        let is_hidden_on_purpose = policy.rules_for(name).is_some_and(|rules| rules.hidden);
        if let Exposure::Hidden(reason) = &entry.exposure
            && !is_hidden_on_purpose
        {
            return self.report_problem(&key, reason.clone());
        }
        let Some(query) = entry.view_query() else { return };
        match self.planned.resolver().parse(&query.select, ViewExpansion::NoViews) {
            Ok(tree) => self.check_compiled_rule(&key, &query.select, &tree, RULES_ALWAYS_IN_FORCE),
            Err(ResolveError(cause)) => self.report_problem(&key, cause),
        }
    }

    /// Looks for the mistakes that remain in a rule that compiles and needs no hidden column. Also hashes what the
    /// rule's names refer to into the hash of its `group`. `sql` is the rule as a query, and `tree` is that query's tree.
    fn check_compiled_rule(&mut self, key: &[&str], sql: &str, tree: &QueryTree, group: u16) {
        let PlannedDatabase { catalog, plan, .. } = self.planned;
        let resolver = self.planned.resolver();
        let mistake = find_read_of_rebuilt_table(plan, tree)
            .or_else(|| find_read_of_pragma(plan, tree))
            .or_else(|| find_self_comparison(tree))
            .or_else(|| find_foreign_semantics(resolver, sql));
        if let Some(message) = mistake {
            self.report_problem(key, message);
        }
        let expanded = resolver.parse(sql, ViewExpansion::AllViews);
        let hasher = self.name_bindings.entry(group).or_default();
        hash_name_bindings(expanded.as_ref().unwrap_or(tree), catalog, hasher);
    }
}

/// Whether `name`, in any letter case, is among `columns`.
fn has_column(columns: &[String], name: &str) -> bool {
    columns.iter().any(|column| column.eq_ignore_ascii_case(name))
}

/// Returns a message if a rule reads a full-text table that is visible only because the sealer rebuilds it.
fn find_read_of_rebuilt_table(plan: &VisibilityPlan, rule: &QueryTree) -> Option<String> {
    let plain_names: Vec<String> = rule
        .tables()
        .filter(|table| means_agents_table(table))
        .map(|table| table.name.clone())
        .collect();
    for name in plan.restricted_tables_reached(&plain_names) {
        if plan.entry(&name).is_some_and(|entry| matches!(entry.exposure, Exposure::Rebuilt)) {
            return Some(format!(
                "it reads {name}, which only the sealed copy has. To read the real table, write unrestricted.{name}."
            ));
        }
    }
    None
}

/// Returns a message if a rule reads one of SQLite's `pragma_…` tables.
fn find_read_of_pragma(plan: &VisibilityPlan, rule: &QueryTree) -> Option<String> {
    for table in rule.tables() {
        let name = &table.name;
        if name.to_ascii_lowercase().starts_with("pragma_") && plan.entry(name).is_none() {
            return Some(format!(
                "it reads {name}, which would describe the sealed copy. A rule can read only tables and views."
            ));
        }
    }
    None
}
