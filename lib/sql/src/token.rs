//! Splits SQL where SQLite's tokenizer does, as far as strings, names, comments and `;` go.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword or a bare name.
    Word,
    /// A name in double quotes, backticks or brackets.
    QuotedName,
    String,
    /// A number or a BLOB.
    Literal,
    Placeholder,
    /// One character of an operator or of punctuation.
    Symbol,
    /// SQLite rejects any statement that holds one.
    Illegal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// Bytes into the SQL.
    pub start: usize,
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether this is the given keyword or symbol.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_double_quoted(&self) -> bool {
        self.kind == Kind::QuotedName && self.text.starts_with('"')
    }

    /// The name that this token could stand for. SQLite takes a string for a name in many places.
    pub fn name(&self) -> Option<Cow<'a, str>> {
        match self.kind {
            Kind::Word => Some(self.text.into()),
            Kind::QuotedName | Kind::String => {
                let (quote, inner) = (&self.text[..1], &self.text[1..self.text.len() - 1]);
                let escapes = quote != "[" && inner.contains(quote);
                Some(if escapes {
                    inner.replace(&quote.repeat(2), quote).into()
                } else {
                    inner.into()
                })
            }
            _ => None,
        }
    }

    pub fn names(&self, name: &str) -> bool {
        self.name().is_some_and(|own| own.eq_ignore_ascii_case(name))
    }
}

/// The tokens of `sql`, without space and comments.
pub fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> + Clone {
    let mut start = 0;
    std::iter::from_fn(move || {
        while start < sql.len() {
            let (kind, length) = scan(&sql.as_bytes()[start..]);
            start += length;
            if let Some(kind) = kind {
                return Some(Token {
                    kind,
                    text: &sql[start - length..start],
                    start: start - length,
                });
            }
        }
        None
    })
}

/// `sql` with the tokens replaced for which `replace` returns something.
pub fn rewrite<'a>(sql: &'a str, mut replace: impl FnMut(&Token<'a>) -> Option<String>) -> String {
    let (mut rewritten, mut copied) = (String::with_capacity(sql.len()), 0);
    for token in tokens(sql) {
        if let Some(replacement) = replace(&token) {
            rewritten += &sql[copied..token.start];
            rewritten += &replacement;
            copied = token.end();
        }
    }
    rewritten + &sql[copied..]
}

/// The same SQL without its comments: whatever stands between two tokens becomes one space.
pub fn without_comments(sql: &str) -> String {
    let (mut plain, mut end) = (String::with_capacity(sql.len()), 0);
    for token in tokens(sql) {
        if token.start > end && !plain.is_empty() {
            plain.push(' ');
        }
        plain += token.text;
        end = token.end();
    }
    plain
}

/// A statement without the `;` that people end it with.
pub fn without_final_semicolons(sql: &str) -> &str {
    &sql[..tokens(sql).filter(|token| !token.is(";")).last().map_or(0, |last| last.end())]
}

pub(crate) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// The kind and length of what `rest` starts with. Space and comments have no kind.
fn scan(rest: &[u8]) -> (Option<Kind>, usize) {
    let run = |from: usize, holds: fn(u8) -> bool| {
        from + rest[from..].iter().take_while(|&&b| holds(b)).count()
    };
    let closed_by =
        |from: usize, close: u8, kind: Kind| match rest[from..].iter().position(|&b| b == close) {
            Some(at) => (Some(kind), from + at + 1),
            None => (Some(Kind::Illegal), rest.len()),
        };
    match rest {
        // A vertical tab continues space but cannot begin it.
        [b' ' | b'\t' | b'\n' | b'\x0c' | b'\r', ..] => (None, run(1, is_space)),
        [0xef, 0xbb, 0xbf, ..] => (None, 3),
        [b'-', b'-', ..] => (None, run(2, |b| b != b'\n')),
        [b'/', b'*', _, ..] => {
            (None, rest[2..].windows(2).position(|w| w == b"*/").map_or(rest.len(), |at| at + 4))
        }
        [b'\'', ..] => quoted(rest, Kind::String),
        [b'"' | b'`', ..] => quoted(rest, Kind::QuotedName),
        [b'[', ..] => closed_by(1, b']', Kind::QuotedName),
        [b'x' | b'X', b'\'', ..] => closed_by(2, b'\'', Kind::Literal),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            (Some(Kind::Literal), run(1, |b| is_name_byte(b) || b == b'.'))
        }
        [b'?', ..] => (Some(Kind::Placeholder), run(1, |b| b.is_ascii_digit())),
        [b'$' | b':' | b'@' | b'#', ..] => named_placeholder(rest),
        [first, ..] if is_name_byte(*first) => (Some(Kind::Word), run(1, is_name_byte)),
        [first, ..] if b"-()+*/%=<>!|,&~.;".contains(first) => (Some(Kind::Symbol), 1),
        _ => (Some(Kind::Illegal), 1),
    }
}

fn quoted(rest: &[u8], kind: Kind) -> (Option<Kind>, usize) {
    let mut at = 1;
    while at < rest.len() {
        match (rest[at] == rest[0], rest.get(at + 1) == Some(&rest[0])) {
            (true, true) => at += 2,
            (true, false) => return (Some(kind), at + 1),
            (false, _) => at += 1,
        }
    }
    (Some(Kind::Illegal), rest.len())
}

/// SQLite also reads Tcl's `$a::b` and `$a(anything)`, and the latter can hold a quote or a `;`.
fn named_placeholder(rest: &[u8]) -> (Option<Kind>, usize) {
    let (mut at, mut kind) = (1, Kind::Illegal);
    loop {
        match &rest[at..] {
            [byte, ..] if is_name_byte(*byte) => (at, kind) = (at + 1, Kind::Placeholder),
            [b':', b':', ..] => at += 2,
            [b'(', suffix @ ..] if kind == Kind::Placeholder => {
                let length = suffix.iter().take_while(|&&b| !is_space(b) && b != b')').count();
                return match suffix.get(length) {
                    Some(b')') => (Some(kind), at + length + 2),
                    _ => (Some(Kind::Illegal), at + length + 1),
                };
            }
            _ => return (Some(kind), at),
        }
    }
}
