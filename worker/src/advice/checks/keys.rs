//! What the keys prove of a join.

use shop_sql_syntax::{
    names::typed_in,
    tree::{Column, Expr, Op, Select, SourceId, TableName, Written},
};

use super::{exam::Exam, values::Origin};

/// A declared foreign key, as the pairs of a child's and a parent's columns.
pub type Link = Vec<(Origin, Origin)>;

impl Exam<'_> {
    /// The column at this position of a source, under the source's name.
    pub fn column_of(&self, source: SourceId, at: usize) -> Expr {
        let own = &self.tree.sources[source];
        let name = own.columns.as_ref().map(|all| all[at].clone()).unwrap_or_default();
        let written = Written { qualifier: Some(own.name.clone()), name };
        Expr::new(Op::Column(Column { source, at: Some(at), written }), [])
    }

    /// SQL for a column that the tree does not know.
    pub fn qualified(&self, source: SourceId, name: &str) -> String {
        typed_in(
            Some(self.tree.sources[source].name.as_str()).filter(|name| !name.is_empty()),
            name,
        )
    }

    /// As a warning names it.
    pub fn name_of(&self, source: SourceId) -> String {
        let own = &self.tree.sources[source].name;
        let other = || if own.is_empty() { "a subquery".into() } else { own.clone() };
        self.known[source].as_ref().map_or_else(other, |known| known.name())
    }

    /// The sets of its columns that tell a source's rows apart. An empty one means that it has one row at most.
    pub fn unique_keys(&self, source: SourceId) -> Vec<Vec<usize>> {
        let Some(query) = self.tree.sources[source].query.map(|query| &self.tree.queries[query])
        else {
            return self.known[source].as_ref().map(|known| known.keys.clone()).unwrap_or_default();
        };
        let [select] = &query.arms[..] else { return Vec::new() };
        let position = |term: &Expr| {
            select.results.iter().position(|output| output.expr.bare() == term.bare())
        };
        let has_one_row = select.from.is_empty()
            || query.limit.first().and_then(|rows| self.constant_number(rows)) == Some(1.0);
        Vec::from_iter(match () {
            _ if has_one_row => Some(Vec::new()),
            _ if select.is_grouped() => select.groups.iter().map(position).collect(),
            _ => select.is_distinct.then(|| (0..select.results.len()).collect()),
        })
    }

    /// The sources that can have several rows for one row of each of `fixed` and one value of each of `values`.
    pub fn loose_sources(
        &self,
        select: &Select,
        fixed: &[SourceId],
        values: &[Expr],
    ) -> Vec<SourceId> {
        let mut loose: Vec<SourceId> =
            select.from.iter().map(|join| join.source).filter(|own| !fixed.contains(own)).collect();
        let is_given =
            |column: &Column| values.iter().any(|value| value.bare().column() == Some(column));
        loop {
            let is_fixed = |column: &&Column| !loose.contains(&column.source) || is_given(column);
            let pins = |(own, other): (&Expr, &Expr), column: &Expr| {
                own.bare() == column && self.tree.columns_within(other).iter().all(is_fixed)
            };
            let is_pinned = |column: Expr| {
                column.column().is_some_and(is_given)
                    || equalities(select).any(|(_, sides)| pins(sides, &column))
            };
            let has_one_row = |&source: &SourceId| {
                self.unique_keys(source)
                    .iter()
                    .any(|key| key.iter().all(|&at| is_pinned(self.column_of(source, at))))
            };
            match loose.iter().position(has_one_row) {
                Some(at) => drop(loose.remove(at)),
                None => return loose,
            }
        }
    }

    /// The declared foreign keys of the table that `child` belongs to.
    pub fn links(&self, child: &Origin) -> Vec<Link> {
        let own = &child.table;
        let link = |key: &Vec<shop_sql_messages::replies::ForeignKey>| {
            let parent = (self.find)(&TableName {
                database: own.database.clone(),
                name: key[0].references_table.clone(),
            })?;
            let pairs = key.iter().enumerate().map(|(place, part)| {
                let at = match &part.references_column {
                    Some(name) => parent.position(name)?,
                    None => *parent.keys.first()?.get(place)?,
                };
                Some((
                    Origin { table: own.clone(), at: own.position(&part.column)? },
                    Origin { table: parent.clone(), at },
                ))
            });
            pairs.collect()
        };
        own.foreign_keys.iter().filter_map(link).collect()
    }
}

/// Each equality among the conditions, with its sides both ways round.
pub fn equalities(select: &Select) -> impl Iterator<Item = (&Expr, (&Expr, &Expr))> {
    let all = select.conditions().filter(|term| matches!(term.op, Op::Infix("=" | "IS")));
    all.flat_map(|term| {
        [(term, (&term.args[0], &term.args[1])), (term, (&term.args[1], &term.args[0]))]
    })
}
