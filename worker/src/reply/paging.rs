//! Cuts a long result into pages that keep within `limits.max_reply_bytes`.
//!
//! # Terms
//!
//! - An **item** is what a tool pages through: a row, a table, a column or a definition.
//! - The **byte budget** is the number of bytes of JSON that one page may take.
//! - An **offset** says where a page starts. A page that is not the last gives the **next offset**.
//!
//! # The steps of a page
//!
//! 1. [`PageStart::new`] turns the call's offset into the index of the page's first item.
//! 2. [`describe_until_full`] describes items only until the page is certain to be full.
//! 3. [`fullest_page`] finds how many of those items fit, by writing the page and measuring it.
//! 4. [`PageStart::next_page_after`] gives the next offset for that many items.
//!
//! A query and a search do not know their number of items beforehand. They gather their items and
//! work out their next offset themselves, and use only step 3.
//!
//! # What always holds
//!
//! A page is measured as the very JSON that is sent, so it never exceeds its byte budget. It holds
//! at least one item if any is left, so paging always ends. If not even one fits, the call fails.
//!
//! # An example
//!
//! Of 100 tables, a call asks for those from offset 40. The 31st description passes the byte
//! budget, so no more are made. With the page's other keys 29 of them fit, and the next offset is
//! 69.

use std::ops::RangeInclusive;

use shop_sql_messages::{call::CallAnswer, failure::FailureCode, replies::NextPage};
use shop_sql_sqlite::{
    allowance::Deadline,
    error::{Error, Result},
};

/// Where a page starts in a list whose length is known.
#[derive(Clone, Copy)]
pub struct PageStart {
    /// The index of the page's first item in the whole list.
    pub first_item: usize,
    /// The number of items in the whole list.
    total_items: usize,
}

impl PageStart {
    /// The start of the page that a call's `offset` asks for. An offset past the end of the list
    /// gives an empty page.
    pub fn new(offset: u64, total_items: usize) -> Self {
        Self { first_item: offset.min(total_items as u64) as usize, total_items }
    }

    /// The reply's keys `hasMore` and `nextOffset`, if the page holds `item_count` items.
    pub fn next_page_after(self, item_count: usize) -> NextPage {
        NextPage::after_item(self.first_item + item_count, self.total_items)
    }
}

/// Describes items in turn, and stops after the one that passes the byte budget or the deadline.
/// A page then costs little more work than it shows, and has at least one item.
pub fn describe_until_full<Item, Description>(
    items: impl IntoIterator<Item = Item>,
    byte_budget: usize,
    deadline: Deadline,
    bytes_of: impl Fn(&Description) -> usize,
    mut describe: impl FnMut(Item) -> Result<Description>,
) -> Result<Vec<Description>> {
    let mut descriptions = Vec::new();
    let mut bytes = 0;
    for item in items {
        let description = describe(item)?;
        bytes += bytes_of(&description);
        descriptions.push(description);
        if bytes > byte_budget || deadline.has_passed() {
            break;
        }
    }
    Ok(descriptions)
}

/// The JSON of a page that fits its byte budget.
pub struct FittedPage {
    /// The count for which the page was written, which is usually its number of items.
    pub item_count: usize,
    /// The page as JSON text.
    pub json: String,
}

impl FittedPage {
    /// Makes this page a tool's answer, in which the audit log counts `count` items.
    pub fn into_answer(self) -> CallAnswer {
        CallAnswer::new(self.json, self.item_count as u64)
    }
}

/// Finds by binary search the largest of `counts` for which `write_page` gives JSON within the byte
/// budget. A larger count must give longer JSON, except that the largest may give shorter JSON, as
/// when a last page needs no `nextOffset`.
pub fn largest_page_that_fits(
    counts: RangeInclusive<usize>,
    byte_budget: usize,
    write_page: impl Fn(usize) -> String,
) -> Option<FittedPage> {
    let (mut low, mut high) = counts.into_inner();
    let json = write_page(high);
    if json.len() <= byte_budget {
        return Some(FittedPage { item_count: high, json });
    }
    let mut best = None;
    while low < high {
        let count = low.midpoint(high);
        let json = write_page(count);
        if json.len() <= byte_budget {
            best = Some(FittedPage { item_count: count, json });
            low = count + 1;
        } else {
            high = count;
        }
    }
    best
}

/// Finds the page with the most of the available items that fits the byte budget. Returns `None`
/// if there are items and not even one of them fits.
pub fn fullest_page(
    available_items: usize,
    byte_budget: usize,
    write_page: impl Fn(usize) -> String,
) -> Option<FittedPage> {
    largest_page_that_fits(available_items.min(1)..=available_items, byte_budget, write_page)
}

/// The error for a reply in which not even one item fits. `item_name` is a word such as "table".
pub fn nothing_fits_error(item_name: &str, byte_budget: usize) -> Error {
    FailureCode::ResourceLimit
        .with_message(format!(
            "Not even one {item_name} fits the reply limit of {byte_budget} bytes."
        ))
        .into()
}
