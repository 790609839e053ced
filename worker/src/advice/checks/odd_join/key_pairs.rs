//! Describes joins between two sources of the query: those that it writes, and those that foreign
//! keys declare.

use std::ptr;

use shop_sql_syntax::{
    names::{quote_if_needed, words_of_name},
    tree::{Expr, SourceId},
};

use crate::advice::checks::{
    context::{CheckContext, suggest_replacement},
    keys::{ColumnReference, EqualityCondition},
    sites::SelectSite,
    values::TableColumn,
};
use crate::advice::table_facts::TableFacts;

/// One side of an equality that joins two sources.
pub struct JoinSide<'a> {
    /// The operand of the equality.
    pub operand: &'a Expr,
    /// The entry of the `FROM` clause that this side reads.
    pub source: SourceId,
    /// The table's column that this side passes on.
    pub column: TableColumn,
}

/// An equality of two plain columns of different sources, of which one is taken to refer to the
/// other. Each equality is examined both ways round.
pub struct ColumnJoin<'a> {
    /// The whole equality.
    pub comparison: &'a Expr,
    /// The side that is taken to refer to the other.
    pub referring: JoinSide<'a>,
    /// The side that is taken to be the key.
    pub key: JoinSide<'a>,
}

impl<'a> ColumnJoin<'a> {
    /// Returns the join that an equality makes, if it compares plain columns of two sources.
    pub fn from_equality(context: &CheckContext, equality: EqualityCondition<'a>) -> Option<Self> {
        let side = |operand: &'a Expr| {
            let source = operand.as_column()?.source;
            Some(JoinSide { operand, source, column: context.table_column(operand)? })
        };
        let referring = side(equality.this_side)?;
        let key = side(equality.other_side)?;
        (referring.source != key.source).then_some(Self {
            comparison: equality.comparison,
            referring,
            key,
        })
    }

    /// Words the step that puts `sql` in place of the equality. An equality that `USING` or `NATURAL`
    /// stands for has no place of its own, so there the step gives the whole `ON` clause.
    pub fn replacement_step(
        &self,
        context: &CheckContext,
        scope: &SelectSite,
        sql: &str,
    ) -> String {
        for join in scope.select.from.iter().filter(|join| !join.merged_columns.is_empty()) {
            let Some(on) = &join.on else { continue };
            if on.subexpressions().any(|part| ptr::eq(part, self.comparison)) {
                let on_sql = context.sql_replacing(on, &[(self.comparison, sql.into())]);
                return format!(
                    "Name the table of each shared column, and write a plain join with: ON {on_sql}"
                );
            }
        }
        suggest_replacement(sql)
    }
}

/// Returns a name as lower-case words that are run together, without the ending of a plural. So the
/// table `blog_posts` and the class `BlogPost` give the same text.
pub fn name_stem(name: &str) -> String {
    let joined = words_of_name(name).concat();
    let stem = joined.trim_end_matches(['s', 'e', 'i', 'y']);
    if stem.is_empty() { joined } else { stem.into() }
}

/// Whether `name` is a table's name or its last words, in the singular or the plural. `User` names
/// both `users` and `auth_user`.
pub fn names_table(name: &str, table: &TableFacts) -> bool {
    let stem = name_stem(name);
    let words = words_of_name(&table.table.name);
    (0..words.len()).any(|first| name_stem(&words[first..].concat()) == stem)
}

/// Whether a column's name says that it holds a key of `table`, as `customer_id` does of `customers`.
pub fn is_named_after(column_name: &str, table: &TableFacts) -> bool {
    match &words_of_name(column_name)[..] {
        [subject @ .., last] if !subject.is_empty() && last == "id" => {
            names_table(&subject.concat(), table)
        }
        _ => false,
    }
}

/// Two columns of the query that a join makes equal: the referring column, and then the key's
/// column.
pub type JoinColumnPair = [Expr; 2];

/// Returns each foreign key between two sources of the query, in either direction, as the pairs of
/// columns that a join along that key makes equal.
pub fn declared_joins(
    context: &CheckContext,
    one: SourceId,
    other: SourceId,
) -> Vec<Vec<JoinColumnPair>> {
    let mut joins = joins_from_child_to_parent(context, one, other);
    joins.extend(joins_from_child_to_parent(context, other, one));
    joins
}

/// Returns each foreign key by which the source `child` refers to the source `parent`, as pairs of
/// their columns. A key is left out unless both sources expose all its columns.
fn joins_from_child_to_parent(
    context: &CheckContext,
    child: SourceId,
    parent: SourceId,
) -> Vec<Vec<JoinColumnPair>> {
    let any_column = context.column_exprs(child).find_map(|column| context.table_column(&column));
    let Some(any_column) = any_column else { return Vec::new() };
    let as_pair = |reference: &ColumnReference| {
        let child_column = context.column_passing_on(child, &reference.child)?;
        let parent_column = context.column_passing_on(parent, &reference.parent)?;
        Some([child_column, parent_column])
    };
    let foreign_keys = context.foreign_keys_of_table(&any_column);
    foreign_keys.iter().filter_map(|key| key.iter().map(as_pair).collect()).collect()
}

/// Prints pairs of columns as a join's condition: `a.x = b.x AND a.y = b.y`.
pub fn join_condition_sql(context: &CheckContext, pairs: &[JoinColumnPair]) -> String {
    let mut equalities = Vec::new();
    for [left, right] in pairs {
        equalities.push(format!("{} = {}", context.sql_of(left), context.sql_of(right)));
    }
    equalities.join(" AND ")
}

/// Prints pairs of columns that share their names as a `USING (…)` clause.
pub fn using_clause_sql(context: &CheckContext, pairs: &[JoinColumnPair]) -> String {
    let columns = pairs.iter().filter_map(|[left, _]| left.as_column());
    let names: Vec<String> =
        columns.map(|column| quote_if_needed(context.tree.declared_name(column))).collect();
    format!("USING ({})", names.join(", "))
}
