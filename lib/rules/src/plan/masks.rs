//! The type and the collation of a masked column. Both come from the mask's expression, and never from the data.

use shop_sql_sqlite::catalog::{Affinity, Column, has_real_affinity, is_built_in};
use shop_sql_syntax::{
    functions,
    tree::{Expr, Op, Tree},
};

use super::{
    data::Entry,
    relations::{Expand, Relations},
    rule_sql::rule_query,
};

/// These give a number of their argument's kind.
const KEEP_THE_KIND: &[&str] = &["abs", "ceil", "ceiling", "floor", "sum", "trunc"];
const GIVE_AN_ARGUMENT: &[&str] = &["coalesce", "ifnull", "likely", "max", "min", "unlikely"];

/// Empty for any kind of value. None for nothing but NULL.
type Type = Option<String>;

struct Mask<'a> {
    relations: Relations<'a>,
    tree: &'a Tree,
    own_columns: &'a [Column],
}

/// The type, and the collation if the mask states one. `own_columns` are those of the entry before its rules.
pub fn type_of_mask(
    relations: Relations,
    entry: &Entry,
    own_columns: &[Column],
    column: &Column,
    mask: &str,
) -> (String, Option<String>) {
    let Ok(tree) = relations.tree(&rule_query(&entry.source(), mask), Expand::Nothing) else {
        return Default::default();
    };
    let Some(expr) = &tree.root().arms[0].filter else { return Default::default() };
    let declared = type_of_expression(relations, &tree, own_columns, expr);
    (declared.unwrap_or_else(|| column.declared_type.clone()), stated_collation(expr))
}

/// The type of the mask `expr`, whose tree is that of its `rule_query`.
pub fn type_of_expression(
    relations: Relations,
    tree: &Tree,
    own_columns: &[Column],
    expr: &Expr,
) -> Type {
    Mask { relations, tree, own_columns }.type_of(expr)
}

/// The parts of `expr` that can be its value, if it only chooses among them, as `CASE` and `coalesce` do.
pub fn possible_values(expr: &Expr) -> Option<Vec<&Expr>> {
    let args = &expr.args;
    // After `first`, each condition is followed by its result. One that is left over is the `ELSE`.
    let results = |first: usize| args[first..].chunks(2).filter_map(<[Expr]>::last).collect();
    match expr.op {
        Op::Case { has_base } => Some(results(usize::from(has_base))),
        _ if expr.calls(&["if", "iif"]) => Some(results(0)),
        _ if expr.calls(&["likelihood", "nullif"]) => Some(args.iter().take(1).collect()),
        _ if expr.calls(GIVE_AN_ARGUMENT) => Some(args.iter().collect()),
        _ => None,
    }
}

/// As SQLite finds it: the outermost, and then the leftmost.
fn stated_collation(expr: &Expr) -> Option<String> {
    match &expr.op {
        Op::Collate(name) => is_built_in(name).then(|| name.to_ascii_uppercase()),
        // That of a condition only says how the condition compares.
        _ if expr.compares() => None,
        _ => expr.args.iter().find_map(stated_collation),
    }
}

impl Mask<'_> {
    fn type_of(&self, expr: &Expr) -> Type {
        let (expr, named) = (expr.bare(), |name: &str| Some(name.to_owned()));
        let args = &expr.args;
        if let Some(values) = possible_values(expr) {
            return self.any_of(values);
        }
        match &expr.op {
            Op::Null => None,
            Op::Text(_) | Op::Infix("||" | "->") => named("TEXT"),
            Op::Literal(literal) => named(if literal.ends_with('\'') { "BLOB" } else { "TEXT" }),
            Op::Number(number)
                if number.contains(['.', 'e', 'E']) && !number.contains(['x', 'X']) =>
            {
                named("REAL")
            }
            Op::Cast(declared) if Affinity::of(declared) == Affinity::Numeric => {
                Some(number_like(declared).into())
            }
            Op::Cast(declared) => Some(declared.clone()),
            Op::Infix("+" | "-" | "*" | "/" | "%") | Op::Prefix("-") => self.computed_from(args),
            Op::Infix("->>") | Op::Unknown(_) | Op::Variable(_) | Op::Row => named(""),
            Op::Column(column) => self.of_column(column),
            Op::Scalar(query) => {
                self.any_of(self.tree.queries[*query].arms.iter().map(|arm| &arm.results[0].expr))
            }
            Op::Call(_) if expr.calls(KEEP_THE_KIND) => self.computed_from(args),
            Op::Call(call) => named(functions::type_of(&call.name)),
            // The rest are whole numbers, conditions and operations on bits.
            _ => named("INTEGER"),
        }
    }

    fn of_column(&self, column: &shop_sql_syntax::tree::Column) -> Type {
        let (source, name) = (&self.tree.sources[column.source], self.tree.name_of(column));
        let Some(table) = &source.table else {
            return self.any_of(self.tree.behind(column).map(|output| &output.expr));
        };
        let is_masked = self
            .relations
            .seen(self.tree, column)
            .and_then(Entry::restriction)
            .is_some_and(|rules| !rules.shows_as_is(name));
        let columns = match column.source {
            0 => self.own_columns.to_vec(),
            _ => self.relations.connection.stored_columns(&table.name).unwrap_or_default(),
        };
        let declared = columns
            .into_iter()
            .find(|own| own.name == name && !is_masked)
            .map(|own| own.declared_type);
        // In a STRICT table, ANY converts nothing.
        Some(declared.filter(|declared| !declared.eq_ignore_ascii_case("ANY")).unwrap_or_default())
    }

    fn any_of<'e>(&self, all: impl IntoIterator<Item = &'e Expr>) -> Type {
        all.into_iter().filter_map(|one| self.type_of(one)).reduce(|one, other| {
            match [&one, &other].map(|own| Affinity::of(own)) {
                _ if one == other => one,
                [Affinity::Text, Affinity::Text] => "TEXT".into(),
                [Affinity::Numeric, Affinity::Numeric] => "NUMERIC".into(),
                _ => String::new(),
            }
        })
    }

    fn computed_from(&self, operands: &[Expr]) -> Type {
        let kinds = operands
            .iter()
            .map(|operand| Some(number_like(&self.type_of(operand)?)))
            .collect::<Option<Vec<_>>>()?;
        ["REAL", "NUMERIC", "INTEGER"]
            .into_iter()
            .find(|kind| kinds.contains(kind))
            .map(String::from)
    }
}

fn number_like(declared: &str) -> &'static str {
    match declared.to_ascii_uppercase() {
        upper if upper.contains("INT") => "INTEGER",
        upper if has_real_affinity(&upper) => "REAL",
        _ => "NUMERIC",
    }
}
