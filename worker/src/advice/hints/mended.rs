//! The hint that gives a whole query again, with another dialect's constructs in SQLite's words.

use shop_sql_session::AgentVisibleDatabase;
use shop_sql_syntax::mend::mend_query;

/// Returns a hint that ends in a query to send in place of `sql`, if rewriting the constructs of
/// other dialects makes `sql` compile. Nothing is run, and the compiling has the agent's rights.
pub fn hint_with_mended_query(agent: &AgentVisibleDatabase, sql: &str) -> Option<String> {
    let columns_of = |sql: &str| {
        let statement = agent.compile_for_tool(sql).ok()?;
        Some(statement.column_names().map(String::from).collect())
    };
    let mended = mend_query(sql, &columns_of)?;
    agent.compile_for_tool(&mended.sql).ok()?;
    Some(format!("{} Send this query: {}", mended.remarks.join(" "), mended.sql.trim_end()))
}
