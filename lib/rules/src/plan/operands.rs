//! Works out the affinities of a query's expressions, by following each column to the table, view or mask that gives
//! it. `affinity.rs` defines the terms.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use shop_sql_messages::review::PolicyVisibility;
use shop_sql_sqlite::{catalog, catalog::ObjectKind, reserved::RESERVED_SCHEMA};
use shop_sql_syntax::{
    functions,
    names::{is_rowid_name, quote_name},
    tree::{
        ColumnRef, Expr, ExprKind, JoinKind, QueryId, QueryRole, QueryTree, SourceId, TableName,
    },
};

use super::{
    affinity::{ComparisonAffinity, ComparisonOperand},
    entry::{PlanEntry, ViewQuery},
    masks::{MaskTypeInference, possible_values},
    resolver::{RuleResolver, ViewExpansion},
    rule_sql::{means_agents_table, name_of_view_before_rules, rule_query},
};

/// Works out how each expression of one parsed statement behaves as the operand of a comparison.
pub struct OperandInference<'a> {
    resolver: RuleResolver<'a>,
    tree: &'a QueryTree,
    /// Whether `tree` is the statement under check, or something that this statement reads.
    depth: InferenceDepth,
    /// For each query in the tree, an operand for each of its result columns, which covers all the query's arms.
    result_operands: Vec<Vec<ComparisonOperand>>,
    /// For each table in a `FROM` clause that has a right or full join with `USING` or `NATURAL`, all the tables of that clause.
    outer_joined_sources: HashMap<SourceId, Rc<[SourceId]>>,
    /// A cache of the declared columns of real tables and views, by the name of the table or view.
    declared_columns_cache: RefCell<HashMap<String, Rc<[catalog::TableColumn]>>>,
    /// A cache of the operands for the columns of tables and views, by the table's id in the tree and the column's name.
    column_operand_cache: RefCell<BTreeMap<(SourceId, String), ComparisonOperand>>,
}

/// How far an inference of affinities is from the statement that is being checked.
#[derive(Clone, Copy, PartialEq)]
enum InferenceDepth {
    /// The inference is for the statement itself, and follows the masks and the real views that the statement reads.
    Statement,
    /// The inference is for a mask or a real view that the statement reads. It follows no further masks or views,
    /// since masks can read each other in a circle.
    MaskOrView,
}

impl<'a> OperandInference<'a> {
    /// Starts the inference for a statement. The plan must have decided each view that the statement reads as the agent sees it.
    pub fn new(resolver: RuleResolver<'a>, tree: &'a QueryTree) -> Self {
        Self::at_depth(resolver, tree, InferenceDepth::Statement)
    }

    /// Starts the inference for `tree`, and works out the operands for the results of all its queries.
    fn at_depth(resolver: RuleResolver<'a>, tree: &'a QueryTree, depth: InferenceDepth) -> Self {
        let mut result_operands = Vec::new();
        for query in &tree.queries {
            result_operands.push(vec![ComparisonOperand::default(); query.arms[0].results.len()]);
        }
        let mut inference = Self {
            resolver,
            tree,
            depth,
            result_operands,
            outer_joined_sources: find_outer_joined_sources(tree),
            declared_columns_cache: RefCell::default(),
            column_operand_cache: RefCell::default(),
        };
        // A query comes after those that it reads, so one pass is enough unless a `WITH` clause reads itself.
        let is_recursive =
            tree.sources.iter().any(|source| source.is_with_clause && source.query.is_none());
        loop {
            let has_widened = inference.widen_result_operands();
            if !has_widened || !is_recursive {
                return inference;
            }
        }
    }

    /// Widens the operands for each query's results to cover what its arms give. Returns whether any operand changed.
    fn widen_result_operands(&mut self) -> bool {
        let mut has_widened = false;
        for (id, query) in self.tree.queries.iter().enumerate() {
            // Nothing reads the results of an `EXISTS`.
            if query.role == QueryRole::Exists {
                continue;
            }
            let mut operands = self.result_operands[id].clone();
            for arm in &query.arms {
                for (operand, output) in operands.iter_mut().zip(&arm.results) {
                    operand.widen_to_cover(&self.expression_operand(&output.expr));
                }
            }
            if operands != self.result_operands[id] {
                has_widened = true;
                self.result_operands[id] = operands;
            }
        }
        has_widened
    }

