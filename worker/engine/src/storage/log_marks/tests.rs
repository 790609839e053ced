use std::{fs::File, os::unix::fs::FileExt};

use super::*;

const FRAME_BYTES: u64 = 24 + 512;
const SALTS: [u8; 8] = *b"saltsalt";

fn write_frame(log: &File, number: u64, ends_a_commit: bool, checksum: u8) {
    let header = [&[0, 0, 0, 1, 0, 0, 0, ends_a_commit.into()], &SALTS, &[checksum; 8][..]].concat();
    log.write_all_at(&[header, vec![0; 512]].concat(), 32 + number * FRAME_BYTES).unwrap();
}

#[test]
fn only_whole_commits_are_seen_and_what_follows_them_may_change() {
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(&512_u32.to_be_bytes(), 8).unwrap();
    file.write_all_at(&SALTS, 16).unwrap();
    for (number, ends_a_commit) in (0..).zip([true, false, true, false]) {
        write_frame(&file, number, ends_a_commit, 1);
    }
    let log = Contents::on_disk(file.try_clone().unwrap());
    let of_another_log = Indexed { frames: 9, salts: [0; 8] };
    let all_marks = [None, Some(Indexed { frames: 1, salts: SALTS }), Some(of_another_log)]
        .map(|indexed| LogMarks::take(&log, indexed, crate::storage::clock::since_epoch()).unwrap())
        .map(|marks| LogMarks { stamp: None, ..marks });

    write_frame(&file, 3, true, 2);
    assert!(all_marks.iter().all(|marks| marks.end() == 32 + 3 * FRAME_BYTES && marks.check(&log).is_ok()));
    write_frame(&file, 2, true, 2);
    assert!(all_marks.iter().all(|marks| marks.check(&log).is_err()));
}
