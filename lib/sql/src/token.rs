//! Splits SQL into tokens. Strings, names, comments and `;` begin and end exactly where they do for
//! SQLite's own tokenizer. An operator such as `<=` is split into its characters.

use std::borrow::Cow;

/// The kind of a token of SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A keyword or a bare name.
    Word,
    /// A name in double quotes, backticks or brackets.
    QuotedName,
    /// A string literal, in single quotes.
    String,
    /// A numeric literal or a BLOB literal.
    Literal,
    /// A placeholder for a bound value, such as `?`, `:name` or `$name`.
    Placeholder,
    /// One character of an operator or of punctuation.
    Symbol,
    /// Text that forms no token, such as an unclosed string. SQLite rejects any statement that
    /// holds such text.
    Illegal,
}

/// One token of SQL, and where it is in the SQL's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    /// Whether the token is a word, a string, a symbol and so on.
    pub kind: TokenKind,
    /// The token as it is written, with any quotes.
    pub text: &'a str,
    /// The byte offset in the SQL at which the token starts.
    pub start: usize,
}

impl<'a> Token<'a> {
    /// The byte offset in the SQL just past the token.
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether the token is the given keyword or symbol, in any letter case.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    /// Whether the token is a name in double quotes. SQLite takes such a name for a string if no
    /// column has it.
    pub fn is_double_quoted(&self) -> bool {
        self.kind == TokenKind::QuotedName && self.text.starts_with('"')
    }

    /// The name that the token could stand for, without quotes. A string counts too, since SQLite
    /// takes a string for a name in many places.
    pub fn as_name(&self) -> Option<Cow<'a, str>> {
        match self.kind {
            TokenKind::Word => Some(self.text.into()),
            TokenKind::QuotedName | TokenKind::String => {
                let quote = &self.text[..1];
                let inner = &self.text[1..self.text.len() - 1];
                let has_doubled_quotes = quote != "[" && inner.contains(quote);
                if has_doubled_quotes {
                    Some(inner.replace(&quote.repeat(2), quote).into())
                } else {
                    Some(inner.into())
                }
            }
            _ => None,
        }
    }

    /// Whether the token could stand for `name`, with or without quotes and in any letter case.
    pub fn is_name(&self, name: &str) -> bool {
        self.as_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
    }
}

