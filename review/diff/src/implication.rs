//! Proves that one row filter implies another: that every row which passes the *narrow* filter also
//! passes the *wide* one.
//!
//! The proof takes both filters apart at their `AND`s and `OR`s, and compares the remaining terms by
//! their text. So `a AND b` implies `a`, and `a` implies `a OR b`. The proof knows no arithmetic, and
//! does not find that `x > 2` implies `x > 1`. A proof that is found is always right.

use shop_sql_syntax::{
    SqlPrinter,
    token::tokens,
    tree::{Expr, ExprKind, QueryId, QueryTree},
};

use crate::sql_text::{is_same_sql, parse_as_select_result};

/// How many pairs of terms one proof may compare. A proof that needs more fails.
const MAX_PROOF_STEPS: u32 = 1_000_000;

/// A part of a row filter, such as one operand of an `AND`.
#[derive(Clone, Copy)]
pub struct FilterTerm<'a> {
    /// The syntax tree of the whole filter, which holds the term's subqueries.
    pub tree: &'a QueryTree,
    /// The term's own expression.
    pub expr: &'a Expr,
}

impl FilterTerm<'_> {
    /// Prints the term as SQL.
    pub fn sql(self) -> String {
        self.tree.to_sql(self.expr)
    }
}

/// Whether it can be proved that every row which passes the filter `narrow` passes the filter `wide`.
///
/// The two filters run under different policies, so the same text need not mean the same in both. A
/// term of `narrow` matches an equal term of `wide` only if `term_implies_itself` says so.
pub fn implies(narrow: &str, wide: &str, term_implies_itself: &dyn Fn(FilterTerm) -> bool) -> bool {
    let Some(narrow_tree) = parse_as_select_result(narrow) else { return false };
    let Some(wide_tree) = parse_as_select_result(wide) else { return false };
    let terms_are_comparable = !has_several_random_calls(&narrow_tree)
        && terms_print_unambiguously(narrow)
        && terms_print_unambiguously(wide);
    if !terms_are_comparable && !is_same_sql(narrow, wide) {
        return false;
    }
    let mut proof = ImplicationProof {
        narrow_tree: &narrow_tree,
        wide_tree: &wide_tree,
        term_implies_itself,
        steps_left: MAX_PROOF_STEPS,
    };
    proof.prove(only_result(&narrow_tree), only_result(&wide_tree))
}

/// Whether a filter draws more than one random value. Equal terms then differ in value, so that
/// `random() > 0 OR random() > 0` passes more rows than `random() > 0`.
fn has_several_random_calls(filter: &QueryTree) -> bool {
    filter.all_subexpressions().filter(|node| node.is_call_of(&["random", "randomblob"])).count()
        > 1
}

/// Whether the printed text of each of a filter's terms tells all that the term means. Printing
/// keeps neither a `WITH` clause's definition, nor whether `true` or `false` was in double quotes.
fn terms_print_unambiguously(filter: &str) -> bool {
    !tokens(filter).any(|token| token.is("WITH") || token.is_name("true") || token.is_name("false"))
}

/// Returns the expression of a statement that has the form `SELECT (expression)`.
fn only_result(statement: &QueryTree) -> &Expr {
    &statement.root().arms[0].results[0].expr
}

/// The state of a search for a proof that a narrow row filter implies a wide one.
struct ImplicationProof<'a> {
    /// The syntax tree of the filter that should pass fewer rows.
    narrow_tree: &'a QueryTree,
    /// The syntax tree of the filter that should pass more rows.
    wide_tree: &'a QueryTree,
    /// Decides whether a term of the narrow filter implies the same text in the wide filter.
    term_implies_itself: &'a dyn Fn(FilterTerm) -> bool,
    /// How many more pairs of terms may be compared before the search gives up.
    steps_left: u32,
}

