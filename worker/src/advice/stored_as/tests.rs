use super::*;

/// Detects the storage of a column called `name`, and returns its kind and its conversion, or `?`
/// if the conversion is ambiguous. `values` are separated by `|`, and text is in quotes.
fn detected_storage(name: &str, values: &str) -> String {
    let value = |text: &str| match (text.strip_prefix('\''), text.parse()) {
        (Some(text), _) => SampledValue::Text(text.trim_end_matches('\'').into()),
        (None, Ok(integer)) => SampledValue::Integer(integer),
        (None, Err(_)) => SampledValue::Real(text.parse().unwrap()),
    };
    let sample = ColumnSample {
        column_name: name.into(),
        declared_type: String::new(),
        values: values.split('|').map(value).collect(),
        covers_whole_column: true,
    };
    detect_storage(&sample).map_or(String::new(), |storage| {
        format!("{:?} {}", storage.kind, storage.sql.as_deref().unwrap_or("?"))
    })
}

#[test]
fn odd_columns_are_told_with_their_sql_or_as_ambiguous() {
    for (name, values, expected) in [
        ("started", "1773500966000", "UnixMilliseconds datetime(started / 1000, 'unixepoch')"),
        (
            "mtime",
            "1773500966|0|''",
            "UnixSeconds datetime(nullif(to_number(mtime), 0), 'unixepoch')",
        ),
        ("created", "795000000|796000000", "UnixSeconds ?"),
        (
            "created",
            "795000000|795000000|795000000|795000000|795000000|795000000|795000000|795000000|795000000|63113904000",
            "UnixSeconds ?",
        ),
        (
            "at",
            "'2026-03-14 15:09:26+02:00'|'2026-03-14 15:09:26-07:00'",
            "MixedTimes datetime(at)",
        ),
        ("at", "'2026-03-14 15:09:26'|'2026-03-14T15:09:26'", "MixedTimes datetime(at)"),
        (
            "paid",
            "'t'|'f'|''",
            "BooleanText iif(lower(paid) IN ('t', 'true', 'y', 'yes'), 1, lower(paid) IN ('f', 'false', 'n', 'no'), 0)",
        ),
        ("day", "'26/03/14'|'26/03/15'", "DateText ?"),
        ("ZDATE", "795000000.5", "CoreDataSeconds datetime(ZDATE + 978307200, 'unixepoch')"),
        ("day", "'03/04/2026'|'04/05/2026'", "DateText ?"),
        ("day", "'03/04/2026'|'14/05/2026'", "DateText date(strptime(day, '%d/%m/%Y'))"),
        ("sold", "'8/21/2015 3:05 PM'", "DateText datetime(strptime(sold, '%m/%d/%Y %I:%M %p'))"),
        (
            "at",
            "'2026-03-14T15:09:26+0100'",
            "DateText datetime(strptime(at, '%Y-%m-%dT%H:%M:%S%.f%z'))",
        ),
        ("order_date", "20260314", "DateText date(strptime(order_date, '%Y%m%d'))"),
        ("dob", "-631152000|86400|1100000000", "UnixSeconds datetime(dob, 'unixepoch')"),
        (
            "born",
            "-631152000000|1100000000000",
            "UnixMilliseconds datetime(born / 1000, 'unixepoch')",
        ),
        ("born", "-631152000|-315619200", "UnixSeconds ?"),
        (
            "day",
            "'2026-03-14'|'2026-03-15'|'14/05/2026'",
            "DateText date(coalesce(strptime(day, '%d/%m/%Y'), day))",
        ),
        ("price", "'91.61'|'257.32'", "NumberText to_number(price)"),
        ("gust", "3|''|''", "Mixed to_number(gust)"),
        ("total_sales", "'97.5'|'750'", "NumberText to_number(total_sales)"),
        ("bid", "'97.5'|'750'", "NumberText to_number(bid)"),
        ("age", "'18'|'42'", "NumberText to_number(age)"),
        ("volume", "'999600000'|'11456230000'", "NumberText to_number(volume)"),
        ("rate", "'1e-05'|'3e-04'", "NumberText to_number(rate)"),
        ("people", "'1,200'|'950'", "NumberText ?"),
        ("price", "'1.200 €'|'950 €'", "NumberText ?"),
        ("people", "'1,200'|'950'|'12'|'7'|'1'|'2'|'3'|'4'|'5'|'6'|'n.a.'", "NumberText ?"),
        ("release", "'Jun 12 1998'", "DateText date(strptime(release, '%b %d %Y'))"),
        ("retire_date", "1773500966|3000000000", "UnixSeconds datetime(retire_date, 'unixepoch')"),
        ("dob", "'03/25/68'|'03/25/95'", "DateText ?"),
        ("budget", "'10,00,000'|'2,50,000'", "NumberText to_number(budget, '.')"),
        ("fee", "'₹1,200'|'(₹50)'", "NumberText to_number(fee, '.')"),
        ("fee", "'R$ 1.200'|'R$ 50'", "NumberText ?"),
        ("fee", "'1 200,5 €'", "NumberText to_number(fee, ',')"),
        ("due_at", "1773446400|1773532800", "UnixSeconds date(due_at, 'unixepoch')"),
        ("due_at", "2461113.5|2461114.5", "JulianDay date(due_at)"),
        ("saved_at", "639090977660000000", "UnixNanoseconds ?"),
        ("expires", "1773500966|3000000000", "UnixSeconds datetime(expires, 'unixepoch')"),
    ] {
        assert_eq!(detected_storage(name, values), expected);
    }
}

