//! `no-such-value`: a value that no row holds while a near one is there, and a column or a JSON path that is always NULL.

use std::{collections::BTreeMap, ptr, rc::Rc};

use shop_sql_ipc::argument::Argument;
use shop_sql_sqlite::{catalog::Affinity, connection::text, functions::text::fold};
use shop_sql_syntax::{
    names::{literal, nearest, quote},
    tree::{Expr, Op},
};

use super::{
    exam::{Exam, instead, shown},
    probes::Evidence,
    sites::{Clause, Site, is_ordering},
    values::{Origin, compared},
};
use crate::advice::stored_as::truth_of;

const CHECK: &str = "no-such-value";
const MAX_TEXT_BYTES: usize = 200;
const MAX_SPELLINGS: usize = 5;
/// In a table that is too large to read whole, a near value must occur this often to be the usual spelling.
const USUAL: usize = 20;

pub fn check(exam: &Exam) {
    for site in exam.sites() {
        always_null(exam, site);
        misses_other_letters(exam, site);
        misses_in_full_text(exam, site);
        if !is_ordering(site.expr) && !is_known_to_hold(exam, site) {
            absent_values(exam, site);
        }
    }
}

/// The query's rows have passed it.
fn is_known_to_hold(exam: &Exam, site: &Site) -> bool {
    let is_in_where =
        || site.arm.select.filter.iter().flat_map(|all| all.terms("AND")).any(|term| site.is(term));
    let is_the_statement =
        ptr::eq(site.arm.query, exam.tree.root()) && site.arm.query.arms.len() == 1;
    !exam.probes.ran.is_a_miss
        && site.expr.op == Op::Infix("=")
        && is_the_statement
        && is_in_where()
}

/// The one column that `expr` reads, and `expr` as SQL on that column's table.
fn on_its_table(exam: &Exam, expr: &Expr) -> Option<(Origin, String)> {
    let [column] =
        &Vec::from_iter(expr.nodes().filter(|node| matches!(node.op, Op::Column(_))))[..]
    else {
        return None;
    };
    let origin = exam
        .origin(column)
        .filter(|_| !expr.nodes().any(|node| node.is_aggregate() || node.subquery().is_some()))?;
    let sql = format!("({})", exam.edited(expr, &[(column, quote(&origin.column().name))]));
    Some((origin, sql))
}

/// A value that no row holds.
struct Absent<'a> {
    /// The part to replace, and the SQL for one or more others.
    part: &'a Expr,
    others: Vec<String>,
    evidence: String,
}

fn absent_values(exam: &Exam, site: &Site) -> Option<()> {
    let all: Vec<Absent> = compared(site.expr)
        .filter_map(|(subject, wanted)| absent(exam, site, subject, wanted))
        .collect();
    let first = all.first()?;
    let edits: Vec<(&Expr, String)> = all
        .iter()
        .map(|one| {
            (
                one.part,
                one.others[..if site.expr.op == Op::InList { one.others.len() } else { 1 }]
                    .join(", "),
            )
        })
        .collect();
    let cure = match (&site.expr.op, &first.part.op) {
        (_, Op::Variable(name)) => {
            format!("If you meant that, give {name} the value {}.", first.others[0])
        }
        (Op::Infix(operator), _) if first.others.len() > 1 => {
            let subject = site.expr.args.iter().find(|side| !ptr::eq(*side, first.part))?;
            let is_negated = matches!(*operator, "<>" | "IS NOT") == site.is(site.whole());
            let list = first.others.join(", ");
            format!(
                "If you meant those, write in its place: {} {}IN ({list})",
                exam.operand(subject),
                if is_negated { "NOT " } else { "" }
            )
        }
        _ => {
            format!("If you meant that, write in its place: {}", exam.edited(site.whole(), &edits))
        }
    };
    let evidence: Vec<&str> = all.iter().map(|one| one.evidence.as_str()).collect();
    exam.doubt(CHECK, site.whole(), &format!("misses: {}", evidence.join("; ")), &cure);
    None
}

