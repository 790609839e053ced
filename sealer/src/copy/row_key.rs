//! The columns by which a table's rows are told apart or ordered, and the SQL that compares them.

use shop_sql_syntax::names::quote_name;

/// A table's rowid, or the columns of its primary key.
#[derive(Clone, PartialEq)]
pub struct RowKey {
    /// The key's columns, from the most significant.
    pub parts: Vec<RowKeyColumn>,
}

/// One column of a table's key.
#[derive(Clone, PartialEq)]
pub struct RowKeyColumn {
    /// The column's name, quoted for SQL.
    pub name: String,
    /// The `COLLATE` clause under which the key compares this column, with a leading space. It is
    /// empty for a rowid.
    pub collate_clause: String,
    /// Whether the key is in descending order of this column.
    pub is_descending: bool,
}

/// A range of a table's keys. Each bound is a key's encoded values, and None leaves that side open.
/// A query on the range takes the bounds' values as its parameters, in this order.
#[derive(Clone, Copy, Default)]
pub struct KeyRange<'a> {
    /// The last key before the range.
    pub after: Option<&'a [u8]>,
    /// The last key in the range.
    pub up_to: Option<&'a [u8]>,
}

impl RowKey {
    /// The key that is a table's rowid, under the name given.
    pub fn rowid(name: &str) -> Self {
        let column = RowKeyColumn {
            name: quote_name(name),
            collate_clause: String::new(),
            is_descending: false,
        };
        Self { parts: vec![column] }
    }

    /// Whether all columns ascend or all descend. Only then can one comparison select a range of keys.
    pub fn has_one_direction(&self) -> bool {
        self.parts.iter().all(|part| part.is_descending == self.parts[0].is_descending)
    }

    /// The key's column names, separated by commas.
    pub fn column_list(&self) -> String {
        self.list_of(|part| part.name.clone())
    }

    /// The key's column names, each qualified by `table`, separated by commas.
    pub fn qualified_column_list(&self, table: &str) -> String {
        self.list_of(|part| format!("{table}.{}", part.name))
    }

    /// The terms of an `ORDER BY` clause that sorts rows by this key.
    pub fn order_by_terms(&self) -> String {
        self.list_of(|part| {
            let direction = if part.is_descending { " DESC" } else { "" };
            format!("{}{}{direction}", part.name, part.collate_clause)
        })
    }

    /// An SQL condition that compares the key with one parameter for each column, as in `(a, b) > (?, ?)`.
    pub fn compared_with_parameters(&self, operator: &str) -> String {
        let parameters = self.list_of(|part| format!("?{}", part.collate_clause));
        format!("({}) {operator} ({parameters})", self.column_list())
    }

    /// An SQL condition that holds for the rows whose key is in the range.
    pub fn range_condition(&self, range: KeyRange) -> String {
        let (after, up_to) = if self.parts[0].is_descending { ("<", ">=") } else { (">", "<=") };
        let mut condition = String::from("1");
        if range.after.is_some() {
            condition += &format!(" AND {}", self.compared_with_parameters(after));
        }
        if range.up_to.is_some() {
            condition += &format!(" AND {}", self.compared_with_parameters(up_to));
        }
        condition
    }

    fn list_of(&self, sql_for_column: impl Fn(&RowKeyColumn) -> String) -> String {
        self.parts.iter().map(sql_for_column).collect::<Vec<_>>().join(", ")
    }
}
