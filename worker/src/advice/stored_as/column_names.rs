//! Guesses from a column's name what its values are: times, identifiers or quantities.
//!
//! A name is split into lower-case words, so `createdAt` and `created_at` are alike. Each list of
//! words here is one string, with spaces between the words.

use shop_sql_syntax::names::words_of_name;

use super::sample::{ColumnSample, SampledValue};

/// The words in a column's name, besides `time` and `date`, that suggest a point in time.
const TIME_WORDS: &str = "at on ts dt utc epoch when since until created updated modified deleted \
    accessed added expires expiry expiration expire seen visit visited start started end ended \
    finished completed due mod crt born birth dob day stamp sent received published last next login";
/// Words that contain `time` or `date`, and yet do not name a point in time.
const FALSE_TIME_WORDS: &str = "runtime lifetime uptime downtime overtime timeout timezone sentiment candidate validate mandate";
/// The words in a column's name that suggest times which may lie decades ahead.
const FAR_FUTURE_WORDS: &str =
    "until expires expiry expiration expire end due valid deadline maturity date";

/// The last words of a column's name that mark its values as identifiers, which nobody adds up or
/// ranks.
const IDENTIFIER_WORDS: &str = "id ids pk key phone mobile fax tel extension zip zipcode postcode \
    postal code number no num hash crc checksum seed version serial sku isbn ean upc ssn account \
    port ip ref address";
/// Endings of a column's name that mark its values as identifiers even within a word, as in
/// `homephone`.
const IDENTIFIER_SUFFIXES: &str = "phone number code uuid guid";
/// Words that end in `id`, and yet do not name an identifier.
const FALSE_ID_WORDS: &str = "paid valid void laid acid humid fluid liquid solid";
/// In a column called `release`, a text with a point and at most this many bytes is taken for a
/// version.
const MAX_VERSION_BYTES: usize = 7;

/// The last words of a column's name that mark its values as quantities, such as sizes or prices.
const QUANTITY_WORDS: &str = "size bytes length count total sum price amount cents balance duration \
    elapsed timeout interval offset views age cap cost delta diff fee height lat latitude lng lon \
    longitude memory population pos position qty quantity revenue salary sales score volume weight \
    width";
/// Endings of a column's name that mark its values as quantities even within a word, as in
/// `filesize`.
const QUANTITY_SUFFIXES: &str = "size duration";
/// The first words of a longer column name that mark its values as quantities, as in `num_orders`.
const QUANTITY_FIRST_WORDS: &str = "bytes num count total";

/// Whether `word` is one of the words in the space-separated `list`.
fn is_in_word_list(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// Whether `word` ends with one of the words in the space-separated `list`.
fn ends_with_listed_word(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|ending| word.ends_with(ending))
}

impl ColumnSample {
    /// Returns the last word of the column's name, in lower case.
    fn last_word_of_name(&self) -> String {
        words_of_name(&self.column_name).pop().unwrap_or_default()
    }

    /// Whether the column's name says that it holds identifiers, as `zip_code` and `last_visit_id`
    /// do.
    pub fn is_named_as_identifier(&self) -> bool {
        let last = self.last_word_of_name();
        if is_in_word_list(IDENTIFIER_WORDS, &last)
            || ends_with_listed_word(IDENTIFIER_SUFFIXES, &last)
        {
            return true;
        }
        if last == "release" {
            // A `release` is a version if it looks like one, and otherwise often a date.
            let mut texts = self.values.iter().filter_map(SampledValue::as_text);
            return texts.any(|text| text.contains('.') && text.len() <= MAX_VERSION_BYTES);
        }
        if last.ends_with("id") && !ends_with_listed_word(FALSE_ID_WORDS, &last) {
            // No id has a fraction, as a `bid` has.
            let mut numbers = self.values.iter().filter_map(SampledValue::as_number);
            return numbers.all(|number| number.fract() == 0.0);
        }
        false
    }

    /// Whether the column's name says that it holds quantities, as `file_size` and `total_time` do.
    pub fn is_named_as_quantity(&self) -> bool {
        if let [first, _, ..] = &words_of_name(&self.column_name)[..]
            && is_in_word_list(QUANTITY_FIRST_WORDS, first)
        {
            return true;
        }
        let last = self.last_word_of_name();
        is_in_word_list(QUANTITY_WORDS, &last) || ends_with_listed_word(QUANTITY_SUFFIXES, &last)
    }

    /// Whether the column's name has the word `value` or `val`. In a table of keys and values, such
    /// a column holds numbers for one key and words for the next.
    pub fn is_named_as_generic_value(&self) -> bool {
        words_of_name(&self.column_name).iter().any(|word| word == "value" || word == "val")
    }

    /// Whether the column's name speaks against times, by saying that it holds identifiers or
    /// quantities.
    pub fn name_rules_out_time(&self) -> bool {
        self.is_named_as_identifier() || self.is_named_as_quantity()
    }

    /// Whether the column's declared type or its name says that it holds dates or times.
    pub fn is_named_or_typed_as_time(&self) -> bool {
        let mentions_time = |text: &str| {
            let text = text.to_ascii_lowercase();
            text.contains("time") || text.contains("date")
        };
        if mentions_time(&self.declared_type) {
            return true;
        }
        let suggests_time = |word: &String| {
            is_in_word_list(TIME_WORDS, word)
                || (mentions_time(word) && !is_in_word_list(FALSE_TIME_WORDS, word))
        };
        words_of_name(&self.column_name).iter().any(suggests_time) && !self.name_rules_out_time()
    }

    /// Whether the column's name suggests times that may lie decades ahead, as `expires_at` does.
    pub fn name_allows_far_future(&self) -> bool {
        words_of_name(&self.column_name).iter().any(|word| is_in_word_list(FAR_FUTURE_WORDS, word))
    }
}
