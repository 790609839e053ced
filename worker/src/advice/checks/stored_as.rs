//! `stored-as`: a column that is not what it seems, where the query computes, compares or sorts with it as it is stored.

use shop_sql_messages::replies::{Storage, StorageKind};
use shop_sql_sqlite::catalog::stand_in_for;
use shop_sql_syntax::tree::{Expr, Op};

use super::{
    exam::{Exam, instead, shown},
    probes::Evidence,
    sites::{Clause, Site, is_ordering},
    values::{Origin, time_argument},
};
use crate::advice::{known::applied, stored_as::Shape};

const CHECK: &str = "stored-as";

/// What the query does with a column.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Ordered,
    Equated,
    Sorted,
    Extreme,
    Averaged,
    Summed,
    Tested,
    Dated,
}

pub fn check(exam: &Exam) {
    // Only a few doubts are given, and those about the query's logic matter more.
    for site in exam.sites().chain(&exam.sites.shown) {
        let Some(origin) = exam.origin(site.expr).filter(|origin| !origin.column().is_rowid) else {
            continue;
        };
        let found = use_of(site);
        only_its_program_can_read(exam, site, &origin, found.map(|(how, _)| how));
        if let Some((how, by)) = found.filter(|&(how, by)| !is_guarded(exam, site, how, by)) {
            examine(exam, site, &origin, how, by);
        }
    }
}

/// How it is used, and by which part.
fn use_of<'s, 'a>(site: &'s Site<'a>) -> Option<(Use, &'s Site<'a>)> {
    let is_arithmetic = |own: &Site| matches!(own.expr.op, Op::Infix("+" | "-" | "*" | "/"));
    let mut outwards = [site].into_iter().chain(site.around()).zip(site.around());
    if let Some((time, call)) = outwards.find(|(_, outer)| !is_arithmetic(outer))
        && time_argument(call.expr).is_some_and(|at| time.is(&call.expr.args[at]))
    {
        return Some((Use::Dated, call));
    }
    let own = site
        .parent
        .as_deref()
        .filter(|parent| matches!(parent.expr.op, Op::Cast(_)))
        .unwrap_or(site);
    let Some(by) = own.parent.as_deref() else {
        return match own.clause {
            Clause::Order => Some((Use::Sorted, own)),
            Clause::Condition | Clause::Having => Some((Use::Tested, own)),
            _ => (!own.is(site.expr)).then_some((Use::Summed, own)),
        };
    };
    let window = by.expr.call().and_then(|call| call.window.as_ref());
    let is_a_condition = by.expr.args.chunks_exact(2).any(|pair| own.is(&pair[0]));
    Some(match &by.expr.op {
        _ if window.is_some_and(|window| window.order.iter().any(|sort| own.is(&sort.expr))) => {
            (Use::Sorted, own)
        }
        Op::Call(_) if !by.expr.args.iter().any(|argument| own.is(argument)) => return None,
        Op::Prefix("NOT") | Op::Infix("AND" | "OR") => (Use::Tested, own),
        Op::Case { has_base: false } if is_a_condition => (Use::Tested, own),
        _ if is_ordering(by.expr) => (Use::Ordered, by),
        _ if by.expr.compares() => (Use::Equated, by),
        _ if by.expr.calls(&["min", "max"]) => (Use::Extreme, by),
        _ if by.expr.calls(&["avg"]) => (Use::Averaged, by),
        _ if is_arithmetic(by) || by.expr.calls(&["sum", "total", "round"]) => (Use::Summed, by),
        _ => return None,
    })
}

/// Whether the query tests the column before it uses it, as the offered SQL does.
fn is_guarded(exam: &Exam, site: &Site, how: Use, by: &Site) -> bool {
    let reads_it = |part: &Expr| part.nodes().any(|node| node == site.expr);
    let chooses = |outer: &Site| {
        (matches!(outer.expr.op, Op::Case { .. }) || outer.expr.calls(&["if", "iif"]))
            && how != Use::Tested
            && reads_it(&outer.expr.args[0])
            && !outer.expr.args[0].nodes().any(|node| by.is(node))
    };
    // No kind of storage spoils a join, or a test for one large number.
    let is_a_lookup = |other: &Expr| {
        other.column().is_some()
            || exam.constant_number(other).is_some_and(|number| number > 1.0)
                && !exam.probes.ran.is_a_miss
    };
    let mut others = by.expr.args.iter().filter(|other| !other.nodes().any(|node| site.is(node)));
    by.around().any(chooses)
        || by.expr.compares()
            && (others.clone().any(reads_it) || how == Use::Equated && others.all(is_a_lookup))
}

