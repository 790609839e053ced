//! `odd-join`: a join without a condition, on the wrong key or on half of one, and a `LEFT JOIN` that does not do its job.

use std::rc::Rc;

use shop_sql_syntax::{
    Printer,
    names::typed,
    tree::{Expr, Join, JoinKind, Op, SourceId},
};

use super::{
    exam::{Exam, instead},
    keys::{Link, equalities},
    sites::Arm,
    values::Origin,
};

const CHECK: &str = "odd-join";
/// A longer join is not examined, since that takes time for each pair of its tables.
const MAX_SOURCES: usize = 16;

pub fn check(exam: &Exam) {
    for arm in
        exam.sites.arms.iter().filter(|arm| (2..=MAX_SOURCES).contains(&arm.select.from.len()))
    {
        without_a_condition(exam, arm);
        for (term, (own, other)) in equalities(arm.select) {
            beside_the_key(exam, arm, term, own, other);
        }
        for join in arm.select.from.iter().filter(|join| join.is_natural) {
            on_a_namesake(exam, arm, join);
        }
        for join in arm.select.from.iter().filter(|join| join.kind == JoinKind::Left) {
            left_join(exam, arm, join);
        }
    }
}

fn sources_in(exam: &Exam, expr: &Expr) -> Vec<SourceId> {
    exam.tree.columns_within(expr).iter().map(|column| column.source).collect()
}

fn without_a_condition(exam: &Exam, arm: &Arm) -> Option<()> {
    let select = arm.select;
    // A product with a subquery or a list, or one that is spelt out, is meant.
    let is_plain = |join: &Join| {
        join.kind != JoinKind::Cross
            && join.on.as_ref().is_none_or(|on| exam.constant(on).is_none())
    };
    let is_unknown = |term: &Expr| term.nodes().any(|node| matches!(node.op, Op::Unknown(_)));
    if !select.from.iter().all(is_plain) || select.conditions().any(is_unknown) {
        return None;
    }
    let loose = exam.loose_sources(select, &[], &[]);
    let mut tables = loose.into_iter().filter(|&source| exam.known[source].is_some());
    let ties: Vec<Vec<SourceId>> = select.conditions().map(|term| sources_in(exam, term)).collect();
    let mut joined = vec![tables.next()?];
    while let Some(tie) = ties.iter().find(|tie| {
        tie.iter().any(|one| joined.contains(one)) && tie.iter().any(|one| !joined.contains(one))
    }) {
        joined.extend(tie);
    }
    let (first, apart) = (joined[0], tables.find(|source| !joined.contains(source))?);
    for source in [first, apart] {
        let own =
            select.conditions().zip(&ties).filter(|(_, tie)| tie.iter().all(|one| *one == source));
        let filter: String = own.map(|(term, _)| format!(" AND {}", exam.operand(term))).collect();
        let table = Printer::of(exam.tree).aliased(source);
        exam.probes
            .first(&format!("SELECT 1 FROM {table} WHERE 1{filter} LIMIT 1 OFFSET 1"))
            .found()?;
    }
    let declared = joined.iter().find_map(|&one| declared_joins(exam, one, apart).pop());
    let cure = declared.map_or(
        "Add a condition that joins them, or write CROSS JOIN if that is meant.".into(),
        |pairs| format!("Add this condition: {}", condition(exam, &pairs)),
    );
    let evidence = format!(
        "has no condition that joins it to {}, so each of its rows meets every row there",
        exam.name_of(first)
    );
    exam.doubt_at(CHECK, &select.results[0].expr, &exam.name_of(apart), &evidence, &cure);
    None
}

/// Each declared key between two sources, in either direction, as the pairs of columns that it makes equal.
fn declared_joins(exam: &Exam, one: SourceId, other: SourceId) -> Vec<Vec<[Expr; 2]>> {
    let columns = |source: SourceId| {
        let count = exam.tree.sources[source].columns.as_ref().map_or(0, |all| all.len());
        (0..count).map(move |at| exam.column_of(source, at))
    };
    let passing_on = |source, origin: &Origin| {
        columns(source).find(|column| exam.origin(column).as_ref() == Some(origin))
    };
    let from = |child, parent| {
        let links =
            columns(child).find_map(|column| exam.origin(&column)).map(|any| exam.links(&any));
        let pairs = move |link: Link| {
            link.iter()
                .map(|(own, other)| Some([passing_on(child, own)?, passing_on(parent, other)?]))
                .collect()
        };
        links.into_iter().flatten().filter_map(pairs)
    };
    from(one, other).chain(from(other, one)).collect()
}

