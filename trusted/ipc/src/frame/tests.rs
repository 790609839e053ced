use super::*;
use crate::supervision::FrontReply;

#[test]
fn both_encoders_round_trip() {
    let reply = FrontReply::NotStarted { errno: 257 };
    assert_eq!(encode_frame_without_allocating(&reply, &mut [0; 32]), encode_frame(&reply));
    assert_eq!(read_frame::<FrontReply>(&encode_frame(&reply)[..], 100).unwrap(), reply);
}

#[test]
fn long_frames_and_leftover_bytes_are_refused() {
    assert!(checked_body_length(101u32.to_le_bytes(), 100).is_err());
    assert!(checked_body_length([0xff; 4], usize::MAX).is_err());
    let mut body = encode_frame(&FrontReply::Started).split_off(FRAME_LENGTH_PREFIX_BYTES);
    body.push(0);
    assert!(decode_frame_body::<FrontReply>(&body).is_err());
}

#[test]
fn a_stream_is_read_only_to_the_end_of_its_first_frame() {
    // The body of `()` is empty.
    let frames = [encode_frame(&()), encode_frame(&"second")].concat();
    let mut stream = &frames[..];
    read_frame::<()>(&mut stream, 0).unwrap();
    assert_eq!(read_frame::<String>(&mut stream, 100).unwrap(), "second");
    assert!(stream.is_empty());
}

#[test]
fn a_frame_that_is_cut_short_is_an_early_end_of_the_stream() {
    let frame = encode_frame(&"text");
    for length in 0..frame.len() {
        let error = read_frame::<String>(&frame[..length], 100).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof, "{length}");
    }
}
