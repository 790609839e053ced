//! SQL that was written for the real tables and now runs on their stand-ins. SQLite does not fail
//! on a bare name that is gone: it looks in the outer query, or takes `"name"` for a string. A view
//! would then give wrong rows, and a row filter could let every row through.

use std::collections::{BTreeSet, HashSet};

use shop_sql_engine::catalog::is_rowid_name;
use shop_sql_syntax::token::{Kind, Token, tokens};

use super::{
    data::{Plan, Restriction},
    sql::names_read,
};

/// Why a stored view that reads these restricted tables could mean something else now, if it could.
pub fn change_in_view(select: &str, restricted: &BTreeSet<String>, plan: &Plan) -> Option<String> {
    let hidden = hidden_columns(restricted, plan)?;
    let all: Vec<Token> = tokens(select).collect();
    if !hidden.is_empty() && all.iter().any(|token| token.is("NATURAL")) {
        return Some("has a NATURAL join, whose meaning a hidden column could change".into());
    }
    let name = (0..all.len()).find_map(|at| gone_name(&all, at, &hidden))?;
    Some(format!("names {name}, which a table that it reads no longer has"))
}

/// A name in a subquery of a mask or a filter that could bind to the wrong table.
pub fn rebound_name(expression: &str, plan: &Plan) -> Option<String> {
    let hidden = hidden_columns(&plan.restricted_behind(&names_read(expression)), plan)?;
    let all: Vec<Token> = tokens(expression).collect();
    // For each open parenthesis, whether it starts a subquery.
    let mut open = Vec::new();
    for at in 0..all.len() {
        if all[at].is("(") {
            open.push(all.get(at + 1).is_some_and(|next| next.is("SELECT") || next.is("WITH")));
        } else if all[at].is(")") {
            open.pop();
        } else if open.contains(&true)
            && let Some(name) = gone_name(&all, at, &hidden)
        {
            return Some(name);
        }
    }
    None
}

/// In lower case. None if no table is restricted, and so none has lost even its rowid.
fn hidden_columns(restricted: &BTreeSet<String>, plan: &Plan) -> Option<HashSet<String>> {
    let restrictions = restricted.iter().filter_map(|name| plan.restriction(name));
    (!restricted.is_empty()).then(|| restrictions.flat_map(Restriction::hidden_columns).collect())
}

/// The token, if it could be a bare reference to a column that is gone.
fn gone_name(all: &[Token], at: usize, hidden: &HashSet<String>) -> Option<String> {
    let name = all[at].name().filter(|_| all[at].kind != Kind::String)?.to_ascii_lowercase();
    let follows = |words: &[&str]| at > 0 && words.iter().any(|word| all[at - 1].is(word));
    let is_called_or_qualifies = all.get(at + 1).is_some_and(|next| next.is("(") || next.is("."));
    let is_bare =
        !follows(&[".", "AS", "FROM", "JOIN"]) || at > 1 && all[at - 2].is("DISTINCT") && follows(&["FROM"]);
    let is_gone = hidden.contains(&name) || is_rowid_name(&name);
    (is_bare && !is_called_or_qualifies && is_gone).then_some(name)
}
