//! Keeping a reply within `limits.max_reply_bytes`.

use std::ops::RangeInclusive;

use shop_sql_messages::{call::Answer, failure::Code};
use shop_sql_sqlite::error::Error;

/// The reply with the most items that fits. `render` must give longer text for more items, except
/// that the most may be shorter, as when it needs no `nextOffset`.
pub fn largest_fit(
    counts: RangeInclusive<usize>,
    budget: usize,
    render: impl Fn(usize) -> String,
) -> Option<Answer> {
    let fitted = |count: usize| {
        Some(Answer::new(render(count), count as u64)).filter(|a| a.json.len() <= budget)
    };
    let (mut low, mut high) = counts.into_inner();
    if let Some(whole) = fitted(high) {
        return Some(whole);
    }
    let mut best = None;
    while low < high {
        let middle = low.midpoint(high);
        match fitted(middle) {
            Some(answer) => (best, low) = (Some(answer), middle + 1),
            None => high = middle,
        }
    }
    best
}

/// As `largest_fit`, for a page that must hold at least one of the `available` items, if there are any.
pub fn fullest_page(
    available: usize,
    budget: usize,
    render: impl Fn(usize) -> String,
) -> Option<Answer> {
    largest_fit(available.min(1)..=available, budget, render)
}

pub fn nothing_fits(item: &str, budget: usize) -> Error {
    Code::ResourceLimit
        .because(format!("Not even one {item} fits the reply limit of {budget} bytes."))
        .into()
}

/// Where a page of `total` items starts.
pub fn start(offset: u64, total: usize) -> usize {
    offset.min(total as u64) as usize
}