fn examine(exam: &Exam, site: &Site, origin: &Origin, how: Use, by: &Site) -> Option<()> {
    let judgement = exam.judgement(origin);
    let storage = judgement.storage.as_ref()?;
    let read = |value: &Expr| applied(storage, &origin.column().name, &exam.operand(value));
    let others: Vec<&Expr> = by
        .expr
        .args
        .iter()
        .filter(|other| by.expr.compares() && !other.nodes().any(|node| site.is(node)))
        .collect();
    let what = harm(exam, site, storage, how, &others)?;
    let check = if storage.kind == StorageKind::MixedTimes { "time" } else { CHECK };
    let cause = format!("uses {} as it is stored, and that holds {what}", origin.name());
    let Storage { sql: Some(reading), note, .. } = read(site.expr) else {
        let says_its_unit = by.expr.args.iter().any(is_a_unit);
        return (!says_its_unit).then(|| {
            exam.doubt(check, by.whole(), &cause, &read(site.expr).note.unwrap_or_default())
        });
    };
    let own =
        site.parent_expr().filter(|parent| matches!(parent.op, Op::Cast(_))).unwrap_or(site.expr);
    let mut edits = vec![(own, reading.clone())];
    for other in others {
        match exam.shape(other) {
            Shape::Number | Shape::Text if counts_seconds(exam, other) => {
                edits.push((other, format!("datetime({}, 'unixepoch')", exam.text(other))))
            }
            Shape::Time(_) => edits.push((other, format!("datetime({})", exam.text(other)))),
            Shape::Day => edits[0].1 = format!("date({reading})"),
            Shape::Text => edits.extend(read(other).sql.map(|sql| (other, sql))),
            _ => {}
        }
    }
    let mut cure = exam.edited(by.whole(), &edits);
    let is_filtered =
        by.arm.select.conditions().any(|term| {
            !std::ptr::eq(term, site.term()) && term.nodes().any(|node| node == site.expr)
        });
    let example = shown(&exam.text(site.expr));
    let evidence = match how {
        Use::Dated => {
            let (before, rest) = by.expr.args.split_at(time_argument(by.expr)?);
            let as_read = rest.iter().take(1).chain(rest.iter().filter(|part| is_a_unit(part)));
            let as_read: Vec<String> = as_read.map(|part| exam.text(part)).collect();
            let [before, after] = [before, &rest[1..]].map(|parts| {
                parts.iter().filter(|part| !is_a_unit(part)).map(|part| exam.text(part))
            });
            let arguments: Vec<String> = before.chain([reading.clone()]).chain(after).collect();
            cure = format!("{}({})", by.expr.call()?.name, arguments.join(", "));
            let is_off = format!(
                "{reading} NOT NULL AND (abs(julianday({}) - julianday({reading})) < 2) IS NOT TRUE",
                as_read.join(", ")
            );
            Evidence::Found(exam.example(by, &example, &is_off).found()?)
        }
        Use::Sorted => Evidence::Unsettled,
        Use::Extreme => exam.example(
            by,
            &shown(&exam.text(by.expr)),
            &format!("{} IS NOT {cure}", read(by.expr).sql?),
        ),
        Use::Tested => exam.example(by, &example, &format!("{reading} AND NOT {}", exam.text(own))),
        _ if by.expr.is_aggregate() => exam.example(
            by,
            &shown(&exam.text(by.expr)),
            &format!("abs({} - {cure}) > 1e-9", exam.text(by.expr)),
        ),
        _ => exam.example(
            by,
            &example,
            &format!("coalesce({}, 0) <> coalesce({cure}, 0)", exam.text(by.whole())),
        ),
    };
    let evidence = match evidence {
        Evidence::Found(value) if by.expr.is_aggregate() => format!("{cause}, so it gives {value}"),
        Evidence::Found(value) => format!("{cause}, such as {value}"),
        Evidence::Unsettled
            if !(is_filtered && (storage.kind == StorageKind::Mixed || own != site.expr))
                && (how != Use::Sorted || own == site.expr) =>
        {
            cause
        }
        _ => return None,
    };
    let note = note.map(|note| note + " ").unwrap_or_default();
    exam.doubt(check, by.whole(), &evidence, &(note + &instead(&cure)));
    None
}

