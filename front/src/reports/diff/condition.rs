//! Proves that one row filter passes no row that another does not, from its `AND`s and `OR`s alone.

use shop_sql_syntax::{
    Printer, no_schema, read,
    token::{Kind, Token, tokens, without_final_semicolons},
    tree::{Expr, Op, QueryId, Tree},
};

/// A proof that takes more is given up.
const MAX_STEPS: u32 = 1_000_000;

/// A part of a rule, and the tree that holds its subqueries.
pub type Term<'a> = (&'a Tree, &'a Expr);

/// Apart from space, comments and the letter case that SQL ignores.
pub fn is_same_sql(one: &str, other: &str) -> bool {
    let all = |sql| {
        let plain = |token: Token| match token.kind {
            Kind::String | Kind::Placeholder => token.text.to_owned(),
            _ => token.text.to_ascii_lowercase(),
        };
        tokens(without_final_semicolons(sql)).map(plain).collect::<Vec<_>>()
    };
    all(one) == all(other)
}

/// A mask, a row filter or a query, as the one result of a statement. Its names are not resolved.
pub fn tree_of(sql: &str) -> Option<Tree> {
    read(&format!("SELECT ({}\n)", without_final_semicolons(sql)), &no_schema).ok()
}

pub fn whole(tree: &Tree) -> Term<'_> {
    (tree, &tree.root().arms[0].results[0].expr)
}

/// Whether `narrow` implies `wide`. A term that both have counts only if it `carries` from one to the other.
pub fn implies(narrow: &str, wide: &str, carries: &dyn Fn(Term) -> bool) -> bool {
    let (Some(narrow_tree), Some(wide_tree)) = (tree_of(narrow), tree_of(wide)) else {
        return false;
    };
    // `r OR r` passes more than `r`, where each is a throw of the dice.
    let throws = narrow_tree.nodes().filter(|node| node.calls(&["random", "randomblob"])).count();
    // The text of a term keeps neither which names are in double quotes, nor what a `WITH` clause is.
    let is_spelt_out = |sql: &str| {
        !tokens(sql).any(|token| token.is("WITH") || token.names("true") || token.names("false"))
    };
    let (proof, mut steps) = (Proof { narrow: &narrow_tree, wide: &wide_tree, carries }, MAX_STEPS);
    (throws <= 1 && is_spelt_out(narrow) && is_spelt_out(wide) || is_same_sql(narrow, wide))
        && proof.follows(whole(&narrow_tree).1, whole(&wide_tree).1, &mut steps)
}

struct Proof<'a> {
    narrow: &'a Tree,
    wide: &'a Tree,
    carries: &'a dyn Fn(Term) -> bool,
}

impl Proof<'_> {
    fn follows(&self, narrow: &Expr, wide: &Expr, steps: &mut u32) -> bool {
        let Some(left) = steps.checked_sub(1) else { return false };
        *steps = left;
        let mut follows = |narrow, wide| self.follows(narrow, wide, steps);
        match (&narrow.op, &wide.op) {
            (Op::Infix("OR"), _) => narrow.terms("OR").into_iter().all(|part| follows(part, wide)),
            (_, Op::Infix("AND")) => {
                wide.terms("AND").into_iter().all(|part| follows(narrow, part))
            }
            (Op::Infix("AND"), _)
                if narrow.terms("AND").into_iter().any(|part| follows(part, wide)) =>
            {
                true
            }
            (_, Op::Infix("OR")) => wide.terms("OR").into_iter().any(|part| follows(narrow, part)),
            (&Op::Exists(one), &Op::Exists(other))
                if lookup_in(self.narrow, one).zip(lookup_in(self.wide, other)).is_some_and(
                    |((table, narrow), (same, wide))| table == same && follows(narrow, wide),
                ) =>
            {
                true
            }
            _ => {
                is_same_sql(&self.narrow.text(narrow), &self.wide.text(wide))
                    && (self.carries)((self.narrow, narrow))
            }
        }
    }
}

