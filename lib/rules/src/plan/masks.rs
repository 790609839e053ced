//! Works out the type and the collation of a masked column. Both come from the mask's expression, and never from the data.

use shop_sql_sqlite::catalog::{Affinity, TableColumn, has_real_affinity, is_built_in_collation};
use shop_sql_syntax::{
    functions,
    tree::{self, Expr, ExprKind, QueryTree},
};

use super::{
    entry::PlanEntry,
    resolver::{RuleResolver, ViewExpansion},
    rule_sql::rule_query,
};

/// The SQL functions that give an integer for integers, and a real number for real numbers.
const TYPE_PRESERVING_FUNCTIONS: &[&str] = &["abs", "ceil", "ceiling", "floor", "sum", "trunc"];
/// The SQL functions whose result is one of their arguments, and can be any of them.
const ARGUMENT_CHOOSING_FUNCTIONS: &[&str] =
    &["coalesce", "ifnull", "likely", "max", "min", "unlikely"];

/// The SQL type of an expression's values, such as `TEXT`. An empty string means that the values can be of any
/// type, and `None` means that the expression is always NULL.
type InferredType = Option<String>;

/// The type and the collation that a mask gives its column.
#[derive(Default)]
pub struct MaskedColumnType {
    /// The type that the masked column is declared with. It is empty if the mask can give values of any type.
    pub declared_type: String,
    /// The built-in collation that the mask states with `COLLATE`, if it states one.
    pub collation: Option<String>,
}

/// Infers the SQL types of the expressions in one mask.
pub struct MaskTypeInference<'a> {
    /// The resolver through which the types of other tables' columns are found.
    pub resolver: RuleResolver<'a>,
    /// The tree of the query that `rule_query` makes of the mask.
    pub tree: &'a QueryTree,
    /// The columns of the masked table or view, before its rules apply.
    pub own_columns: &'a [TableColumn],
}

/// Works out the type and the collation that `column` of `entry` has under `mask`. `own_columns` are all the
/// entry's columns before its rules apply.
pub fn masked_column_type(
    resolver: RuleResolver,
    entry: &PlanEntry,
    own_columns: &[TableColumn],
    column: &TableColumn,
    mask: &str,
) -> MaskedColumnType {
    let Ok(tree) =
        resolver.parse(&rule_query(&entry.source_before_rules(), mask), ViewExpansion::NoViews)
    else {
        return MaskedColumnType::default();
    };
    let Some(expr) = &tree.root().arms[0].filter else { return MaskedColumnType::default() };
    let inferred = MaskTypeInference { resolver, tree: &tree, own_columns }.type_of(expr);
    MaskedColumnType {
        // A mask that is always NULL leaves the column its own type.
        declared_type: inferred.unwrap_or_else(|| column.declared_type.clone()),
        collation: stated_collation(expr),
    }
}

/// The parts of `expr` that can be its value, if `expr` only chooses among them, as `CASE` and `coalesce` do.
pub fn possible_values(expr: &Expr) -> Option<Vec<&Expr>> {
    match expr.op {
        ExprKind::Case { has_base: true } => Some(branch_results(&expr.args[1..])),
        ExprKind::Case { has_base: false } => Some(branch_results(&expr.args)),
        _ if expr.is_call_of(&["if", "iif"]) => Some(branch_results(&expr.args)),
        _ if expr.is_call_of(&["likelihood", "nullif"]) => Some(expr.args.iter().take(1).collect()),
        _ if expr.is_call_of(ARGUMENT_CHOOSING_FUNCTIONS) => Some(expr.args.iter().collect()),
        _ => None,
    }
}

/// Picks the results from the operands of a `CASE` or an `iif`, in which each condition is followed by its result.
/// An operand that is left over at the end is the `ELSE`, and so is a result too.
fn branch_results(operands: &[Expr]) -> Vec<&Expr> {
    operands.chunks(2).filter_map(<[Expr]>::last).collect()
}

/// The built-in collation that a `COLLATE` gives `expr`. As in SQLite, the outermost one wins, and then the leftmost.
fn stated_collation(expr: &Expr) -> Option<String> {
    match &expr.op {
        ExprKind::Collate(name) if is_built_in_collation(name) => Some(name.to_ascii_uppercase()),
        ExprKind::Collate(_) => None,
        // A `COLLATE` inside a comparison only says how that comparison compares.
        _ if expr.is_comparison() => None,
        _ => expr.args.iter().find_map(stated_collation),
    }
}

