//! SQL that sees other tables as the agent does, where its author may have meant the real ones.

use shop_sql_messages::{findings::FindingId, review::Verdict};
use shop_sql_rules::plan::{Entry, Expand, is_plain, rule_query};
use shop_sql_syntax::{
    names::typed,
    tree::{Source, Tree},
};

use super::{
    examiner::{Examiner, Place},
    negation::negated_source,
};

impl Examiner<'_> {
    pub fn rules_that_read_restricted(&mut self, entry: &Entry) {
        let Some(restriction) = entry.restriction() else { return };
        let as_query = |rule: &str| rule_query(&entry.source(), rule);
        let stated_rows = self.policy.rules_for(&entry.name).and_then(|rules| rules.stated_rows());
        let mut rules: Vec<(String, Vec<&str>)> =
            stated_rows.iter().map(|rows| (as_query(rows), vec!["rows"])).collect();
        for (column, verdict) in &restriction.columns {
            if let Verdict::Masked { mask } = verdict {
                rules.push((as_query(mask), vec!["mask", column]));
            }
        }
        rules.extend(
            entry
                .query()
                .filter(|_| entry.is_policy_view)
                .map(|query| (query.select.clone(), Vec::new())),
        );
        for (query, key) in rules {
            let Ok(tree) = self.real.relations().tree(&query, Expand::PlainViews) else { continue };
            let (risk, other) = match (
                self.masked_column_in_use(&tree),
                negated_source(&tree, &|source| self.is_filtered_source(source)),
            ) {
                (Some((table, column)), _) => (
                    format!(
                        "has a rule that reads {table}.{column}, and so gets its masked values"
                    ),
                    table,
                ),
                (None, Some(table)) => (
                    format!(
                        "has a rule that negates {table}, and so overlooks the rows that its filter withholds"
                    ),
                    table.into(),
                ),
                (None, None) => continue,
            };
            let cure = format!("To read the real table, write unrestricted.{other}.");
            self.report(
                FindingId::RuleReadsRestricted,
                Place::table(&entry.name, &key),
                risk,
                cure,
            );
        }
    }

    /// A hidden table's filter counts too, since another can follow it.
    pub fn bare_outer_names(&mut self) {
        for (name, rules) in &self.policy.tables {
            let Some(entry) = self.plan.entry(name) else { continue };
            let masks = rules.mask.iter().map(|(column, mask)| (mask, vec!["mask", column]));
            for (rule, key) in
                rules.stated_rows().map(|rows| (rows, vec!["rows"])).into_iter().chain(masks)
            {
                let Some(tree) = self.tree_of(entry, rule) else { continue };
                let with_tables = tree.queries.iter().filter(|query| !query.sources.is_empty());
                let mut outer = with_tables.flat_map(|query| tree.outer_columns(query));
                if let Some(column) =
                    outer.find(|column| column.source == 0 && column.written.qualifier.is_none())
                {
                    let column = typed(tree.name_of(column));
                    let risk = format!(
                        "has a rule whose subquery names its own {column} without its table, so a new column there could take its place"
                    );
                    let cure = format!("Write {}.{column}.", typed(&entry.name));
                    self.report(
                        FindingId::BareOuterName,
                        Place::table(&entry.name, &key),
                        risk,
                        cure,
                    );
                }
            }
        }
    }

    pub fn view_on_masked(&mut self, entry: &Entry) {
        let query =
            entry.query().filter(|_| !entry.is_policy_view && !entry.restricted_by.is_empty());
        let tree = query
            .and_then(|query| self.real.relations().tree(&query.select, Expand::PlainViews).ok());
        if let Some((table, column)) = tree.and_then(|tree| self.masked_column_in_use(&tree)) {
            let risk = format!(
                "computes with the masked values of {table}.{column}, so its rows can differ from the owner's"
            );
            let cure = "Hide it, or define it under [views] from the unrestricted tables.";
            self.report(FindingId::ViewOnMasked, Place::table(&entry.name, &[]), risk, cure);
        }
    }

    /// One that the statement does more with than show.
    fn masked_column_in_use(&self, tree: &Tree) -> Option<(String, String)> {
        tree.uses().into_iter().find_map(|found| {
            let (entry, name) =
                (self.real.relations().seen(tree, found.column)?, tree.name_of(found.column));
            matches!(entry.restriction()?.verdict(name)?, Verdict::Masked { .. })
                .then(|| (entry.name.clone(), name.into()))
        })
    }

    pub fn is_filtered_source(&self, source: &Source) -> bool {
        let read = Vec::from_iter(
            source.table.iter().filter(|table| is_plain(table)).map(|table| table.name.clone()),
        );
        self.plan
            .restricted_behind(&read)
            .iter()
            .any(|name| self.plan.restriction(name).is_some_and(|rules| rules.rows.is_some()))
    }
}
