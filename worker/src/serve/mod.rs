//! The worker's main loop, and the path from a request to its databases, its tool and its reply.
//!
//! # Terms
//!
//! - A **request** comes from the front. It holds one **call**, which names a tool and its
//!   arguments.
//! - The **main database** has the **number** 0. **Attached** databases follow from 1, in the
//!   order of `Policy::database_names`.
//! - A call's **route** says which databases it needs: one, several to be joined, or all in turn.
//! - A **reader** gives access to one database. It can show the database as the agent sees it, and
//!   to a reviewer also as it really is.
//! - A **reviewer** is a person who runs one of the commands that examine a policy.
//!
//! # A request's path
//!
//! | Step | Module | What happens |
//! |---|---|---|
//! | 1 | `worker` | The confined process reads a request from its pipe |
//! | 2 | `dispatch` | The call gets its deadline, and is refused unless the policy offers it |
//! | 3 | `routing` | The route is told from the call's text |
//! | 4 | `databases` | A reader opens one state of the database. `joins` does so for several at once, and `every_database` for each in turn |
//! | 5 | `tool_calls` | Any SQL is admitted as a single query, and the tool runs on the agent's view |
//! | 6 | `other_databases` | An error gets a better hint, if another database explains it |
//! | 7 | `worker` | The answer or the error is sent to the front |
//!
//! Two kinds of call leave this path after step 3, since they need more than the agent's view: the
//! check of the policy at the start (`policy_check`), and some of a reviewer's (`reviewer_calls`).
//!
//! # What always holds
//!
//! 1. Every check that the front has made is made again here, since the front may have been taken
//!    over.
//! 2. A reviewer's call is refused unless the supervisor started this worker for a reviewer.
//! 3. A tool gets a `ToolContext` and never a reader, so it can name only what the agent may see.
//! 4. A tool may run more than once for one call: a reader runs it again if the database's files
//!    changed under it.
//!
//! # An example
//!
//! The agent asks for `SELECT * FROM crm.orders`, but `orders` is in the main database. The route
//! is the one database `crm`, whose reader opens it. The query is admitted, and SQLite finds no
//! such table. The other databases are then searched for that name, and the error's hint suggests
//! `orders`.

mod databases;
mod dispatch;
mod every_database;
mod joins;
mod other_databases;
mod policy_check;
mod reviewer_calls;
mod routing;
mod tool_calls;
mod worker;

pub use worker::{WorkerChannels, run_worker};
