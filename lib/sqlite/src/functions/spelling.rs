//! Writes a real number as text the way SQLite does, which differs from Rust's way and between
//! SQLite's versions.
#![allow(unsafe_code)]

use std::ffi::CStr;

use rusqlite::ffi;

/// Writes a real number as text, exactly as `CAST(real AS TEXT)` does.
pub fn real_as_text(real: f64) -> String {
    let mut buffer = [0_u8; 40];
    // SAFETY: the format takes one double, and the call writes at most the buffer's length.
    unsafe {
        ffi::sqlite3_snprintf(
            buffer.len() as i32,
            buffer.as_mut_ptr().cast(),
            c"%!.17g".as_ptr(),
            real,
        )
    };
    CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy().into_owned()
}
