//! Finds the tokens that URLs carry, as the URL of a webhook or of a password reset does.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    names::normalized_words,
    randomness::{count_odd_steps, looks_random},
    word_lists::is_in_word_list,
};

/// The fewest characters in a token that stands where a credential is expected.
const MIN_CREDENTIAL_BYTES: usize = 8;
/// The fewest characters in a token that could as well be an id.
const MIN_POSSIBLE_TOKEN_BYTES: usize = 12;
/// The fewest characters in a token that needs no other sign. Public ids are mostly shorter.
const MIN_EVIDENT_TOKEN_BYTES: usize = 24;

/// Matches a URL from its `://` on. The groups are its user, host, path, and query with fragment.
static URL_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#":\\?/\\?/(?:([^\s"'<>/?#@]*)@)?([^\s"'<>/?#]*)([^\s"'<>?#]*)([^\s"'<>]*)"#)
        .expect("tests compile it")
});

/// How surely a URL carries a token, from the weakest sign to the strongest.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum UrlToken {
    /// Nothing in the URL looks random.
    #[default]
    Absent,
    /// Something looks random, but could be an id or a checksum, such as a commit's.
    Possible,
    /// Something looks random, and its form or its place says that it is a token.
    Evident,
}

/// Returns the strongest sign of a token among the URLs in `text`.
pub fn find_token_in_urls(text: &str) -> UrlToken {
    let mut strongest = UrlToken::Absent;
    for url in URL_PATTERN.captures_iter(text) {
        if url.get(1).is_some_and(|user| is_credential(user.as_str())) {
            return UrlToken::Evident;
        }
        let found = token_in_path(&url[3]).max(token_in_query(&url[4]));
        if found == UrlToken::Possible && (speaks_of_access(&url[2]) || speaks_of_access(&url[3])) {
            return UrlToken::Evident;
        }
        strongest = strongest.max(found);
    }
    strongest
}

/// Whether a name or a piece of a URL has a word such as `webhook` or `reset`.
pub fn speaks_of_access(text: &str) -> bool {
    normalized_words(text).iter().any(|word| is_in_word_list("token_urls", word))
}

/// Judges each name in a URL's path. A name that follows one such as `commit` is a public id.
fn token_in_path(path: &str) -> UrlToken {
    let mut strongest = UrlToken::Absent;
    let mut previous = "";
    for name in path.split(['/', '\\', ':']).filter(|name| !name.is_empty()) {
        let found = match name.split_once('.') {
            // Files often have random names, so such a name is never enough by itself.
            Some((stem, _)) => token_by_form(stem).min(UrlToken::Possible),
            None => token_by_form(name),
        };
        if !is_in_word_list("public_ids", previous) {
            strongest = strongest.max(found);
        }
        previous = name;
    }
    strongest
}

/// Judges each `name=value` in a URL's query and fragment.
fn token_in_query(query: &str) -> UrlToken {
    let mut strongest = UrlToken::Absent;
    for parameter in query.split(['?', '&', '#', ';']) {
        let Some((name, value)) = parameter.split_once('=') else {
            strongest = strongest.max(token_in_path(parameter));
            continue;
        };
        let words = normalized_words(name);
        let names_credential =
            words.last().is_some_and(|last| is_in_word_list("token_parameters", last));
        if names_credential && is_credential(value) {
            return UrlToken::Evident;
        }
        if !words.iter().any(|word| is_in_word_list("public_ids", word)) {
            strongest = strongest.max(token_by_form(value));
        }
    }
    strongest
}

/// Whether text that stands where a credential is expected is one, and not a word or a number.
fn is_credential(text: &str) -> bool {
    text.len() >= MIN_CREDENTIAL_BYTES && count_odd_steps(text) >= 2
}

/// Judges one piece of a URL by its characters alone. Hexadecimal text and UUIDs are mostly ids.
fn token_by_form(text: &str) -> UrlToken {
    if text.len() < MIN_POSSIBLE_TOKEN_BYTES || !looks_random(text) {
        return UrlToken::Absent;
    }
    let is_hex = text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    // The title of a page, such as `galaxy-s24-5g-256gb-sm-s921b`, is many short pieces.
    let is_title = text.matches(['-', '_', '+']).count() * 8 > text.len();
    if text.len() >= MIN_EVIDENT_TOKEN_BYTES && !is_hex && !is_title {
        UrlToken::Evident
    } else {
        UrlToken::Possible
    }
}
