//! `misread`: SQL that SQLite takes to mean something else than its author did.

use shop_sql_sqlite::catalog::Affinity;
use shop_sql_syntax::tree::{Expr, Naming, Op};

use super::{
    exam::{Exam, instead, shown},
    sites::{Clause, Site, is_ordering},
    values::compared,
};
use crate::advice::stored_as::Shape;

const CHECK: &str = "misread";

pub fn check(exam: &Exam) {
    for site in exam.sites() {
        shadowed_alias(exam, site);
        outer_column(exam, site);
        percentile(exam, site);
        cast(exam, site);
        compared(site.expr).find_map(|(own, other)| text_against_number(exam, site, own, other));
    }
}

fn shadowed_alias(exam: &Exam, site: &Site) -> Option<()> {
    let (Op::Column(column), select) = (&site.expr.op, site.arm.select) else { return None };
    let is_namesake = |name: &str| {
        column.written.qualifier.is_none() && name.eq_ignore_ascii_case(&column.written.name)
    };
    let mut aliased = select
        .results
        .iter()
        .filter(|output| output.naming == Naming::Alias && output.expr != *site.expr);
    let meant = &aliased.find(|output| is_namesake(&output.name))?.expr;
    let (name, value) = (exam.text(site.expr), exam.operand(meant));
    let place = match site.clause {
        Clause::Having | Clause::Order if site.is_of_groups() => {
            let (old, new) =
                (exam.text(site.term()), exam.edited(site.term(), &[(site.expr, value.clone())]));
            exam.example_among(site, true, "1", &format!("({old}) IS NOT ({new})")).found()?;
            name
        }
        Clause::Group if site.parent.is_none() && !meant.nodes().any(Expr::is_aggregate) => {
            let terms: Vec<String> = select
                .groups
                .iter()
                .map(|term| exam.edited(term, &[(site.expr, value.clone())]))
                .collect();
            let some = format!(
                "SELECT {name} AS split, json_array({}) AS whole{} LIMIT 2000",
                terms.join(", "),
                exam.rows(select, &[], &[])
            );
            exam.witness(
                &site.arm,
                &format!("SELECT 1 FROM ({some}) GROUP BY whole HAVING min(split) <> max(split)"),
            )
            .found()?;
            name
        }
        _ => return None,
    };
    let clause = match site.clause {
        Clause::Having => "HAVING",
        Clause::Group => "GROUP BY",
        _ => "ORDER BY",
    };
    let evidence = format!("in {clause} means the table's column, and not the result of that name");
    exam.doubt_at(CHECK, site.expr, &place, &evidence, &instead(&value));
    None
}

/// A name that the subquery's tables lack is looked for in the outer query.
fn outer_column(exam: &Exam, site: &Site) -> Option<()> {
    let (Op::Column(column), select) = (&site.expr.op, site.arm.select) else { return None };
    let outer = site.arm.outer.as_ref().filter(|_| column.written.qualifier.is_none())?;
    let inner = select.from.first()?.source;
    let is_selected = site.clause == Clause::Result
        && site.parent.is_none()
        && matches!(outer.expr.op, Op::InQuery(_) | Op::Scalar(_));
    if is_selected
        && !site.arm.query.sources.contains(&column.source)
        && exam.tree.sources[inner].columns.is_some()
    {
        let links = exam.origin(site.expr).map(|own| (exam.links(&own), own));
        let linked = links
            .and_then(|(links, own)| links.into_iter().flatten().find(|(child, _)| *child == own));
        let all = (0..exam.tree.sources[inner].columns.as_ref()?.len())
            .map(|at| exam.column_of(inner, at));
        let key = all.into_iter().find(|key| {
            linked.as_ref().is_some_and(|(_, parent)| exam.origin(key).as_ref() == Some(parent))
        });
        let evidence = format!(
            "is no column of {}, so the subquery selects the outer row's own value",
            exam.name_of(inner)
        );
        let cure = key.map_or("Select a column of the subquery's table.".into(), |key| {
            instead(&exam.text(&key))
        });
        exam.doubt(CHECK, site.expr, &evidence, &cure);
    }
    let equality = site
        .parent_expr()
        .filter(|parent| parent.op == Op::Infix("=") && parent.args[0] == parent.args[1])?;
    let has_it = |source: &usize| {
        exam.tree.sources[*source]
            .columns
            .iter()
            .flat_map(|all| all.iter())
            .any(|name| name.eq_ignore_ascii_case(&column.written.name))
    };
    let meant = outer.arm.select.from.iter().map(|join| join.source).find(has_it)?;
    let cure = format!(
        "{} = {}",
        exam.qualified(column.source, &column.written.name),
        exam.qualified(meant, &column.written.name)
    );
    exam.doubt(CHECK, equality, "compares the subquery's column with itself", &instead(&cure));
    None
}

