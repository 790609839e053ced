//! `null`: a NULL that empties a `NOT IN`, that is compared with `=`, or that sorts into the rows that `LIMIT` keeps.

use shop_sql_ipc::argument::Argument;
use shop_sql_syntax::{
    Printer,
    tree::{Expr, Op},
};

use super::{
    exam::{Exam, instead},
    probes::Evidence,
    sites::{Clause, Site},
};

const CHECK: &str = "null";

pub fn check(exam: &Exam) {
    for site in exam.sites() {
        not_in(exam, site);
        equal_to_null(exam, site);
        sorts_first(exam, site);
    }
}

fn is_null(exam: &Exam, expr: &Expr) -> bool {
    exam.constant(expr) == Some(Argument::Null)
}

fn not_in(exam: &Exam, site: &Site) -> Option<()> {
    let [subject, listed @ ..] = &site.expr.args[..] else { return None };
    let list = match site.expr.op {
        _ if site.is(site.whole()) => return None,
        Op::InList if listed.iter().any(|value| is_null(exam, value)) => {
            let others = listed.iter().filter(|value| !is_null(exam, value));
            others.map(|value| exam.text(value)).collect::<Vec<_>>().join(", ")
        }
        Op::InQuery(query) => {
            let query = &exam.tree.queries[query];
            let (select, whole) = (&query.arms[0], Printer::of(exam.tree).query(query));
            let [only] = &select.results[..] else { return None };
            let is_guarded = select
                .conditions()
                .any(|term| term.args.first() == Some(&only.expr) && term.op != Op::Infix("IS"));
            if query.arms.len() == 1 && (is_guarded || !exam.may_be_null(&only.expr)) {
                return None;
            }
            let listed = format!("WITH list(v) AS ({whole}) SELECT v FROM list WHERE v IS");
            let inner = exam.sites.arms.iter().find(|arm| std::ptr::eq(arm.query, query))?;
            exam.witness(
                inner,
                &format!("WITH list(v) AS ({whole}) SELECT 1 FROM list WHERE v IS NULL LIMIT 1"),
            )
            .found()?;
            let is_plain = query.arms.len() == 1 && !select.is_grouped() && query.limit.is_empty();
            let (value, rows) = (exam.operand(&only.expr), exam.rows(select, &[], &[]));
            match is_plain {
                true => format!("SELECT {value}{rows} AND {value} IS NOT NULL")
                    .replace(" WHERE 1 AND ", " WHERE "),
                false => listed + " NOT NULL",
            }
        }
        _ => return None,
    };
    exam.doubt(
        CHECK,
        site.whole(),
        "is never true, because its list holds a NULL",
        &instead(&format!("{} NOT IN ({list})", exam.operand(subject))),
    );
    None
}

fn equal_to_null(exam: &Exam, site: &Site) -> Option<()> {
    let (Op::Infix(operator @ ("=" | "<>")), [one, other]) = (&site.expr.op, &site.expr.args[..])
    else {
        return None;
    };
    let (subject, null) =
        [(one, other), (other, one)].into_iter().find(|(_, side)| is_null(exam, side))?;
    // As in `:name IS NULL OR name = :name`.
    let is_tested =
        |node: &Expr| matches!(node.op, Op::Infix("IS" | "IS NOT")) && node.args[0] == *null;
    if !exam.tree.nodes().any(is_tested) {
        let cure = format!(
            "{} {} {}",
            exam.operand(subject),
            if *operator == "=" { "IS" } else { "IS NOT" },
            exam.text(null)
        );
        exam.doubt(
            CHECK,
            site.expr,
            "is never true, since nothing is equal or unequal to NULL",
            &instead(&cure),
        );
    }
    None
}

fn sorts_first(exam: &Exam, site: &Site) -> Option<()> {
    let query = site.arm.query;
    let ([sort, ..], [limit, offset @ ..]) = (&query.order[..], &query.limit[..]) else {
        return None;
    };
    offset.iter().all(|rows| exam.constant_number(rows) == Some(0.0)).then_some(())?;
    let is_left_to_sqlite = site.clause == Clause::Order
        && site.is(&sort.expr)
        && !sort.descending
        && sort.nulls_first.is_none();
    let is_guarded =
        site.arm.select.conditions().any(|term| term.args.first() == Some(site.expr.meant()));
    if !is_left_to_sqlite || is_guarded || !exam.may_be_null(site.expr) {
        return None;
    }
    let (select, value) = (site.arm.select, exam.operand(site.expr));
    exam.example(site, "1", &format!("{value} IS NULL")).found()?;
    let rows =
        format!("SELECT {value}{}{}", exam.rows(select, &[], &[]), exam.grouping(select, &[]));
    let beyond = exam
        .witness(&site.arm, &format!("SELECT 1 FROM ({rows}) LIMIT 1 OFFSET {}", exam.text(limit)));
    if beyond != Evidence::Absent {
        let evidence = "is NULL in some rows, which sort first, so LIMIT keeps them";
        exam.doubt_at(
            CHECK,
            site.expr,
            &format!("ORDER BY {value}"),
            evidence,
            &instead(&format!("ORDER BY {value} NULLS LAST")),
        );
    }
    None
}