#[test]
fn ordinary_columns_raise_no_alarm() {
    let epoch_like = "1773500966000|1773500967000|1773500968000|1773500969000|1773500970000";
    for (name, values) in [
        ("id", epoch_like),
        ("file_size", epoch_like),
        ("userid", epoch_like),
        ("bytes_sent", "1773500966"),
        ("runtime_ns", "1773500966"),
        ("candidate_ref", "1773500966"),
        ("author", &epoch_like.replace("000", "000000000")),
        ("last_visit_id", epoch_like),
        ("revenue", "1773500966|1773500967|1773500968|1773500969|1773500970"),
        ("house_value", "2460000.5|2460001.5|2460002.5|2460003.5|2460004.5"),
        ("total_time", "15|3000"),
        ("time_offset_ns", "-300000000|12|5000|1500000000|-40"),
        ("note", "'2026-03-14 called'|'2026-03-15 mailed'|'14/05/2026'"),
        ("time_shift", "-3600|7200|-86400"),
        ("profit", "-631152000|86400|1100000000|5|6"),
        ("due", "'2026-03-14'|'2026-03-15'|'in week 12 of 2026'"),
        ("contact", "'2125550100'|'12125550100'"),
        ("area", "'01234'|'9876'"),
        ("postcode", "1234|'SW1A 1AA'"),
        ("version", "'1.10'|'1.2'"),
        ("ref", "'20260314'"),
        ("created_at", "'2026-03-14T15:09:26Z'|'2026-03-14T15:09:26.5+00:00'|'2026-03-14'"),
        ("sex", "'F'|'M'"),
        ("grade", "'F'"),
        ("response_time_ns", "300000000|1500000000|2900000000"),
        ("market_cap", epoch_like),
        ("day_volume", "1773500966"),
        ("extension", "'428'|'5467'"),
        ("release", "'3.9'|'3.13'"),
        ("commit", "'12e45'|'9e1'"),
        ("colour", "'255,128,100'|'101,205,307'"),
        ("start_lon", "-740060000|1396917000"),
        ("time_diff", "300000000|1500000000"),
        ("tags", "'1,2'|'3,4,5'"),
        ("value", "'on'|'off'|'12'|'7'"),
        ("title", "'1984'|'Emma'|'[sic]'"),
    ] {
        assert_eq!(detected_storage(name, values), "", "{name}");
    }
}
