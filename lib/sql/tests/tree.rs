//! Compares the resolver's tree with what SQLite itself does, on generated queries.

use std::{
    collections::BTreeSet,
    rc::Rc,
    sync::{Arc, Mutex},
};

use fastrand::Rng;
use rusqlite::{
    Connection,
    hooks::{AuthAction, AuthContext, Authorization},
};
use shop_sql_syntax::{
    RelationSchema, no_schema, resolve_query, resolve_trigger, tables_in,
    tree::{Expr, ExprKind, QueryTree, ResultNaming, SelectArm, TableName},
    without_main_qualifiers,
};

const SCHEMA: &str = "CREATE TABLE t (a, b, c); CREATE TABLE u (b, d, x); CREATE TABLE w (a, d); CREATE TABLE one (x);
    CREATE VIEW v AS SELECT a AS x, d FROM t, u;
    ATTACH ':memory:' AS other; CREATE TABLE other.t (d, a);
    INSERT INTO t VALUES (1, 2, 3), (2, 2, 5), (NULL, 3, 1); INSERT INTO u VALUES (2, 7, 1), (3, 1, 2), (4, 2, NULL);
    INSERT INTO w VALUES (1, 7), (5, 1); INSERT INTO one VALUES (2); INSERT INTO other.t VALUES (7, 2)";

fn schema(table: &TableName) -> Option<Rc<RelationSchema>> {
    let columns = match (table.database.as_deref(), table.name.to_lowercase().as_str()) {
        (Some("other"), "t") => "d a",
        (_, "t") => "a b c",
        (_, "u") => "b d x",
        (_, "w") => "a d",
        (_, "one") => "x",
        (_, "v") => "x d",
        _ => return None,
    };
    let definition = (table.name == "v").then(|| "SELECT a AS x, d FROM t, u".into());
    let implicit = if definition.is_some() { vec![] } else { vec!["rowid".into()] };
    Some(Rc::new(RelationSchema {
        columns: columns.split(' ').map(String::from).collect(),
        implicit_columns: implicit,
        view_query: definition,
    }))
}

/// Generates random queries. They use few names, so that the names often shadow each other. Most
/// of the queries are not valid, and are skipped.
fn made(random: &mut Rng, kind: char, depth: u32, merges: bool) -> String {
    let forms: &[&str] = match kind {
        'N' => &["a", "b", "d", "x", "A", "\"b\"", "[d]", "c"],
        'S' => &["t", "u", "w", "p"],
        'E' if depth == 0 => &["%N", "%N", "%N", "%S.%N", "1", "rowid"],
        'E' => &[
            "%N",
            "%N",
            "%N",
            "%S.%N",
            "%E + %E",
            "%E = %E",
            "(%Q)",
            "%N IN (%Q)",
            "EXISTS (%Q)",
            "%N NOT IN one",
            "max(%N)",
            "main.t.%N",
            "%N COLLATE NOCASE",
            "CASE %N WHEN 1 THEN %E END",
            "sum(%N) OVER (ORDER BY %N)",
            "NOT %N BETWEEN 1 AND %N",
        ],
        'T' if depth == 0 => &["t", "u", "w", "t p", "u AS t", "v", "other.t", "main.u"],
        'T' => &[
            "t",
            "u",
            "w",
            "t p",
            "u AS t",
            "v",
            "other.t",
            "(%Q) p",
            "(%Q) AS u",
            "(%Q)",
            "(w)",
            "(u, w)",
        ],
        'F' if merges => &[
            "%T",
            "%T NATURAL JOIN %T",
            "%T JOIN %T USING (%N)",
            "%T LEFT JOIN %T USING (%N)",
            "%T NATURAL RIGHT JOIN %T",
        ],
        'F' => &["%T", "%T", "%T, %T", "%T JOIN %T ON %E", "%T LEFT JOIN %T ON %E"],
        'R' => &["%E", "%E", "%E AS %N", "*", "%S.*", "%E, %E AS %N"],
        _ => &[
            "SELECT %R FROM %F",
            "SELECT %R FROM %F WHERE %E",
            "SELECT %R FROM %F WHERE %E",
            "SELECT %R FROM %F ORDER BY %N",
            "SELECT %R FROM %F ORDER BY %E, 1",
            "SELECT %R FROM %F GROUP BY %N HAVING %E",
            "SELECT %E",
            "VALUES (%E)",
            "SELECT %R FROM %F UNION SELECT %R FROM %F ORDER BY 1",
            "WITH u AS (%Q) SELECT %R FROM u, %T",
            "WITH p(a) AS (%Q) SELECT %R FROM p WHERE %E",
            "SELECT DISTINCT %R FROM %F ORDER BY 1 LIMIT 2",
        ],
    };
    let mut parts = random.choice(forms).unwrap().split('%');
    let start = parts.next().unwrap().to_owned();
    parts.fold(start, |text, part| {
        text + &made(random, part.as_bytes()[0].into(), depth.saturating_sub(1), merges)
            + &part[1..]
    })
}