fn condition(exam: &Exam, pairs: &[[Expr; 2]]) -> String {
    let equal = |[one, other]: &[Expr; 2]| format!("{} = {}", exam.text(one), exam.text(other));
    pairs.iter().map(equal).collect::<Vec<_>>().join(" AND ")
}

/// `NATURAL` also joins on columns that only happen to share a name.
fn on_a_namesake(exam: &Exam, arm: &Arm, join: &Join) -> Option<()> {
    let earlier = arm.select.from.iter().take_while(|other| other.source != join.source);
    let pairs = earlier.flat_map(|other| declared_joins(exam, other.source, join.source)).next()?;
    let terms = join.on.as_ref()?.terms("AND");
    let (of_key, others): (Vec<&Expr>, Vec<&Expr>) = terms
        .into_iter()
        .partition(|term| pairs.iter().flatten().any(|column| term.args.contains(column)));
    let other = others.first().filter(|_| of_key.len() == pairs.len())?;
    let rows = exam.rows(
        arm.select,
        &others.iter().map(|&term| (term, "1".into())).collect::<Vec<_>>(),
        &[],
    );
    exam.witness(arm, &format!("SELECT 1{rows} AND ({}) IS NOT TRUE LIMIT 1", exam.text(other)))
        .found()?;
    let evidence =
        format!("also demands {}, and so drops rows that the key joins", exam.text(other));
    let cure = format!("Write a plain JOIN with: {}", using(exam, &pairs));
    exam.doubt_at(
        CHECK,
        other,
        &format!("NATURAL JOIN {}", exam.name_of(join.source)),
        &evidence,
        &cure,
    );
    None
}

fn using(exam: &Exam, pairs: &[[Expr; 2]]) -> String {
    let names: Vec<String> =
        pairs.iter().filter_map(|pair| Some(typed(exam.tree.name_of(pair[0].column()?)))).collect();
    format!("USING ({})", names.join(", "))
}

/// The column that a chain of declared keys leads to.
fn referent(exam: &Exam, mut column: Origin) -> Origin {
    for _ in 0..4 {
        let parent = exam.links(&column).into_iter().flatten().find(|(child, _)| *child == column);
        column = parent.map_or(column, |(_, parent)| parent);
    }
    column
}

fn is_a_reference(exam: &Exam, column: &Origin) -> bool {
    referent(exam, column.clone()) != *column
}

fn beside_the_key(exam: &Exam, arm: &Arm, term: &Expr, own: &Expr, other: &Expr) -> Option<()> {
    let (one, two) = (own.column()?.source, other.column()?.source);
    let (own_origin, key) = (exam.origin(own)?, exam.origin(other)?);
    if Rc::ptr_eq(&own_origin.table, &key.table) {
        return None;
    }
    let is_equated =
        |[one, other]: &[Expr; 2]| equalities(arm.select).any(|(_, sides)| sides == (one, other));
    let mut declared = declared_joins(exam, one, two);
    if declared.iter().any(|pairs| pairs.iter().all(is_equated)) {
        return None;
    }
    // Where no key is declared, a primary key whose columns all have namesakes stands for one.
    let namesake = |&at: &usize| {
        let own = exam.column_of(one, own_origin.table.position(&key.table.columns[at].name)?);
        Some([own, exam.column_of(two, at)])
    };
    let are_tables = [one, two].iter().all(|&source| exam.tree.sources[source].query.is_none());
    let primary = key.table.keys.first().filter(|primary| are_tables && primary.len() > 1);
    let implied =
        primary.and_then(|primary| primary.iter().map(namesake).collect::<Option<Vec<_>>>());
    let is_this = |pair: &[Expr; 2]| pair.contains(own) && pair.contains(other);
    if let Some(pairs) = declared.iter().chain(&implied).find(|pairs| pairs.iter().any(is_this)) {
        let is_compared = |column: &Expr| {
            arm.select
                .conditions()
                .any(|term| term.columns().any(|own| Some(own) == column.column()))
        };
        let missing: Vec<[Expr; 2]> =
            pairs.iter().filter(|pair| !pair.iter().all(is_compared)).cloned().collect();
        let rest = Some(condition(exam, &missing)).filter(|rest| !rest.is_empty())?;
        let rows = exam.rows(arm.select, &[], &[]);
        exam.witness(arm, &format!("SELECT 1{rows} AND NOT ({rest}) LIMIT 1")).found()?;
        let evidence = "joins on only a part of a key, so it also pairs rows whose keys differ";
        let is_merged = |join: &Join| !join.merged.is_empty() && [one, two].contains(&join.source);
        let cure = match arm.select.from.iter().any(is_merged) {
            true => format!("Join on all of it: {}", using(exam, pairs)),
            false => instead(&format!("{} AND {rest}", exam.text(term))),
        };
        exam.doubt(CHECK, term, evidence, &cure);
        return None;
    }
    let (meant, is_a_primary_key) =
        (referent(exam, own_origin.clone()), key.column().key_position > 0 && key.is_unique());
    let means_another = meant != own_origin
        || own_origin.column().key_position > 0 && own_origin.is_unique() && !declared.is_empty();
    let misses_its_parent_s_key =
        meant != own_origin && Rc::ptr_eq(&meant.table, &key.table) && !is_a_reference(exam, &key);
    if (is_a_primary_key && means_another || misses_its_parent_s_key)
        && meant != referent(exam, key.clone())
    {
        let evidence = format!(
            "takes a value of {} for one of {}, which no declared key does",
            meant.name(),
            key.name()
        );
        let cure = match declared.pop() {
            Some(pairs) => instead(&condition(exam, &pairs)),
            None => "Join along the foreign keys that the schema lists.".into(),
        };
        exam.doubt(CHECK, term, &evidence, &cure);
    }
    None
}

