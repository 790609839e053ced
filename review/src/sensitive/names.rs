//! What the names of a column and its table suggest.

use shop_sql_syntax::names::words;

const SECRET: &str = "a secret";
const PERSONAL_NAME: &str = "a person's name";
pub const ADDRESS: &str = "a postal address";
pub const BIRTH_DATE: &str = "a birth date";
pub const IP_ADDRESS: &str = "an IP address";

/// What each kind is called. A phrase matches whole words, however they are joined: `api_key`, `APIKey` or `apikey`.
#[rustfmt::skip]
const KINDS: &[(&str, &str)] = &[
    (SECRET, "password passwd passphrase passcode pwd pw passhash passwordhash secret token authtoken accesstoken apikey privatekey accesskey
        secretkey authkey signingkey encryptionkey licensekey sessionkey sessiondata credential credentials pin otp totp salt
        recoverycode recoverycodes backupcodes resetcode verificationcode securityanswer cookie cookies jwt"),
    ("a card or account number", "creditcard cardnumber cardno ccnumber ccnum pan cvv cvc iban accountnumber accountno bankaccount routingnumber sortcode"),
    ("an official id number", "ssn sin nino socialsecurity passport nationalid nationalinsurance taxid taxnumber driverslicense driverlicense
        drivinglicence licensenumber licenseplate idnumber nhsnumber"),
    (IP_ADDRESS, "ip ipaddress ipaddr ipv4 ipv6 remoteaddr macaddress"),
    ("an email address", "email emails mail emailaddress"),
    ("a phone number", "phone phones telephone tel mobile cellphone fax msisdn phonenumber"),
    (BIRTH_DATE, "dob birth birthdate birthday born dateofbirth"),
    (PERSONAL_NAME, "fullname firstname lastname surname forename givenname familyname middlename maidenname fname lname contactname customername
        patientname employeename recipientname shipname billingname cardholder holdername username nickname realname"),
    (ADDRESS, "address addresses addr street postcode postalcode zip zipcode billingcity shippingcity shipcity homecity"),
    ("pay", "salary salaries wage wages payrate hourlyrate annualincome compensation"),
    ("health or other special personal data", "diagnosis medical medication allergies disability ethnicity religion sexualorientation"),
];

/// These count only in a table of people.
const OF_PEOPLE: &[(&str, &str)] = &[
    (PERSONAL_NAME, "name displayname login"),
    (ADDRESS, "city latitude longitude lat lon lng"),
    ("a picture of a person", "photo picture avatar"),
    ("personal data", "gender sex race age nationality maritalstatus income"),
];
const PEOPLE: &str =
    "user customer cust client employee staff person people patient member contact student teacher subscriber
    applicant candidate guest lead profile donor passenger driver";

/// In a table whose name suggests secrets, these hold them.
const HOLDERS: &str = "key value data hash code digest";
/// A column that ends or starts like this is about the thing, and does not hold it.
const LAST_OF_A_REMARK: &str = "id ids at on count type kind status verified confirmed enabled sent expires expiry expiration changed updated
    created length limit required template subject optin optout version attempts used usage policy server host port";
const FIRST_OF_A_REMARK: &str = "is has can num max min total use allow send show require notify";

pub fn suggested_by_name(table: &str, column: &str) -> Option<&'static str> {
    let words = words(column);
    let is_remark = |word: Option<&String>, remarks: &str| {
        words.len() > 1 && word.is_some_and(|word| is_among(word, remarks))
    };
    let table_words = self::words(table);
    let is_about = |subjects: &str| {
        let last = table_words.last().map_or("", String::as_str);
        is_among(last, subjects) || is_among(last.trim_end_matches('s'), subjects)
    };
    if is_remark(words.first(), FIRST_OF_A_REMARK) {
        return None;
    }
    let is_remark = is_remark(words.last(), LAST_OF_A_REMARK);
    // `tax_id` ends as a remark does, but its last word is part of its phrase.
    let has =
        |phrases: &str| runs(&words).any(|(run, is_last)| (is_last || !is_remark) && is_among(&run, phrases));
    if let Some((kind, _)) = KINDS.iter().find(|(_, phrases)| has(phrases)) {
        return Some(kind);
    }
    let whole = words.concat();
    if (is_about(KINDS[0].1) || is_about("agent")) && is_among(&whole, HOLDERS) {
        return Some(SECRET);
    }
    OF_PEOPLE.iter().find(|(_, phrases)| is_about(PEOPLE) && is_among(&whole, phrases)).map(|&(kind, _)| kind)
}

fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// Every run of up to three words, joined, and whether it ends the name.
fn runs(words: &[String]) -> impl Iterator<Item = (String, bool)> {
    (1..=3).flat_map(move |length| {
        words.windows(length).enumerate().map(move |(at, run)| (run.concat(), at + length == words.len()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_recognised_in_any_style() {
        for name in "t.PasswordHash t.APIKey t.userSSN t.ssn4 t.reset-token t.tax_id t.HomePhone t.address_line1 auth_user.name api_tokens.key".split(' ') {
            let (table, column) = name.split_once('.').unwrap();
            assert!(suggested_by_name(table, column).is_some(), "{name}");
        }
        for name in "t.shipping t.className t.passenger t.secretary t.address_id t.email_verified t.token_count t.is_mobile products.name user_groups.name".split(' ') {
            let (table, column) = name.split_once('.').unwrap();
            assert_eq!(suggested_by_name(table, column), None, "{name}");
        }
    }
}