fn valid_queries(db: &Connection, merges: bool) -> impl Iterator<Item = String> {
    let mut random = Rng::with_seed(1);
    let count =
        std::env::var("SEEDS").map_or(40_000, |count| count.parse::<usize>().unwrap() * 1000);
    (0..count)
        .map(move |at| made(&mut random, 'Q', 2 + at as u32 % 5, merges))
        .filter(|sql| db.prepare(sql).is_ok())
}

fn database() -> Connection {
    let db = Connection::open_in_memory().unwrap();
    db.execute_batch(SCHEMA).unwrap();
    db
}

fn stored_columns(tree: &QueryTree) -> BTreeSet<String> {
    let columns = tree.all_subexpressions().filter_map(Expr::as_column);
    let named = columns.filter_map(|column| {
        let table = tree.sources[column.source].table.as_ref()?;
        Some(format!("{}.{}", table.name, tree.declared_name(column)).to_lowercase())
    });
    named.collect()
}

#[test]
fn the_tree_has_exactly_the_columns_that_the_authorizer_hears_of() {
    let (mut db, heard) = (database(), Arc::new(Mutex::new(BTreeSet::new())));
    let shared = Arc::clone(&heard);
    let listener = move |context: AuthContext| {
        if let AuthAction::Read { table_name, column_name } = context.action
            && !column_name.is_empty()
        {
            // After an alias the authorizer can name the wrong database, so that case is left to
            // the next test.
            shared.lock().unwrap().insert(format!("{table_name}.{column_name}").to_lowercase());
        }
        Authorization::Allow
    };
    db.authorizer(Some(listener)).unwrap();
    let mut compared = 0;
    // A join in parentheses is a `SELECT *` to the authorizer.
    for sql in valid_queries(&db, false).filter(|sql| !sql.contains("(u, w)")) {
        heard.lock().unwrap().clear();
        db.prepare(&sql).unwrap();
        let tree = resolve_query(&sql, &schema).unwrap_or_else(|cause| panic!("{sql}: {cause:?}"));
        assert_eq!(stored_columns(&tree), *heard.lock().unwrap(), "{sql}");
        compared += 1;
    }
    assert!(compared > 3000, "{compared}");
}

/// The authorizer is not asked about the columns of `USING` and `NATURAL`. So this test prints each
/// name with the source that the tree gave it.
#[test]
fn a_query_with_every_name_spelt_out_gives_the_same_rows() {
    let db = database();
    let rows = |sql: &str| -> rusqlite::Result<BTreeSet<String>> {
        let mut statement = db.prepare(sql)?;
        let width = statement.column_count();
        let cells = |row: &rusqlite::Row| {
            Ok((0..width).map(|at| format!("{:?}", row.get_ref_unwrap(at))).collect())
        };
        statement.query_map([], cells)?.collect()
    };
    let mut compared = 0;
    for sql in valid_queries(&db, true).chain(valid_queries(&db, false)) {
        let mut tree = resolve_query(&sql, &schema).unwrap();
        let Ok(expected) = rows(&sql) else { continue };
        let is_plain = |name: &String| !name.is_empty() && !name.contains(':');
        let has_odd_names = tree
            .sources
            .iter()
            .any(|source| !source.columns.iter().flat_map(|all| all.iter()).all(is_plain));
        let has_quoted_string = tree
            .all_subexpressions()
            .any(|node| matches!(&node.op, ExprKind::Unknown(name) if name.name == "b"));
        // The printer keeps no recursion, no clause's list of columns, and no join's parentheses.
        let is_recursive =
            tree.sources.iter().any(|source| source.is_with_clause && source.query.is_none());
        let cannot_be_printed = has_odd_names
            || has_quoted_string
            || is_recursive
            || sql.contains("p(a)")
            || sql.contains("(u, w)");
        let shares_an_alias = |arm: &SelectArm| {
            arm.from
                .iter()
                .map(|join| &tree.sources[join.source].name)
                .collect::<BTreeSet<_>>()
                .len()
                < arm.from.len()
        };
        if cannot_be_printed
            || sql.contains('*')
                && tree.queries.iter().flat_map(|query| &query.arms).any(shares_an_alias)
        {
            continue;
        }
        for (at, source) in tree.sources.iter_mut().enumerate() {
            source.name = format!("s{at}");
        }
        for output in tree
            .queries
            .iter_mut()
            .flat_map(|query| &mut query.arms)
            .flat_map(|arm| &mut arm.results)
        {
            output.naming = ResultNaming::Alias;
            if output.name.is_empty() {
                output.name = "unnamed".into();
            }
        }
        let whole = Expr::new(ExprKind::Scalar(tree.queries.len() - 1), []);
        let spelt = tree.to_sql_replacing(&whole, &|expr| match &expr.op {
            ExprKind::Column(column) => {
                Some(format!("s{}.{}", column.source, tree.declared_name(column)))
            }
            _ => None,
        });
        assert_eq!(rows(&spelt[1..spelt.len() - 1]).ok(), Some(expected), "{sql}\n{spelt}");
        compared += 1;
    }
    assert!(compared > 3000, "{compared}");
}