fn absent<'a>(exam: &Exam, site: &Site, subject: &'a Expr, wanted: &'a Expr) -> Option<Absent<'a>> {
    let spelt = match exam.constant(wanted)? {
        Argument::String(text) if !text.is_empty() && text.len() <= MAX_TEXT_BYTES => text,
        Argument::Boolean(truth) => truth.to_string(),
        _ => return None,
    };
    let (origin, value) = on_its_table(exam, subject)?;
    let (table, given) = (origin.table.sql(), exam.text(wanted));
    let is_settled = match exam
        .probes
        .first(&format!("SELECT 1 FROM {table} WHERE {value} = {given} LIMIT 1"))
    {
        Evidence::Found(_) => return None,
        other => other == Evidence::Absent,
    };
    let listed: Vec<String> = site
        .expr
        .args
        .iter()
        .filter_map(|other| Some(literal(&exam.constant_text(other)?)))
        .collect();
    let near = near_values(exam, &table, &value, &spelt, is_settled);
    let is_usual = is_settled || exam.probes.ran.is_a_miss || near.values().sum::<usize>() >= USUAL;
    let near: Vec<String> = near.into_keys().take(MAX_SPELLINGS).collect();
    let place = if subject.column().is_some() { origin.name() } else { exam.text(subject) };
    let absence = format!(
        "{place} is {} in no row{}",
        literal(&spelt),
        if is_settled { "" } else { " that was read" }
    );
    if near.is_empty() {
        let column =
            exam.text(&is_settled.then(|| in_another_column(exam, subject, &origin, &given))??);
        return Some(Absent {
            part: subject,
            evidence: format!("{absence}, but {column} is"),
            others: vec![column],
        });
    }
    let evidence = format!("{absence}, but in some it is {}", near.join(" or "));
    (is_usual && !near.iter().any(|value| listed.contains(value))).then_some(Absent {
        part: wanted,
        others: near,
        evidence,
    })
}

/// The nearest of the values, as literals, and how often each was seen.
fn near_values(
    exam: &Exam,
    table: &str,
    value: &str,
    wanted: &str,
    may_have_an_index: bool,
) -> BTreeMap<String, usize> {
    let plain = |text: &str| fold(text).replace(|letter: char| !letter.is_alphanumeric(), "");
    let truth = |text: &str| {
        truth_of(text).or(text.parse().ok().filter(|&digit: &u8| digit < 2).map(|digit| digit == 1))
    };
    let digits = |text: &str| text.replace(|letter: char| !letter.is_ascii_digit(), "");
    let (own, length) = (plain(wanted), wanted.trim().chars().count());
    let slips = usize::from(length >= 5) + usize::from(length >= 10);
    let distance = |held: &str| match plain(held) {
        other
            if other == own && !own.is_empty()
                || truth_of(wanted).is_some_and(|own| truth(held) == Some(own)) =>
        {
            Some(0)
        }
        // Numbers and dates that differ by a digit are other values, and no slips.
        other => (digits(&other) == digits(&own))
            .then(|| strsim::osa_distance(&own, &other))
            .filter(|edits| (1..=slips).contains(edits)),
    };
    let lower = wanted.trim().to_lowercase();
    let titled: String =
        lower.chars().take(1).flat_map(char::to_uppercase).chain(lower.chars().skip(1)).collect();
    let by_index = format!(
        "{value} IN ({})",
        [lower.to_uppercase(), lower, titled].map(|one| literal(&one)).join(", ")
    );
    let by_scan =
        format!("length(trim({value})) BETWEEN {} AND {}", length.saturating_sub(4), length + 4);
    let (mut nearest, mut least) = (BTreeMap::new(), usize::MAX);
    for condition in [Some(by_scan), may_have_an_index.then_some(by_index)].into_iter().flatten() {
        let sql =
            format!("SELECT CAST({value} AS TEXT), quote({value}) FROM {table} WHERE {condition}");
        let end = exam.probes.search(&sql, |row| {
            let edits = distance(&text(row, 0)?).filter(|&edits| edits <= least)?;
            if std::mem::replace(&mut least, edits) > edits {
                nearest.clear();
            }
            *nearest.entry(text(row, 1)?).or_default() += 1;
            (nearest.values().sum::<usize>() > 50 * USUAL).then_some(())
        });
        if end != Evidence::Unsettled || least == 0 {
            break;
        }
    }
    nearest
}

