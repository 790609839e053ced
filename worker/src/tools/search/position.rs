//! Packs the place at which a search continues into the one number that is its `offset`.

/// A search's offset is the number of its pass times this multiplier, plus the number of rows that
/// the pass has searched.
const OFFSETS_PER_PASS: u64 = 10_000_000_000;
/// The amount that is added to a search's offset if something before it could not be searched. No
/// pass has this many rows.
const GAP_MARKER: u64 = OFFSETS_PER_PASS / 2;

/// The place at which a search of a database's values continues on its next page.
#[derive(Clone, Copy)]
pub struct SearchPosition {
    /// The number of the pass in which the search continues. A pass reads some columns of one
    /// table.
    pub pass_number: u64,
    /// How many of its table's rows that pass has already searched.
    pub searched_rows: u64,
    /// Whether something before this place could not be searched. The search's last page must then
    /// not say `complete`.
    pub follows_a_gap: bool,
}

impl SearchPosition {
    /// Unpacks the `offset` argument of a search into the position that it stands for.
    pub fn from_offset(offset: u64) -> Self {
        let within_pass = offset % OFFSETS_PER_PASS;
        Self {
            pass_number: offset / OFFSETS_PER_PASS,
            searched_rows: within_pass % GAP_MARKER,
            follows_a_gap: within_pass >= GAP_MARKER,
        }
    }

    /// Packs this position into the number that a search's reply gives as `nextOffset`.
    pub fn to_offset(self) -> u64 {
        let gap = if self.follows_a_gap { GAP_MARKER } else { 0 };
        self.pass_number * OFFSETS_PER_PASS + gap + self.searched_rows
    }
}
