//! `arbitrary-row`: a result that depends on which of several rows SQLite happens to take.

use std::{collections::HashSet, ptr};

use shop_sql_sqlite::connection::encode_row;
use shop_sql_syntax::{
    Printer,
    tree::{Expr, Op, Role},
};

use super::{
    exam::{Exam, instead, shown},
    probes::Evidence,
    sites::{Arm, Site},
};

const CHECK: &str = "arbitrary-row";
const MAX_TIED_ROWS: usize = 1000;

pub fn check(exam: &Exam) {
    for site in exam.sites() {
        several_rows(exam, site);
        bare_column(exam, site);
    }
    for arm in &exam.sites.arms {
        tie(exam, arm);
    }
}

fn several_rows(exam: &Exam, site: &Site) -> Option<()> {
    let Op::Scalar(query) = site.expr.op else { return None };
    let inner = exam.sites.arms.iter().find(|arm| ptr::eq(arm.query, &exam.tree.queries[query]))?;
    let (query, select) = (inner.query, inner.select);
    let has_one_row = if inner.is_grouped {
        select.groups.is_empty()
    } else {
        exam.loose_sources(select, &[], &[]).is_empty()
    };
    if has_one_row && query.arms.len() == 1 || !query.limit.is_empty() || !query.order.is_empty() {
        return None;
    }
    let sql = Printer::of(exam.tree).query(query);
    let two = format!("WITH found(v) AS ({sql}) SELECT DISTINCT v FROM found LIMIT 2");
    let both =
        format!("SELECT group_concat({}, ' and ') FROM ({two}) HAVING count(*) = 2", shown("v"));
    let evidence = format!(
        "has several values, such as {}, and SQLite takes only the first",
        exam.witness(inner, &both).found()?
    );
    match site.parent_expr().map(|parent| (parent, &parent.op, &parent.args[..])) {
        Some((parent, Op::Infix(operator @ ("=" | "<>")), [subject, own])) if site.is(own) => {
            let cure = format!(
                "{} {}IN ({sql})",
                exam.operand(subject),
                if *operator == "=" { "" } else { "NOT " }
            );
            exam.doubt(CHECK, parent, &evidence, &instead(&cure));
        }
        _ => exam.doubt(
            CHECK,
            site.expr,
            &evidence,
            "Aggregate them, or choose one with ORDER BY and LIMIT 1.",
        ),
    }
    None
}

fn bare_column(exam: &Exam, site: &Site) -> Option<()> {
    let (Op::Column(column), select) = (&site.expr.op, site.arm.select) else { return None };
    let is_a_group = |own: &Site| select.groups.iter().any(|term| term.bare() == own.expr.bare());
    if !site.is_of_groups() || is_a_group(site) || site.around().any(is_a_group) {
        return None;
    }
    // Beside a lone `min` or `max`, SQLite takes the row that has that value.
    let mut extremes = exam
        .tree
        .expressions(site.arm.query)
        .flat_map(Expr::nodes)
        .filter(|node| node.is_aggregate() && node.calls(&["min", "max"]));
    let has_one_extreme = extremes.next().is_some_and(|first| extremes.all(|other| other == first));
    if has_one_extreme || !exam.loose_sources(select, &[], &select.groups).contains(&column.source)
    {
        return None;
    }
    let name = exam.text(site.expr);
    let [least, most] = ["min", "max"].map(|function| format!("{function}({name})"));
    let both = format!("{} || ' and ' || {}", shown(&least), shown(&most));
    let values = exam.example_among(site, true, &both, &format!("{least} <> {most}")).found()?;
    let groups: Vec<String> =
        select.groups.iter().chain([site.expr]).map(|term| exam.text(term)).collect();
    let evidence = format!("varies within a group, as {values} do, and SQLite takes any one row's");
    exam.doubt(
        CHECK,
        site.expr,
        &evidence,
        &format!("Aggregate it, or write: GROUP BY {}", groups.join(", ")),
    );
    None
}

fn tie(exam: &Exam, arm: &Arm) -> Option<()> {
    let (query, select) = (arm.query, arm.select);
    let limit = query
        .limit
        .first()
        .filter(|_| !query.order.iter().any(|sort| exam.is_doubted(&sort.expr)))?;
    let skipped =
        query.limit.get(1).map_or(Some(0.0), |offset| exam.constant_number(offset))? as usize;
    let kept =
        skipped.saturating_add(exam.constant_number(limit).filter(|&rows| rows >= 1.0)? as usize);
    let sorted: Vec<Expr> = query.order.iter().map(|sort| sort.expr.clone()).collect();
    let is_total = match arm.is_grouped {
        true => select.groups.iter().all(|term| sorted.iter().any(|own| own.bare() == term.bare())),
        false => exam.loose_sources(select, &[], &sorted).is_empty(),
    };
    let is_random = sorted.iter().flat_map(Expr::nodes).any(|node| node.calls(&["random"]));
    if sorted.is_empty()
        || is_total
        || is_random
        || query.arms.len() > 1
        || query.role == Role::Exists
    {
        return None;
    }
    let terms: Vec<String> = sorted
        .iter()
        .chain(select.results.iter().map(|output| &output.expr))
        .map(|term| exam.text(term))
        .collect();
    let order: Vec<String> = query
        .order
        .iter()
        .enumerate()
        .map(|(at, sort)| format!("{}{}", at + 1, sort.direction()))
        .collect();
    let sql = format!(
        "SELECT {}{}{}{} ORDER BY {} LIMIT {}",
        if select.is_distinct { "DISTINCT " } else { "" },
        terms.join(", "),
        exam.rows(select, &[], &[]),
        exam.grouping(select, &[]),
        order.join(", "),
        kept.saturating_add(MAX_TIED_ROWS)
    );
    // The rows that sort as the last one read does.
    let (mut key, mut tied, mut count) = (Vec::new(), HashSet::new(), 0);
    let end = exam.probes.search(&sql, |row| {
        let (mut own_key, mut whole) = (Vec::new(), Vec::new());
        encode_row(row, sorted.len(), &mut own_key);
        encode_row(row, terms.len(), &mut whole);
        match std::mem::replace(&mut key, own_key) == key {
            false if count >= kept => return Some(()),
            false => tied.clear(),
            true => {}
        }
        tied.insert(whole);
        count += 1;
        None
    });
    if count > kept && tied.len() > 1 {
        let cure = match end == Evidence::Unsettled || count == kept + MAX_TIED_ROWS {
            true => "Add a term to ORDER BY that decides between them.".into(),
            false => {
                format!(
                    "Add a term to ORDER BY that decides between them, or keep them all: LIMIT {}",
                    count - skipped
                )
            }
        };
        let evidence = format!(
            "cuts through a tie, and leaves out {} of the rows that sort alike",
            count - kept
        );
        exam.doubt_at(CHECK, limit, &format!("LIMIT {}", exam.text(limit)), &evidence, &cure);
    }
    None
}
