//! Finds one's way among the tokens of a query that may not be valid, and edits its text. Every
//! position and span here counts tokens.

use std::ops::Range;

use crate::token::{Token, TokenKind, tokens};

/// A run of tokens.
pub type Span = Range<usize>;

/// The keywords that start a clause after the select list, or the next side of a compound query.
const CLAUSE_KEYWORDS: &[&str] = &[
    "FROM",
    "WHERE",
    "GROUP",
    "HAVING",
    "WINDOW",
    "ORDER",
    "LIMIT",
    "UNION",
    "INTERSECT",
    "EXCEPT",
];
/// The keywords that can follow a source in a `FROM` clause.
const JOIN_KEYWORDS: &[&str] =
    &["CROSS", "FULL", "INNER", "JOIN", "LEFT", "NATURAL", "ON", "RIGHT", "USING", "WITH"];

/// The edits that rewrite one construct.
pub struct Mend {
    /// Ranges of the query's bytes, each with the text that takes its place.
    pub edits: Vec<(Range<usize>, String)>,
    /// What the hint says of the construct.
    pub remark: &'static str,
}

impl Mend {
    /// Returns `sql` with the edits made, or `None` if two of them overlap.
    pub fn apply(mut self, sql: &str) -> Option<String> {
        self.edits.sort_by_key(|(bytes, _)| (bytes.start, bytes.end));
        let mut edited = String::new();
        let mut copied = 0;
        for (bytes, text) in self.edits {
            edited += sql.get(copied..bytes.start)?;
            edited += &text;
            copied = bytes.end;
        }
        Some(edited + &sql[copied..])
    }
}

/// A query's text with its tokens.
pub struct QueryTokens<'a> {
    /// The query's text.
    sql: &'a str,
    /// The tokens of `sql`.
    pub tokens: Vec<Token<'a>>,
}

impl<'a> QueryTokens<'a> {
    /// Splits `sql` into tokens.
    pub fn new(sql: &'a str) -> Self {
        Self { sql, tokens: tokens(sql).collect() }
    }

    /// Whether the token at `at` is the given keyword or symbol.
    pub fn is(&self, at: usize, text: &str) -> bool {
        self.tokens.get(at).is_some_and(|token| token.is(text))
    }

    /// Whether the token at `at` is one of the given keywords or symbols.
    pub fn is_any(&self, at: usize, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(at, text))
    }

    /// Whether the token before `at` is one of the given keywords or symbols.
    pub fn follows(&self, at: usize, texts: &[&str]) -> bool {
        at > 0 && self.is_any(at - 1, texts)
    }

    /// Whether the token at `at` is a name, and no keyword that goes on after a source.
    pub fn is_name(&self, at: usize) -> bool {
        let kind = self.tokens.get(at).map(|token| token.kind);
        matches!(kind, Some(TokenKind::Word | TokenKind::QuotedName))
            && !self.is_any(at, CLAUSE_KEYWORDS)
            && !self.is_any(at, JOIN_KEYWORDS)
    }

    /// The bytes of a span. Those of an empty span lie just after the token before it.
    fn bytes(&self, span: &Span) -> Range<usize> {
        let before_end = &self.tokens[..span.end.min(self.tokens.len())];
        let end = before_end.last().map_or(0, Token::end);
        before_end.get(span.start).map_or(end, |first| first.start)..end
    }

    /// The text of a span.
    pub fn text(&self, span: &Span) -> &'a str {
        &self.sql[self.bytes(span)]
    }

    /// The text of a span as an operand: in parentheses, unless it is a column's name.
    pub fn operand(&self, span: &Span) -> String {
        let is_column = span.len() == 1 || (span.len() == 3 && self.is(span.start + 1, "."));
        if is_column { self.text(span).into() } else { format!("({})", self.text(span)) }
    }

    /// The edit that puts `text` in the place of a span.
    pub fn edit(&self, span: Span, text: impl Into<String>) -> (Range<usize>, String) {
        (self.bytes(&span), text.into())
    }

    /// The tokens inside the parentheses that open at `open`.
    pub fn inside(&self, open: usize) -> Option<Span> {
        if !self.is(open, "(") {
            return None;
        }
        let close = self.level(open + 1).last().map_or(open + 1, |last| last + 1);
        self.is(close, ")").then_some(open + 1..close)
    }

    /// The positions from `start` to the end of the parentheses around it. Of the parentheses in
    /// between, only the `(` and the `)` are given.
    pub fn level(&self, start: usize) -> impl Iterator<Item = usize> {
        let mut positions = Vec::new();
        let mut depth = 0;
        for at in start..self.tokens.len() {
            depth -= i32::from(self.is(at, ")"));
            if depth < 0 {
                break;
            }
            if depth == 0 {
                positions.push(at);
            }
            depth += i32::from(self.is(at, "("));
        }
        positions.into_iter()
    }

    /// Splits a span at its commas, other than those in parentheses.
    pub fn split(&self, span: &Span) -> Vec<Span> {
        let mut parts = Vec::new();
        let mut start = span.start;
        for comma in self.level(span.start).filter(|&at| at < span.end && self.is(at, ",")) {
            parts.push(start..comma);
            start = comma + 1;
        }
        parts.push(start..span.end);
        parts
    }

    /// The tokens from `start` to the end of their clause.
    pub fn rest_of_clause(&self, start: usize) -> Span {
        let starts_clause = |at: usize| {
            let is_operator = self.is(at, "FROM") && self.follows(at, &["DISTINCT"]);
            self.is_any(at, CLAUSE_KEYWORDS) && !is_operator
        };
        let last = self.level(start).take_while(|&at| !starts_clause(at)).last();
        start..last.map_or(start, |last| last + 1)
    }

    /// The select list of the innermost `SELECT` that the token at `at` belongs to.
    pub fn select_list_for(&self, at: usize) -> Option<Span> {
        let reaches = |select: usize| self.level(select).last().is_some_and(|last| last >= at);
        let select = (0..at).rev().find(|&select| self.is(select, "SELECT") && reaches(select))?;
        let quantifier = usize::from(self.is_any(select + 1, &["DISTINCT", "ALL"]));
        Some(self.rest_of_clause(select + 1 + quantifier))
    }

    /// The position of the alias that starts at `at`, with or without `AS`.
    pub fn alias_at(&self, at: usize) -> Option<usize> {
        let alias = at + usize::from(self.is(at, "AS"));
        self.is_name(alias).then_some(alias)
    }

    /// The positions of a span, without those inside its subqueries.
    pub fn outside_subqueries(&self, span: &Span) -> Vec<usize> {
        let mut positions = Vec::new();
        let mut at = span.start;
        while at < span.end {
            positions.push(at);
            let starts_query = self.is_any(at + 1, &["SELECT", "WITH"]);
            at = match self.inside(at) {
                Some(subquery) if starts_query => subquery.end,
                _ => at + 1,
            };
        }
        positions
    }
}
