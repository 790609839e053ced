//! `fan-out`: a sum, a mean or a count of one table's values, whose rows a join repeats.

use std::collections::{BTreeSet, HashMap};

use shop_sql_sqlite::connection::encode_row;
use shop_sql_syntax::{
    Printer,
    names::quote,
    tree::{Column, Expr, Op, Select, SourceId},
};

use super::{
    exam::{Exam, instead},
    keys::equalities,
    probes::Evidence,
    sites::Site,
};

/// After the first repeat, so many more rows are read for the figure in the warning.
const FURTHER_ROWS: usize = 500;
const MAX_TERMS: usize = 4;
const MAX_ROWS: usize = 200_000;

pub fn check(exam: &Exam) {
    for site in exam.sites().filter(|site| site.expr.calls(&["sum", "total", "avg", "count"])) {
        // In `sum(price + freight)`, only the freight may repeat.
        let terms = match &site.expr.args[..] {
            [value] if site.expr.calls(&["sum", "total"]) => value.terms("+"),
            [value] => vec![value],
            _ => Vec::new(),
        };
        terms.iter().take(MAX_TERMS).find_map(|value| examine(exam, site, value));
    }
}

/// Some if it is doubted.
fn examine(exam: &Exam, site: &Site, value: &Expr) -> Option<()> {
    let (select, call) = (site.arm.select, site.expr.call()?);
    if call.is_distinct || call.window.is_some() && site.arm.is_grouped {
        return None;
    }
    let groups = call.window.as_ref().map_or(&select.groups, |window| &window.partition);
    let rows = trace(exam, select, &summed_columns(value), groups);
    let &repeater = rows.loose.first().filter(|_| !rows.identity.is_empty())?;
    let (counted, other) = (exam.name_of(rows.counted?), exam.name_of(repeater));
    let has_keys = |&source: &SourceId| {
        exam.known[source]
            .as_ref()
            .is_some_and(|known| known.keys.len() + known.foreign_keys.len() > 0)
    };
    let summed = summed_columns(value);
    let is_a_sum = site.expr.calls(&["sum", "total"]);
    let has_groups_of_one = !is_a_sum
        && !groups.is_empty()
        && summed
            .iter()
            .all(|column| !exam.loose_sources(select, &[], groups).contains(&column.source));
    let evidence = match most_repeats(exam, site, value, &rows, groups) {
        Evidence::Found(times) => {
            format!(
                "counts a row of {counted} up to {times} times, because it joins several rows of {other}"
            )
        }
        Evidence::Unsettled if has_groups_of_one => return None,
        Evidence::Unsettled
            if rows.loose.iter().all(has_keys)
                || repeats_its_join_values(exam, select, repeater) =>
        {
            format!(
                "can count a row of {counted} several times, because the keys let it join several rows of {other}"
            )
        }
        _ => return None,
    };
    // A condition on another table could give one row two values.
    let is_of_one_row = is_a_sum
        || value.columns().all(|column| summed.iter().any(|own| own.source == column.source));
    let key = rows.key.filter(|_| call.window.is_none() && is_of_one_row);
    let key = key.map(|key| key.iter().map(|part| exam.text(part)).collect::<Vec<_>>().join(", "));
    let filter = call
        .filter
        .as_ref()
        .map(|filter| format!(" FILTER (WHERE {})", exam.text(filter)))
        .unwrap_or_default();
    let cure = match (call.name.as_str(), key, exam.text(value)) {
        ("count", Some(key), value) if key == value => {
            instead(&format!("count(DISTINCT {key}){filter}"))
        }
        ("count", Some(key), value) => {
            instead(&format!("coalesce(sum_once(({value}) IS NOT NULL, {key}){filter}, 0)"))
        }
        ("avg", Some(key), value) => instead(&format!("avg_once({value}, {key}){filter}")),
        (_, Some(key), own) if site.is_first(value) => {
            instead(&format!("sum_once({own}, {key}){filter}"))
        }
        (_, Some(key), own) => instead(&format!(
            "({} + sum_once({own}, {key}){filter})",
            exam.edited(site.expr, &[(value, "0".into())])
        )),
        _ => format!(
            "Aggregate {other} in a subquery before the join, or test for its rows with EXISTS."
        ),
    };
    exam.doubt("fan-out", site.expr, &evidence, &cure);
    Some(())
}

