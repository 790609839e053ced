//! A SQL value that a group keeps.

use rusqlite::types::ValueRef;
use shop_sql_sqlite::connection::RawValue;

/// An owned SQL value. Unlike rusqlite's own, its text need not be valid UTF-8.
#[derive(Clone, Default)]
pub enum StoredValue {
    #[default]
    Null,
    Integer(i64),
    Real(f64),
    Text(Box<[u8]>),
    Blob(Box<[u8]>),
}

impl StoredValue {
    /// Copies a value. Fails for one that is marked as JSON, since a table would lose that mark.
    pub fn copy_of(value: RawValue) -> Option<Self> {
        if value.has_subtype() {
            return None;
        }
        Some(match value.read().ok()? {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(integer) => Self::Integer(integer),
            ValueRef::Real(real) => Self::Real(real),
            ValueRef::Text(text) => Self::Text(text.into()),
            ValueRef::Blob(bytes) => Self::Blob(bytes.into()),
        })
    }

    pub fn as_ref(&self) -> ValueRef<'_> {
        match self {
            Self::Null => ValueRef::Null,
            Self::Integer(integer) => ValueRef::Integer(*integer),
            Self::Real(real) => ValueRef::Real(*real),
            Self::Text(text) => ValueRef::Text(text),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        }
    }

    /// Returns whether no SQL could tell this value from `other`. 1 and 1.0 are not identical.
    pub fn is_identical_to(&self, other: ValueRef) -> bool {
        match (self.as_ref(), other) {
            (ValueRef::Real(own), ValueRef::Real(other)) => own.to_bits() == other.to_bits(),
            (own, other) => own == other,
        }
    }

    /// Returns about how much memory the value takes outside itself.
    pub fn heap_bytes(&self) -> usize {
        const ALLOCATION_OVERHEAD: usize = 16;
        match self {
            Self::Text(bytes) | Self::Blob(bytes) => bytes.len() + ALLOCATION_OVERHEAD,
            _ => 0,
        }
    }
}