    /// How each result column of `query` behaves in a comparison.
    pub fn result_operands(&self, query: QueryId) -> &[ComparisonOperand] {
        &self.result_operands[query]
    }

    /// How each result column of the statement's outermost query behaves in a comparison.
    pub fn statement_operands(&self) -> &[ComparisonOperand] {
        self.result_operands(self.tree.queries.len() - 1)
    }

    /// An operand for each value of a row value or a subquery, or the one operand of any other expression.
    pub fn row_operands(&self, expr: &Expr) -> Vec<ComparisonOperand> {
        match expr.op {
            ExprKind::Result { .. } | ExprKind::Collate(_) => self.row_operands(&expr.args[0]),
            ExprKind::Row => expr.args.iter().map(|value| self.expression_operand(value)).collect(),
            ExprKind::Scalar(query) => self.result_operands[query].clone(),
            _ => vec![self.expression_operand(expr)],
        }
    }

    /// How the single value of `expr` behaves in a comparison.
    fn expression_operand(&self, expr: &Expr) -> ComparisonOperand {
        match &expr.op {
            ExprKind::Column(column) => self.joined_column_operand(column),
            ExprKind::Result { .. } | ExprKind::Collate(_) | ExprKind::Row => {
                self.expression_operand(&expr.args[0])
            }
            ExprKind::Scalar(query) => self.result_operands[*query][0].clone(),
            // Unlike a column without a type, a `CAST` without one gives a number.
            ExprKind::Cast(declared) if declared.is_empty() => {
                ComparisonOperand::new(ComparisonAffinity::Numeric, true)
            }
            ExprKind::Cast(declared) => {
                let affinity = ComparisonAffinity::from_declared_type(declared);
                ComparisonOperand::new(affinity, affinity == ComparisonAffinity::Numeric)
            }
            _ => ComparisonOperand::new(ComparisonAffinity::None, self.may_give_number(expr)),
        }
    }

    /// Whether `expr`, which is neither a column nor a `CAST`, may give an integer or a real number.
    fn may_give_number(&self, expr: &Expr) -> bool {
        if let Some(values) = possible_values(expr) {
            return values.into_iter().any(|value| self.expression_operand(value).may_be_number);
        }
        match &expr.op {
            ExprKind::Null
            | ExprKind::Text(_)
            | ExprKind::Literal(_)
            | ExprKind::Infix("||" | "->") => false,
            ExprKind::Prefix("+") => self.expression_operand(&expr.args[0]).may_be_number,
            ExprKind::Call(call) => functions::result_type_of(&call.name) != "TEXT",
            _ => true,
        }
    }

    /// The operand for a column's name. After an outer join with `USING`, the name can give the value of any of the
    /// joined columns, so the operand then covers them all.
    fn joined_column_operand(&self, column: &ColumnRef) -> ComparisonOperand {
        let name = self.tree.declared_name(column);
        let mut operand = self.source_column_operand(column.source, column.position, name);
        let Some(joined) = self.outer_joined_sources.get(&column.source) else { return operand };
        for &source in joined.iter() {
            let names = self.tree.sources[source].columns.as_deref().unwrap_or_default();
            if let Some(position) = names.iter().position(|other| other.eq_ignore_ascii_case(name))
            {
                let other = self.source_column_operand(source, Some(position), &names[position]);
                operand.widen_to_cover(&other);
            }
        }
        operand
    }

    /// The operand for the column `name` of one table or subquery in a `FROM` clause. `position` is the column's
    /// place there, and is `None` for a rowid or a virtual table's hidden column.
    fn source_column_operand(
        &self,
        source_id: SourceId,
        position: Option<usize>,
        name: &str,
    ) -> ComparisonOperand {
        let Some(position) = position else {
            let affinity = if is_rowid_name(name) {
                ComparisonAffinity::Numeric
            } else {
                ComparisonAffinity::Blob
            };
            return ComparisonOperand::table_column(affinity);
        };
        let source = &self.tree.sources[source_id];
        if let Some(query) = source.query {
            return match self.result_operands[query].get(position) {
                Some(operand) => operand.clone(),
                None => ComparisonOperand::unknown_column(&source.name, name),
            };
        }
        let Some(table) = &source.table else {
            return self.recursive_column_operand(source_id, position);
        };
        let key = (source_id, name.to_owned());
        if let Some(cached) = self.column_operand_cache.borrow().get(&key) {
            return cached.clone();
        }
        let operand = self.table_column_operand(table, name);
        self.column_operand_cache.borrow_mut().insert(key, operand.clone());
        operand
    }