fn percentile(exam: &Exam, site: &Site) -> Option<()> {
    let given = site.expr.args.get(1).filter(|_| site.expr.calls(&["percentile"]))?;
    let fraction = exam.constant_number(given).filter(|&number| 0.0 < number && number < 1.0)?;
    let cure = exam.edited(site.expr, &[(given, ((fraction * 1e8).round() / 1e6).to_string())]);
    exam.doubt(
        CHECK,
        site.expr,
        "is near the least value, since percentile() counts from 0 to 100",
        &instead(&cure),
    );
    None
}

/// SQLite takes any type that it does not know for a number's.
fn cast(exam: &Exam, site: &Site) -> Option<()> {
    let Op::Cast(declared) = &site.expr.op else { return None };
    let (declared, value) =
        (declared.to_ascii_uppercase().replace(' ', ""), exam.text(&site.expr.args[0]));
    let (name, digits) = declared.split_once('(').unwrap_or((&declared, ""));
    let cure = match (name, digits.trim_end_matches(')').split_once(',')) {
        ("DECIMAL" | "NUMERIC" | "NUMBER", Some((_, decimals))) => {
            format!("round({value}, {decimals})")
        }
        ("STRING" | "JSON" | "JSONB" | "UUID", _) => format!("CAST({value} AS TEXT)"),
        ("BOOL" | "BOOLEAN", _) => {
            format!("(lower({value}) NOT IN ('0', 'f', 'false', 'n', 'no'))")
        }
        _ => return None,
    };
    let own = exam.text(site.expr);
    let given = exam.example(site, &shown(&own), &format!("{own} IS NOT {cure}")).found()?;
    exam.doubt(
        CHECK,
        site.expr,
        &format!("gives {given}, since SQLite has no such type"),
        &instead(&cure),
    );
    None
}

/// Some if it has been probed.
fn text_against_number(exam: &Exam, site: &Site, own: &Expr, other: &Expr) -> Option<()> {
    let affinity = |side: &Expr| match &side.meant().op {
        Op::Cast(declared) => Affinity::of(declared),
        _ => exam
            .origin(side)
            .map_or(Affinity::None, |own| Affinity::of(&own.column().declared_type)),
    };
    if [own, other].iter().any(|side| affinity(side) == Affinity::Numeric)
        || exam.constant(own).is_some()
    {
        return None;
    }
    let is_from_json = own.bare().op == Op::Infix("->>") || own.bare().calls(&["json_extract"]);
    let is_quoted = exam.constant_text(other).is_some() && exam.constant_number(other).is_some();
    let may_differ = match () {
        _ if is_quoted => {
            affinity(own) == Affinity::None && (is_from_json || exam.shape(own).is_a_number())
        }
        // Beside a column of text the number becomes text, which only an order or a leading zero shows.
        _ if affinity(own) == Affinity::Text => {
            (is_ordering(site.expr) || exam.probes.ran.is_a_miss) && exam.shape(other).is_a_number()
        }
        _ => exam.shape(other).is_a_number() && (is_from_json || exam.shape(own) == Shape::Text),
    };
    let value = may_differ.then(|| exam.text(own))?;
    let number = format!("CAST({value} AS NUMERIC)");
    let cure = exam.edited(site.whole(), &[(own, number.clone())]);
    let differs = format!("({value}) = {number} AND ({}) IS NOT ({cure})", exam.text(site.whole()));
    if let Some(value) = exam.example(site, &shown(&value), &differs).found() {
        exam.doubt(
            CHECK,
            site.whole(),
            &format!("compares text with a number, and goes wrong for {value}"),
            &instead(&cure),
        );
    }
    Some(())
}
