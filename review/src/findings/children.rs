//! `unfiltered-child`: a table that shows rows which belong to another table's withheld ones.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use shop_sql_config::TableRules;
use shop_sql_messages::findings::FindingId;
use shop_sql_rules::plan::Entry;
use shop_sql_sqlite::{catalog::Kind, reserved::VARIABLE_FUNCTION};
use shop_sql_syntax::{
    names::{typed, words},
    tree::{Expr, Op},
};

use super::examiner::{Examiner, Place};
use crate::related::{Key, Related};

/// What a table's whole filter goes by.
#[derive(Default)]
struct Filter {
    /// The own columns that it compares or looks up, in lower case.
    columns: BTreeSet<String>,
    /// It reads another table through that one's filter.
    reads_a_filtered_table: bool,
    variables: BTreeSet<String>,
    /// Each an own column, and the variable that it is compared with.
    compared: Vec<(String, String)>,
}

impl Examiner<'_> {
    pub fn unfiltered_children(&mut self, related: &Related) {
        let rules = self.policy.rules_by_table();
        let of = |entry: &Entry| {
            Some((
                entry.name.clone(),
                self.filter(entry, rules.get(&entry.name.to_ascii_lowercase())?)?,
            ))
        };
        let filters: BTreeMap<String, Filter> = self.plan.entries().filter_map(of).collect();
        let by_variable = columns_that_choose_a_tenant(&filters, related);
        let unfiltered = Filter::default();
        for entry in self.plan.shown().filter(|entry| entry.kind == Kind::Table) {
            let (own, place) =
                (filters.get(&entry.name).unwrap_or(&unfiltered), Place::table(&entry.name, &[]));
            for key in related.keys_of(&entry.name).filter(|key| key.parent != entry.name) {
                let reads_the_key = key
                    .columns()
                    .iter()
                    .all(|column| own.columns.contains(&column.to_ascii_lowercase()));
                let is_passed_on = |filter: &Filter| {
                    reads_the_key && (own.reads_a_filtered_table || filter.variables.is_empty())
                        || !own.variables.is_disjoint(&filter.variables)
                };
                let mut ancestors = self.filtered_through(key, related, &filters).into_iter();
                if let Some((ancestor, _)) = ancestors.find(|(_, filter)| !is_passed_on(filter)) {
                    let risk =
                        format!("shows the rows that belong to the withheld rows of {ancestor}");
                    let columns = related.columns_to_name(key);
                    let parent = match columns.is_empty() {
                        true => format!("{:?}", key.parent),
                        false => format!("{{ table = {:?}, columns = {columns:?} }}", key.parent),
                    };
                    let between = if ancestor == key.parent {
                        String::new()
                    } else {
                        format!(" Let {} follow its parent too.", key.parent)
                    };
                    self.report(
                        FindingId::UnfilteredChild,
                        place,
                        risk,
                        format!("Pass the filter on: follows = {parent}.{between}"),
                    );
                }
            }
            for column in
                self.connection.relation(&entry.name).iter().flat_map(|own| own.columns.iter())
            {
                let names = [column.to_ascii_lowercase(), related.source_of(&entry.name, column)];
                let mut choosing = names.iter().filter_map(|name| by_variable.get(name));
                let is_unfiltered = |variable: &str| {
                    !own.variables.contains(variable) && !own.reads_a_filtered_table
                };
                if let Some((other, variable)) =
                    choosing.find(|(_, variable)| is_unfiltered(variable))
                {
                    let risk =
                        format!("shows every {column}, while {other} is filtered by that column");
                    let cure = format!(
                        "Filter it too: rows = {:?}.",
                        format!("{} = :{variable}", typed(column))
                    );
                    self.report(FindingId::UnfilteredChild, place, risk, cure);
                }
            }
        }
    }

    fn filter(&self, entry: &Entry, rules: &TableRules) -> Option<Filter> {
        let tree = self.tree_of(entry, rules.spelt_out_rows()?)?;
        let own = |expr: &Expr| {
            let columns = tree.columns_within(expr).into_iter().filter(|column| column.source == 0);
            columns.map(|column| tree.name_of(column).to_ascii_lowercase()).collect::<BTreeSet<_>>()
        };
        let variable = |node: &Expr| match node.args.first().map(|name| &name.op) {
            Some(Op::Text(name)) if node.calls(&[VARIABLE_FUNCTION]) => Some(name.clone()),
            _ => None,
        };
        let equalities = tree.root().arms[0]
            .conditions()
            .flat_map(Expr::nodes)
            .filter(|node| matches!(node.op, Op::Infix("=" | "IS") | Op::InList));
        let compared = equalities
            .filter_map(|node| Some((own(node).pop_first()?, node.nodes().find_map(variable)?)));
        let nodes = tree.root().arms[0].filter.iter().flat_map(Expr::nodes);
        Some(Filter {
            columns: nodes
                .filter(|node| node.compares() || node.subquery().is_some())
                .flat_map(own)
                .collect(),
            reads_a_filtered_table: tree.sources[1..]
                .iter()
                .any(|source| self.is_filtered_source(source)),
            variables: tree.nodes().filter_map(variable).collect(),
            compared: compared.collect(),
        })
    }

    /// Those with a filter among the key's parent and the tables that it leads to through hidden ones.
    fn filtered_through<'f>(
        &self,
        key: &Key,
        related: &Related,
        filters: &'f BTreeMap<String, Filter>,
    ) -> Vec<(String, &'f Filter)> {
        let (mut pending, mut seen, mut all) =
            (vec![key.parent.clone()], HashSet::new(), Vec::new());
        while let Some(name) = pending.pop() {
            all.extend(filters.get(&name).map(|filter| (name.clone(), filter)));
            if self.plan.conceals(&name) && seen.insert(name.clone()) {
                pending.extend(related.keys_of(&name).map(|key| key.parent.clone()));
            }
        }
        all
    }
}

/// A table whose filter compares a column with a variable, and that variable. It stands under the column's
/// source, and under the name of each column that has this source.
fn columns_that_choose_a_tenant<'f>(
    filters: &'f BTreeMap<String, Filter>,
    related: &Related,
) -> BTreeMap<String, (&'f str, &'f str)> {
    // Every table has an `id` or a `name` of its own.
    let is_common = |column: &str| matches!(&words(column)[..], [only] if ["id", "uuid", "pk", "key", "code", "name", "slug"].contains(&only.as_str()));
    let mut all = BTreeMap::new();
    for (table, filter) in filters {
        for (column, variable) in &filter.compared {
            let source = related.source_of(table, column);
            let referring = related.keys.iter().flat_map(|key| {
                key.columns().into_iter().filter(|own| related.source_of(&key.child, own) == source)
            });
            let names = referring
                .map(|own| own.to_ascii_lowercase())
                .chain([column.clone(), source.clone()]);
            all.extend(
                names
                    .filter(|name| !is_common(name))
                    .map(|name| (name, (table.as_str(), variable.as_str()))),
            );
        }
    }
    all
}
