//! Checks that everything the policy names exists in the database, and that each rule means what it says.

use std::hash::{DefaultHasher, Hash, Hasher};

use shop_sql_config::{TableRules, lookup};
use shop_sql_ipc::problem::Problem;
use shop_sql_messages::failure::cut;
use shop_sql_sqlite::{
    catalog::Kind,
    connection::{Author, only_reads},
    error::{Error, Result, SqliteMessage, or_sql_error},
};
use shop_sql_syntax::{
    Unreadable, admission,
    names::{strictly_quoted, suggestion},
    tables_in,
    token::rewrite,
    tree::{Column, Expr, Naming, Op, Tree},
};

use super::{circles::circles, guesses::guess_behind, idle_comparisons::idle_comparison};
use crate::plan::{Entry, Expand, Exposure, Objection, Planned, is_plain, rule_query, screen};

/// More would not fit a frame, or be read.
const MAX_PROBLEMS: usize = 20;

/// Returns a digest of what each name in the rules refers to, if there are rules. Call it before any stand-in is in force.
pub fn check(planned: &Planned) -> Result<Option<u64>> {
    let Planned { connection, policy, catalog, plan } = planned;
    let mut check = Check { planned, problems: Vec::new(), bindings: None };
    for (name, rules) in &policy.tables {
        match plan.entry(name) {
            Some(entry) => check.table(name, entry, rules)?,
            None if check.problems.len() < MAX_PROBLEMS => {
                let near =
                    suggestion(name, catalog.objects().iter().map(|table| table.name.as_str()));
                check.report(
                    &["tables", name],
                    format!("the database has no table or view {name}.{near}"),
                );
            }
            None => {}
        }
    }
    policy.views.keys().for_each(|name| check.view(name));
    for (name, other) in circles(plan) {
        let section = if lookup(&policy.views, name).is_some() { "views" } else { "tables" };
        let message = format!(
            "its rules are circularly defined: they read {other}, whose rules lead back here. To read the real \
             table, write unrestricted.{other}."
        );
        check.report(&[section, name], message);
    }
    for name in &policy.access.deny_functions {
        let known = connection.function_names()?;
        if !known.iter().any(|function| function.eq_ignore_ascii_case(name)) {
            let near = suggestion(name, known.iter().map(String::as_str));
            check.report(
                &["access", "deny_functions"],
                format!("there is no function {name}.{near}"),
            );
        }
    }
    for (name, query) in policy.queries.iter().filter(|_| policy.attached_as.is_none()) {
        check.named_query(name, &query.sql)?;
    }
    if check.problems.is_empty() {
        Ok(check.bindings.map(|all| all.finish()))
    } else {
        Err(Error::Misfit(check.problems))
    }
}

struct Check<'a> {
    planned: &'a Planned,
    problems: Vec<Problem>,
    bindings: Option<DefaultHasher>,
}

