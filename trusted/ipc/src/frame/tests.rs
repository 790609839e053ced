use super::*;
use crate::supervision::FrontReply;

#[test]
fn both_encoders_round_trip() {
    let reply = FrontReply::NotStarted { errno: 257 };
    assert_eq!(encode_small(&reply, &mut [0; 32]), encode(&reply));
    assert_eq!(read::<FrontReply>(&encode(&reply)[..], 100).unwrap(), reply);
}

#[test]
fn long_frames_and_leftover_bytes_are_refused() {
    assert!(checked_body_length(101u32.to_le_bytes(), 100).is_err());
    assert!(checked_body_length([0xff; 4], usize::MAX).is_err());
    let mut body = encode(&FrontReply::Started).split_off(HEADER_BYTES);
    body.push(0);
    assert!(decode::<FrontReply>(&body).is_err());
}

#[test]
fn a_stream_is_read_only_to_the_end_of_its_first_frame() {
    // The body of `()` is empty.
    let frames = [encode(&()), encode(&"second")].concat();
    let mut stream = &frames[..];
    read::<()>(&mut stream, 0).unwrap();
    assert_eq!(read::<String>(&mut stream, 100).unwrap(), "second");
    assert!(stream.is_empty());
}

#[test]
fn a_frame_that_is_cut_short_is_an_early_end_of_the_stream() {
    let frame = encode(&"text");
    for length in 0..frame.len() {
        let error = read::<String>(&frame[..length], 100).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof, "{length}");
    }
}
