//! The plan itself. Whatever it has no entry for is hidden.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use shop_sql_engine::catalog::Kind;
use shop_sql_wire::review::Verdict;

use super::sql::names_read;

#[derive(Debug, Default)]
pub struct Plan {
    /// By name in lower case.
    entries: BTreeMap<String, Entry>,
    /// The names of the entries that are shown, each after those that it reads.
    shown: Vec<String>,
    /// In lower case, of every table.
    hidden_columns: HashSet<String>,
    /// How many are hidden only by the default of `access.tables`, which the operator is told.
    pub unnamed_tables: usize,
}

#[derive(Debug)]
pub struct Entry {
    pub name: String,
    pub kind: Kind,
    pub exposure: Exposure,
    /// For a view: the restricted tables and views that it reads, through any chain of views.
    pub restricted_by: BTreeSet<String>,
    /// It is one of the policy's `[views]`, and not in the file.
    pub is_policy_view: bool,
}

#[derive(Debug)]
pub enum Exposure {
    /// With the reason.
    Hidden(String),
    /// Exactly as it is stored.
    Whole,
    /// A stored view, which reads other tables as the agent sees them.
    View(Query),
    Restricted(Restriction),
    /// A full-text table that a sealer builds anew from what is visible of its content.
    Rebuilt,
}

/// A view's definition.
#[derive(Clone, Debug)]
pub struct Query {
    pub columns: Vec<String>,
    /// A `SELECT` that never names `main`.
    pub select: String,
}

#[derive(Debug)]
pub struct Restriction {
    /// What the rules apply to, if that is not the stored table of the entry's name.
    pub query: Option<Query>,
    pub columns: Vec<(String, Verdict)>,
    /// The row filter.
    pub rows: Option<String>,
}

impl Restriction {
    pub fn shown_columns(&self) -> impl Iterator<Item = &(String, Verdict)> {
        self.columns.iter().filter(|(_, verdict)| !verdict.is_hidden())
    }

    /// In lower case.
    pub fn hidden_columns(&self) -> impl Iterator<Item = String> {
        self.columns
            .iter()
            .filter(|(_, verdict)| verdict.is_hidden())
            .map(|(name, _)| name.to_ascii_lowercase())
    }

    /// Its query, its masks and its filter.
    pub fn sql(&self) -> impl Iterator<Item = &str> {
        let masks = self.columns.iter().filter_map(|(_, verdict)| match verdict {
            Verdict::Masked { mask } => Some(mask),
            _ => None,
        });
        self.query.iter().map(|query| &query.select).chain(masks).chain(&self.rows).map(String::as_str)
    }

    pub fn withholds_columns(&self) -> bool {
        self.columns.iter().any(|(_, verdict)| *verdict != Verdict::Visible)
    }

    pub fn verdict(&self, column: &str) -> Option<&Verdict> {
        self.columns.iter().find(|(name, _)| name.eq_ignore_ascii_case(column)).map(|(_, verdict)| verdict)
    }

    /// Neither hidden nor masked.
    pub fn shows_as_is(&self, column: &str) -> bool {
        self.verdict(column) == Some(&Verdict::Visible)
    }
}

impl Entry {
    pub fn is_shown(&self) -> bool {
        !matches!(self.exposure, Exposure::Hidden(_))
    }

    pub fn restriction(&self) -> Option<&Restriction> {
        match &self.exposure {
            Exposure::Restricted(restriction) => Some(restriction),
            _ => None,
        }
    }
}

impl Plan {
    /// Every entry starts here.
    pub(super) fn add_hidden(&mut self, name: &str, kind: Kind, reason: &str) {
        let exposure = Exposure::Hidden(reason.into());
        let entry = Entry {
            name: name.into(),
            kind,
            exposure,
            restricted_by: BTreeSet::new(),
            is_policy_view: false,
        };
        self.entries.insert(name.to_ascii_lowercase(), entry);
    }

    /// False if the name is taken.
    pub(super) fn add_hidden_policy_view(&mut self, name: &str, reason: &str) -> bool {
        if self.entry(name).is_some() {
            return false;
        }
        self.add_hidden(name, Kind::View, reason);
        self.entries.entry(name.to_ascii_lowercase()).and_modify(|entry| entry.is_policy_view = true);
        true
    }

    /// Call at most once for an entry, after everything that it reads has been decided.
    pub(super) fn decide(&mut self, name: &str, exposure: Exposure, restricted_by: BTreeSet<String>) {
        let key = name.to_ascii_lowercase();
        let Some(entry) = self.entries.get_mut(&key) else { return };
        entry.exposure = exposure;
        entry.restricted_by = restricted_by;
        self.hidden_columns.extend(entry.restriction().into_iter().flat_map(Restriction::hidden_columns));
        if entry.is_shown() {
            self.shown.push(key);
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    /// Each after the tables and views that it is defined on.
    pub fn shown(&self) -> impl Iterator<Item = &Entry> {
        self.shown.iter().map(|name| &self.entries[name])
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.get(&name.to_ascii_lowercase())
    }

    /// Whether the file has such a table, and the agent must not know.
    pub fn conceals(&self, table: &str) -> bool {
        self.entry(table).is_some_and(|entry| !entry.is_shown())
    }

    pub fn restriction(&self, table: &str) -> Option<&Restriction> {
        self.entry(table)?.restriction()
    }

    pub fn hides_column(&self, table: &str, column: &str) -> bool {
        self.restriction(table)
            .is_some_and(|restriction| restriction.verdict(column).is_none_or(Verdict::is_hidden))
    }

    /// The restricted tables and views among `sources`, and behind the views among them.
    pub fn restricted_behind(&self, sources: &[String]) -> BTreeSet<String> {
        let mut restricted = BTreeSet::new();
        for entry in sources.iter().filter_map(|name| self.entry(name)) {
            restricted.extend(entry.restriction().map(|_| entry.name.clone()));
            restricted.extend(entry.restricted_by.iter().cloned());
        }
        restricted
    }

    /// Whether `sql` reads a table that only a sealed copy has, by itself or through stored views.
    pub fn needs_rebuilt_table(&self, sql: &str) -> bool {
        let (mut pending, mut seen) = (names_read(sql), HashSet::new());
        while let Some(name) = pending.pop() {
            match self.entry(&name).map(|entry| &entry.exposure) {
                Some(Exposure::Rebuilt) => return true,
                Some(Exposure::View(query)) if seen.insert(name) => pending.extend(names_read(&query.select)),
                _ => {}
            }
        }
        false
    }

    /// Whether any table has a hidden column of this name, which must be in lower case.
    pub fn is_name_of_hidden_column(&self, name: &str) -> bool {
        self.hidden_columns.contains(name)
    }

    /// FTS5's functions take a cursor's number, so they can be aimed at any full-text table that
    /// the query reads, and would return its hidden columns.
    pub fn unsafe_functions(&self) -> &'static [&'static str] {
        let is_restricted_virtual_table =
            |entry: &Entry| matches!(entry.kind, Kind::Virtual(_)) && entry.restriction().is_some();
        if self.entries().any(is_restricted_virtual_table) {
            &["highlight", "snippet", "fts5_get_locale"]
        } else {
            &[]
        }
    }
}
