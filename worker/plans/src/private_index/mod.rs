//! Builds an index in memory for rows that SQLite would read again for each outer row.
//!
//! SQLite makes no automatic index for most correlated subqueries, for a key that is computed, for a
//! range, for a `RIGHT` or `FULL` join, or for a join with a list that it takes to be short.
//!
//! # Terms
//!
//! - A **key** is a comparison between the indexed rows and a **value** from outer rows. It is an
//!   **equality**, or one of two **bounds** that go in opposite directions, as those of `BETWEEN` do.
//! - The **filter** is the conditions that read only the indexed rows. Rows that fail it are left out.
//! - An index holds either **rowids**, or a **copy** of the columns that the query uses. A copy needs
//!   more memory, but is quicker to read, and also works for a view, a subquery or a whole join.
//!
//! # What always holds
//!
//! 1. A look-up finds every row that meets the keys, and may find others. The query keeps its own
//!    comparisons, so SQLite decides which rows really match.
//! 2. The rows come in the order in which SQLite would have read them, unless no order can show.
//!    Where no index can keep that order, only the open order of the statement's own rows may change.
//!    Beside an index, SQLite itself may read the other tables of a `RIGHT` or `FULL` join in another order.
//!
//! # An example
//!
//! ```text
//! SELECT (SELECT sum(total) FROM orders o WHERE o.buyer = b.id AND o.paid) FROM buyers b
//!
//! rowids  … FROM orders o WHERE o.buyer = b.id AND o.paid
//!             AND o._rowid_ IN (SELECT found_rowid FROM shop_sql_table_0(b.id))
//! copy    … FROM shop_sql_table_0 o WHERE o.buyer = b.id AND o.shop_sql_argument_0 = b.id
//! ```

mod bounds;
mod building;
mod copying;
mod design;
mod hash_join;
mod index;
mod intervals;
mod key_choice;
mod keys;
mod order;
mod payoff;
mod repeated_scan;
mod repeats;
mod sizes;

pub use self::{
    building::IndexBuilder,
    design::IndexDesign,
    hash_join::{design_hash_joins, rows_sql_with_hash_joins},
    repeats::design_indexes,
};
