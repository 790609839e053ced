//! What the `offset` of a search stands for.

/// An offset is a pass's number times this, plus the rows of it that have been searched.
const OFFSETS_PER_PASS: u64 = 10_000_000_000;
/// Added to an offset after a gap. No pass has this many rows.
const AFTER_A_GAP: u64 = OFFSETS_PER_PASS / 2;

/// Where a search goes on.
#[derive(Clone, Copy)]
pub struct Position {
    /// The number of the pass.
    pub pass: u64,
    /// How many of its rows have been searched.
    pub rows: u64,
    /// Whether something before this place could not be searched. The last page must then not say `complete`.
    pub follows_a_gap: bool,
}

impl Position {
    /// The position that an offset stands for.
    pub fn from_offset(offset: u64) -> Self {
        let within_pass = offset % OFFSETS_PER_PASS;
        Self {
            pass: offset / OFFSETS_PER_PASS,
            rows: within_pass % AFTER_A_GAP,
            follows_a_gap: within_pass >= AFTER_A_GAP,
        }
    }

    /// The offset that stands for it.
    pub fn offset(self) -> u64 {
        let gap = if self.follows_a_gap { AFTER_A_GAP } else { 0 };
        self.pass * OFFSETS_PER_PASS + gap + self.rows
    }
}
