//! Each part of a statement, with where it stands. What stands in a view is its owner's, and is left out.

use std::{iter::successors, ptr, rc::Rc};

use shop_sql_syntax::tree::{Expr, Op, Query, Select, Tree};

/// The rest of a longer statement is not checked.
const MAX_SITES: usize = 2000;

#[derive(Default)]
pub struct Sites<'a> {
    pub parts: Vec<Rc<Site<'a>>>,
    /// Bare columns among the results of an ungrouped query that is in no expression. Only `stored-as` looks at them.
    pub shown: Vec<Site<'a>>,
    pub arms: Vec<Arm<'a>>,
}

#[derive(Clone)]
pub struct Arm<'a> {
    pub query: &'a Query,
    pub select: &'a Select,
    pub is_grouped: bool,
    /// The subquery's place in an outer query.
    pub outer: Option<Rc<Site<'a>>>,
}

pub struct Site<'a> {
    pub expr: &'a Expr,
    pub parent: Option<Rc<Site<'a>>>,
    pub clause: Clause,
    pub arm: Arm<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Clause {
    Result,
    /// `ON` or `WHERE`.
    Condition,
    Group,
    Having,
    Order,
}

impl<'a> Sites<'a> {
    pub fn of(tree: &'a Tree) -> Self {
        let mut sites = Self::default();
        sites.add_query(tree, tree.root(), None);
        sites
    }

    fn add_query(&mut self, tree: &'a Tree, query: &'a Query, outer: Option<Rc<Site<'a>>>) {
        for select in query.arms.iter().filter(|_| !query.is_in_view) {
            if self.arms.len() + self.parts.len() >= MAX_SITES {
                return;
            }
            let arm = Arm { query, select, is_grouped: select.is_grouped(), outer: outer.clone() };
            for inner in select.from.iter().filter_map(|join| tree.sources[join.source].query) {
                self.add_query(tree, &tree.queries[inner], outer.clone());
            }
            let order = query.order.iter().filter(|_| query.arms.len() == 1);
            let all = (select.results.iter().map(|output| (Clause::Result, &output.expr)))
                .chain(select.conditions().map(|term| (Clause::Condition, term)))
                .chain(select.groups.iter().map(|term| (Clause::Group, term)))
                .chain(
                    select
                        .having
                        .iter()
                        .flat_map(|all| all.terms("AND"))
                        .map(|term| (Clause::Having, term)),
                )
                .chain(order.map(|sort| (Clause::Order, &sort.expr)));
            for (clause, expr) in all {
                let site = Site { expr, parent: None, clause, arm: arm.clone() };
                match (clause, &expr.op, &outer) {
                    (Clause::Result, Op::Column(_), None) if !arm.is_grouped => {
                        self.shown.push(site)
                    }
                    _ => self.add(tree, site),
                }
            }
            self.arms.push(arm);
        }
    }

    fn add(&mut self, tree: &'a Tree, site: Site<'a>) {
        if self.parts.len() >= MAX_SITES
            || matches!(site.expr.op, Op::Number(_) | Op::Text(_) | Op::Null)
        {
            return;
        }
        let site = Rc::new(site);
        self.parts.push(Rc::clone(&site));
        if let Some(query) = site.expr.subquery() {
            self.add_query(tree, &tree.queries[query], Some(Rc::clone(&site)));
        }
        // A result has its own site.
        for expr in site.expr.parts().filter(|_| !matches!(site.expr.op, Op::Result { .. })) {
            self.add(
                tree,
                Site {
                    expr,
                    parent: Some(Rc::clone(&site)),
                    clause: site.clause,
                    arm: site.arm.clone(),
                },
            );
        }
    }
}

impl<'a> Site<'a> {
    /// From its parent outwards.
    pub fn around(&self) -> impl Iterator<Item = &Self> {
        successors(self.parent.as_deref(), |site| site.parent.as_deref())
    }

    pub fn parent_expr(&self) -> Option<&'a Expr> {
        self.parent.as_ref().map(|parent| parent.expr)
    }

    /// The result, or the term of a clause, that it is a part of.
    pub fn term(&self) -> &'a Expr {
        self.around().last().unwrap_or(self).expr
    }

    /// With the `NOT` of `NOT IN` and its kind.
    pub fn whole(&self) -> &'a Expr {
        self.parent_expr().filter(|parent| parent.op == Op::Prefix("NOT")).unwrap_or(self.expr)
    }

    /// Whether it has a value for each group, and not for each row.
    pub fn is_of_groups(&self) -> bool {
        matches!(self.clause, Clause::Result | Clause::Having | Clause::Order)
            && self.arm.is_grouped
            && !self.around().any(|site| site.expr.is_aggregate())
    }

    pub fn is_first(&self, operand: &Expr) -> bool {
        ptr::eq(&self.expr.args[0], operand)
    }

    /// Whether `expr` is this very part, and not one that looks the same.
    pub fn is(&self, expr: &Expr) -> bool {
        ptr::eq(self.expr, expr)
    }
}

pub fn is_ordering(expr: &Expr) -> bool {
    matches!(expr.op, Op::Between | Op::Infix("<" | "<=" | ">" | ">="))
}
