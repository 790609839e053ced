//! Guesses the format of a file that is not a SQLite database, and says how to convert it to one.

use shop_sql_ipc::supervision::NonSqliteFormat;

/// The texts, in lower case, that a SQL dump typically starts with.
const SQL_DUMP_PREFIXES: [&str; 10] = [
    "pragma ",
    "begin;",
    "begin transaction",
    "create table ",
    "insert into ",
    "drop table ",
    "set ",
    "use ",
    "--",
    "/*",
];

/// Guesses the format of a file that is not a SQLite database. `start` holds the file's first
/// bytes, padded with zeros if the file is shorter.
pub fn guess_format(start: &[u8]) -> NonSqliteFormat {
    match start {
        [0x1f, 0x8b, ..] => NonSqliteFormat::Gzip,
        [b'P', b'K', 3, 4, ..] => NonSqliteFormat::Zip,
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', ..] | [b'B', b'Z', b'h', ..] => {
            NonSqliteFormat::Compressed
        }
        [b'P', b'A', b'R', b'1', ..] | [_, _, _, _, _, _, _, _, b'D', b'U', b'C', b'K', ..] => {
            NonSqliteFormat::DuckDb
        }
        [0x37, 0x7f, 0x06, 0x82 | 0x83, ..] => NonSqliteFormat::WriteAheadLog,
        [b'P', b'G', b'D', b'M', b'P', ..] => NonSqliteFormat::PostgresDump,
        // These two bytes are the byte order mark of little-endian UTF-16.
        [0xff, 0xfe, units @ ..] => {
            let units: Vec<u16> =
                units.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
            guess_text_format(&String::from_utf16_lossy(&units))
        }
        _ => guess_text_format(&String::from_utf8_lossy(start)),
    }
}

/// Guesses a file's format, such as CSV or JSON, from its first bytes read as text.
fn guess_text_format(start: &str) -> NonSqliteFormat {
    let text = start.trim_matches(['\0', '\u{feff}']).trim_start().to_ascii_lowercase();
    if !text.bytes().any(|byte| byte.is_ascii())
        || text.bytes().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
    {
        return NonSqliteFormat::Unknown;
    }
    if text.starts_with("version https://git-lfs") {
        NonSqliteFormat::GitLfs
    } else if SQL_DUMP_PREFIXES.iter().any(|opening| text.starts_with(opening)) {
        NonSqliteFormat::Sql
    } else if text.starts_with('{')
        || text.strip_prefix('[').is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
    {
        NonSqliteFormat::Json
    } else if text.contains([',', ';', '\t']) {
        NonSqliteFormat::Csv
    } else {
        NonSqliteFormat::Text
    }
}

/// Names a file's format and says how to convert the file. The text continues the sentence "the
/// file is not a SQLite database".
pub fn conversion_advice(format: NonSqliteFormat) -> &'static str {
    match format {
        NonSqliteFormat::Csv => {
            ": it looks like CSV. Import it with `sqlite3 new.db \".import --csv FILE data\"`, and serve new.db. For tabs or semicolons, set .mode csv and .separator in place of --csv."
        }
        NonSqliteFormat::Sql => {
            ": it looks like an SQL dump. Load it with `sqlite3 new.db < FILE`, and serve new.db."
        }
        NonSqliteFormat::Json => {
            ": it looks like JSON. Import it with `sqlite3 new.db \"CREATE TABLE data AS SELECT value FROM json_each(readfile('FILE'))\"`, and serve new.db."
        }
        NonSqliteFormat::Text => {
            ": it is plain text. Check the path, or import it with `sqlite3 new.db \".import --csv FILE data\"`."
        }
        NonSqliteFormat::Gzip => {
            ": it is compressed with gzip. Unpack it with `gunzip --keep FILE`, and serve the result."
        }
        NonSqliteFormat::Zip => {
            ": it is a zip archive or a spreadsheet. Unpack it with `unzip FILE`, or save the sheet as CSV and use sqlite3's .import."
        }
        NonSqliteFormat::Compressed => {
            ": it is compressed with zstd, xz or bzip2. Unpack it with `unzstd`, `unxz` or `bunzip2`, and serve the result."
        }
        NonSqliteFormat::DuckDb => {
            ": it is a DuckDB or Parquet file. Copy its tables in DuckDB, after `ATTACH 'new.db' (TYPE sqlite)`, and serve new.db."
        }
        NonSqliteFormat::PostgresDump => {
            ": it is a PostgreSQL dump. Restore it there with `pg_restore`, export its tables as CSV, and use sqlite3's .import."
        }
        NonSqliteFormat::GitLfs => {
            ": it is a Git LFS pointer. Fetch the real file with `git lfs pull`."
        }
        NonSqliteFormat::WriteAheadLog => {
            ": it is a database's write-ahead log. Give the path without -wal."
        }
        NonSqliteFormat::Unknown => {
            ", or it is encrypted. Check the path, or serve a decrypted copy. Turso's MVCC files cannot be read either."
        }
    }
}
