//! The typed results of the four tools that can cover every database in one call. They stay typed
//! until they are sent, so that the pages of several databases can be combined into one.

use std::ops::RangeInclusive;

use serde::Serialize;
use shop_sql_messages::{
    call::{CallAnswer, PageEnd},
    json::to_json,
    replies::{DatabaseSchema, DatabaseSummary, NextPage, TableList, ValueSearchReply},
};

use super::paging;

/// One page from a tool that lists the tables of a database, or a search's matches in them.
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Listing {
    /// A page of the tool `list_tables`.
    Tables(TableList<'static>),
    /// A page of the tool `get_database_schema`.
    Schema(DatabaseSchema<'static>),
    /// A page of the tool `summarize_database`.
    Summary(DatabaseSummary<'static>),
    /// A page of the tool `search_values`.
    Search {
        /// The columns in which the text was found, and whether the search is complete.
        #[serde(flatten)]
        page: ValueSearchReply,
        /// What the front must remember for the search's next page, if there is one.
        #[serde(skip)]
        page_end: Option<PageEnd>,
    },
}

/// A listing with the two keys that any reply can have: the time of its data, and its warnings.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AnnotatedListing {
    /// The page of tables or of a search's matches.
    #[serde(flatten)]
    pub listing: Listing,
    /// When the listed data was current, in RFC 3339, if it may be out of date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of: Option<String>,
    /// The warnings that the reply gives the agent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Listing {
    /// The listing for the largest of `counts` whose JSON fits the byte budget, if any does.
    pub fn largest_that_fits(
        counts: RangeInclusive<usize>,
        byte_budget: usize,
        make_listing: impl Fn(usize) -> Self,
    ) -> Option<Self> {
        let write_page = |count| to_json(&make_listing(count));
        let page = paging::largest_page_that_fits(counts, byte_budget, write_page)?;
        Some(make_listing(page.item_count))
    }

    /// The listing with the most of the available items that fits the byte budget. Returns `None`
    /// if there are items and not even one of them fits.
    pub fn with_most_items_that_fit(
        available_items: usize,
        byte_budget: usize,
        make_listing: impl Fn(usize) -> Self,
    ) -> Option<Self> {
        let write_page = |count| to_json(&make_listing(count));
        let page = paging::fullest_page(available_items, byte_budget, write_page)?;
        Some(make_listing(page.item_count))
    }

    /// The length of this listing's JSON, in bytes.
    pub fn json_bytes(&self) -> usize {
        to_json(self).len()
    }

    /// The number of tables in this listing, or the number of matching columns if it is a search.
    pub fn entry_count(&self) -> usize {
        match self {
            Self::Tables(page) => page.tables.len(),
            Self::Schema(page) => page.tables.len(),
            Self::Summary(page) => page.tables.len(),
            Self::Search { page, .. } => page.matches.len(),
        }
    }

    /// The offset at which the listing's next page starts, or `None` on its last page.
    pub fn next_offset(&self) -> Option<u64> {
        match self {
            Self::Tables(page) => page.more.next_offset,
            Self::Schema(page) => page.more.next_offset,
            Self::Summary(page) => page.more.next_offset,
            Self::Search { page, .. } => page.next_offset,
        }
    }

    /// Sets the offset at which the listing's next page starts. `None` marks the last page.
    pub fn set_next_offset(&mut self, next_offset: Option<u64>) {
        let more = NextPage { has_more: next_offset.is_some(), next_offset };
        match self {
            Self::Tables(page) => page.more = more,
            Self::Schema(page) => page.more = more,
            Self::Summary(page) => page.more = more,
            Self::Search { page, .. } => page.next_offset = next_offset,
        }
    }

    /// Adds the entries of another database's listing, from the same tool, after this one's.
    fn append_entries(&mut self, later: Self) {
        match (self, later) {
            (Self::Tables(page), Self::Tables(later)) => {
                page.tables.to_mut().extend(later.tables.into_owned());
            }
            (Self::Schema(page), Self::Schema(later)) => {
                page.tables.to_mut().extend(later.tables.into_owned());
                page.relationships.extend(later.relationships);
                page.likely_relationships.extend(later.likely_relationships);
            }
            (Self::Summary(page), Self::Summary(later)) => {
                if page.database.is_none() {
                    page.database = later.database;
                }
                if page.definitions.is_empty() {
                    page.definitions = later.definitions;
                }
                page.tables.to_mut().extend(later.tables.into_owned());
            }
            (Self::Search { page, .. }, Self::Search { page: later, .. }) => {
                page.matches.extend(later.matches);
            }
            _ => unreachable!("every database is listed by the same tool"),
        }
    }

    /// Writes one database's listing as the JSON answer to a call.
    pub fn into_answer(self) -> CallAnswer {
        let logged_count = match &self {
            Self::Summary(page) if page.tables.is_empty() => page.definitions.len(),
            _ => self.entry_count(),
        };
        let mut answer = CallAnswer::new(to_json(&self), logged_count as u64);
        if let Self::Search { page_end, .. } = self {
            answer.page_end = page_end;
        }
        answer
    }
}

impl AnnotatedListing {
    /// Adds another database's listing after this one. The combination has the warnings of both,
    /// and the older of their two `as_of` times.
    pub fn append_listing(&mut self, later: Self) {
        self.listing.append_entries(later.listing);
        // Times in RFC 3339 and UTC sort as text.
        self.as_of = [self.as_of.take(), later.as_of].into_iter().flatten().min();
        self.add_new_warnings(later.warnings);
    }

    /// Adds to this listing those of `warnings` that it does not have yet.
    pub fn add_new_warnings(&mut self, warnings: Vec<String>) {
        for warning in warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    /// Writes a listing that combines several databases as the JSON answer to a call.
    pub fn to_answer(&self) -> CallAnswer {
        CallAnswer::new(to_json(self), self.listing.entry_count() as u64)
    }
}
