//! Works out the affinities of a query's expressions, by following each column to the table, view or mask that gives
//! it. `affinity.rs` defines the terms.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use shop_sql_messages::review::Verdict;
use shop_sql_sqlite::{catalog, catalog::Kind, reserved::RESERVED_SCHEMA};
use shop_sql_syntax::{
    functions,
    names::{is_rowid_name, quote},
    tree::{Column, Expr, JoinKind, Op, QueryId, Role, SourceId, TableName, Tree},
};

use super::{
    affinity::{Affinity, ColumnName, Operand},
    data::{Entry, Query},
    masks::{possible_values, type_of_expression},
    relations::{Expand, Relations},
    rule_sql::{is_plain, query_name, rule_query},
};

/// The operands of one tree.
pub struct Operands<'a> {
    relations: Relations<'a>,
    tree: &'a Tree,
    /// The tree is that of a mask or of a real view, which another tree reads. Its own masks and real views are not
    /// followed further, since masks can read each other in a circle.
    is_nested: bool,
    /// For each query of the tree, an operand for each result. It covers all the query's arms.
    results: Vec<Vec<Operand>>,
    /// For each source in a `FROM` clause that has an outer join with `USING` or `NATURAL`, that clause's sources.
    merged_sources: HashMap<SourceId, Rc<[SourceId]>>,
    /// The declarations of the real tables that have been looked at, by name.
    declarations: RefCell<HashMap<String, Rc<[catalog::Column]>>>,
    /// The columns of tables and views that have been worked out, by source and name.
    columns: RefCell<BTreeMap<(SourceId, String), Operand>>,
}

impl<'a> Operands<'a> {
    /// The views that `tree` reads by plain names must have been decided.
    pub fn new(relations: Relations<'a>, tree: &'a Tree) -> Self {
        Self::with_results(relations, tree, false)
    }

    fn with_results(relations: Relations<'a>, tree: &'a Tree, is_nested: bool) -> Self {
        let empty =
            tree.queries.iter().map(|query| vec![Operand::default(); query.arms[0].results.len()]);
        let mut operands = Self {
            relations,
            tree,
            is_nested,
            results: empty.collect(),
            merged_sources: merged_sources(tree),
            declarations: RefCell::default(),
            columns: RefCell::default(),
        };
        // A query comes after those that it reads, so one pass is enough unless a `WITH` clause reads itself.
        let is_recursive =
            tree.sources.iter().any(|source| source.is_clause && source.query.is_none());
        loop {
            let has_widened = operands.widen_results();
            if !has_widened || !is_recursive {
                return operands;
            }
        }
    }

    /// Adds to each query's results what its arms give. Returns whether that changed any.
    fn widen_results(&mut self) -> bool {
        let mut has_widened = false;
        for (id, query) in self.tree.queries.iter().enumerate() {
            // Nothing reads the results of an `EXISTS`.
            if query.role == Role::Exists {
                continue;
            }
            let mut results = self.results[id].clone();
            for arm in &query.arms {
                for (result, output) in results.iter_mut().zip(&arm.results) {
                    result.include(&self.of(&output.expr));
                }
            }
            has_widened |= results != self.results[id];
            self.results[id] = results;
        }
        has_widened
    }

    /// An operand for each result of a query.
    pub fn of_results(&self, query: QueryId) -> &[Operand] {
        &self.results[query]
    }

    /// An operand for each result of the statement itself.
    pub fn of_statement(&self) -> &[Operand] {
        self.of_results(self.tree.queries.len() - 1)
    }

    /// An operand for each value of a row value or a subquery, or the one operand of any other expression.
    pub fn of_row(&self, expr: &Expr) -> Vec<Operand> {
        match expr.op {
            Op::Result { .. } | Op::Collate(_) => self.of_row(&expr.args[0]),
            Op::Row => expr.args.iter().map(|value| self.of(value)).collect(),
            Op::Scalar(query) => self.results[query].clone(),
            _ => vec![self.of(expr)],
        }
    }

    fn of(&self, expr: &Expr) -> Operand {
        match &expr.op {
            Op::Column(column) => self.of_merged_column(column),
            Op::Result { .. } | Op::Collate(_) | Op::Row => self.of(&expr.args[0]),
            Op::Scalar(query) => self.results[*query][0].clone(),
            // Unlike a column without a type, a `CAST` without one gives a number.
            Op::Cast(declared) if declared.is_empty() => Operand::new(Affinity::Numeric, true),
            Op::Cast(declared) => {
                let affinity = Affinity::of_column(declared);
                Operand::new(affinity, affinity == Affinity::Numeric)
            }
            _ => Operand::new(Affinity::None, self.may_be_number(expr)),
        }
    }

