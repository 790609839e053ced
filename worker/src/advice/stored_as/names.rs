//! What a column's name says of its values.

use shop_sql_syntax::names::words;

use super::sample::{Sample, Value};

const TIMES: &str = "at on ts dt utc epoch when since until created updated modified deleted accessed added expires expiry expiration
    expire seen visit visited start started end ended finished completed due mod crt born birth dob day stamp sent received published last next login";
/// They hold `time` or `date`, and are neither.
const NO_TIMES: &str = "runtime lifetime uptime downtime overtime timeout timezone sentiment candidate validate mandate";
const FAR_FUTURE: &str =
    "until expires expiry expiration expire end due valid deadline maturity date";

/// Nobody adds these up, or takes their greatest. Each counts as a name's last word.
const LABELS: &str = "id ids pk key phone mobile fax tel extension zip zipcode postcode postal code number no num hash crc checksum seed
    version serial sku isbn ean upc ssn account port ip ref address";
/// These also at the end of a longer word, as in `homephone`.
const LABEL_ENDINGS: &str = "phone number code uuid guid";
/// They end in `id`, and are none.
const NO_IDS: &str = "paid valid void laid acid humid fluid liquid solid";

const MEASURES: &str = "size bytes length count total sum price amount cents balance duration elapsed timeout interval offset views age
    cap cost delta diff fee height lat latitude lng lon longitude memory population pos position qty quantity revenue salary sales score volume weight width";
const MEASURE_ENDINGS: &str = "size duration";
/// As the first of several words, as in `num_orders`.
const COUNTING: &str = "bytes num count total";

fn is_among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

fn ends_with_one_of(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|ending| word.ends_with(ending))
}

impl Sample {
    fn last_word(&self) -> String {
        words(&self.name).pop().unwrap_or_default()
    }

    /// As in `zip_code` or `last_visit_id`.
    pub fn is_named_as_a_label(&self) -> bool {
        let last = self.last_word();
        // No id has a fraction, as a `bid` has.
        let has_fraction =
            || self.values.iter().filter_map(Value::number).any(|number| number.fract() != 0.0);
        let is_an_id = last.ends_with("id") && !ends_with_one_of(NO_IDS, &last) && !has_fraction();
        // A `release` is a version if it looks like one, and often a date.
        let is_a_version = last == "release"
            && self
                .values
                .iter()
                .filter_map(Value::text)
                .any(|text| text.contains('.') && text.len() < 8);
        is_an_id
            || is_a_version
            || is_among(LABELS, &last)
            || ends_with_one_of(LABEL_ENDINGS, &last)
    }

    /// As in `file_size` or `total_time`.
    pub fn is_named_as_a_measure(&self) -> bool {
        let counts = matches!(&words(&self.name)[..], [first, _, ..] if is_among(COUNTING, first));
        let last = self.last_word();
        counts || is_among(MEASURES, &last) || ends_with_one_of(MEASURE_ENDINGS, &last)
    }

    /// As in a table of keys and values, where one key has numbers and the next has words.
    pub fn is_named_as_any_value(&self) -> bool {
        words(&self.name).iter().any(|word| word == "value" || word == "val")
    }

    pub fn is_named_as_no_time(&self) -> bool {
        self.is_named_as_a_label() || self.is_named_as_a_measure()
    }

    pub fn is_named_as_a_time(&self) -> bool {
        let says_so = |text: &str| {
            ["time", "date"].iter().any(|part| text.to_ascii_lowercase().contains(part))
        };
        let suggests =
            |word: &String| says_so(word) && !is_among(NO_TIMES, word) || is_among(TIMES, word);
        says_so(&self.declared_type)
            || words(&self.name).iter().any(suggests) && !self.is_named_as_no_time()
    }

    /// As in `expires_at`.
    pub fn may_lie_far_ahead(&self) -> bool {
        words(&self.name).iter().any(|word| is_among(FAR_FUTURE, word))
    }
}
