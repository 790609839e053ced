//! The differences that are found between two policies.

use serde::Serialize;

/// One difference between the old and the new policy.
#[derive(Serialize)]
pub struct PolicyChange {
    /// What changed: a table, a `table.column`, or a policy key such as `limits.max_rows`.
    pub subject: String,
    /// Whether the change may let the agent see or do more than before.
    pub widens: bool,
    /// A description of the change, in sentences of Markdown.
    pub message: String,
}

/// The differences between two policies that have been found so far.
#[derive(Default)]
pub struct PolicyChanges {
    /// The changes, in the order in which they were found.
    pub changes: Vec<PolicyChange>,
}

impl PolicyChanges {
    /// Records a policy change. `widens` says whether it may let the agent see or do more.
    pub fn add(&mut self, subject: impl Into<String>, widens: bool, message: impl Into<String>) {
        self.changes.push(PolicyChange {
            subject: subject.into(),
            widens,
            message: message.into(),
        });
    }

    /// Records a policy change that may let the agent see or do more.
    pub fn add_widening(&mut self, subject: impl Into<String>, message: impl Into<String>) {
        self.add(subject, true, message);
    }

    /// Records a policy change that cannot let the agent see or do more.
    pub fn add_not_widening(&mut self, subject: impl Into<String>, message: impl Into<String>) {
        self.add(subject, false, message);
    }

    /// Whether any recorded change may let the agent see or do more.
    pub fn any_widens(&self) -> bool {
        self.changes.iter().any(|change| change.widens)
    }
}
