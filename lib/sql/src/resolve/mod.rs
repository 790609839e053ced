//! From text to a `Tree`. The grammar is that of `sqlite3-parser`, a port of SQLite's own, and names are looked
//! up in the order in which SQLite looks.

mod expressions;
mod queries;
mod scope;

use std::{panic, rc::Rc};

use sqlite3_parser::{
    Bump, FallibleIterator,
    ast::{Cmd, Stmt, TriggerCmd, UpsertDo},
    lexer::sql::Parser,
};

use self::scope::{MAX_DEPTH, Reader, Scope, name_of};
pub use self::scope::{Relation, Schema, Unreadable};
use crate::{
    names::quote,
    token::{Token, tokens},
    tree::{Role, TableName, Tree},
};

/// For a caller that needs only the shape of a query and the tables that it names.
pub fn no_schema(_: &TableName) -> Option<Rc<Relation>> {
    None
}

/// `sql` is one query.
pub fn read(sql: &str, schema: Schema) -> Result<Tree, Unreadable> {
    let bump = Bump::new();
    let Stmt::Select(select) = parse(&bump, sql)? else {
        return Err(Unreadable("it is not a query".into()));
    };
    let mut reader = Reader::new(schema, &bump, parse);
    reader.query(select, Scope::default(), Role::Statement)?;
    Ok(reader.tree)
}

/// One statement of a trigger.
pub struct Step {
    /// The table that it inserts into or updates.
    pub target: Option<String>,
    /// A query for the values that it writes, from the rows `new` and `old` and from other tables.
    pub values: Tree,
}

/// `sql` is a `CREATE TRIGGER` statement.
pub fn read_trigger(sql: &str, schema: Schema) -> Result<Vec<Step>, Unreadable> {
    let bump = Bump::new();
    let Stmt::CreateTrigger { tbl_name, commands, .. } = parse(&bump, sql)? else {
        return Err(Unreadable("it is not a trigger".into()));
    };
    let fired_by = quote(&name_of(tbl_name.name.0));
    let mut steps = Vec::new();
    for command in *commands {
        let (target, values, own) = match command {
            TriggerCmd::Insert { tbl_name, select, upsert, .. } => {
                let upserts = std::iter::successors(*upsert, |upsert| upsert.next);
                let sets = upserts.flat_map(|upsert| {
                    if let UpsertDo::Set { sets, .. } = upsert.do_clause { sets } else { &[] }
                });
                let values = sets
                    .map(|set| set.expr.to_string())
                    .chain([format!("({})", scope::text_of(*select))]);
                (Some(tbl_name), values.collect(), String::new())
            }
            TriggerCmd::Update { tbl_name, sets, from, where_clause, .. } => {
                let values = sets
                    .iter()
                    .map(|set| &set.expr)
                    .chain(where_clause)
                    .map(ToString::to_string)
                    .collect();
                let others: String =
                    from.iter().map(|from| format!(", {}", scope::text_of(from))).collect();
                (Some(tbl_name), values, format!("FROM {tbl_name}{others}"))
            }
            TriggerCmd::Delete { tbl_name, where_clause } => (
                None,
                Vec::from_iter(where_clause.iter().map(ToString::to_string)),
                format!("FROM {tbl_name}"),
            ),
            TriggerCmd::Select(select) => {
                (None, vec![format!("({})", scope::text_of(*select))], String::new())
            }
        };
        let values: String = values.iter().map(|value| format!(", {value}")).collect();
        let values = read(
            &format!("SELECT (SELECT 1{values} {own}) FROM {fired_by} AS new, {fired_by} AS old"),
            schema,
        )?;
        steps.push(Step { target: target.map(|table| name_of(table.name.0)), values });
    }
    Ok(steps)
}

fn parse<'b>(bump: &'b Bump, sql: &str) -> Result<&'b Stmt<'b>, Unreadable> {
    // The parser bounds no depth, and would overflow the stack when it drops what it has built.
    let mut depth = 0;
    let is_too_deep = |token: Token| {
        depth += isize::from(token.is("(") || token.is("CASE"))
            - isize::from(token.is(")") || token.is("END"));
        depth = depth.max(0);
        depth as usize > MAX_DEPTH
    };
    if sql.len() > MAX_DEPTH && tokens(sql).any(is_too_deep) {
        return Err(Unreadable("it is too deep".into()));
    }
    let sql: &str = bump.alloc_str(sql);
    let parsed =
        panic::catch_unwind(panic::AssertUnwindSafe(|| Parser::new(bump, sql.as_bytes()).next()));
    match parsed {
        Ok(Ok(Some(Cmd::Stmt(statement)))) => Ok(bump.alloc(statement)),
        Ok(Err(cause)) => Err(Unreadable(cause.to_string())),
        _ => Err(Unreadable("the parser does not take it".into())),
    }
}