/// Whether the first rows of a table without keys repeat the values by which it is joined.
fn repeats_its_join_values(exam: &Exam, select: &Select, source: SourceId) -> bool {
    let own = equalities(select)
        .map(|(_, (own, _))| own)
        .filter(|own| own.column().is_some_and(|column| column.source == source));
    let columns = own.map(|column| exam.text(column)).collect::<Vec<_>>().join(", ");
    let some = format!(
        "SELECT json_array({columns}) AS joined FROM {} LIMIT {FURTHER_ROWS}",
        Printer::of(exam.tree).aliased(source)
    );
    let repeats = format!(
        "SELECT 1 FROM ({some}) WHERE NOT instr(joined, 'null') GROUP BY joined HAVING count(*) > 1"
    );
    !columns.is_empty() && exam.probes.first(&repeats).found().is_some()
}

/// Those whose values are added up. A condition only chooses rows.
fn summed_columns(expr: &Expr) -> Vec<&Column> {
    let choices = |first: usize| {
        expr.args[first..].chunks(2).filter_map(<[Expr]>::last).flat_map(summed_columns).collect()
    };
    match &expr.op {
        Op::Column(column) => vec![column],
        Op::Case { has_base } => choices(usize::from(*has_base)),
        Op::Call(_) if expr.calls(&["if", "iif"]) => choices(0),
        Op::Infix("AND" | "OR" | "IS" | "IS NOT" | "LIKE") | Op::Prefix("NOT") => Vec::new(),
        _ if expr.compares() || expr.is_aggregate() => Vec::new(),
        _ => expr.args.iter().flat_map(summed_columns).collect(),
    }
}

/// The rows that some columns come from.
#[derive(Default)]
struct Rows {
    /// SQL that tells them apart, once these sources are replaced.
    identity: Vec<String>,
    sources: Vec<(SourceId, String)>,
    /// The same in the query as it is written, if that can name it.
    key: Option<Vec<Expr>>,
    counted: Option<SourceId>,
    /// The sources that may repeat them.
    loose: Vec<SourceId>,
}

fn trace(exam: &Exam, select: &Select, columns: &[&Column], groups: &[Expr]) -> Rows {
    let read: BTreeSet<SourceId> = columns.iter().map(|column| column.source).collect();
    let own: Vec<SourceId> =
        select.from.iter().map(|join| join.source).filter(|source| read.contains(source)).collect();
    let mut all = Rows {
        loose: exam.loose_sources(select, &own, groups),
        key: Some(Vec::new()),
        ..Rows::default()
    };
    for source in own {
        let one =
            through_subquery(exam, source, columns).unwrap_or_else(|| of_source(exam, source));
        all.identity.extend(one.identity);
        all.sources.extend(one.sources);
        all.key = all.key.zip(one.key).map(|(earlier, key)| [earlier, key].concat());
        all.counted = all.counted.or(one.counted);
        all.loose.extend(one.loose);
    }
    all
}

/// For a subquery or a view that passes the values on.
fn through_subquery(exam: &Exam, source: SourceId, columns: &[&Column]) -> Option<Rows> {
    let own = &exam.tree.sources[source];
    let (query, names) = (&exam.tree.queries[own.query?], own.columns.as_ref()?);
    let [select] = &query.arms[..] else { return None };
    let behind = columns
        .iter()
        .filter(|column| column.source == source)
        .flat_map(|column| exam.tree.behind(column));
    let inner = trace(
        exam,
        select,
        &Vec::from_iter(behind.flat_map(|output| summed_columns(&output.expr))),
        &[],
    );
    // Merging rows by nothing but the counted table's columns undoes the join.
    let merged_by = if select.is_distinct {
        select.results.iter().map(|output| &output.expr).collect()
    } else {
        Vec::from_iter(&select.groups)
    };
    let is_of_a_repeater =
        |term: &&Expr| term.columns().any(|column| inner.loose.contains(&column.source));
    if !query.limit.is_empty()
        || (select.is_distinct || select.is_grouped()) && !merged_by.iter().any(is_of_a_repeater)
    {
        return None;
    }
    let distinct = if select.is_distinct { "DISTINCT " } else { "" };
    let added: Vec<String> =
        (0..inner.identity.len()).map(|at| format!("row {source} {at}")).collect();
    let values = select.results.iter().map(|output| exam.text(&output.expr)).chain(inner.identity);
    let results: Vec<String> = values
        .zip(names.iter().chain(&added))
        .map(|(value, name)| format!("{value} AS {}", quote(name)))
        .collect();
    let passed_on = |part: &Expr| {
        Some(exam.column_of(source, select.results.iter().position(|output| output.expr == *part)?))
    };
    (!added.is_empty()).then(|| Rows {
        identity: added.iter().map(|name| exam.qualified(source, name)).collect(),
        sources: vec![(
            source,
            format!(
                "(SELECT {distinct}{}{}{})",
                results.join(", "),
                exam.rows(select, &[], &inner.sources),
                exam.grouping(select, &[])
            ),
        )],
        key: inner.key.and_then(|key| key.iter().map(passed_on).collect()),
        counted: inner.counted,
        loose: inner.loose,
    })
}