    /// The operand for a column of a recursive `WITH` clause, read inside that clause. The clause is one of the
    /// compound queries around `source`, so the operand covers them all.
    fn recursive_column_operand(&self, source: SourceId, position: usize) -> ComparisonOperand {
        let mut operand = ComparisonOperand::default();
        for (query, results) in self.tree.queries.iter().zip(&self.result_operands) {
            if query.arms.len() > 1 && query.sources.contains(&source) && position < results.len() {
                operand.widen_to_cover(&results[position]);
            }
        }
        operand
    }

    /// The operand for a column of a table or view, which the query reads either unrestricted or as the agent sees it.
    fn table_column_operand(&self, table: &TableName, column: &str) -> ComparisonOperand {
        let plan = self.resolver.plan;
        // A view's own rules read its query, which is not served as a table.
        if let Some(view) = table.name.strip_prefix(&name_of_view_before_rules("")) {
            return match plan.entry(view).and_then(PlanEntry::view_query) {
                Some(query) => view_result_operand(query, view, column),
                None => ComparisonOperand::unknown_column(view, column),
            };
        }
        let entry = match plan.entry(&table.name) {
            Some(entry) if means_agents_table(table) => entry,
            _ => return self.real_column_operand(&table.name, column),
        };
        let verdict = entry.restriction().and_then(|rules| rules.column_verdict(column));
        if let Some(PolicyVisibility::Masked { mask }) = verdict {
            return self.masked_column_operand(entry, column, mask);
        }
        let name = &entry.name;
        match entry.view_query() {
            Some(query) if entry.restriction().is_some() => {
                view_result_operand(query, name, column).served_as_table_column(name, column)
            }
            Some(query) if !entry.restricted_sources.is_empty() => {
                view_result_operand(query, name, column)
            }
            _ => self.real_column_operand(name, column),
        }
    }

    /// The operand for a column of a real table or view, to which no rule applies.
    fn real_column_operand(&self, table: &str, column: &str) -> ComparisonOperand {
        let columns = self.declared_columns(table);
        let Some(declared) = columns.iter().find(|declared| declared.name == column) else {
            return ComparisonOperand::unknown_column(table, column);
        };
        let declared_type = &declared.declared_type;
        let object = self.resolver.catalog.find(table);
        // SQLite reports a type for each column of a view that has an affinity, and BLOB for an untyped one.
        if declared_type.is_empty() && object.is_some_and(|object| object.kind == ObjectKind::View)
        {
            let may_be_number = self.real_view_may_give_number(table, column);
            return ComparisonOperand::new(ComparisonAffinity::None, may_be_number);
        }
        if declared_type.eq_ignore_ascii_case("ANY")
            && object.is_some_and(|object| object.has_option("STRICT"))
        {
            return ComparisonOperand::table_column(ComparisonAffinity::Blob);
        }
        ComparisonOperand::table_column(ComparisonAffinity::from_declared_type(declared_type))
    }

    /// Whether a computed `column` of a stored `view` may hold an integer or a real number. Any doubt gives true.
    fn real_view_may_give_number(&self, view: &str, column: &str) -> bool {
        if self.depth == InferenceDepth::MaskOrView {
            return true;
        }
        let sql =
            format!("SELECT {} FROM {RESERVED_SCHEMA}.{}", quote_name(column), quote_name(view));
        let Ok(tree) = self.resolver.parse(&sql, ViewExpansion::AllViews) else { return true };
        let inference =
            OperandInference::at_depth(self.resolver, &tree, InferenceDepth::MaskOrView);
        inference.statement_operands()[0].may_be_number
    }

    /// The columns of a real table or view, as it declares them. The list is empty if they cannot be read.
    fn declared_columns(&self, table: &str) -> Rc<[catalog::TableColumn]> {
        let mut cache = self.declared_columns_cache.borrow_mut();
        let read = || self.resolver.connection.stored_columns(table).unwrap_or_default().into();
        Rc::clone(cache.entry(table.into()).or_insert_with(read))
    }