    /// For an expression without affinity.
    fn may_be_number(&self, expr: &Expr) -> bool {
        if let Some(values) = possible_values(expr) {
            return values.into_iter().any(|value| self.of(value).may_be_number);
        }
        match &expr.op {
            Op::Null | Op::Text(_) | Op::Literal(_) | Op::Infix("||" | "->") => false,
            Op::Prefix("+") => self.of(&expr.args[0]).may_be_number,
            Op::Call(call) => functions::type_of(&call.name) != "TEXT",
            _ => true,
        }
    }

    /// After an outer join with `USING`, a name can give the value of any of the joined columns.
    fn of_merged_column(&self, column: &Column) -> Operand {
        let name = self.tree.name_of(column);
        let mut operand = self.of_column(column.source, column.at, name);
        for &source in
            self.merged_sources.get(&column.source).into_iter().flat_map(|all| all.iter())
        {
            let names = self.tree.sources[source].columns.as_deref().unwrap_or_default();
            if let Some(at) = names.iter().position(|other| other.eq_ignore_ascii_case(name)) {
                operand.include(&self.of_column(source, Some(at), &names[at]));
            }
        }
        operand
    }

    /// `at` is the column's place among the source's, unless it is a rowid or a virtual table's hidden column.
    fn of_column(&self, id: SourceId, at: Option<usize>, name: &str) -> Operand {
        let source = &self.tree.sources[id];
        let Some(at) = at else {
            return Operand::stored(if is_rowid_name(name) {
                Affinity::Numeric
            } else {
                Affinity::Blob
            });
        };
        match (source.query, &source.table) {
            (Some(query), _) => {
                self.results[query].get(at).cloned().unwrap_or_else(|| unknown(&source.name, name))
            }
            (None, None) => self.of_recursive_column(id, at),
            (None, Some(table)) => {
                let key = (id, name.to_owned());
                if let Some(known) = self.columns.borrow().get(&key) {
                    return known.clone();
                }
                let operand = self.of_named_column(table, name);
                self.columns.borrow_mut().insert(key, operand.clone());
                operand
            }
        }
    }

    /// A column of a `WITH` clause inside that clause, which is one of the compound queries around the source.
    fn of_recursive_column(&self, source: SourceId, at: usize) -> Operand {
        let mut operand = Operand::default();
        for (query, results) in self.tree.queries.iter().zip(&self.results) {
            if query.arms.len() > 1 && query.sources.contains(&source) && at < results.len() {
                operand.include(&results[at]);
            }
        }
        operand
    }

    /// A column of a table or view, real or as the agent sees it.
    fn of_named_column(&self, table: &TableName, column: &str) -> Operand {
        let plan = self.relations.plan;
        // A view's own rules read its query, which is not served as a table.
        if let Some(view) = table.name.strip_prefix(&query_name("")) {
            return match plan.entry(view).and_then(Entry::query) {
                Some(query) => result_named(query, view, column),
                None => unknown(view, column),
            };
        }
        let entry = match plan.entry(&table.name) {
            Some(entry) if is_plain(table) => entry,
            _ => return self.of_real_column(&table.name, column),
        };
        let verdict = entry.restriction().and_then(|rules| rules.verdict(column));
        if let Some(Verdict::Masked { mask }) = verdict {
            return self.of_mask(entry, column, mask);
        }
        match entry.query() {
            Some(query) if entry.restriction().is_some() => {
                result_named(query, &entry.name, column).in_table(column_name(&entry.name, column))
            }
            Some(query) if !entry.restricted_by.is_empty() => {
                result_named(query, &entry.name, column)
            }
            _ => self.of_real_column(&entry.name, column),
        }
    }

    /// A column of a real table or view.
    fn of_real_column(&self, table: &str, column: &str) -> Operand {
        let declarations = self.declarations_of(table);
        let Some(at) = declarations.iter().position(|declared| declared.name == column) else {
            return unknown(table, column);
        };
        let declared_type = &declarations[at].declared_type;
        let object = self.relations.catalog.find(table);
        // SQLite reports a type for each column of a view that has an affinity, and BLOB for an untyped one.
        if declared_type.is_empty() && object.is_some_and(|object| object.kind == Kind::View) {
            return Operand::new(Affinity::None, self.real_view_may_give_number(table, column));
        }
        if declared_type.eq_ignore_ascii_case("ANY")
            && object.is_some_and(|object| object.has_option("STRICT"))
        {
            return Operand::stored(Affinity::Blob);
        }
        Operand::stored(Affinity::of_column(declared_type))
    }

