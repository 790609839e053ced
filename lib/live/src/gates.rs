//! All the gates of one connection, and what they need at the start of a statement and at the end of a call.

use std::{cell::Cell, rc::Rc};

use crate::{gate::Gate, unsafe_lists::UnsafeListFinder};

/// The gates of one connection: the virtual tables through which live hiding reads the tables and views with rules.
pub struct Gates {
    /// A gate for each table or view that needs one.
    pub(crate) gates: Vec<Rc<Gate>>,
    /// The finder of each `IN` with a row value or a `COLLATE`, which a gate must not use to narrow its rows.
    pub(crate) unsafe_list_finder: UnsafeListFinder,
    /// Whether the statement that is being compiled may have an `IN` with a row value or a `COLLATE`. Every gate shares this flag.
    pub(crate) may_meet_unsafe_list: Rc<Cell<bool>>,
}

impl Gates {
    /// Tells the gates of the statement `sql`. Call this before each of the agent's statements is compiled.
    pub fn prepare_for_statement(&self, sql: &str) {
        let may_meet_one =
            !self.gates.is_empty() && self.unsafe_list_finder.statement_may_meet_unsafe_list(sql);
        self.may_meet_unsafe_list.set(may_meet_one);
    }

    /// Frees what the gates have kept for one call. No statement of the agent's may be left.
    pub fn end_call(&self) {
        for gate in &self.gates {
            gate.forget_join_indexes();
        }
        // One gate's statement can hold the number of another gate's scan, so all gates must forget theirs together.
        if self.gates.iter().any(|gate| gate.has_too_many_scans()) {
            for gate in &self.gates {
                gate.forget_scans();
            }
        }
    }
}
