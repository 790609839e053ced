//! Checks that everything the policy names exists in the database. A typo must not expose anything.

use std::collections::{BTreeMap, HashSet};

use shop_sql_engine::{
    catalog::Kind,
    connection::{Author, only_reads},
    error::{Error, Result, or_sql_error},
};
use shop_sql_policy::{PolicyView, TableRules, lookup};
use shop_sql_syntax::{admission, names::suggestion, sources::sources};
use shop_sql_wire::call::Problem;

use crate::plan::{
    Entry, Exposure, Planned, enclosed, helper_name, rebound_name, screen, sources_first, unrestricted_source,
};

/// More would not fit a frame, or be read.
const MAX_PROBLEMS: usize = 20;

pub fn check(planned: &Planned) -> Result<()> {
    let policy = &planned.policy;
    let mut check = Check { planned, problems: Vec::new(), reads: BTreeMap::new() };
    for (name, rules) in &policy.tables {
        let Planned { catalog, plan, .. } = planned;
        match plan.entry(name) {
            Some(entry) => check.table(name, entry, rules)?,
            None if check.problems.len() < MAX_PROBLEMS => {
                let near = suggestion(name, catalog.objects().iter().map(|table| table.name.as_str()));
                check.report(&["tables", name], format!("the database has no table or view {name}.{near}"));
            }
            None => {}
        }
    }
    for (name, view) in &policy.views {
        check.view(name, view)?;
    }
    check.circles()?;
    for name in &policy.access.deny_functions {
        let known = planned.connection.function_names()?;
        if !known.iter().any(|function| function.eq_ignore_ascii_case(name)) {
            let near = suggestion(name, known.iter().map(String::as_str));
            check.report(&["access", "deny_functions"], format!("there is no function {name}.{near}"));
        }
    }
    for (name, query) in policy.queries.iter().filter(|_| policy.attached_as.is_none()) {
        // This connection has no other database, so `CheckPolicy` compiles such a query.
        if sources(&query.sql).iter().any(|source| {
            source.schema.as_ref().is_some_and(|schema| lookup(&policy.databases, schema).is_some())
        }) {
            continue;
        }
        let admitted = admission::admit_with_placeholders(&query.sql).map_err(Error::from);
        let compiled = admitted.and_then(|query| {
            screen(query.text())?;
            only_reads(&planned.connection.compile(Author::Agent, query.text())?)
        });
        // Only the copy has a rebuilt table, so only there can a query on it be compiled.
        if compiled.is_ok() || !planned.plan.needs_rebuilt_table(&query.sql) {
            check.compiles(&["queries", name, "sql"], compiled, &[])?;
        }
    }
    if check.problems.is_empty() { Ok(()) } else { Err(Error::Misfit(check.problems)) }
}

struct Check<'a> {
    planned: &'a Planned,
    problems: Vec<Problem>,
    /// For each restricted table, the restricted tables that its rules read.
    reads: BTreeMap<String, Vec<String>>,
}

fn advice_for_rule(message: &str) -> &'static str {
    if message.eq_ignore_ascii_case("no such function: pseudonym") {
        " It needs a key: set secrets.key_file."
    } else if message.starts_with("no such table: ") {
        " A plain name means what the agent sees, and unrestricted.NAME the real table."
    } else {
        ""
    }
}