    /// The operand for a masked column. If the mask has a type, the column is by definition a column of that type.
    /// Otherwise the column means what the mask's expression does, and is served as a column without a type.
    fn masked_column_operand(
        &self,
        entry: &PlanEntry,
        column: &str,
        mask: &str,
    ) -> ComparisonOperand {
        let resolver = self.resolver;
        let unknown = || ComparisonOperand::unknown_column(&entry.name, column);
        let Ok(tree) =
            resolver.parse(&rule_query(&entry.source_before_rules(), mask), ViewExpansion::NoViews)
        else {
            return unknown();
        };
        let Some(expr) = &tree.root().arms[0].filter else { return unknown() };
        if may_take_value_from_undecided_view(resolver, &tree) {
            return unknown();
        }
        // The types of a view's own columns are known only once the stand-ins are in force.
        let is_mask_of_view = entry.kind == ObjectKind::View;
        let own_columns =
            if is_mask_of_view { Rc::default() } else { self.declared_columns(&entry.name) };
        let stored_type =
            own_columns.iter().find(|own| own.name == column).map(|own| own.declared_type.clone());
        let mask_type =
            MaskTypeInference { resolver, tree: &tree, own_columns: &own_columns }.type_of(expr);
        let declared_type = mask_type.or(stored_type).unwrap_or_default();
        let affinity = ComparisonAffinity::from_declared_type(&declared_type);
        if affinity != ComparisonAffinity::Blob {
            return ComparisonOperand::table_column(affinity);
        }
        if self.depth == InferenceDepth::MaskOrView {
            return unknown();
        }
        let inference = OperandInference::at_depth(resolver, &tree, InferenceDepth::MaskOrView);
        let mut operand =
            inference.expression_operand(expr).served_as_untyped_column(&entry.name, column);
        if is_mask_of_view {
            // The mask may turn out to have a type, once the types of the view's columns are known.
            operand.widen_to_cover(&ComparisonOperand::new(ComparisonAffinity::Text, false));
            operand.widen_to_cover(&ComparisonOperand::new(ComparisonAffinity::Numeric, false));
        }
        operand
    }
}

/// Whether a mask could take its value from a view that the plan has not decided yet. Stored views are decided
/// before the policy's own, so a stored view can lead to a mask that reads such a view.
fn may_take_value_from_undecided_view(resolver: RuleResolver, mask: &QueryTree) -> bool {
    if !mask.all_subexpressions().any(|node| matches!(node.op, ExprKind::Scalar(_))) {
        return false;
    }
    mask.sources.iter().any(|source| match &source.table {
        Some(table) if means_agents_table(table) => {
            source.columns.is_none() || resolver.plan.hides_table(&table.name)
        }
        _ => false,
    })
}

/// Finds each `FROM` clause that has both a `USING` or `NATURAL` join and a join that can lack its left row. Returns,
/// for each table in such a clause, all the tables of that clause.
fn find_outer_joined_sources(tree: &QueryTree) -> HashMap<SourceId, Rc<[SourceId]>> {
    let mut joined = HashMap::new();
    for arm in tree.queries.iter().flat_map(|query| &query.arms) {
        let has_using = arm.from.iter().any(|join| !join.merged_columns.is_empty());
        let may_lack_left_row = arm
            .from
            .iter()
            .any(|join| matches!(join.kind, JoinKind::Right | JoinKind::Full | JoinKind::Nested));
        if has_using && may_lack_left_row {
            let sources: Rc<[SourceId]> = arm.from.iter().map(|join| join.source).collect();
            for &source in sources.iter() {
                joined.insert(source, Rc::clone(&sources));
            }
        }
    }
    joined
}

/// The operand for the result called `column` of a view's `query`. `view` is the view's name.
fn view_result_operand(query: &ViewQuery, view: &str, column: &str) -> ComparisonOperand {
    let position = query.real_columns.iter().position(|name| name == column);
    match position.and_then(|position| query.operands.get(position)) {
        Some(operand) => operand.clone(),
        None => ComparisonOperand::unknown_column(view, column),
    }
}
