//! Works out the affinity and the collation by which SQLite compares an expression's values.
//!
//! The rules are those of sections 3 and 7 of SQLite's "Datatypes In SQLite". A case that they
//! leave open gives `None`.

use shop_sql_sqlite::{
    catalog::{Affinity, has_real_affinity},
    connection::ColumnDeclaration,
};
use shop_sql_syntax::{
    names::{qualified_name_for_sql, quote_name},
    tree::{ColumnRef, Expr, ExprKind, FunctionCall, ResultColumn},
};

use crate::{
    draft::{Collation, DeclaredColumn},
    planner::{Choice, Planner},
    sampling::ROWID,
};

/// How an expression's values compare.
#[derive(Clone, Copy, PartialEq)]
pub struct Comparison {
    /// The expression's affinity, named as a type. Most computed values have none.
    pub affinity: Option<&'static str>,
    /// The collation that the expression has from a column. Most computed values have none.
    pub collation: Option<Collation>,
}

impl Comparison {
    /// How the result of an aggregate, of an operator or of most functions compares.
    pub const COMPUTED_VALUE: Self = Self { affinity: None, collation: None };

    /// Returns whether the affinity makes SQLite compare a text that looks like a number as that number.
    pub fn is_numeric(self) -> bool {
        matches!(self.affinity, Some("INTEGER" | "REAL" | "NUMERIC"))
    }

    /// Returns the definition of a temporary table's column for values that compare so. SQL must read
    /// that column as `read_from` does.
    pub fn as_declared_column(self) -> DeclaredColumn {
        DeclaredColumn {
            affinity: self.affinity.unwrap_or("BLOB"),
            collation: self.collation.unwrap_or(Collation::Binary),
        }
    }

    /// Returns an expression that gives the values of such a column, and compares so.
    pub fn read_from(self, column: Expr) -> Expr {
        match self {
            Self { affinity: Some(_), .. } => column,
            // A unary plus takes away a column's affinity, and a function its collation too.
            Self { collation: Some(_), .. } => Expr::new(ExprKind::Prefix("+"), [column]),
            Self { .. } => {
                let call = FunctionCall { name: "ifnull".into(), ..FunctionCall::default() };
                Expr::new(ExprKind::Call(Box::new(call)), [column, Expr::new(ExprKind::Null, [])])
            }
        }
    }
}

/// Returns how the values of `expr` compare. An expression with `COLLATE` in it gives `None`.
pub fn comparison_of(planner: &Planner, expr: &Expr) -> Option<Comparison> {
    if expr.subexpressions().any(|node| matches!(node.op, ExprKind::Collate(_))) {
        return None;
    }
    match &expr.op {
        ExprKind::Result { .. } => comparison_of(planner, &expr.args[0]),
        ExprKind::Column(column) => comparison_of_column(planner, column),
        ExprKind::Prefix("+") => {
            Some(Comparison { affinity: None, ..comparison_of(planner, &expr.args[0])? })
        }
        ExprKind::Cast(declared) => {
            // A cast to `NUMERIC` keeps 1.0, which a column of that affinity would change to 1.
            let affinity = Some(affinity_of_type(declared))
                .filter(|affinity| *affinity != "NUMERIC" && !declared.is_empty())?;
            Some(Comparison { affinity: Some(affinity), ..comparison_of(planner, &expr.args[0])? })
        }
        ExprKind::Scalar(_) | ExprKind::Row => None,
        _ => Some(Comparison::COMPUTED_VALUE),
    }
}

/// Returns how the values of a column compare.
pub fn comparison_of_column(planner: &Planner, column: &ColumnRef) -> Option<Comparison> {
    let tree = &planner.draft.tree;
    if tree.sources[column.source].query.is_none() {
        let declared = declared_column(planner, column)?;
        return Some(Comparison {
            affinity: Some(declared.affinity),
            collation: Some(declared.collation),
        });
    }
    // A subquery's column has the comparison of its result, if all the subquery's arms agree.
    let mut agreed = None;
    for result in tree.results_behind(column) {
        let of_result = comparison_of(planner, &result.expr)?;
        let collation = of_result.collation.or(Some(Collation::Binary));
        let of_arm = Comparison { collation, ..of_result };
        if agreed.is_some_and(|earlier| earlier != of_arm) {
            return None;
        }
        agreed = Some(of_arm);
    }
    agreed
}