fn of_source(exam: &Exam, source: SourceId) -> Rows {
    // Any number of rows can have NULL in a unique column.
    let is_filled = |&at: &usize| {
        let table =
            exam.known[source].as_ref().filter(|_| exam.tree.sources[source].query.is_none());
        table.is_none_or(|table| table.columns[at].not_null || table.columns[at].key_position > 0)
    };
    let declared = exam
        .unique_keys(source)
        .iter()
        .find(|key| key.iter().all(is_filled))
        .map(|key| key.iter().map(|&at| exam.column_of(source, at)).collect());
    let has_rowid = exam.known[source].as_ref().and_then(|known| known.integer_key.as_deref())
        == Some(&quote("rowid"));
    let rowid =
        has_rowid.then(|| vec![Expr::new(Op::Literal(exam.qualified(source, "rowid")), [])]);
    let key: Option<Vec<Expr>> = declared.or(rowid);
    let number = format!("row {source}");
    let numbered = format!(
        "(SELECT *, row_number() OVER () AS {} FROM {})",
        quote(&number),
        Printer::of(exam.tree).source(source)
    );
    let (identity, sources) = match &key {
        Some(key) => (key.iter().map(|part| exam.text(part)).collect(), Vec::new()),
        None => (vec![exam.qualified(source, &number)], vec![(source, numbered)]),
    };
    Rows { identity, sources, key, counted: Some(source), loose: Vec::new() }
}

/// How often a row is counted in one group, if that changes the result.
fn most_repeats(
    exam: &Exam,
    site: &Site,
    value: &Expr,
    rows: &Rows,
    groups: &[Expr],
) -> Evidence<usize> {
    let (value, is_a_sum) = (exam.operand(value), site.expr.calls(&["sum", "total"]));
    let mut counts = format!("{value} {}", if is_a_sum { "<> 0" } else { "IS NOT NULL" });
    counts.extend(
        site.expr
            .call()
            .iter()
            .flat_map(|call| &call.filter)
            .map(|filter| format!(" AND {}", exam.operand(filter))),
    );
    let terms: Vec<String> =
        groups.iter().map(|term| exam.text(term)).chain(rows.identity.iter().cloned()).collect();
    let from = format!("{} AND {counts}", exam.rows(site.arm.select, &[], &rows.sources));
    if !exam.tree.outer_columns(site.arm.query).is_empty() {
        let repeats = format!(
            "SELECT '' || count(*){from} GROUP BY {} HAVING count(*) > 1",
            terms.join(", ")
        );
        return exam
            .witness(&site.arm, &repeats)
            .found()
            .and_then(|times| times.parse().ok())
            .map_or(Evidence::Absent, Evidence::Found);
    }
    let mut by_group: HashMap<Vec<u8>, HashMap<Vec<u8>, usize>> = HashMap::new();
    let (mut rows_left, mut most) = (MAX_ROWS, 1);
    let end = exam.probes.search(&format!("SELECT {}{from}", terms.join(", ")), |row| {
        let (mut group, mut identity) = (Vec::new(), Vec::new());
        encode_row(row, groups.len(), &mut group);
        encode_row(row, terms.len(), &mut identity);
        let group = by_group.entry(group).or_default();
        most = most.max(*group.entry(identity).and_modify(|times| *times += 1).or_insert(1));
        rows_left = (rows_left - 1).min(if most > 1 && (is_a_sum || group.len() > 1) {
            FURTHER_ROWS
        } else {
            MAX_ROWS
        });
        (rows_left == 0).then_some(())
    });
    // A count of the one row in each group means the rows that it joins, and equal weights leave a mean as it is.
    let matters = |group: &HashMap<_, usize>| match site.expr.calls(&["avg"]) {
        true => group.values().min() != group.values().max(),
        false => is_a_sum || group.len() > 1,
    };
    match end {
        _ if most > 1 && by_group.values().any(matters) => Evidence::Found(most),
        Evidence::Found(()) | Evidence::Unsettled if most == 1 => Evidence::Unsettled,
        _ => Evidence::Absent,
    }
}