impl ImplicationProof<'_> {
    /// Tries to prove that the expression `narrow` implies the expression `wide`.
    fn prove(&mut self, narrow: &Expr, wide: &Expr) -> bool {
        if self.steps_left == 0 {
            return false;
        }
        self.steps_left -= 1;

        if narrow.op == ExprKind::Infix("OR") {
            return narrow.split_at_operator("OR").into_iter().all(|term| self.prove(term, wide));
        }
        if wide.op == ExprKind::Infix("AND") {
            return wide.split_at_operator("AND").into_iter().all(|term| self.prove(narrow, term));
        }
        if narrow.op == ExprKind::Infix("AND") {
            let is_proved =
                narrow.split_at_operator("AND").into_iter().any(|term| self.prove(term, wide));
            if is_proved {
                return true;
            }
        }
        if wide.op == ExprKind::Infix("OR") {
            return wide.split_at_operator("OR").into_iter().any(|term| self.prove(narrow, term));
        }
        if let (ExprKind::Exists(narrow_query), ExprKind::Exists(wide_query)) =
            (&narrow.op, &wide.op)
        {
            let is_proved = self.prove_for_parent_lookups(*narrow_query, *wide_query);
            if is_proved {
                return true;
            }
        }
        let term = FilterTerm { tree: self.narrow_tree, expr: narrow };
        is_same_sql(&term.sql(), &self.wide_tree.to_sql(wide)) && (self.term_implies_itself)(term)
    }

    /// Tries to prove that one `EXISTS` subquery implies another, by showing that both read the same
    /// real table and that the first one's condition implies the second one's.
    fn prove_for_parent_lookups(&mut self, narrow: QueryId, wide: QueryId) -> bool {
        let Some(narrow) = as_parent_lookup(self.narrow_tree, narrow) else { return false };
        let Some(wide) = as_parent_lookup(self.wide_tree, wide) else { return false };
        if narrow.from_clause != wide.from_clause {
            return false;
        }
        self.prove(narrow.where_condition, wide.where_condition)
    }
}

/// The parts of a subquery of the form `SELECT 1 FROM unrestricted.TABLE WHERE …`. A policy's
/// `follows` key is expanded into such a subquery, which looks for a row's parent row.
struct ParentLookup<'a> {
    /// The SQL of the subquery's `FROM` clause.
    from_clause: String,
    /// The condition in the subquery's `WHERE` clause.
    where_condition: &'a Expr,
}

/// Takes a subquery apart if its form is exactly `SELECT 1 FROM unrestricted.TABLE WHERE …`.
fn as_parent_lookup(tree: &QueryTree, query: QueryId) -> Option<ParentLookup<'_>> {
    let query = &tree.queries[query];
    let select = &query.arms[0];
    let printer = SqlPrinter::new(tree);
    let from_clause = printer.joins_sql(select);
    let where_condition = select.filter.as_ref()?;
    let expected_sql = format!("SELECT 1{from_clause} WHERE {}", tree.to_sql(where_condition));
    let reads_one_real_table =
        select.from.len() == 1 && from_clause.starts_with(" FROM unrestricted.");
    if printer.query_sql(query) != expected_sql || !reads_one_real_table {
        return None;
    }
    Some(ParentLookup { from_clause, where_condition })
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

    /// Makes pairs of random conditions, and has SQLite evaluate each pair for which an implication is proved.
    #[test]
    fn no_proof_is_wrong() {
        /// Makes a random condition on the columns `a`, `b` and `end`, nested at most `depth` deep.
        fn random_condition(random: &mut fastrand::Rng, depth: u32) -> String {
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
                .map(
                    |part| {
                        if part == '?' { random_condition(random, depth - 1) } else { part.into() }
                    },
                )
                .collect()
        }
        let db = rusqlite::Connection::open_in_memory().unwrap();
        let rows = "WITH v(x) AS (VALUES (0), (1), (NULL)) SELECT p.x AS a, q.x AS b, r.x AS end FROM v p, v q, v r";
        db.execute_batch(&format!("CREATE TABLE t AS {rows}")).unwrap();
        let (mut random, mut proofs) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let (narrow, wide) =
                (random_condition(&mut random, 3), random_condition(&mut random, 2));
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
