//! `unfiltered-child`: a table that shows rows which belong to another table's withheld ones.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use shop_sql_engine::{catalog::Kind, reserved::VARIABLE_FUNCTION};
use shop_sql_hiding::plan::Entry;
use shop_sql_policy::TableRules;
use shop_sql_syntax::{
    names::{typed, words},
    tree::{Expr, Op},
};
use shop_sql_wire::findings::FindingId;

use super::examiner::{Examiner, Place};
use crate::related::{Key, Related};

/// What a table's whole filter goes by.
#[derive(Default)]
struct Filter {
    /// Its own columns, in lower case.
    columns: BTreeSet<String>,
    variables: BTreeSet<String>,
    /// Each an own column, and the variable that it is compared with.
    compared: Vec<(String, String)>,
}

impl Examiner<'_> {
    pub fn unfiltered_children(&mut self, related: &Related) {
        let rules = self.policy.rules_by_table();
        let of = |entry: &Entry| {
            Some((entry.name.clone(), self.filter(entry, rules.get(&entry.name.to_ascii_lowercase())?)?))
        };
        let filters: BTreeMap<String, Filter> = self.plan.entries().filter_map(of).collect();
        let by_variable = self.columns_that_choose_a_tenant(&filters);
        let unfiltered = Filter::default();
        for entry in self.plan.shown().filter(|entry| entry.kind == Kind::Table) {
            let (own, place) =
                (filters.get(&entry.name).unwrap_or(&unfiltered), Place::table(&entry.name, &[]));
            for key in related.keys_of(&entry.name).filter(|key| key.parent != entry.name) {
                let Some((ancestor, filter)) = self.filtered_through(key, related, &filters) else {
                    continue;
                };
                let reads_the_key =
                    key.columns().iter().all(|column| own.columns.contains(&column.to_ascii_lowercase()));
                if !reads_the_key && own.variables.is_disjoint(&filter.variables) {
                    let risk = format!("shows the rows that belong to the withheld rows of {ancestor}");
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
            for column in self.connection.relation(&entry.name).iter().flat_map(|own| own.columns.iter()) {
                if let Some((other, variable)) = by_variable
                    .get(&column.to_ascii_lowercase())
                    .filter(|(_, variable)| !own.variables.contains(*variable))
                {
                    let risk = format!("shows every {column}, while {other} is filtered by that column");
                    let cure =
                        format!("Filter it too: rows = {:?}.", format!("{} = :{variable}", typed(column)));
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
        let compared =
            equalities.filter_map(|node| Some((own(node).pop_first()?, node.nodes().find_map(variable)?)));
        Some(Filter {
            columns: tree.root().arms[0].filter.iter().flat_map(own).collect(),
            variables: tree.nodes().filter_map(variable).collect(),
            compared: compared.collect(),
        })
    }

    /// By the column's name, a table whose filter compares it with a variable, and that variable.
    fn columns_that_choose_a_tenant<'f>(
        &self,
        filters: &'f BTreeMap<String, Filter>,
    ) -> BTreeMap<String, (&'f str, &'f str)> {
        let all = filters.iter().flat_map(|(table, filter)| {
            filter.compared.iter().map(move |(column, variable)| (table, column, variable))
        });
        // Every table has an `id` or a `name` of its own.
        let is_common = |column: &str| matches!(&words(column)[..], [only] if ["id", "uuid", "pk", "key", "code", "name", "slug"].contains(&only.as_str()));
        all.filter(|(_, column, _)| !is_common(column))
            .map(|(table, column, variable)| (column.clone(), (table.as_str(), variable.as_str())))
            .collect()
    }

    /// The key's parent if that is filtered, or a filtered table that it leads to through hidden ones.
    fn filtered_through<'f>(
        &self,
        key: &Key,
        related: &Related,
        filters: &'f BTreeMap<String, Filter>,
    ) -> Option<(String, &'f Filter)> {
        let (mut pending, mut seen) = (vec![key.parent.clone()], HashSet::new());
        while let Some(name) = pending.pop() {
            if let Some(filter) = filters.get(&name) {
                return Some((name, filter));
            }
            if self.plan.conceals(&name) && seen.insert(name.clone()) {
                pending.extend(related.keys_of(&name).map(|key| key.parent.clone()));
            }
        }
        None
    }
}
