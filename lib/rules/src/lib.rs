//! What a policy lets the agent see. Secrecy is decided here and nowhere else.
//!
//! # Terms
//!
//! - The **plan** says of each table, view and column whether it is shown, and how.
//! - A **rule** is a mask, a row filter or one of the policy's `[views]`.
//! - A **plain name** in a rule or a view means a table as the agent sees it. `unrestricted.NAME` means the real one.
//! - A **stand-in** is a temporary view that SQLite finds before the real table of its name.
//! - The **copy** is a database that holds only what is shown. A **sealer** writes it, and the kernel then seals it.
//! - A **gate** is the virtual table through which live hiding reads a table with rules.
//!
//! # What always holds
//!
//! 1. Whatever the plan does not show is hidden. Every entry starts so, and stays so on any doubt.
//! 2. A rule or a view means what it would on the real tables. Where a hidden column, an affinity or a rowid could
//!    change that, the rule is refused and the view is hidden.
//! 3. Nothing is served unless the whole policy fits the database.
//! 4. The copy's bytes depend only on what is shown. Sealing uses `plan`, `fit`, `functions` and `seal`, and never `live`.
//! 5. Tools get an `AgentView`, which has no way to the real tables. Only a reviewer's commands get `RealData`.
//! 6. An error that can quote a withheld value goes to the operator, and never to the agent.

mod fit;
mod functions;
pub mod manifest;
pub mod plan;
mod rules;
mod source;

pub use functions::{Found, IN_VIEW_PREFIX, find};
pub use plan::Table;
pub use rules::{Rules, Served, check_fit};
pub use source::Source;