/// Splits `sql` into its tokens, and leaves out white space and comments.
pub fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> + Clone {
    let mut start = 0;
    std::iter::from_fn(move || {
        while start < sql.len() {
            let (kind, length) = scan_token(&sql.as_bytes()[start..]);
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

/// Copies `sql`, and replaces each token for which `replace` returns a new text.
pub fn replace_tokens<'a>(
    sql: &'a str,
    mut replace: impl FnMut(&Token<'a>) -> Option<String>,
) -> String {
    let mut rewritten = String::with_capacity(sql.len());
    let mut copied = 0;
    for token in tokens(sql) {
        if let Some(replacement) = replace(&token) {
            rewritten += &sql[copied..token.start];
            rewritten += &replacement;
            copied = token.end();
        }
    }
    rewritten + &sql[copied..]
}

/// Removes the comments from `sql`. Whatever stands between two tokens becomes one space.
pub fn without_comments(sql: &str) -> String {
    let mut plain = String::with_capacity(sql.len());
    let mut end = 0;
    for token in tokens(sql) {
        if token.start > end && !plain.is_empty() {
            plain.push(' ');
        }
        plain += token.text;
        end = token.end();
    }
    plain
}

/// Cuts `sql` after its last token other than `;`.
pub fn without_final_semicolons(sql: &str) -> &str {
    &sql[..tokens(sql).filter(|token| !token.is(";")).last().map_or(0, |last| last.end())]
}

/// Whether SQLite allows this byte in a name without quotes. Every byte of a non-ASCII character is
/// allowed.
pub(crate) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// Whether SQLite takes this byte for white space, within a run of white space.
fn is_space_byte(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// The kind and the length in bytes of the token that `rest` starts with. White space and comments
/// have a length but no kind.
fn scan_token(rest: &[u8]) -> (Option<TokenKind>, usize) {
    let end_of_run = |from: usize, holds: fn(u8) -> bool| {
        from + rest[from..].iter().take_while(|&&b| holds(b)).count()
    };
    let closed_by = |from: usize, close: u8, kind: TokenKind| match rest[from..]
        .iter()
        .position(|&b| b == close)
    {
        Some(at) => (Some(kind), from + at + 1),
        None => (Some(TokenKind::Illegal), rest.len()),
    };
    match rest {
        // A vertical tab continues white space, but cannot begin it.
        [b' ' | b'\t' | b'\n' | b'\x0c' | b'\r', ..] => (None, end_of_run(1, is_space_byte)),
        // SQLite takes a UTF-8 byte order mark for white space.
        [0xef, 0xbb, 0xbf, ..] => (None, 3),
        [b'-', b'-', ..] => (None, end_of_run(2, |b| b != b'\n')),
        [b'/', b'*', _, ..] => {
            (None, rest[2..].windows(2).position(|w| w == b"*/").map_or(rest.len(), |at| at + 4))
        }
        [b'\'', ..] => scan_quoted(rest, TokenKind::String),
        [b'"' | b'`', ..] => scan_quoted(rest, TokenKind::QuotedName),
        [b'[', ..] => closed_by(1, b']', TokenKind::QuotedName),
        [b'x' | b'X', b'\'', ..] => closed_by(2, b'\'', TokenKind::Literal),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            (Some(TokenKind::Literal), end_of_run(1, |b| is_name_byte(b) || b == b'.'))
        }
        [b'?', ..] => (Some(TokenKind::Placeholder), end_of_run(1, |b| b.is_ascii_digit())),
        [b'$' | b':' | b'@' | b'#', ..] => scan_named_placeholder(rest),
        [first, ..] if is_name_byte(*first) => (Some(TokenKind::Word), end_of_run(1, is_name_byte)),
        [first, ..] if b"-()+*/%=<>!|,&~.;".contains(first) => (Some(TokenKind::Symbol), 1),
        _ => (Some(TokenKind::Illegal), 1),
    }
}

/// The kind and the length of the quoted token that `rest` starts with. A doubled quote does not
/// end the token, and a token that is never closed is illegal.
fn scan_quoted(rest: &[u8], kind: TokenKind) -> (Option<TokenKind>, usize) {
    let quote = rest[0];
    let mut at = 1;
    while at < rest.len() {
        if rest[at] != quote {
            at += 1;
        } else if rest.get(at + 1) == Some(&quote) {
            at += 2;
        } else {
            return (Some(kind), at + 1);
        }
    }
    (Some(TokenKind::Illegal), rest.len())
}

/// The kind and the length of the placeholder, such as `:name`, that `rest` starts with. SQLite
/// also reads Tcl's forms `$a::b` and `$a(anything)`, and the latter can hold a quote or a `;`.
fn scan_named_placeholder(rest: &[u8]) -> (Option<TokenKind>, usize) {
    let mut at = 1;
    let mut kind = TokenKind::Illegal;
    loop {
        match &rest[at..] {
            [byte, ..] if is_name_byte(*byte) => {
                at += 1;
                kind = TokenKind::Placeholder;
            }
            [b':', b':', ..] => at += 2,
            [b'(', suffix @ ..] if kind == TokenKind::Placeholder => {
                let length = suffix.iter().take_while(|&&b| !is_space_byte(b) && b != b')').count();
                return match suffix.get(length) {
                    Some(b')') => (Some(kind), at + length + 2),
                    _ => (Some(TokenKind::Illegal), at + length + 1),
                };
            }
            _ => return (Some(kind), at),
        }
    }
}
