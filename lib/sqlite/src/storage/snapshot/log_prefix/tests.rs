use std::{fs::File, os::unix::fs::FileExt};

use super::*;
use crate::storage::snapshot::shm::ShmFile;

const FRAME_BYTES: u64 = 24 + 512;
const SALTS: [u8; 8] = *b"saltsalt";

fn write_frame(log: &File, number: u64, ends_a_commit: bool, checksum: u8) {
    let header =
        [&[0, 0, 0, 1, 0, 0, 0, ends_a_commit.into()], &SALTS, &[checksum; 8][..]].concat();
    log.write_all_at(&[header, vec![0; 512]].concat(), 32 + number * FRAME_BYTES).unwrap();
}

fn index_header(frames: u32, salts: [u8; 8]) -> IndexHeader {
    let shm = tempfile::tempfile().unwrap();
    shm.write_all_at(&frames.to_ne_bytes(), 16).unwrap();
    shm.write_all_at(&salts, 32).unwrap();
    ShmFile::new(shm).abandoned_header().unwrap()
}

#[test]
fn only_whole_commits_are_seen_and_what_follows_them_may_change() {
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(&512_u32.to_be_bytes(), 8).unwrap();
    file.write_all_at(&SALTS, 16).unwrap();
    for (number, ends_a_commit) in (0..).zip([true, false, true, false]) {
        write_frame(&file, number, ends_a_commit, 1);
    }
    let log = ReadOnlyFile::on_disk(file.try_clone().unwrap());
    let indexes = [None, Some(index_header(1, SALTS)), Some(index_header(9, [0; 8]))];
    let prefixes = indexes
        .map(|index| LogPrefix { settled_stamp: None, ..LogPrefix::read(&log, index).unwrap() });

    write_frame(&file, 3, true, 2);
    for prefix in &prefixes {
        assert_eq!(prefix.length(), 32 + 3 * FRAME_BYTES);
        assert!(prefix.is_intact(&log).unwrap());
    }
    write_frame(&file, 2, true, 2);
    for prefix in &prefixes {
        assert!(!prefix.is_intact(&log).unwrap());
    }
}