    fn real_view_may_give_number(&self, view: &str, column: &str) -> bool {
        if self.is_nested {
            return true;
        }
        let sql = format!("SELECT {} FROM {RESERVED_SCHEMA}.{}", quote(column), quote(view));
        match self.relations.tree(&sql, Expand::AllViews) {
            Ok(tree) => {
                Operands::with_results(self.relations, &tree, true).of_statement()[0].may_be_number
            }
            Err(_) => true,
        }
    }

    fn declarations_of(&self, table: &str) -> Rc<[catalog::Column]> {
        let mut known = self.declarations.borrow_mut();
        let read = || self.relations.connection.stored_columns(table).unwrap_or_default().into();
        Rc::clone(known.entry(table.into()).or_insert_with(read))
    }

    /// A masked column. If its mask has a type, it is by definition a column of that type. Otherwise it means what
    /// its expression does, and is served as a column without a type.
    fn of_mask(&self, entry: &Entry, column: &str, mask: &str) -> Operand {
        let Ok(tree) = self.relations.tree(&rule_query(&entry.source(), mask), Expand::Nothing)
        else {
            return unknown(&entry.name, column);
        };
        let Some(expr) = &tree.root().arms[0].filter else { return unknown(&entry.name, column) };
        if may_take_value_from_undecided_view(self.relations, &tree) {
            return unknown(&entry.name, column);
        }
        // The types of a view's own columns are known only once the stand-ins are in force.
        let is_of_view = entry.kind == Kind::View;
        let own_columns =
            if is_of_view { Rc::default() } else { self.declarations_of(&entry.name) };
        let own_type =
            own_columns.iter().find(|own| own.name == column).map(|own| own.declared_type.clone());
        let declared_type =
            type_of_expression(self.relations, &tree, &own_columns, expr).or(own_type);
        let affinity = Affinity::of_column(&declared_type.unwrap_or_default());
        if affinity != Affinity::Blob {
            return Operand::stored(affinity);
        }
        if self.is_nested {
            return unknown(&entry.name, column);
        }
        let value = Operands::with_results(self.relations, &tree, true).of(expr);
        let mut operand = value.in_untyped_column(column_name(&entry.name, column));
        if is_of_view {
            operand.include(&Operand::new(Affinity::Text, false));
            operand.include(&Operand::new(Affinity::Numeric, false));
        }
        operand
    }
}

/// Stored views are decided before the policy's own, so a mask can be met before a view that it reads.
fn may_take_value_from_undecided_view(relations: Relations, mask: &Tree) -> bool {
    if !mask.nodes().any(|node| matches!(node.op, Op::Scalar(_))) {
        return false;
    }
    mask.sources.iter().any(|source| match &source.table {
        Some(table) if is_plain(table) => {
            source.columns.is_none() || relations.plan.conceals(&table.name)
        }
        _ => false,
    })
}

/// See `Operands::merged_sources`.
fn merged_sources(tree: &Tree) -> HashMap<SourceId, Rc<[SourceId]>> {
    let mut merged = HashMap::new();
    for arm in tree.queries.iter().flat_map(|query| &query.arms) {
        let has_using = arm.from.iter().any(|join| !join.merged.is_empty());
        let may_lack_left_row = arm
            .from
            .iter()
            .any(|join| matches!(join.kind, JoinKind::Right | JoinKind::Full | JoinKind::Nested));
        if has_using && may_lack_left_row {
            let sources: Rc<[SourceId]> = arm.from.iter().map(|join| join.source).collect();
            merged.extend(sources.iter().map(|&source| (source, Rc::clone(&sources))));
        }
    }
    merged
}

/// The result of a view's query that has this name.
fn result_named(query: &Query, view: &str, column: &str) -> Operand {
    let at = query.real_columns.iter().position(|name| name == column);
    at.and_then(|at| query.operands.get(at)).cloned().unwrap_or_else(|| unknown(view, column))
}

fn unknown(table: &str, column: &str) -> Operand {
    Operand::unknown(column_name(table, column))
}

fn column_name(table: &str, column: &str) -> ColumnName {
    ColumnName { table: table.into(), column: column.into() }
}
