//! The name of each check. Every warning starts with the name of the check that gave it.

/// The name of the check for an aggregate whose rows a join repeats.
pub const FAN_OUT_CHECK: &str = "fan-out";
/// The name of the check for a join with a missing or wrong condition.
pub const ODD_JOIN_CHECK: &str = "odd-join";
/// The name of the check for a column that is used without the conversion that its storage needs.
pub const STORED_AS_CHECK: &str = "stored-as";
/// The name of the check for mistakes with dates and times.
pub const TIME_CHECK: &str = "time";
/// The name of the check for a value that the query looks for and that no row holds.
pub const NO_SUCH_VALUE_CHECK: &str = "no-such-value";
/// The name of the check for a NULL that spoils a condition or an order.
pub const NULL_CHECK: &str = "null";
/// The name of the check for SQL that SQLite reads otherwise than its author meant.
pub const MISREAD_CHECK: &str = "misread";
/// The name of the check for a division of integers that drops a remainder.
pub const INTEGER_DIVISION_CHECK: &str = "integer-division";
/// The name of the check for a result that depends on which of several rows SQLite takes.
pub const ARBITRARY_ROW_CHECK: &str = "arbitrary-row";