/// Returns the definition of a column of a stored table, a table-valued function or a temporary table.
pub fn declared_column(planner: &Planner, column: &ColumnRef) -> Option<DeclaredColumn> {
    if let Some(columns) = planner.draft.temporary_columns.get(&column.source) {
        let is_wanted = |name: &str| name.eq_ignore_ascii_case(&column.written.name);
        return Some(columns.iter().find(|other| is_wanted(&other.name))?.declared);
    }
    let source = &planner.draft.tree.sources[column.source];
    let table = source.table.as_ref()?;
    if source.arguments.is_some() {
        let is_series = table.name.eq_ignore_ascii_case("generate_series");
        let affinity = if is_series { "INTEGER" } else { "BLOB" };
        return Some(DeclaredColumn { affinity, collation: Collation::Binary });
    }
    let statement = planner.session.database.compile(&format!(
        "SELECT {} FROM {}",
        quote_name(&column.written.name),
        qualified_name_for_sql(table.database.as_deref(), &table.name)
    ))?;
    let ColumnDeclaration { declared_type, collation } =
        planner.session.database.declaration_of_first_result(&statement)?;
    // The affinity of `ANY` depends on whether the table is `STRICT`.
    if declared_type.eq_ignore_ascii_case("ANY") {
        return None;
    }
    Some(DeclaredColumn {
        affinity: affinity_of_type(&declared_type),
        collation: Collation::from_name(&collation)?,
    })
}

/// Returns the name of the affinity that a declared type has.
fn affinity_of_type(declared_type: &str) -> &'static str {
    match Affinity::from_declared_type(declared_type) {
        Affinity::Text => "TEXT",
        Affinity::None => "BLOB",
        Affinity::Numeric if has_real_affinity(declared_type) => "REAL",
        Affinity::Numeric if declared_type.to_ascii_uppercase().contains("INT") => "INTEGER",
        Affinity::Numeric => "NUMERIC",
    }
}

/// Returns whether a column of a stored table is that table's rowid, under any name.
pub fn is_rowid(planner: &Planner, column: &ColumnRef) -> bool {
    let Some((table, _)) = planner.draft.stored_table(column.source) else { return false };
    if column.position.is_none() {
        return true;
    }
    let table_sql = qualified_name_for_sql(table.database.as_deref(), &table.name);
    let Some(statement) =
        planner.session.database.compile(&format!("SELECT {ROWID} FROM {table_sql}"))
    else {
        return false;
    };
    // SQLite gives an `INTEGER PRIMARY KEY` as the origin of the rowid.
    let origin = statement.columns_with_metadata().next();
    origin
        .as_ref()
        .and_then(|origin| origin.origin_name())
        .is_some_and(|name| name.eq_ignore_ascii_case(&column.written.name))
}

/// Returns whether a statement's result could depend on the fact that a rowid has no collation. In a
/// temporary table it would have `BINARY`, which could then win over another column's collation.
pub fn depends_on_collation_of_rowid(planner: &Planner) -> bool {
    let tree = &planner.draft.tree;
    // A cast makes a text of digits, which only `RTRIM` compares in another way than `BINARY`.
    let casts_rowid = tree
        .all_subexpressions()
        .any(|node| matches!(node.op, ExprKind::Cast(_)) && may_be_rowid(planner, node));
    let is_rtrim_column = |node: &Expr| {
        node.as_column().is_some()
            && comparison_of(planner, node)
                .is_some_and(|known| known.collation == Some(Collation::RTrim))
    };
    if casts_rowid && tree.all_subexpressions().any(is_rtrim_column) {
        return true;
    }
    // A compound's column has the collation of the first arm that has one.
    let may_have_other_collation = |result: &ResultColumn| {
        comparison_of(planner, &result.expr).is_none_or(|known| {
            known.collation.is_some_and(|collation| collation != Collation::Binary)
        })
    };
    tree.queries.iter().filter(|query| query.arms.len() > 1).any(|compound| {
        let results = || compound.arms.iter().flat_map(|arm| &arm.results);
        results().any(|result| may_be_rowid(planner, &result.expr))
            && results().any(may_have_other_collation)
    })
}

/// Returns whether an expression may be a rowid, inside any casts and unary pluses.
fn may_be_rowid(planner: &Planner, expr: &Expr) -> bool {
    if let ExprKind::Cast(_) | ExprKind::Prefix("+") | ExprKind::Result { .. } = expr.op {
        return may_be_rowid(planner, &expr.args[0]);
    }
    let Some((_, column)) = planner.draft.tree.origin_column(expr) else { return false };
    // Under live hiding, the view in front of a table does not say which column is the rowid.
    planner.options.choice == Choice::ByShape || is_rowid(planner, column)
}