/// The table and the condition of `SELECT 1 FROM unrestricted.TABLE WHERE …`, which is what `follows` is spelt out as.
fn lookup_in(tree: &Tree, query: QueryId) -> Option<(String, &Expr)> {
    let (query, printer) = (&tree.queries[query], Printer::of(tree));
    let (from, filter) = (printer.from(&query.arms[0]), query.arms[0].filter.as_ref()?);
    let is_plain = printer.query(query) == format!("SELECT 1{from} WHERE {}", tree.text(filter));
    (is_plain && query.arms[0].from.len() == 1 && from.starts_with(" FROM unrestricted."))
        .then_some((from, filter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_follows_from_and_and_or_is_proved() {
        for (narrow, wide, proved) in [
            ("a AND b", "a", true),
            ("a", "a OR b", true),
            ("B and (A) -- or c", "a /* and */ AND b", true),
            ("(a OR b) AND c", "b OR a", true),
            ("a AND (b AND c)", "c AND a", true),
            ("a AND b", "a AND b OR c", true),
            ("x BETWEEN 1 AND 2 AND y", "x BETWEEN 1 AND 2", true),
            ("end > 1 AND y", "end > 1", true),
            ("CASE WHEN a THEN b OR c END AND d", "CASE WHEN a THEN b OR c END", true),
            ("a OR b AND c", "c", false),
            ("c AND a OR b", "c", false),
            ("x BETWEEN 1 AND y", "y", false),
            ("CASE WHEN a AND b AND c THEN 1 ELSE 1 END", "b", false),
            ("CASE WHEN end AND b AND c THEN 1 ELSE 1 END", "b", false),
            ("NOT (a AND b)", "NOT (a)", false),
            ("(a AND b) = 0", "(a) = 0", false),
            ("(a AND b AND c) IS NOT (d)", "b", false),
            ("(SELECT 1 WHERE a AND b UNION SELECT 1 WHERE c AND d)", "d", false),
            ("x = 'a'", "x = 'A'", false),
            ("x = :a", "x = :A", false),
            ("x = \"null\"", "x = null", false),
            ("a -- \nOR b", "a -- OR b", false),
            ("random() > 0 OR random() > 0", "random() > 0", false),
        ] {
            assert_eq!(implies(narrow, wide, &|_| true), proved, "{narrow} => {wide}");
        }
    }

    /// SQLite is the judge.
    #[test]
    fn no_proof_is_wrong() {
        fn made(random: &mut fastrand::Rng, depth: u32) -> String {
            let forms = [
                "? AND ?",
                "? OR ?",
                "? AND ?",
                "(?)",
                "NOT ?",
                "? BETWEEN (?) AND ?",
                "CASE WHEN ? THEN ? END",
                "? IS NULL",
            ];
            if depth == 0 || random.u8(..3) == 0 {
                return random.choice(["a", "b", "end"]).unwrap().into();
            }
            let form = random.choice(forms).unwrap();
            form.chars()
                .map(|part| if part == '?' { made(random, depth - 1) } else { part.into() })
                .collect()
        }
        let db = rusqlite::Connection::open_in_memory().unwrap();
        let rows = "WITH v(x) AS (VALUES (0), (1), (NULL)) SELECT p.x AS a, q.x AS b, r.x AS end FROM v p, v q, v r";
        db.execute_batch(&format!("CREATE TABLE t AS {rows}")).unwrap();
        let (mut random, mut proofs) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let (narrow, wide) = (made(&mut random, 3), made(&mut random, 2));
            if implies(&narrow, &wide, &|_| true) {
                let sql =
                    format!("SELECT count(*) FROM t WHERE ({narrow}) AND ({wide}) IS NOT TRUE");
                let Ok(gained) = db.query_row(&sql, [], |row| row.get::<_, i64>(0)) else {
                    continue;
                };
                assert_eq!(gained, 0, "{narrow} => {wide}");
                proofs += 1;
            }
        }
        assert!(proofs > 1000);
    }
}