fn left_join(exam: &Exam, arm: &Arm, join: &Join) -> Option<()> {
    let (select, on, name) = (arm.select, join.on.as_ref()?, exam.name_of(join.source));
    let is_own = |side: &&Expr| side.column().is_some_and(|column| column.source == join.source);
    let equal = on.terms("AND").into_iter().filter(|term| term.op == Op::Infix("="));
    let matched = exam.text(equal.flat_map(|term| &term.args).find(is_own)?);
    let has_unmatched = |edits: &[(&Expr, String)]| {
        let rows = exam.rows(select, edits, &[]);
        exam.witness(arm, &format!("SELECT 1{rows} AND {matched} IS NULL LIMIT 1")).found()
    };
    let others: Vec<SourceId> =
        select.from.iter().map(|join| join.source).filter(|&own| own != join.source).collect();
    let is_a_lookup =
        exam.known[join.source].is_some() && exam.loose_sources(select, &others, &[]).is_empty();
    let mut terms: Vec<&Expr> = select.filter.iter().flat_map(|all| all.terms("AND")).collect();
    terms.retain(|term| sources_in(exam, term).contains(&join.source));
    let minds_null = |node: &Expr| {
        matches!(node.op, Op::Infix("IS" | "IS NOT") | Op::Case { .. } | Op::Exists(_))
            || node.op == Op::Infix("OR")
                && node.args.iter().any(|side| !sources_in(exam, side).contains(&join.source))
            || node.calls(&["coalesce", "ifnull", "iif", "if"])
    };
    if terms.is_empty() {
        let counts_rows = |node: &&Expr| {
            node.calls(&["count"])
                && node.is_aggregate()
                && node.args.iter().all(|part| exam.constant(part).is_some())
        };
        let counts_matches =
            |node: &Expr| node.calls(&["count"]) && node.args.first().as_ref().is_some_and(is_own);
        let mut nodes = exam.tree.expressions(arm.query).flat_map(Expr::nodes);
        let count =
            select.results.iter().flat_map(|output| output.expr.nodes()).find(counts_rows)?;
        if !is_a_lookup && !nodes.any(counts_matches) {
            has_unmatched(&[])?;
            let evidence =
                format!("also counts the rows for which the LEFT JOIN finds no row of {name}");
            exam.doubt(
                CHECK,
                count,
                &evidence,
                &format!("To count only the rows of {name}, write in its place: count({matched})"),
            );
        }
    } else if !terms.iter().any(|term| term.nodes().any(minds_null)) {
        let mut edits: Vec<(&Expr, String)> =
            terms.iter().map(|&term| (term, "1".into())).collect();
        let moved = terms
            .iter()
            .map(
                |term| {
                    if term.op == Op::Infix("OR") { exam.operand(term) } else { exam.text(term) }
                },
            )
            .collect::<Vec<_>>()
            .join(" AND ");
        // To choose rows by what they look up is usual. Only a negation is expected to keep those that find nothing.
        let cure = if is_a_lookup {
            terms.iter().find(|term| matches!(term.op, Op::Infix("<>") | Op::Prefix("NOT")))?;
            instead(&format!("({moved} OR {matched} IS NULL)"))
        } else {
            edits.push((on, format!("({} AND {moved})", exam.operand(on))));
            format!(
                "To keep them, take it out of WHERE, and join with: ON {} AND {moved}",
                exam.text(on)
            )
        };
        has_unmatched(&edits)?;
        let evidence = format!("drops the rows for which the LEFT JOIN finds no row of {name}");
        exam.doubt_at(CHECK, terms[0], &moved, &evidence, &cure);
    }
    None
}
