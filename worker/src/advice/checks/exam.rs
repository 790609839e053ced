//! One query under examination: the probes that checks have in common, and what they have found.

use std::{cell::RefCell, fmt, ptr, rc::Rc};

use shop_sql_messages::failure::cut;
use shop_sql_syntax::{
    Printer,
    names::quote,
    tree::{Expr, Op, Select, SourceId, TableName, Tree},
};

use super::{
    probes::{Evidence, Probes},
    sites::{Arm, Clause, Site, Sites, is_ordering},
};
use crate::advice::known::Known;

/// Where the whole table is too large to be grouped, so many of its rows stand for it.
const HEAD_ROWS: usize = 500;
const MAX_PLACE_BYTES: usize = 200;

pub struct Exam<'a> {
    pub tree: &'a Tree,
    pub sites: Sites<'a>,
    /// For each of the tree's sources.
    pub known: Vec<Option<Rc<Known>>>,
    pub find: &'a dyn Fn(&TableName) -> Option<Rc<Known>>,
    pub probes: Probes<'a>,
    /// Each after the part of the query that it is about.
    pub doubts: RefCell<Vec<(*const Expr, Doubt)>>,
}

#[derive(PartialEq)]
pub struct Doubt {
    pub check: &'static str,
    /// It quotes only the query, and no value.
    pub place: String,
    /// The evidence, and then the cure.
    pub rest: String,
}

impl fmt::Display for Doubt {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {} {}", self.check, self.place, self.rest)
    }
}

/// The sentence for a cure that replaces the doubted part.
pub fn instead(sql: &str) -> String {
    format!("In its place write: {sql}")
}

/// SQL that gives a value as a short literal.
pub fn shown(value: &str) -> String {
    format!("substr(quote({value}), 1, 60)")
}

