//! Tells real personal data from text that only has the same form, by check digits, lengths and known look-alikes.
//!
//! Each `…_length` function takes the text that a pattern has matched. It returns how many bytes at the start of that
//! text are the data, or `None` if the match is something else.

/// The fewest characters that an IBAN has in any country.
const MIN_IBAN_LENGTH: usize = 15;
/// The most characters in a signed decimal number, such as a latitude, that is not taken for a phone number.
const MAX_DECIMAL_LENGTH: usize = 12;
/// The fewest digits in a phone number that is written with a leading zero and no separators.
const MIN_UNBROKEN_PHONE_DIGITS: usize = 10;
/// The fewest characters in a token without capitals that can count as random.
const MIN_LOWER_CASE_TOKEN_LENGTH: usize = 32;

/// Accepts all of a match, for a pattern that is proof enough by itself.
pub fn whole_match_length(text: &str) -> Option<usize> {
    Some(text.len())
}

/// Accepts a match that starts like an API key if it has a digit or a capital, which hyphenated words lack.
pub fn api_key_length(text: &str) -> Option<usize> {
    let has_digit_or_capital =
        text.bytes().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
    has_digit_or_capital.then_some(text.len())
}

/// Accepts an email address, unless it is an image's name such as `logo@2x.png`, or a mask has starred it out.
pub fn email_length(text: &str) -> Option<usize> {
    let image_endings = [".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp"];
    let is_image = image_endings.iter().any(|ending| text.ends_with(ending));
    if is_image || text.contains("**") { None } else { Some(text.len()) }
}

/// The length of the valid IBAN, an international bank account number, at the start of `text`.
pub fn iban_length(text: &str) -> Option<usize> {
    longest_valid_prefix(text, is_iban)
}

/// The length of the valid payment card number at the start of `text`.
pub fn card_number_length(text: &str) -> Option<usize> {
    longest_valid_prefix(text, is_card_number)
}

/// Accepts a phone number that starts with `+`, unless it is a short decimal number such as `+51.507351`.
pub fn international_phone_length(text: &str) -> Option<usize> {
    let is_decimal =
        text.parse::<f64>().is_ok() && text.contains('.') && text.len() <= MAX_DECIMAL_LENGTH;
    if is_decimal { None } else { Some(text.len()) }
}

/// Accepts a phone number that starts with `0`, unless it is a date such as `01.02.2026 10`, or a zero-padded id.
pub fn national_phone_length(text: &str) -> Option<usize> {
    let group_lengths: Vec<usize> = text.split([' ', '.', '/', '-']).map(str::len).collect();
    let is_date = matches!(group_lengths[..], [2, 2, 4, ..] | [2, 1, 4, ..] | [2, 2, 2, 2]);
    let is_padded_id = group_lengths.len() == 1 && text.len() < MIN_UNBROKEN_PHONE_DIGITS;
    if is_date || is_padded_id { None } else { Some(text.len()) }
}

/// Accepts text that looks random. Random text changes between digits, capitals and small letters far more often than words do.
pub fn random_token_length(text: &str) -> Option<usize> {
    let characters: Vec<u8> = text.bytes().filter(u8::is_ascii_alphanumeric).collect();
    let class_of = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let class_changes =
        characters.windows(2).filter(|pair| class_of(pair[0]) != class_of(pair[1])).count();
    let has_capital = characters.iter().any(u8::is_ascii_uppercase);

    let has_every_class = has_capital
        && characters.iter().any(u8::is_ascii_digit)
        && characters.iter().any(u8::is_ascii_lowercase);
    let changes_at_two_in_five = class_changes * 5 >= characters.len() * 2;
    if has_every_class && changes_at_two_in_five {
        return Some(text.len());
    }
    // Without capitals there are fewer changes, so the text must be one long run that is no hex checksum.
    let is_long_lower_case_run = characters.len() == text.len()
        && characters.len() >= MIN_LOWER_CASE_TOKEN_LENGTH
        && !has_capital
        && !characters.iter().all(u8::is_ascii_hexdigit);
    let changes_at_one_in_eight = class_changes * 8 >= characters.len();
    if is_long_lower_case_run && changes_at_one_in_eight { Some(text.len()) } else { None }
}

/// The length of the longest start of `text` that ends with a whole group of characters, and whose letters and digits
/// pass `is_valid`. A pattern's match can run on into the next word or number, so the whole of it may be invalid.
fn longest_valid_prefix(text: &str, is_valid: fn(&[u8]) -> bool) -> Option<usize> {
    let separators = text.match_indices([' ', '+', '-']).map(|(position, _)| position);
    for end in separators.chain([text.len()]).rev() {
        let characters: Vec<u8> = text[..end].bytes().filter(u8::is_ascii_alphanumeric).collect();
        if is_valid(&characters) {
            return Some(end);
        }
    }
    None
}

/// Whether these letters and digits are an IBAN, with the right check digits.
fn is_iban(characters: &[u8]) -> bool {
    if characters.len() < MIN_IBAN_LENGTH {
        return false;
    }
    let (country_and_check_digits, account) = characters.split_at(4);
    let digit_count = account.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_mostly_digits = digit_count * 2 > account.len();
    if !is_mostly_digits || is_hex_identifier(characters) {
        return false;
    }
    // The check reads the account and then the first four characters as one number, in which A is 10 and Z is 35.
    let mut remainder = 0;
    for &byte in account.iter().chain(country_and_check_digits) {
        let Some(value) = char::from(byte).to_digit(36) else { continue };
        let shift = if value < 10 { 10 } else { 100 };
        remainder = (remainder * shift + value) % 97;
    }
    remainder == 1
}

/// Whether these characters are more likely a hex identifier than an IBAN. One in 97 pseudonyms, checksums and UUIDs
/// has an IBAN's check digits, while few countries' IBANs look like hex.
fn is_hex_identifier(characters: &[u8]) -> bool {
    let country = characters[..2].to_ascii_uppercase();
    let fits_a_countrys_iban = match (&country[..], characters.len()) {
        (b"BE", 16) | (b"BA" | b"EE", 20) | (b"DE", 22) | (b"AE", 23) => {
            characters[2..].iter().all(u8::is_ascii_digit)
        }
        // The account numbers of these countries can hold letters.
        (b"AD", 24) | (b"CF", 27) | (b"BF", 28) => true,
        _ => false,
    };
    characters.iter().all(u8::is_ascii_hexdigit) && !fits_a_countrys_iban
}

/// Whether `digits` are a payment card's number: they have a length that their issuer uses, and pass Luhn's check.
fn is_card_number(digits: &[u8]) -> bool {
    let has_issuers_length = match digits {
        [b'3', ..] => (14..=16).contains(&digits.len()),
        [b'4', ..] => [13, 16, 19].contains(&digits.len()),
        [b'2', b'2'..=b'7', ..] | [b'5', ..] => digits.len() == 16,
        [b'6', ..] => (16..=19).contains(&digits.len()),
        _ => false,
    };
    if !has_issuers_length {
        return false;
    }
    let mut sum = 0;
    for (position_from_end, digit) in digits.iter().rev().enumerate() {
        let mut value = u32::from(digit - b'0');
        if position_from_end % 2 == 1 {
            value *= 2;
        }
        sum += value / 10 + value % 10;
    }
    sum.is_multiple_of(10)
}