#[test]
fn only_what_a_star_passes_on_is_not_needed() {
    for (sql, expected) in [
        ("SELECT * FROM t WHERE a > 1 ORDER BY c", "a c"),
        ("SELECT * FROM t ORDER BY 2", "a b"),
        ("SELECT DISTINCT * FROM w", "a d"),
        ("SELECT * FROM w EXCEPT SELECT 1, 2", "a d"),
        ("SELECT b FROM (SELECT * FROM (SELECT * FROM t))", "b"),
        ("SELECT 1 FROM t NATURAL JOIN u", "b"),
        ("SELECT 1 WHERE EXISTS (SELECT * FROM t)", ""),
        ("SELECT 1 IN one", "x"),
        ("WITH p(m, n) AS (SELECT * FROM w) SELECT n FROM p", "a d"),
        ("SELECT 1 FROM (SELECT * FROM w, w AS again)", "a d"),
        ("SELECT (SELECT rowid FROM t)", "rowid"),
    ] {
        let tree = resolve_query(sql, &schema).unwrap();
        let needed: BTreeSet<&str> =
            tree.needed_columns().into_iter().map(|column| tree.declared_name(column)).collect();
        assert_eq!(Vec::from_iter(needed).join(" "), expected, "{sql}");
    }
}

#[test]
fn tables_are_told_from_columns_and_clauses() {
    for (sql, expected) in [
        (
            "SELECT a, b FROM t x, 'u' JOIN [v] ON f(a, b), w WHERE c IN (d, e) ORDER BY f, g",
            "t u v w",
        ),
        ("SELECT 1 FROM (t, (SELECT a, b FROM u), (v JOIN w USING (a, b))), x", "t u v w x"),
        ("SELECT a IN t OR a IS NOT DISTINCT FROM b, c", "t"),
        ("WITH t AS (SELECT * FROM u) SELECT * FROM T, v", "u v"),
        ("WITH t AS (SELECT * FROM main.t) SELECT * FROM t", "t"),
        ("SELECT * FROM (WITH t AS (SELECT 1) SELECT * FROM t), t", "t"),
        ("WITH RECURSIVE a(i) AS (SELECT 1 FROM b UNION SELECT i FROM a) SELECT * FROM a", "b"),
        ("SELEKT a FROM crm.t", "SELEKT a FROM t"),
    ] {
        let names: Vec<String> = tables_in(sql).into_iter().map(|table| table.name).collect();
        assert_eq!(names.join(" "), expected, "{sql}");
    }
}

#[test]
fn main_goes_only_where_that_changes_nothing() {
    let plain = |sql| {
        without_main_qualifiers(sql)
            .map(|plain| plain.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    assert_eq!(plain("SELECT main.t.a FROM main.t").unwrap(), "SELECT t.a FROM t");
    assert_eq!(plain("SELECT main.a FROM t AS main").unwrap(), "SELECT main.a FROM t AS main");
    assert_eq!(plain("WITH t AS (SELECT 1) SELECT * FROM main.t"), None);
}

#[test]
fn a_trigger_s_steps_have_their_targets_and_what_they_read() {
    let sql = "CREATE TRIGGER x AFTER UPDATE ON t BEGIN INSERT INTO w SELECT new.a, d FROM u; DELETE FROM one WHERE x = old.c; END";
    let steps = resolve_trigger(sql, &schema).unwrap();
    let told: Vec<_> = steps
        .iter()
        .map(|step| {
            (
                step.written_table.as_deref(),
                Vec::from_iter(stored_columns(&step.values_query)).join(" "),
            )
        })
        .collect();
    assert_eq!(told, [(Some("w"), "t.a u.d".into()), (None, "one.x t.c".into())]);
}

#[test]
fn very_deep_or_multiplying_sql_is_refused_without_a_crash() {
    let doubling: String = (1..60)
        .map(|at| format!(", c{at} AS (SELECT 1 FROM c{0}, c{0} AS again)", at - 1))
        .collect();
    let all = [
        format!("SELECT {}1{} oops oops", "(".repeat(200_000), ")".repeat(200_000)),
        format!("SELECT {}1{}", "CASE WHEN 1 THEN ".repeat(50_000), " END".repeat(50_000)),
        format!("SELECT 1{} oops oops", " + 1".repeat(200_000)),
        format!("SELECT 1{}", " + 1".repeat(200_000)),
        format!("SELECT {}1", "NOT ".repeat(200_000)),
        format!("WITH c0 AS (SELECT 1){doubling} SELECT * FROM c59"),
    ];
    // The thread gets as much stack as a process's main thread has.
    let check = move || {
        all.iter().for_each(|sql| assert!(resolve_query(sql, &no_schema).is_err(), "{sql:.40}"))
    };
    std::thread::Builder::new().stack_size(8 << 20).spawn(check).unwrap().join().unwrap();
}
