//! Proves that one row filter passes no row that another does not, from its `AND`s and `OR`s alone.

use shop_sql_syntax::token::{Kind, Token, tokens, without_final_semicolons};

/// Deeper parentheses are taken as one term.
const MAX_DEPTH: usize = 50;
/// A proof that takes more is given up.
const MAX_STEPS: u32 = 1_000_000;

enum Condition<'a> {
    All(Vec<Condition<'a>>),
    Any(Vec<Condition<'a>>),
    Term(&'a [Token<'a>]),
}

/// Apart from space, comments and the letter case that SQL ignores.
pub fn is_same_sql(one: &str, other: &str) -> bool {
    let all = |sql| tokens(without_final_semicolons(sql)).collect::<Vec<_>>();
    is_same(&all(one), &all(other))
}

fn is_same(one: &[Token], other: &[Token]) -> bool {
    one.len() == other.len()
        && one.iter().zip(other).all(|(one, other)| match one.kind {
            Kind::String | Kind::Placeholder => one.text == other.text,
            _ => one.is(other.text),
        })
}

/// Whether `narrow` implies `wide`. A term that both have counts only if it `carries` from one to the other.
pub fn implies(narrow: &str, wide: &str, carries: &dyn Fn(&[Token]) -> bool) -> bool {
    let (narrow, wide): (Vec<Token>, Vec<Token>) = (tokens(narrow).collect(), tokens(wide).collect());
    // `r OR r` passes more than `r`, where each is a throw of the dice.
    let throws =
        |all: &[Token]| all.iter().filter(|token| token.names("random") || token.names("randomblob")).count();
    let mut steps = MAX_STEPS;
    (throws(&narrow) <= 1 || is_same(&narrow, &wide))
        && follows(&parse(&narrow, 0), &parse(&wide, 0), carries, &mut steps)
}

fn follows(
    narrow: &Condition,
    wide: &Condition,
    carries: &dyn Fn(&[Token]) -> bool,
    steps: &mut u32,
) -> bool {
    use Condition::*;
    let Some(left) = steps.checked_sub(1) else { return false };
    *steps = left;
    let mut follows = |narrow, wide| follows(narrow, wide, carries, steps);
    match (narrow, wide) {
        (Any(parts), _) => parts.iter().all(|part| follows(part, wide)),
        (_, All(parts)) => parts.iter().all(|part| follows(narrow, part)),
        (Term(one), Term(other)) => is_same(one, other) && carries(one),
        _ => {
            matches!(narrow, All(parts) if parts.iter().any(|part| follows(part, wide)))
                || matches!(wide, Any(parts) if parts.iter().any(|part| follows(narrow, part)))
        }
    }
}

fn parse<'a>(all: &'a [Token<'a>], depth: usize) -> Condition<'a> {
    if depth > MAX_DEPTH {
        return Condition::Term(all);
    }
    let parsed = |parts: Vec<&'a [Token<'a>]>| parts.into_iter().map(|part| parse(part, depth + 1)).collect();
    if let Some(parts) = split(all, "OR") {
        Condition::Any(parsed(parts))
    } else if let Some(parts) = split(all, "AND") {
        Condition::All(parsed(parts))
    } else if let Some(inner) = inside_parentheses(all).filter(|inner| !starts_a_query(inner)) {
        parse(inner, depth + 1)
    } else {
        Condition::Term(all)
    }
}

pub fn starts_a_query(all: &[Token]) -> bool {
    all.first().is_some_and(|first| ["SELECT", "WITH", "VALUES"].iter().any(|word| first.is(word)))
}

/// If one pair encloses all the tokens.
pub fn inside_parentheses<'a>(all: &'a [Token<'a>]) -> Option<&'a [Token<'a>]> {
    let [first, inner @ .., last] = all else { return None };
    let mut depth = 0;
    let stays_inside = inner.iter().all(|token| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        depth >= 0
    });
    (first.is("(") && last.is(")") && stays_inside).then_some(inner)
}

/// The operands of the outermost `operator`s. None if there is none, or any doubt.
fn split<'a>(all: &'a [Token<'a>], operator: &str) -> Option<Vec<&'a [Token<'a>]>> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut parentheses, mut cases, mut betweens, mut has_case) = (0, 0, 0, false);
    for (at, token) in all.iter().enumerate() {
        parentheses += i32::from(token.is("(")) - i32::from(token.is(")"));
        if parentheses > 0 {
            continue;
        }
        if token.is("CASE") {
            (cases, has_case) = (cases + 1, true);
        } else if token.is("END") && has_case {
            // A column can be called `end`, and then one too many shows here.
            cases = u32::checked_sub(cases, 1)?;
        } else if cases > 0 {
        } else if token.is("BETWEEN") {
            betweens += 1;
        } else if token.is("AND") && betweens > 0 {
            betweens -= 1;
        } else if token.is("OR") && betweens > 0 {
            return None;
        } else if token.is(operator) {
            parts.push(&all[start..at]);
            start = at + 1;
        }
    }
    parts.push(&all[start..]);
    (parts.len() > 1 && cases == 0).then_some(parts)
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
            form.chars().map(|part| if part == '?' { made(random, depth - 1) } else { part.into() }).collect()
        }
        let db = rusqlite::Connection::open_in_memory().unwrap();
        let rows =
            "WITH v(x) AS (VALUES (0), (1), (NULL)) SELECT p.x AS a, q.x AS b, r.x AS end FROM v p, v q, v r";
        db.execute_batch(&format!("CREATE TABLE t AS {rows}")).unwrap();
        let (mut random, mut proofs) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let (narrow, wide) = (made(&mut random, 3), made(&mut random, 2));
            if implies(&narrow, &wide, &|_| true) {
                let sql = format!("SELECT count(*) FROM t WHERE ({narrow}) AND ({wide}) IS NOT TRUE");
                let Ok(gained) = db.query_row(&sql, [], |row| row.get::<_, i64>(0)) else { continue };
                assert_eq!(gained, 0, "{narrow} => {wide}");
                proofs += 1;
            }
        }
        assert!(proofs > 1000);
    }
}