impl MaskTypeInference<'_> {
    /// Infers the SQL type of the values of `expr`, which is the mask or a part of it.
    pub fn type_of(&self, expr: &Expr) -> InferredType {
        let expr = expr.without_wrappers();
        if let Some(values) = possible_values(expr) {
            return self.common_type(values);
        }
        let type_name = match &expr.op {
            ExprKind::Null => return None,
            ExprKind::Column(column) => return self.column_type(column),
            ExprKind::Scalar(query) => {
                let arms = &self.tree.queries[*query].arms;
                return self.common_type(arms.iter().map(|arm| &arm.results[0].expr));
            }
            ExprKind::Infix("+" | "-" | "*" | "/" | "%") | ExprKind::Prefix("-") => {
                return self.arithmetic_type(&expr.args);
            }
            ExprKind::Call(_) if expr.is_call_of(TYPE_PRESERVING_FUNCTIONS) => {
                return self.arithmetic_type(&expr.args);
            }
            ExprKind::Call(call) => functions::result_type_of(&call.name),
            ExprKind::Text(_) | ExprKind::Infix("||" | "->") => "TEXT",
            // A literal is either a BLOB such as x'00', or a word such as CURRENT_DATE.
            ExprKind::Literal(literal) if literal.ends_with('\'') => "BLOB",
            ExprKind::Literal(_) => "TEXT",
            ExprKind::Number(number) if is_real_literal(number) => "REAL",
            ExprKind::Cast(declared)
                if Affinity::from_declared_type(declared) == Affinity::Numeric =>
            {
                numeric_type_name(declared)
            }
            ExprKind::Cast(declared) => declared,
            ExprKind::Infix("->>")
            | ExprKind::Unknown(_)
            | ExprKind::Variable(_)
            | ExprKind::Row => "",
            // The rest are whole numbers, conditions and operations on bits.
            _ => "INTEGER",
        };
        Some(type_name.to_owned())
    }

    /// The declared type of a column that the mask reads. Another table's masked column counts as having any type.
    fn column_type(&self, column: &tree::ColumnRef) -> InferredType {
        let Some(table) = &self.tree.sources[column.source].table else {
            return self.common_type(self.tree.results_behind(column).map(|output| &output.expr));
        };
        let name = self.tree.declared_name(column);
        let restriction =
            self.resolver.entry_of_column(self.tree, column).and_then(PlanEntry::restriction);
        if restriction.is_some_and(|restriction| !restriction.shows_column_unmasked(name)) {
            return Some(String::new());
        }
        // The first source of a rule's query is the masked table or view itself.
        let columns = match column.source {
            0 => self.own_columns.to_vec(),
            _ => self.resolver.connection.stored_columns(&table.name).unwrap_or_default(),
        };
        match columns.into_iter().find(|declared| declared.name == name) {
            // In a STRICT table, ANY converts nothing, so it counts as no type.
            Some(declared) if !declared.declared_type.eq_ignore_ascii_case("ANY") => {
                Some(declared.declared_type)
            }
            _ => Some(String::new()),
        }
    }

    /// The type of a value that can come from any one of `alternatives`.
    fn common_type<'e>(&self, alternatives: impl IntoIterator<Item = &'e Expr>) -> InferredType {
        alternatives.into_iter().filter_map(|expr| self.type_of(expr)).reduce(wider_type)
    }

    /// The type of the result of arithmetic on `operands`: the widest of their numeric types.
    fn arithmetic_type(&self, operands: &[Expr]) -> InferredType {
        let mut operand_types = Vec::new();
        for operand in operands {
            // If one operand is always NULL, so is the result.
            operand_types.push(numeric_type_name(&self.type_of(operand)?));
        }
        let widest_first = ["REAL", "NUMERIC", "INTEGER"];
        widest_first.into_iter().find(|name| operand_types.contains(name)).map(String::from)
    }
}

/// The narrowest SQL type that covers the values of two types. It is empty if only "any type" does.
fn wider_type(one: String, other: String) -> String {
    if one == other {
        return one;
    }
    match (Affinity::from_declared_type(&one), Affinity::from_declared_type(&other)) {
        (Affinity::Text, Affinity::Text) => "TEXT".into(),
        (Affinity::Numeric, Affinity::Numeric) => "NUMERIC".into(),
        _ => String::new(),
    }
}

/// Whether a number in SQL text is a real number, such as `1.5` or `1e3`, and not an integer such as `0x1e`.
fn is_real_literal(number: &str) -> bool {
    number.contains(['.', 'e', 'E']) && !number.contains(['x', 'X'])
}

/// Which of `INTEGER`, `REAL` and `NUMERIC` a value of the type `declared` is, once it is used as a number.
fn numeric_type_name(declared: &str) -> &'static str {
    let declared = declared.to_ascii_uppercase();
    if declared.contains("INT") {
        "INTEGER"
    } else if has_real_affinity(&declared) {
        "REAL"
    } else {
        "NUMERIC"
    }
}
