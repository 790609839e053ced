//! SQL that was written for the real tables and now runs on their stand-ins. SQLite does not fail
//! on a bare name that is gone: it looks in the outer query, or takes `"name"` for a string. A view
//! would then give wrong rows, and a row filter could let every row through.

use std::collections::HashSet;

use shop_sql_lexer::token::{Kind, Token, tokens};

use super::{Exposure, hidden_names};
use crate::sql::catalog::{Catalog, Object};

const ROWID_NAMES: [&str; 3] = ["rowid", "oid", "_rowid_"];

impl Exposure {
    /// Why a stored view could mean something else now, if it could.
    pub(super) fn change_in_view(&self, view: &Object, catalog: &Catalog) -> Option<String> {
        let hidden = self.hidden_in_reach(&view.sql, &view.name, catalog)?;
        let all: Vec<Token> = tokens(&view.sql).collect();
        if !hidden.is_empty() && all.iter().any(|token| token.is("NATURAL")) {
            return Some("has a NATURAL join, whose meaning a hidden column could change".into());
        }
        // Its own name and column list come before the first `AS`.
        let body = all.iter().position(|token| token.is("AS")).unwrap_or(0);
        let name = (body..all.len()).find_map(|at| gone_name(&all, at, &hidden))?;
        Some(format!("names {name}, which a table that it reads no longer has"))
    }

    /// A name in a subquery of one of `table`'s masks or its filter that could bind to the wrong table.
    pub(super) fn rebound_name(&self, expression: &str, table: &Object, catalog: &Catalog) -> Option<String> {
        let hidden = self.hidden_in_reach(expression, &table.name, catalog)?;
        let all: Vec<Token> = tokens(expression).collect();
        // For each open parenthesis, whether it starts a subquery.
        let mut open = Vec::new();
        (0..all.len()).find_map(|at| {
            if all[at].is("(") {
                open.push(all.get(at + 1).is_some_and(|next| next.is("SELECT") || next.is("WITH")));
            } else if all[at].is(")") {
                open.pop();
            }
            gone_name(&all, at, &hidden).filter(|_| open.contains(&true))
        })
    }

    /// The hidden columns, in lower case, of the restricted tables that `sql` reads. None if it reads none.
    fn hidden_in_reach(&self, sql: &str, owner: &str, catalog: &Catalog) -> Option<HashSet<String>> {
        let reached = catalog.reached_from(sql).into_iter().filter(|table| table.name != owner);
        let restricted: Vec<_> = reached.filter_map(|table| self.column_verdicts(&table.name)).collect();
        (!restricted.is_empty()).then(|| hidden_names(restricted.into_iter().flatten()))
    }
}

/// The token, if it could be a bare reference to a column that is gone.
fn gone_name(all: &[Token], at: usize, hidden: &HashSet<String>) -> Option<String> {
    let name = all[at].name().filter(|_| all[at].kind != Kind::String)?.to_ascii_lowercase();
    let follows = |words: &[&str]| at > 0 && words.iter().any(|word| all[at - 1].is(word));
    let is_called_or_qualifies = all.get(at + 1).is_some_and(|next| next.is("(") || next.is("."));
    let is_bare =
        !follows(&[".", "AS", "FROM", "JOIN"]) || at > 1 && all[at - 2].is("DISTINCT") && follows(&["FROM"]);
    let is_gone = hidden.contains(&name) || ROWID_NAMES.contains(&name.as_str());
    (is_bare && !is_called_or_qualifies && is_gone).then_some(name)
}
