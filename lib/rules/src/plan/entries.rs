//! The plan's collection of entries. Whatever has no entry is hidden.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use shop_sql_sqlite::catalog::ObjectKind;

use super::{
    dependency_order::{DependencyNode, dependency_order},
    entry::{Exposure, PlanEntry, Restriction},
    rule_sql::plain_names_in_rule,
};

/// The FTS5 functions that return the content of a full-text table's columns.
const FTS5_CONTENT_FUNCTIONS: &[&str] = &["highlight", "snippet", "fts5_get_locale"];

/// What a policy lets the agent see of each table and view of one database.
#[derive(Debug, Default)]
pub struct VisibilityPlan {
    /// An entry for each table and view, shown or hidden, by its name in lower case.
    entries: BTreeMap<String, PlanEntry>,
    /// The lower-case names of the entries that are shown, sorted by dependency level and then by name.
    shown_names: Vec<String>,
    /// The names of the hidden columns of all restricted tables and views, in lower case.
    hidden_column_names: HashSet<String>,
    /// The lower-case names of the tables from which the sealer rebuilds a full-text table.
    full_text_content_tables: HashSet<String>,
    /// How many tables are hidden only because the policy does not name them and leaves `access.tables` at its
    /// default. The operator is told this number.
    pub unnamed_table_count: usize,
}

impl VisibilityPlan {
    /// Adds a hidden entry for a table or view. Every entry starts like this, and only `set_exposure` can show it.
    pub(super) fn add_hidden(&mut self, name: &str, kind: ObjectKind, reason: &str) {
        self.entries.insert(name.to_ascii_lowercase(), hidden_entry(name, kind, reason));
    }

    /// Adds a hidden entry for one of the policy's `[views]`. The caller must have checked that the name is free.
    pub(super) fn add_hidden_policy_view(&mut self, name: &str, reason: &str) {
        let entry =
            PlanEntry { is_policy_view: true, ..hidden_entry(name, ObjectKind::View, reason) };
        self.entries.insert(name.to_ascii_lowercase(), entry);
    }

    /// Records how much of the entry `name` the agent sees. `sources` are the tables and views that the entry's
    /// definition reads. Call this at most once for an entry, and after it has been called for those sources.
    pub(super) fn set_exposure(&mut self, name: &str, exposure: Exposure, sources: Vec<String>) {
        let key = name.to_ascii_lowercase();
        let restricted_sources = self.restricted_tables_reached(&sources);
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let mut reads = sources;
        match &exposure {
            Exposure::Restricted(restriction) => {
                reads.extend(restriction.masks_and_filter().flat_map(plain_names_in_rule));
                self.hidden_column_names.extend(restriction.hidden_column_names());
            }
            Exposure::Rebuilt => {
                let content_tables = reads.iter().map(|name| name.to_ascii_lowercase());
                self.full_text_content_tables.extend(content_tables);
            }
            Exposure::Hidden(_) | Exposure::Whole | Exposure::View(_) => {}
        }
        entry.exposure = exposure;
        entry.restricted_sources = restricted_sources;
        entry.tables_read = reads;
        if entry.is_shown() {
            self.shown_names.push(key);
        }
    }

    /// Gives each shown entry its dependency level, and sorts the shown entries by it. Call this once all are decided.
    pub(super) fn sort_by_level(&mut self) {
        let mut nodes = Vec::new();
        for name in &self.shown_names {
            nodes.push(DependencyNode { name, names_read: self.entries[name].tables_read.clone() });
        }
        for position in dependency_order(&nodes) {
            let node = &nodes[position];
            let mut level = 0;
            for source in node.names_read.iter().filter_map(|name| self.entry(name)) {
                if source.is_shown() {
                    level = level.max(source.dependency_level + 1);
                }
            }
            if let Some(entry) = self.entries.get_mut(node.name) {
                entry.dependency_level = level;
            }
        }
        self.shown_names
            .sort_by_cached_key(|name| (self.entries[name].dependency_level, name.clone()));
    }

    /// The entries of all tables and views, hidden ones too, sorted by name.
    pub fn entries(&self) -> impl Iterator<Item = &PlanEntry> {
        self.entries.values()
    }

    /// The entries of the tables and views that the agent sees. Each comes after the entries that it reads.
    pub fn shown_entries(&self) -> impl Iterator<Item = &PlanEntry> {
        self.shown_names.iter().map(|name| &self.entries[name])
    }

    /// Finds the entry of the table or view called `name`, in any letter case. The entry may be hidden.
    pub fn entry(&self, name: &str) -> Option<&PlanEntry> {
        self.entries.get(&name.to_ascii_lowercase())
    }

    /// Whether a table or view called `table` exists and is hidden from the agent.
    pub fn hides_table(&self, table: &str) -> bool {
        self.entry(table).is_some_and(|entry| !entry.is_shown())
    }

    /// The rules under which the agent sees `table`, if it is shown and has any.
    pub fn restriction(&self, table: &str) -> Option<&Restriction> {
        self.entry(table)?.restriction()
    }

    /// Whether `table` is shown with rules that leave out `column`.
    pub(super) fn rules_hide_column(&self, table: &str, column: &str) -> bool {
        self.restriction(table).is_some_and(|restriction| restriction.hides_column(column))
    }

    /// The names of the restricted or rebuilt tables and views that reading `sources` involves: those among
    /// `sources`, and those that any view among them reads.
    pub fn restricted_tables_reached(&self, sources: &[String]) -> BTreeSet<String> {
        let mut restricted = BTreeSet::new();
        for entry in sources.iter().filter_map(|name| self.entry(name)) {
            if matches!(entry.exposure, Exposure::Restricted(_) | Exposure::Rebuilt) {
                restricted.insert(entry.name.clone());
            }
            restricted.extend(entry.restricted_sources.iter().cloned());
        }
        restricted
    }

    /// Whether the sealer rebuilds a full-text table from the rows of `table`.
    pub fn rebuilds_full_text_from(&self, table: &str) -> bool {
        self.full_text_content_tables.contains(&table.to_ascii_lowercase())
    }

    /// Whether any restricted table or view has a hidden column called `name`, which must be in lower case.
    pub(super) fn is_name_of_hidden_column(&self, name: &str) -> bool {
        self.hidden_column_names.contains(name)
    }

    /// The SQL functions that live hiding must deny to the agent, which are some of FTS5's if a virtual table has
    /// rules. They take a cursor's number, so they can be aimed at any full-text table that the query reads, and
    /// would return its hidden columns.
    pub fn functions_that_could_leak(&self) -> &'static [&'static str] {
        let is_restricted_virtual_table = |entry: &PlanEntry| {
            matches!(entry.kind, ObjectKind::Virtual(_)) && entry.restriction().is_some()
        };
        if self.entries().any(is_restricted_virtual_table) { FTS5_CONTENT_FUNCTIONS } else { &[] }
    }
}

/// Makes the plan's entry for a table or view that is hidden for `reason`.
fn hidden_entry(name: &str, kind: ObjectKind, reason: &str) -> PlanEntry {
    PlanEntry {
        name: name.into(),
        kind,
        exposure: Exposure::Hidden(reason.into()),
        tables_read: Vec::new(),
        dependency_level: 0,
        restricted_sources: BTreeSet::new(),
        is_policy_view: false,
    }
}