/// A column of the same table that holds the value, and that the query does not look at anyway.
fn in_another_column(exam: &Exam, subject: &Expr, origin: &Origin, given: &str) -> Option<Expr> {
    let source = subject.column()?.source;
    let is_compared = |column: &Expr| {
        exam.tree.nodes().any(|node| {
            node.compares()
                && node.args.contains(column)
                && node.args.iter().any(|other| exam.text(other) == given)
        })
    };
    let is_text = |other: &Origin| {
        Rc::ptr_eq(&other.table, &origin.table)
            && Affinity::of(&other.column().declared_type) != Affinity::Numeric
    };
    let all =
        (0..exam.tree.sources[source].columns.as_ref()?.len()).map(|at| exam.column_of(source, at));
    let others: Vec<(Expr, Origin)> = all
        .filter_map(|column| exam.origin(&column).filter(is_text).map(|other| (column, other)))
        .collect();
    let cases: String = others
        .iter()
        .enumerate()
        .map(|(at, (_, other))| format!(" WHEN {} THEN '{at}'", quote(&other.column().name)))
        .collect();
    let sql = format!(
        "SELECT at FROM (SELECT CASE {given}{cases} END AS at FROM {}) WHERE at NOT NULL LIMIT 1",
        origin.table.sql()
    );
    // A short code or a number is in many columns by chance.
    let is_telling = given.starts_with(':')
        || given.len() > 3
            && given.contains(char::is_alphabetic)
            && truth_of(given.trim_matches('\'')).is_none();
    let at: usize = is_telling.then(|| exam.probes.first(&sql).found())??.parse().ok()?;
    Some(others[at].0.clone()).filter(|column| !is_compared(column))
}

fn always_null(exam: &Exam, site: &Site) -> Option<()> {
    let parent = site.parent_expr();
    let is_a_path = matches!(site.expr.op, Op::Infix("->" | "->>"))
        || site.expr.calls(&["json_extract"]) && site.expr.args.len() == 2;
    let is_used = |by: &Expr| {
        by.compares() || by.op == Op::Infix("LIKE") || by.is_aggregate() && !by.calls(&["count"])
    };
    let expects_null = |by: &Expr| {
        matches!(by.op, Op::Infix("IS" | "IS NOT" | "OR" | "->" | "->>"))
            || by.calls(&["coalesce", "ifnull"])
    };
    let is_a_used_column = matches!(site.expr.op, Op::Column(_))
        && parent.map_or(site.clause == Clause::Group, is_used)
        && exam.origin(site.expr).is_some_and(|origin| !origin.column().not_null);
    let ran = exam.probes.ran;
    let may_show =
        || ran.is_a_miss || site.clause != Clause::Result || parent.is_some() || (ran.has_null)();
    if !(is_a_path && may_show() || is_a_used_column)
        || site.around().any(|outer| expects_null(outer.expr))
    {
        return None;
    }
    let (origin, value) = on_its_table(exam, site.expr)?;
    let (judgement, table) = (exam.judgement(&origin), origin.table.sql());
    let path = site.expr.args.get(1).and_then(|path| exam.constant_text(path));
    let key = path.as_deref().map(|path| path.strip_prefix("$.").unwrap_or(path));
    let is_suspect = key.map_or(!is_a_path && judgement.seems_null, |key| {
        !judgement.json_keys.iter().any(|own| own == key)
    });
    let evidence = is_suspect.then(|| {
        exam.probes.first(&format!("SELECT 1 FROM {table} WHERE {value} IS NOT NULL LIMIT 1"))
    })?;
    let near = key.and_then(|key| nearest(key, judgement.json_keys.iter().map(String::as_str)));
    let extent = match evidence {
        Evidence::Absent => {
            exam.probes.first(&format!("SELECT 1 FROM {table} LIMIT 1")).found().map(|_| "")?
        }
        Evidence::Unsettled if near.is_some() => " that was read",
        _ => return None,
    };
    let cure = match near {
        Some(near) => {
            instead(&exam.edited(site.expr, &[(&site.expr.args[1], literal(&format!("$.{near}")))]))
        }
        None if judgement.json_keys.is_empty() => {
            "The data is elsewhere, or not in this database.".into()
        }
        None => format!(
            "Its commonest keys are: {}.",
            judgement.json_keys[..judgement.json_keys.len().min(10)].join(", ")
        ),
    };
    exam.doubt(
        CHECK,
        site.expr,
        &format!("is NULL in every row of {}{extent}", origin.table.name()),
        &cure,
    );
    None
}