impl<'a> Exam<'a> {
    pub fn sites(&self) -> impl Iterator<Item = &Site<'a>> {
        self.sites.parts.iter().map(Rc::as_ref).filter(|site| !self.is_doubted(site.whole()))
    }

    pub fn is_doubted(&self, expr: &Expr) -> bool {
        self.doubts.borrow().iter().any(|(about, _)| ptr::eq(*about, expr))
    }

    pub fn doubt(&self, check: &'static str, about: &Expr, evidence: &str, cure: &str) {
        self.doubt_at(check, about, &self.text(about), evidence, cure);
    }

    pub fn doubt_at(
        &self,
        check: &'static str,
        about: &Expr,
        place: &str,
        evidence: &str,
        cure: &str,
    ) {
        let doubt = Doubt {
            check,
            place: cut(place, MAX_PLACE_BYTES),
            rest: format!("{evidence}. {cure}"),
        };
        if !self.is_doubted(about)
            && self.doubts.borrow().iter().all(|(_, earlier)| *earlier != doubt)
        {
            self.doubts.borrow_mut().push((about, doubt));
        }
    }

    pub fn text(&self, expr: &Expr) -> String {
        self.tree.text(expr)
    }

    /// In parentheses, unless it binds as a name does.
    pub fn operand(&self, expr: &Expr) -> String {
        Printer::of(self.tree).operand(expr)
    }

    /// `expr` with other SQL for some of its parts.
    pub fn edited(&self, expr: &Expr, edits: &[(&Expr, String)]) -> String {
        self.tree.text_with(expr, &|part| {
            edits.iter().find(|(old, _)| ptr::eq(*old, part)).map(|(_, new)| new.clone())
        })
    }

    /// The `FROM` and `WHERE` clauses of `select`, with `edits` as for `edited` and `sources` as for a `Printer`.
    pub fn rows(
        &self,
        select: &Select,
        edits: &[(&Expr, String)],
        sources: &[(SourceId, String)],
    ) -> String {
        // A named query is also checked without its arguments.
        let is_unbound =
            |part: &Expr| matches!(part.op, Op::Variable(_)) && self.constant(part).is_none();
        let unbound: Vec<&Expr> =
            select.conditions().filter(|term| term.nodes().any(is_unbound)).collect();
        let replace = |part: &Expr| match edits.iter().find(|(old, _)| ptr::eq(*old, part)) {
            Some((_, new)) => Some(new.clone()),
            None => {
                unbound.iter().any(|term| ptr::eq(*term, part)).then(|| self.with_any_value(part))
            }
        };
        let printer = Printer { tree: self.tree, replace: &replace, sources };
        let filter = select.filter.as_ref().map_or("1".into(), |filter| printer.operand(filter));
        format!("{} WHERE {filter}", printer.from(select))
    }

    /// What stands for a condition on a parameter that has no value.
    fn with_any_value(&self, term: &Expr) -> String {
        let sides = term.args.iter().filter(|_| term.op == Op::Infix("="));
        sides.filter_map(|side| Some((side, self.origin(side)?))).next().map_or(
            "1".into(),
            |(side, origin)| {
                let (column, table) = (quote(&origin.column().name), origin.table.sql());
                format!(
                    "({} = (SELECT {column} FROM {table} WHERE {column} NOT NULL LIMIT 1))",
                    self.text(side)
                )
            },
        )
    }

    /// Its `GROUP BY` after a space, and its `HAVING` with `edits`.
    pub fn grouping(&self, select: &Select, edits: &[(&Expr, String)]) -> String {
        let terms: Vec<String> = select.groups.iter().map(|term| self.text(term)).collect();
        let groups = if terms.is_empty() {
            String::new()
        } else {
            format!(" GROUP BY {}", terms.join(", "))
        };
        groups
            + &select
                .having
                .as_ref()
                .map(|all| format!(" HAVING {}", self.edited(all, edits)))
                .unwrap_or_default()
    }

    /// The value of `sql`, for any row of the outer query whose columns `arm` reads.
    pub fn witness(&self, arm: &Arm, sql: &str) -> Evidence {
        let is_correlated = |arm: &Arm| !self.tree.outer_columns(arm.query).is_empty();
        match arm.outer.as_ref().filter(|_| is_correlated(arm)) {
            // Each level would double the probe.
            Some(outer) if is_correlated(&outer.arm) => Evidence::Absent,
            Some(outer) => {
                self.example(outer, &format!("({sql})"), &format!("({sql}) IS NOT NULL"))
            }
            None => self.probes.first(sql),
        }
    }

    /// `value`, on a row or a group that reaches `site` and meets `condition`. Both are SQL that could stand there.
    pub fn example(&self, site: &Site, value: &str, condition: &str) -> Evidence {
        let needs_groups = |part: &Expr| {
            part.is_aggregate() || part.call().is_some_and(|call| call.window.is_some())
        };
        self.example_among(
            site,
            site.is_of_groups() && site.expr.nodes().any(needs_groups),
            value,
            condition,
        )
    }

    pub fn example_among(
        &self,
        site: &Site,
        groups: bool,
        value: &str,
        condition: &str,
    ) -> Evidence {
        let select = site.arm.select;
        let is_a_condition = matches!(site.clause, Clause::Condition | Clause::Having);
        let term = site.term();
        // The two ends of a range that is wrong at both would hide each other's rows.
        let is_other_end = |other: &&Expr| {
            is_ordering(term) && is_ordering(other) && other.args[0] == term.args[0]
        };
        let left_out = [term]
            .into_iter()
            .chain(select.conditions().filter(is_other_end))
            .filter(|_| is_a_condition);
        let edits = Vec::from_iter(left_out.map(|term| (term, "1".to_owned())));
        let grouping = if groups { self.grouping(select, &edits) } else { String::new() };
        let on = |sources: &[(SourceId, String)]| {
            let rows = self.rows(select, &edits, sources);
            let all =
                format!("SELECT {value} AS its_value, {condition} AS is_wanted{rows}{grouping}");
            self.witness(
                &site.arm,
                &format!("SELECT its_value FROM ({all}) WHERE is_wanted LIMIT 1"),
            )
        };
        match (on(&[]), select.from.first()) {
            (Evidence::Unsettled, Some(first)) if groups => {
                let head = format!(
                    "(SELECT * FROM {} LIMIT {HEAD_ROWS})",
                    Printer::of(self.tree).source(first.source)
                );
                on(&[(first.source, head)]).found().map_or(Evidence::Unsettled, |value| {
                    Evidence::Found(format!("{value} (in the first {HEAD_ROWS} rows)"))
                })
            }
            (evidence, _) => evidence,
        }
    }
}