impl Check<'_> {
    fn report(&mut self, key: &[&str], message: String) {
        if self.problems.len() < MAX_PROBLEMS {
            let Problem { key, message } = Problem::new(key, cut(&message, 1000));
            self.problems.push(Problem { key: self.planned.policy.key_in_file(key), message });
        }
    }

    fn table(&mut self, key: &str, entry: &Entry, rules: &TableRules) -> Result<()> {
        if !rules.reshapes() && rules.notes.is_empty() {
            return Ok(());
        }
        let columns = self.column_names(entry);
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
        let masks =
            rules.mask.iter().map(|(column, mask)| (vec!["tables", key, "mask", column], mask));
        let filter = rules.rows.iter().map(|rows| (vec!["tables", key, "rows"], rows));
        for (key, rule) in masks.chain(filter).filter(|_| !is_hidden_view) {
            let query = rule_query(&entry.source(), rule);
            match self.planned.relations().meaning(Author::Policy, "", &query, Some(entry))? {
                Ok(meaning) => self.rule(&key, &query, &meaning.tree),
                Err(Objection::Invalid(cause)) => {
                    self.report(&key, with_nearest_column(cause, &columns))
                }
                Err(objection) => self.report(&key, objection.with_its_cure()),
            }
        }
        Ok(())
    }

    fn view(&mut self, name: &str) {
        let (key, Planned { policy, plan, .. }) = (["views", name, "sql"], self.planned);
        let Some(entry) = plan.entry(name).filter(|entry| entry.is_policy_view) else {
            return self.report(
                &key,
                format!("the database already has a table or view {name}. Choose another name."),
            );
        };
        match (&entry.exposure, entry.query()) {
            (Exposure::Hidden(cause), _)
                if !policy.rules_for(name).is_some_and(|rules| rules.hidden) =>
            {
                self.report(&key, cause.clone())
            }
            (_, Some(query)) => match self.planned.relations().tree(&query.select, Expand::Nothing)
            {
                Ok(tree) => self.rule(&key, &query.select, &tree),
                Err(Unreadable(cause)) => self.report(&key, cause),
            },
            _ => {}
        }
    }

    /// For a rule that compiles, and that needs no hidden column.
    fn rule(&mut self, key: &[&str], query: &str, tree: &Tree) {
        let (relations, plan) = (self.planned.relations(), &self.planned.plan);
        let read: Vec<String> =
            tree.tables().filter(|table| is_plain(table)).map(|table| table.name.clone()).collect();
        let is_rebuilt = |name: &String| {
            plan.entry(name).is_some_and(|entry| matches!(entry.exposure, Exposure::Rebuilt))
        };
        let rebuilt = plan.restricted_behind(&read).into_iter().find(is_rebuilt).map(|name| {
            format!("it reads {name}, which only the sealed copy has. To read the real table, write unrestricted.{name}.")
        });
        let is_of_the_file = |name: &&str| {
            name.to_ascii_lowercase().starts_with("pragma_") && plan.entry(name).is_none()
        };
        let pragma = tree.tables().map(|table| table.name.as_str()).find(is_of_the_file);
        let pragma = pragma.map(|name| format!("it reads {name}, which would describe the sealed copy. A rule can read only tables and views."));
        if let Some(message) = rebuilt
            .or(pragma)
            .or_else(|| idle_comparison(tree))
            .or_else(|| guess_behind(relations, query))
        {
            self.report(key, message);
        }
        let expanded = relations.tree(query, Expand::AllViews);
        self.note_bindings(expanded.as_ref().unwrap_or(tree));
    }

    fn note_bindings(&mut self, tree: &Tree) {
        let bindings = self.bindings.get_or_insert_default();
        for table in tree.sources.iter().filter_map(|source| source.table.as_ref()) {
            self.planned.catalog.find(&table.name).is_some().hash(bindings);
        }
        let identity = |column: &Column| {
            (column.source, column.at.is_none(), tree.name_of(column).to_ascii_lowercase())
        };
        tree.needed().into_iter().for_each(|column| identity(column).hash(bindings));
        // Any other column that a `*` gives plays no part.
        for query in &tree.queries {
            let results = query
                .arms
                .iter()
                .flat_map(|arm| &arm.results)
                .filter(|output| output.naming != Naming::Star);
            for node in
                results.map(|output| &output.expr).chain(tree.clauses(query)).flat_map(Expr::nodes)
            {
                std::mem::discriminant(&node.op).hash(bindings);
                let Op::Column(column) = &node.op else { continue };
                for meant in tree.stored(column).into_iter().chain([column]) {
                    identity(meant).hash(bindings);
                }
            }
        }
    }

    fn named_query(&mut self, name: &str, sql: &str) -> Result<()> {
        let Planned { connection, policy, plan, .. } = self.planned;
        let tables = tables_in(sql);
        // This connection has no other database, so `CheckPolicy` compiles such a query.
        if tables
            .iter()
            .filter_map(|table| table.database.as_ref())
            .any(|database| lookup(&policy.databases, database).is_some())
        {
            return Ok(());
        }
        let shown_columns = |entry: &Entry| {
            self.column_names(entry)
                .into_iter()
                .filter(|name| !entry.lacks(name))
                .collect::<Vec<_>>()
        };
        let compile = || {
            let query = admission::admit_with_placeholders(sql)?;
            if connection.is_attached() {
                screen(sql)?;
            }
            if policy.has_rules() {
                self.planned.relations().set_empty_stand_ins(sql, None, shown_columns)?;
            }
            only_reads(&connection.compile(Author::Agent, &rewrite(query.text(), strictly_quoted))?)
        };
        if let Err(cause) = or_sql_error(compile())? {
            let columns: Vec<String> = tables
                .iter()
                .filter_map(|table| plan.entry(&table.name))
                .flat_map(shown_columns)
                .collect();
            let message = match SqliteMessage::classify(&cause) {
                SqliteMessage::NoSuchTable(table) => {
                    let near = suggestion(table, plan.shown().map(|entry| entry.name.as_str()));
                    format!("{cause}.{near}")
                }
                _ => with_nearest_column(cause, &columns),
            };
            self.report(&["queries", name, "sql"], message);
        }
        Ok(())
    }

    /// Before the entry's own rules.
    fn column_names(&self, entry: &Entry) -> Vec<String> {
        match entry.query() {
            Some(query) => query.columns.clone(),
            None => self
                .planned
                .connection
                .relation(&entry.name)
                .map(|stored| stored.columns.to_vec())
                .unwrap_or_default(),
        }
    }
}

fn with_nearest_column(cause: String, columns: &[String]) -> String {
    let near = match SqliteMessage::classify(&cause) {
        SqliteMessage::NoSuchColumn(name) => suggestion(name, columns.iter().map(String::as_str)),
        _ => String::new(),
    };
    Objection::Invalid(cause).with_its_cure() + &near
}