impl Check<'_> {
    fn report(&mut self, key: &[&str], message: String) {
        if self.problems.len() < MAX_PROBLEMS {
            let Problem { key, message } = Problem::new(key, shop_sql_wire::failure::cut(&message, 1000));
            self.problems.push(Problem { key: self.planned.policy.key_in_file(key), message });
        }
    }

    fn table(&mut self, key: &str, entry: &Entry, rules: &TableRules) -> Result<()> {
        if !rules.reshapes() && rules.notes.is_empty() {
            return Ok(());
        }
        let columns = self.column_names(entry)?;
        // A view that the rules cannot be tried on is hidden whole, so a typo exposes nothing.
        let is_hidden_view = entry.kind == Kind::View && !entry.is_shown();
        if is_hidden_view && columns.is_empty() {
            return Ok(());
        }
        let named = (rules.hide.iter().map(|name| (vec!["hide"], name)))
            .chain(rules.columns.iter().flatten().map(|name| (vec!["columns"], name)))
            .chain(rules.mask.keys().map(|name| (vec!["mask", name], name)))
            .chain(rules.notes.keys().map(|name| (vec!["notes", name], name)));
        for (inner_key, name) in named {
            if !columns.iter().any(|column| column.eq_ignore_ascii_case(name)) {
                let near = suggestion(name, columns.iter().map(String::as_str));
                let key = [&["tables", key], &inner_key[..]].concat();
                self.report(&key, format!("{} has no column {name}.{near}", entry.name));
            }
        }
        if is_hidden_view {
            return Ok(());
        }
        for (column, mask) in &rules.mask {
            self.expression(&["tables", key, "mask", column], entry, mask, &columns)?;
        }
        if let Some(rows) = &rules.rows {
            self.expression(&["tables", key, "rows"], entry, rows, &columns)?;
        }
        Ok(())
    }

    fn view(&mut self, name: &str, view: &PolicyView) -> Result<()> {
        let key = ["views", name, "sql"];
        let plan = &self.planned.plan;
        let Some(entry) = plan.entry(name).filter(|entry| entry.is_policy_view) else {
            self.report(
                &key,
                format!("the database already has a table or view {name}. Choose another name."),
            );
            return Ok(());
        };
        match &entry.exposure {
            Exposure::Hidden(_) if self.planned.policy.rules_for(name).is_some_and(|rules| rules.hidden) => {}
            Exposure::Hidden(cause) => self.report(&key, format!("{cause}.{}", advice_for_rule(cause))),
            _ if self.has_rebound_name(&key, &view.sql)?
                || self.rests_on_a_guess(&key, entry, &view.sql)? => {}
            _ => {
                let sql = format!("SELECT * FROM {}", unrestricted_source(entry, &self.planned.connection));
                self.rule_compiles(&key, entry, &sql, &[])?;
            }
        }
        Ok(())
    }

    fn has_rebound_name(&mut self, key: &[&str], rule: &str) -> Result<bool> {
        let Some(name) = rebound_name(rule, &self.planned.plan) else { return Ok(false) };
        let message = format!(
            "a subquery sees other tables as the agent does, where {name} is hidden, so the bare name could \
             mean another table's column. Write it as table.{name}, or read unrestricted.table."
        );
        self.report(key, message);
        Ok(true)
    }

    fn rests_on_a_guess(&mut self, key: &[&str], entry: &Entry, rule: &str) -> Result<bool> {
        let Some(message) = self.planned.guess_behind(&entry.name, rule)? else { return Ok(false) };
        self.report(key, message);
        Ok(true)
    }

    fn rule_compiles(&mut self, key: &[&str], entry: &Entry, sql: &str, columns: &[String]) -> Result<()> {
        match self.planned.connection.columns_read_by(Author::Policy, sql) {
            Ok(read) => {
                let gated = read
                    .iter()
                    .filter_map(|(gate, _)| self.planned.plan.entry(gate.strip_prefix(&helper_name(""))?));
                self.reads
                    .entry(entry.name.clone())
                    .or_default()
                    .extend(gated.map(|shape| shape.name.clone()));
                Ok(())
            }
            Err(Error::Failed(failure)) if !advice_for_rule(&failure.message).is_empty() => {
                self.report(key, format!("{}.{}", failure.message, advice_for_rule(&failure.message)));
                Ok(())
            }
            Err(error) => self.compiles(key, Err(error), columns),
        }
    }

    /// SQLite sees a circle of views, but not one that leads through a gate.
    fn circles(&mut self) -> Result<()> {
        for entry in self.planned.plan.shown().filter(|entry| entry.restriction().is_some()) {
            let restricted_by = entry.restricted_by.iter().cloned();
            self.reads.entry(entry.name.clone()).or_default().extend(restricted_by);
        }
        let nodes: Vec<(&str, Vec<String>)> =
            self.reads.iter().map(|(name, read)| (name.as_str(), read.clone())).collect();
        let mut done = HashSet::new();
        let mut circular = Vec::new();
        for at in sources_first(&nodes) {
            let (name, read) = &nodes[at];
            if let Some(other) =
                read.iter().find(|other| self.reads.contains_key(*other) && !done.contains(other.as_str()))
            {
                circular.push((name.to_string(), other.clone()));
            }
            done.insert(*name);
        }
        for (name, other) in circular {
            let section =
                if lookup(&self.planned.policy.views, &name).is_some() { "views" } else { "tables" };
            let message = format!(
                "its rules are circularly defined: they read {other}, whose rules lead back here. To read the real \
                 table, write unrestricted.{other}."
            );
            self.report(&[section, &name], message);
        }
        Ok(())
    }

    fn expression(
        &mut self,
        key: &[&str],
        entry: &Entry,
        expression: &str,
        columns: &[String],
    ) -> Result<()> {
        if self.has_rebound_name(key, expression)? || self.rests_on_a_guess(key, entry, expression)? {
            return Ok(());
        }
        // In a WHERE clause, an aggregate is an error rather than a change to the view's rows.
        let sql = format!(
            "SELECT 1 FROM {} WHERE {}",
            unrestricted_source(entry, &self.planned.connection),
            enclosed(expression)
        );
        self.rule_compiles(key, entry, &sql, columns)
    }

    fn column_names(&self, entry: &Entry) -> Result<Vec<String>> {
        Ok(match &entry.exposure {
            Exposure::Restricted(restriction) => {
                restriction.columns.iter().map(|(name, _)| name.clone()).collect()
            }
            Exposure::View(query) => query.columns.clone(),
            Exposure::Whole | Exposure::Rebuilt | Exposure::Hidden(_) => {
                let stored = or_sql_error(self.planned.connection.stored_columns(&entry.name))?;
                stored.unwrap_or_default().into_iter().map(|column| column.name).collect()
            }
        })
    }

    fn compiles(&mut self, key: &[&str], compiled: Result<()>, columns: &[String]) -> Result<()> {
        let Err(Error::Failed(failure)) = compiled else { return compiled };
        let missing = failure.message.strip_prefix("no such column: ");
        let near = missing.map(|name| suggestion(name, columns.iter().map(String::as_str)));
        let advice = failure.hint.map(|hint| format!(" {hint}")).or(near).unwrap_or_default();
        self.report(key, format!("{}.{advice}", failure.message.trim_end_matches('.')));
        Ok(())
    }
}
