//! The resolver: it turns a query's text into a `QueryTree`, and links each name to what it means.
//!
//! The grammar is that of `sqlite3-parser`, a port of SQLite's own. The resolver does not judge
//! whether a query is valid, and runs nothing. The module `tree` defines the terms for its result.
//!
//! # Terms
//!
//! - The **schema lookup** is the caller's function that gives the columns of a table or a view.
//! - A **scope** is what names can refer to at one place in a statement: the sources of its `FROM`
//!   clause, its results' aliases, its windows, the `WITH` clauses around it, and the outer scope.
//! - A `WITH` clause or a view is **open** while the resolver is inside its query. Meeting an open
//!   one again means recursion.
//!
//! # How a name is looked up
//!
//! The order is SQLite's. In each scope, from the innermost outwards, the resolver tries:
//!
//! 1. a column of a source;
//! 2. a source's rowid, or a virtual table's hidden column;
//! 3. a result's alias, which is not in scope in the results themselves.
//!
//! Only a whole term of `ORDER BY` differs: there a result's name comes first. In `FROM`, a name
//! without a database means a `WITH` clause before it means a table.
//!
//! # What always holds
//!
//! 1. A name that is not found is no error. It becomes `ExprKind::Unknown`, and the caller decides.
//! 2. The depth and the size of a tree are bounded, so no query overflows the stack or takes
//!    exponential time. Beyond the bounds the result is a `ResolveError`, as it is if the parser
//!    fails or panics.
//! 3. A tree whose columns may be linked wrongly says so in `is_approximate`.
//!
//! # An example
//!
//! ```text
//! SELECT total * 2 AS total FROM orders o
//! WHERE total > 9 AND EXISTS (SELECT 1 FROM refunds WHERE amount = total) ORDER BY total
//! ```
//!
//! In `WHERE`, `total` is the column of `orders`, since a column comes before an alias. In the
//! subquery it is that column too, but only because `refunds` has no `total`. In `ORDER BY` it is
//! the result.

mod expressions;
mod lookup;
mod parsing;
mod queries;
mod resolver;
mod results;
mod sources;
mod triggers;

pub use parsing::ResolveError;
pub use queries::resolve_query;
pub use resolver::{RelationSchema, SchemaLookup, no_schema};
pub use triggers::{TriggerStep, resolve_trigger};