/// What the column holds, if that can spoil this use.
fn harm(exam: &Exam, site: &Site, storage: &Storage, how: Use, others: &[&Expr]) -> Option<String> {
    let reading = storage.sql.as_deref().unwrap_or_default();
    let meets = |holds: &dyn Fn(&Expr) -> bool| others.iter().any(|other| holds(other));
    let meets_a_date = meets(&|other| exam.shape(other).is_a_date());
    let meets_a_number =
        meets(&|other| exam.shape(other).is_a_number() || exam.constant_number(other).is_some());
    let sorts = matches!(how, Use::Sorted | Use::Extreme);
    let (is_harmed, what) = match storage.kind {
        StorageKind::Json | StorageKind::Jsonb => return None,
        StorageKind::BooleanText => (
            meets_a_number || matches!(how, Use::Tested | Use::Summed | Use::Averaged),
            "booleans as text",
        ),
        StorageKind::MixedTimes => (
            sorts || how == Use::Ordered,
            "times with different offsets or separators, which compare as text",
        ),
        StorageKind::DateText => {
            let is_out_of_order = (sorts || how == Use::Ordered) && !reading.contains("'%Y");
            (
                is_out_of_order || meets_a_date || how == Use::Dated,
                "dates in a form that SQLite neither reads nor sorts",
            )
        }
        StorageKind::NumberText if storage.sql.is_none() || reading.contains("regexp_replace") => (
            how != Use::Equated || meets_a_number,
            "amounts as text, of which SQLite reads only the start",
        ),
        StorageKind::NumberText => (
            sorts || how == Use::Averaged || how == Use::Ordered && meets_a_number,
            "numbers as text, which compares and sorts as text",
        ),
        StorageKind::Mixed => {
            let is_ascending =
                site.arm.query.order.iter().any(|sort| site.is(&sort.expr) && !sort.descending);
            let is_harmed = sorts && !is_ascending
                || how == Use::Averaged
                || how == Use::Ordered && meets_a_number;
            (is_harmed, "text such as '' among its numbers, which counts as 0 and ranks highest")
        }
        kind => {
            let has_one_unit = storage.note.is_none() || storage.sql.is_none();
            let meets_seconds = (kind != StorageKind::UnixSeconds || !has_one_unit)
                && meets(&|other| counts_seconds(exam, other));
            let is_harmed =
                how == Use::Dated || meets_a_date || meets_seconds || sorts && !has_one_unit;
            return is_harmed.then(|| format!("a time as {}", kind.name()));
        }
    };
    is_harmed.then(|| what.into())
}

fn is_a_unit(modifier: &Expr) -> bool {
    matches!(&modifier.op, Op::Text(word) if ["unixepoch", "auto", "julianday"].contains(&word.as_str()))
}

fn counts_seconds(exam: &Exam, expr: &Expr) -> bool {
    let is_now = |node: &Expr| {
        node.calls(&["unixepoch"])
            || node.calls(&["strftime"])
                && node.args.first().is_some_and(|format| format.op == Op::Text("%s".into()))
    };
    let mut terms = expr.terms("-").into_iter().flat_map(|term| term.terms("+"));
    terms.any(|term| {
        is_now(term)
            || exam.constant_number(term).is_some_and(|number| (1e9..3e9).contains(&number))
    })
}

fn only_its_program_can_read(exam: &Exam, site: &Site, origin: &Origin, how: Option<Use>) {
    let column = origin.column();
    let is_compared = site.clause == Clause::Group
        || matches!(how, Some(Use::Ordered | Use::Equated | Use::Sorted | Use::Extreme));
    let (what, cure) = match &column.foreign_collation {
        Some(collation) if is_compared => (
            format!("the collation {collation}"),
            format!(
                "{0} stands in for it, so the order can differ. If that will do, write: {1} COLLATE {0}",
                stand_in_for(collation),
                exam.text(site.expr)
            ),
        ),
        _ if column.may_be_encoded => (
            format!("the type {}", column.declared_type),
            "These are its values as stored, which that program may decode to others.".into(),
        ),
        _ => return,
    };
    exam.doubt_at(
        CHECK,
        site.expr,
        &origin.name(),
        &format!("has {what}, which only the database's own program has"),
        &cure,
    );
}
