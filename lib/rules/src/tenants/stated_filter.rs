//! Finds what a row filter that was written by hand proves. Only its top-level `AND` terms count,
//! since every visible row meets each of those.

use shop_sql_config::ParameterKind;
use shop_sql_sqlite::{
    catalog::{Affinity, ObjectKind},
    reserved::VARIABLE_FUNCTION,
};
use shop_sql_syntax::tree::{Expr, ExprKind, QueryTree};

use crate::plan::{PlanEntry, RuleResolver, ViewExpansion, rule_query};

/// The `rows` of one table as its author wrote it, parsed.
pub struct StatedFilter<'a> {
    resolver: RuleResolver<'a>,
    /// The table or view that the filter is for.
    entry: &'a PlanEntry,
    /// The tree of a query on that table, which has the filter as its `WHERE` clause.
    tree: QueryTree,
}

impl<'a> StatedFilter<'a> {
    /// Parses the row filter of `entry`. Returns `None` if the parser cannot be sure of its meaning.
    pub fn parse(resolver: RuleResolver<'a>, entry: &'a PlanEntry, filter: &str) -> Option<Self> {
        let sql = rule_query(&entry.source_before_rules(), filter);
        let tree = resolver.parse(&sql, ViewExpansion::NoViews).ok()?;
        Some(Self { resolver, entry, tree })
    }

    /// The name of a column that the filter requires to equal `variable`, in such a way that no row
    /// can equal two different values of that variable.
    pub fn column_equal_to_variable(&self, variable: &str, kind: ParameterKind) -> Option<String> {
        for (term, left, right) in self.equalities() {
            let Some(column) = without_collate(left).as_column() else { continue };
            if variable_name(without_collate(right)) != Some(variable) {
                continue;
            }
            let name = self.tree.declared_name(column);
            if kind != ParameterKind::String || self.compares_text_exactly(name, term) {
                return Some(name.into());
            }
        }
        None
    }

    /// The SQL of a term that requires `column` to have one value, whatever the row and the tenant.
    pub fn term_that_fixes(&self, column: &str) -> Option<String> {
        for (term, left, right) in self.equalities() {
            let is_column = without_collate(left)
                .as_column()
                .is_some_and(|read| self.tree.declared_name(read).eq_ignore_ascii_case(column));
            if is_column && self.is_fixed_value(without_collate(right)) {
                return Some(self.tree.to_sql(term));
            }
        }
        None
    }

    /// Each top-level term `a = b` of the filter, once with `a` and `b`, and once with `b` and `a`.
    fn equalities(&self) -> Vec<(&Expr, &Expr, &Expr)> {
        let mut equalities = Vec::new();
        for term in self.tree.root().arms[0].conditions() {
            if let (ExprKind::Infix("="), [left, right]) = (&term.op, &term.args[..]) {
                equalities.push((term, left, right));
                equalities.push((term, right, left));
            }
        }
        equalities
    }

    /// Whether `value` is a literal, or a subquery that does not read the row.
    fn is_fixed_value(&self, value: &Expr) -> bool {
        match value.op {
            ExprKind::Text(_) | ExprKind::Number(_) => true,
            ExprKind::Scalar(_) => self.tree.columns_within(value).is_empty(),
            _ => false,
        }
    }

    /// Whether the equality `term` compares `column` with a string byte for byte. A numeric column
    /// would take `07` for `7`, and a collation could take `ACME` for `acme`.
    fn compares_text_exactly(&self, column: &str, term: &Expr) -> bool {
        if self.entry.kind != ObjectKind::Table {
            return false;
        }
        let connection = self.resolver.connection;
        let columns = connection.stored_columns(&self.entry.name).unwrap_or_default();
        let Some(stored) = columns.iter().find(|stored| stored.name == column) else {
            return false;
        };
        if Affinity::from_declared_type(&stored.declared_type) == Affinity::Numeric {
            return false;
        }
        // A COLLATE wins over the column's own collation, and the left one wins over the right.
        let stated = term.args.iter().find_map(|operand| match &operand.op {
            ExprKind::Collate(name) => Some(name.clone()),
            _ => None,
        });
        let declared = || match &stored.foreign_collation {
            Some(foreign) => Some(foreign.clone()),
            None => connection.declared_collation(&self.entry.name, column),
        };
        stated.or_else(declared).is_some_and(|name| name.eq_ignore_ascii_case("BINARY"))
    }
}

/// The operand of `expr` if `expr` is a `COLLATE`, and otherwise `expr` itself.
fn without_collate(expr: &Expr) -> &Expr {
    if let ExprKind::Collate(_) = expr.op { &expr.args[0] } else { expr }
}

/// The name of a policy's variable, if `expr` is the call that `:name` becomes in a parsed rule.
pub fn variable_name(expr: &Expr) -> Option<&str> {
    if !expr.is_call_of(&[VARIABLE_FUNCTION]) {
        return None;
    }
    match &expr.args.first()?.op {
        ExprKind::Text(name) => Some(name),
        _ => None,
    }
}
