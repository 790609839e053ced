//! How the time of one call is shared among its steps.
//!
//! Every call has a deadline, at which the front has the worker killed. A step that can be cut
//! short, such as counting rows, therefore gets only a *share*: a fraction of the time that is left
//! when the step begins, and often a fixed maximum too. The rest stays for the later steps and for
//! the reply. The constants below are the table of all the shares.
//!
//! For example, [`ROW_COUNTS_AND_SAMPLES`] is a quarter and at most 2 s. With 30 s left it gives
//! 2 s, and with 1 s left it gives 250 ms.

use std::time::Duration;

use shop_sql_sqlite::allowance::Deadline;

/// The part of a call's remaining time that one step of the call may use.
#[derive(Clone, Copy)]
pub struct TimeShare {
    /// The remaining time is divided by this number, so 4 means a quarter.
    divisor: u32,
    /// The most time that the step gets, however much remains.
    maximum: Duration,
}

impl TimeShare {
    /// A share of `1 / divisor` of the remaining time, with no fixed maximum.
    const fn one_part_in(divisor: u32) -> Self {
        Self { divisor, maximum: Duration::MAX }
    }

    /// Limits this share of time to a fixed number of milliseconds.
    const fn at_most_ms(self, milliseconds: u64) -> Self {
        Self { maximum: Duration::from_millis(milliseconds), ..self }
    }

    /// How long a step with this share may take, if it starts at once and the call ends at
    /// `call_deadline`.
    pub fn duration_before(self, call_deadline: Deadline) -> Duration {
        self.maximum.min(call_deadline.time_left() / self.divisor)
    }

    /// When a step with this share must end, if it starts at once and the call ends at
    /// `call_deadline`.
    pub fn deadline_before(self, call_deadline: Deadline) -> Deadline {
        Deadline::after(self.duration_before(call_deadline))
    }
}

// Queries.

/// The most time to wait for the row after a full page, which only tells whether there is a next
/// page. The other half of the time is kept for checking the query and sending the page.
pub const PEEK_AT_NEXT_ROW: TimeShare = TimeShare::one_part_in(2);

// Listings of tables.

/// The time for describing the tables of one page of a listing. The remaining tables are left for
/// the next page. It is a quarter because a page may be built several times in one call.
pub const DESCRIBING_TABLES: TimeShare = TimeShare::one_part_in(4);

/// The time for compiling views, to learn their columns or whether they work. It is short because
/// a chain of views takes time as the square of its length.
pub const COMPILING_VIEWS: TimeShare = TimeShare::one_part_in(8).at_most_ms(1000);

/// The time for all the row counts and sample rows of one reply, which is useful without them too.
pub const ROW_COUNTS_AND_SAMPLES: TimeShare = TimeShare::one_part_in(4).at_most_ms(2000);

/// The time for one table's row count or sample, as a share of the time that is left for all of
/// them. One slow table then does not hold up the others.
pub const ONE_ROW_COUNT_OR_SAMPLE: TimeShare = TimeShare::one_part_in(4).at_most_ms(500);

/// The time for testing one guessed join on a sample of values. One listing may test hundreds.
pub const CONFIRMING_ONE_LIKELY_JOIN: TimeShare = TimeShare::one_part_in(100).at_most_ms(200);

// Profiles of a table.

/// The time for one page of a table's profile. The remaining columns are left for the next page.
pub const PROFILE_PAGE: TimeShare = TimeShare::one_part_in(4).at_most_ms(6000);

/// The time for each query that picks the rows to be profiled, such as a count of the table. It is
/// short because several such queries run before the profiling starts.
pub const PICKING_PROFILED_ROWS: TimeShare = TimeShare::one_part_in(8).at_most_ms(1000);

/// The time for finding the least and greatest values of a whole table, when only a sample of it
/// was profiled. The profile is useful without them too.
pub const PROFILE_EXACT_RANGES: TimeShare = TimeShare::one_part_in(4).at_most_ms(4000);

// Searches for a text.

/// The longest time, in milliseconds, for which one call of `search_values` scans rows.
const MAX_SEARCH_MS: u64 = 5000;

/// The time for one page of a search. The remaining rows are left for the next page.
pub const SEARCH_PAGE: TimeShare = TimeShare::one_part_in(3).at_most_ms(MAX_SEARCH_MS);

/// The least time for which a search scans a table after it has skipped to its first row. Skipping
/// may use up the page's time, and without this share paging would then never end.
pub const SEARCH_MINIMUM_SCAN: TimeShare = TimeShare::one_part_in(10).at_most_ms(MAX_SEARCH_MS);

// Several databases.

/// The time for opening all databases and counting their tables, before a listing covers them. The
/// other half of the time is kept for the listing itself.
pub const OPENING_ALL_DATABASES: TimeShare = TimeShare::one_part_in(2);

/// The time for opening one of several databases, as a share of the time that is left for opening
/// all of them. No database can then use up the time of those after it.
pub const OPENING_ONE_SEALED_DATABASE: TimeShare = TimeShare::one_part_in(2);

/// The time for opening one of several databases when no sealed copy has to be made. Only a lock
/// can delay that, and a locked database is not worth a long wait.
pub const OPENING_ONE_UNSEALED_DATABASE: TimeShare = OPENING_ONE_SEALED_DATABASE.at_most_ms(1000);

/// The time for one page of a listing or a search over all databases. The remaining databases are
/// left for the next page.
pub const PAGE_OVER_ALL_DATABASES: TimeShare = TimeShare::one_part_in(4).at_most_ms(5000);

/// The time for guessing the joins between databases, which are only an addition to a listing.
pub const LIKELY_JOINS_BETWEEN_DATABASES: TimeShare = TimeShare::one_part_in(8);

/// The time for looking through all databases to word the hint of an error. A database that is
/// locked or not yet sealed then costs only its part of the hint, and never the error itself.
pub const HINT_FROM_OTHER_DATABASES: TimeShare = TimeShare::one_part_in(2).at_most_ms(2000);
