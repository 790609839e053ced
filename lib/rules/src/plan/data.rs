//! The plan itself. Whatever it has no entry for is hidden.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use shop_sql_messages::review::Verdict;
use shop_sql_sqlite::{catalog::Kind, reserved::RESERVED_SCHEMA};
use shop_sql_syntax::names::quote;

use super::{
    affinity::Operand,
    order::sources_first,
    rule_sql::{names_in_rule, query_name, rule_query},
};

#[derive(Debug, Default)]
pub struct Plan {
    /// By name in lower case.
    entries: BTreeMap<String, Entry>,
    /// The names of the entries that are shown, by level and then by name.
    shown: Vec<String>,
    /// The names of every table's hidden columns, in lower case.
    hidden_columns: HashSet<String>,
    /// The tables that rebuilt full-text tables read, in lower case.
    rebuilt_from: HashSet<String>,
    /// How many are hidden only by the default of `access.tables`, which the operator is told.
    pub unnamed_tables: usize,
}

#[derive(Debug)]
pub struct Entry {
    pub name: String,
    pub kind: Kind,
    pub exposure: Exposure,
    /// What its definition and its rules read by plain names.
    pub reads: Vec<String>,
    /// It reads only entries of a lower level, unless its rules are circular.
    pub level: usize,
    /// For a view: the restricted tables and views that it reads, through any chain of views.
    pub restricted_by: BTreeSet<String>,
    /// It is one of the policy's `[views]`, and not in the file.
    pub is_policy_view: bool,
}

#[derive(Debug)]
pub enum Exposure {
    /// It is hidden for this reason.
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
    /// The same, and those that a `*` would give if no column were hidden.
    pub real_columns: Vec<String>,
    /// A `SELECT` that never names `main`.
    pub select: String,
    /// How each of `real_columns` compares. Empty for a view that no rule touches, which compares as the real one does.
    pub(super) operands: Vec<Operand>,
}

#[derive(Debug)]
pub struct Restriction {
    /// What the rules apply to, if that is not the stored table of the entry's name.
    pub query: Option<Query>,
    pub columns: Vec<(String, Verdict)>,
    /// The row filter.
    pub rows: Option<String>,
    pub order: ViewOrder,
}

/// The order in which a view with rules gives its rows.
#[derive(Debug)]
pub enum ViewOrder {
    /// As its query gives them, which can tell of nothing that is withheld.
    AsGiven,
    /// By these terms of its `ORDER BY`, and then by its values.
    ByValuesAfter(Vec<SortTerm>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortTerm {
    pub value: String,
    pub descending: bool,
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

    /// Its masks and its filter.
    pub fn rules(&self) -> impl Iterator<Item = &str> {
        let masks = self.columns.iter().filter_map(|(_, verdict)| match verdict {
            Verdict::Masked { mask } => Some(mask),
            _ => None,
        });
        masks.chain(&self.rows).map(String::as_str)
    }

    pub fn withholds_columns(&self) -> bool {
        self.columns.iter().any(|(_, verdict)| *verdict != Verdict::Visible)
    }

    pub fn verdict(&self, column: &str) -> Option<&Verdict> {
        self.columns
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(column))
            .map(|(_, verdict)| verdict)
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

    /// For a view that is shown.
    pub fn query(&self) -> Option<&Query> {
        match &self.exposure {
            Exposure::View(query) => Some(query),
            _ => self.restriction()?.query.as_ref(),
        }
    }

    /// The `FROM` clause that reads it before its own rules.
    pub fn source(&self) -> String {
        match self.restriction().and_then(|restriction| restriction.query.as_ref()) {
            Some(_) => format!("temp.{} AS {}", quote(&query_name(&self.name)), quote(&self.name)),
            None => format!("{RESERVED_SCHEMA}.{}", quote(&self.name)),
        }
    }

    /// Its definition, and a query for each of its masks and for its filter.
    pub fn queries(&self) -> impl Iterator<Item = String> {
        let rules = self
            .restriction()
            .into_iter()
            .flat_map(Restriction::rules)
            .map(|rule| rule_query(&self.source(), rule));
        self.query().map(|query| query.select.clone()).into_iter().chain(rules)
    }

    /// Whether the real table or view has this column, or this name for its rowid, and the agent's lacks it.
    pub fn lacks(&self, column: &str) -> bool {
        match &self.exposure {
            Exposure::Whole | Exposure::Rebuilt => false,
            Exposure::Hidden(_) => true,
            Exposure::View(query) => {
                !query.columns.iter().any(|own| own.eq_ignore_ascii_case(column))
            }
            Exposure::Restricted(restriction) => {
                restriction.verdict(column).is_none_or(Verdict::is_hidden)
            }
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
            reads: Vec::new(),
            level: 0,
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
        self.entries
            .entry(name.to_ascii_lowercase())
            .and_modify(|entry| entry.is_policy_view = true);
        true
    }

    /// Call at most once for an entry, after the tables and views of its definition, `sources`, have been decided.
    pub(super) fn decide(&mut self, name: &str, exposure: Exposure, sources: Vec<String>) {
        let (key, restricted_by) = (name.to_ascii_lowercase(), self.restricted_behind(&sources));
        let Some(entry) = self.entries.get_mut(&key) else { return };
        (entry.exposure, entry.restricted_by) = (exposure, restricted_by);
        let of_rules =
            entry.restriction().into_iter().flat_map(Restriction::rules).flat_map(names_in_rule);
        entry.reads = sources.into_iter().chain(of_rules).collect();
        self.hidden_columns
            .extend(entry.restriction().into_iter().flat_map(Restriction::hidden_columns));
        if let Exposure::Rebuilt = entry.exposure {
            self.rebuilt_from.extend(entry.reads.iter().map(|name| name.to_ascii_lowercase()));
        }
        if entry.is_shown() {
            self.shown.push(key);
        }
    }

    /// Call last.
    pub(super) fn sort_by_level(&mut self) {
        let nodes: Vec<_> = self
            .shown
            .iter()
            .map(|name| (name.as_str(), self.entries[name].reads.clone()))
            .collect();
        for at in sources_first(&nodes) {
            let (name, reads) = &nodes[at];
            let level = reads
                .iter()
                .filter_map(|read| self.entry(read).filter(|read| read.is_shown()))
                .map(|read| read.level + 1)
                .max();
            self.entries.entry((*name).into()).and_modify(|entry| entry.level = level.unwrap_or(0));
        }
        self.shown.sort_by_cached_key(|name| (self.entries[name].level, name.clone()));
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    /// Each after the tables and views that it reads.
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
            let differs = matches!(entry.exposure, Exposure::Restricted(_) | Exposure::Rebuilt);
            restricted.extend(differs.then(|| entry.name.clone()));
            restricted.extend(entry.restricted_by.iter().cloned());
        }
        restricted
    }

    /// Whether a sealer builds a full-text table from this one.
    pub fn rebuilds_from(&self, table: &str) -> bool {
        self.rebuilt_from.contains(&table.to_ascii_lowercase())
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