/// `LIKE`, `lower` and `upper` know only the case of ASCII letters, and no accents.
fn misses_other_letters(exam: &Exam, site: &Site) -> Option<()> {
    let [subject, pattern, ..] = &site.expr.args[..] else { return None };
    let changes_case = subject.calls(&["lower", "upper"]);
    let wanted = if pattern.calls(&["lower", "upper"]) { pattern.args.first()? } else { pattern };
    let is_ascii = exam.constant_text(wanted)?.is_ascii();
    let ignores_case =
        site.expr.op == Op::Infix("LIKE") || changes_case && site.expr.op == Op::Infix("=");
    if !ignores_case || is_ascii && !exam.probes.ran.is_a_miss {
        return None;
    }
    let inner = if changes_case { subject.args.first()? } else { subject };
    let folded = |side: &Expr| match exam.probes.ran.is_a_miss {
        true => format!("casefold(unaccent({}))", exam.text(side)),
        false => format!("casefold({})", exam.text(side)),
    };
    let cure = exam.edited(site.whole(), &[(subject, folded(inner)), (pattern, folded(wanted))]);
    let differs = format!(
        "{0} GLOB '*[^ -~]*' AND ({1}) IS NOT ({cure})",
        exam.operand(inner),
        exam.text(site.whole())
    );
    let value = exam.example(site, &shown(&exam.text(inner)), &differs).found()?;
    exam.doubt(
        CHECK,
        site.whole(),
        &format!("misses {value}, since it folds only the letters A to Z"),
        &instead(&cure),
    );
    None
}

/// A tokenizer finds no word inside Chinese or Japanese text, and may not fold other scripts' case.
fn misses_in_full_text(exam: &Exam, site: &Site) -> Option<()> {
    let (Op::Infix("MATCH"), [subject, pattern]) = (&site.expr.op, &site.expr.args[..]) else {
        return None;
    };
    let word = exam.constant_text(pattern)?.trim_matches(['"', '*']).to_owned();
    let is_unspaced = word.to_lowercase() == word.to_uppercase();
    if word.is_ascii()
        || !word.chars().all(char::is_alphanumeric)
        || !is_unspaced && !exam.probes.ran.is_a_miss
    {
        return None;
    }
    let column = subject.column()?;
    let known = exam.known[column.source].as_ref()?;
    let searched = (0..known.columns.len()).filter(|&at| column.at.is_none_or(|only| only == at));
    let searched: Vec<String> =
        searched.map(|at| exam.text(&exam.column_of(column.source, at))).collect();
    let cure = format!(
        "instr(casefold(concat_ws(' ', {})), casefold({}))",
        searched.join(", "),
        literal(&word)
    );
    let matches = format!(
        "SELECT rowid FROM {} WHERE {} MATCH {}",
        known.sql(),
        quote(&column.written.name),
        exam.text(pattern)
    );
    exam.example(
        site,
        "1",
        &format!("{cure} AND {} NOT IN ({matches})", exam.qualified(column.source, "rowid")),
    )
    .found()?;
    exam.doubt(
        CHECK,
        site.expr,
        "misses rows that hold this text, since the index has no such word for them",
        &instead(&cure),
    );
    None
}
