//! Files of great size: real ones are read, and others are refused before they fill the memory.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use ark_bn254::Bn254;
use proofmill_formats::ErrorKind::{Malformed, Mismatch};
use proofmill_formats::ceremony::exchange::{Exchange, Kind};
use proofmill_formats::json::Document;
use proofmill_formats::zkey::Zkey;
use proofmill_formats::{CurveId, Result, Source, sym};

use crate::support::*;

fn opened(file: &impl AsRawFd) -> Result<Source<'static>> {
    Source::open(format!("/dev/fd/{}", file.as_raw_fd()))
}

/// A terabyte, of which all but the beginning is a hole.
fn huge(head: &[u8]) -> Source<'static> {
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(head, 0).and_then(|()| file.set_len(1 << 40)).unwrap();
    opened(&file).unwrap()
}

#[test]
fn huge_files_of_the_wrong_kind_are_refused_unread() {
    assert_fails(Document::open(huge(b"[")), Malformed, "over the limit of 1 GiB");
    assert_fails(proofmill_formats::read_wasm(&huge(b"\0asm")), Malformed, "limit of 1 GiB");
    assert_fails(Zkey::open(huge(b"")), Mismatch, "doesn't begin like one");
    assert_fails(
        sym::read(&huge(b"1,1,0,main.a\n"), |_, _| {}),
        Malformed,
        "line 2 is over 256 KiB",
    );
}

#[test]
fn the_far_end_of_a_key_of_48_gib_is_read() {
    let (mut parts, wires, domain_size) = (Parts::of(TINY, "circuit.zkey"), 1u64 << 27, 1u64 << 27);
    let expected = key::<Bn254>(TINY).verifying_key;
    parts = parts.with_u32(2, 72, wires as u32).with_u32(2, 80, domain_size as u32);
    let private = wires - expected.ic.len() as u64;
    let holes = [(5, wires), (6, wires), (7, 2 * wires), (8, private), (9, domain_size)];
    let holes = holes.map(|(id, points)| (id, 64 * points, Vec::new()));
    let rest =
        [1, 2, 3, 4].map(|id| (id, parts.section(id).len() as u64, parts.section(id).clone()));

    let (file, mut offset): (File, _) = (tempfile::tempfile().unwrap(), 12);
    file.write_all_at(b"zkey\x01\0\0\0\x09\0\0\0", 0).unwrap();
    for (id, len, bytes) in holes.into_iter().chain(rest) {
        let section = [&u32::to_le_bytes(id)[..], &len.to_le_bytes(), &bytes].concat();
        file.write_all_at(&section, offset).unwrap();
        offset += 12 + len;
    }
    assert_eq!(offset >> 30, 48);
    let zkey = Zkey::open(opened(&file).unwrap()).unwrap();
    assert_eq!(zkey.groth16_shape::<Bn254>().unwrap().wires as u64, wires);
    assert_eq!(zkey.groth16_verifying_key::<Bn254>().unwrap(), expected);
}

#[test]
fn an_endless_pipe_is_refused() {
    for (head, kind, words) in
        [(&b"y\n"[..], Malformed, "over 1 GiB"), (b"\x1f\x8b\x08", Mismatch, "gzip")]
    {
        let (reader, mut writer) = io::pipe().unwrap();
        let block = head.repeat(1 << 19);
        let feeder = std::thread::spawn(move || while writer.write_all(&block).is_ok() {});
        assert_fails(opened(&reader), kind, words);
        drop(reader);
        feeder.join().unwrap();
    }
}

#[test]
fn names_are_read_across_blocks_in_any_encoding() {
    let expected = Vec::from_iter((0..30_000).map(|wire| (Some(wire), format!("main.in[{wire}]"))));
    for end in ["\n", "\r\n", "\r"] {
        let lines = (0..30_000).map(|wire| format!("{wire},{wire},0,main.in[{wire}]{end}"));
        let text = format!("\u{feff}{}", String::from_iter(lines));
        let wide = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
        for file in [text.clone().into_bytes(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
            let mut found = Vec::new();
            sym::read(&memory(file), |wire, name| found.push((wire, name.to_owned()))).unwrap();
            assert!(found == expected);
        }
        assert_refused(sym::read(&memory(text + "x"), |_, _| {}), Malformed, "line 30001 isn't");
    }
    assert_refused(sym::read(&memory(""), |_, _| {}), Mismatch, "is empty");
}

#[test]
fn an_input_has_a_limit_on_its_signals() {
    let input = |buses: usize| format!("{{\"p\":[{}{{\"x\":1}}]}}", "{\"x\":1},".repeat(buses - 1));
    let signals =
        |buses| document(input(buses))?.circuit_input().map(|signals| signals.iter().count());
    assert_eq!(signals(1 << 20), Ok(1 << 20));
    assert_refused(signals((1 << 20) + 1), Malformed, "past the limit of 2^20 signals");
    let long = input(1 << 18).replacen('p', &"p".repeat(400), 1);
    assert_refused(document(long).unwrap().circuit_input(), Malformed, "64 MiB for their names");
    let mixed = document(r#"{"p": [{"x": 1}, 2]}"#).unwrap();
    assert_refused(mixed.circuit_input(), Malformed, "the signal p mixes buses");
    let mixed = document(r#"{"p": [2, {"x": 1}]}"#).unwrap();
    assert_refused(mixed.circuit_input(), Malformed, "the signal p[1] mixes buses");
}

#[test]
fn a_bus_is_found_at_any_depth() {
    let input = format!("{{\"p\":{}{{\"x\":[1,2]}}{}}}", "[\r\n\t ".repeat(61), "]".repeat(61));
    let signals = document(input).unwrap().circuit_input().unwrap();
    let found = signals.iter().map(|signal| (signal.name().to_owned(), signal.count()));
    assert_eq!(Vec::from_iter(found), [(format!("p{}.x", "[0]".repeat(61)), 2)]);
}

#[test]
fn a_transcript_has_limits_on_its_contributions_and_their_notes() {
    // A hash, a count, and one contribution whose points are at infinity.
    let read = |count: u32, note_len: u32, note: &[u8]| {
        let [count, note_len] = [count, note_len].map(u32::to_le_bytes);
        let mut parts = Parts::of(TINY, "circuit.zkey");
        *parts.section(10) =
            [&[1; 64][..], &count, &[0; 384], &[1, 0, 0, 0], &note_len, note].concat();
        Zkey::open(parts.source())?.transcript::<Bn254>()
    };
    let longest = [&[1, 255][..], &[b'n'; 255], &[2, 10, 3, 255], &[7; 255]].concat();
    assert_eq!(read(1, 516, &longest).unwrap().contributions[0].note.name, "n".repeat(255));
    assert_refused(read(1, 517, &longest), Malformed, "a bad name or beacon in contribution 1");
    assert_refused(read((1 << 18) + 1, 516, &longest), Malformed, "the limit is 262144");
}

#[test]
fn a_piped_challenge_is_not_taken_for_a_web_page() {
    let mut challenge = vec![1; 128 + (384 << 12)];
    challenge[0] = b'<';
    let (reader, mut writer) = io::pipe().unwrap();
    let feeder = std::thread::spawn(move || writer.write_all(&challenge));
    let source = opened(&reader).unwrap();
    assert_eq!(Exchange::open(&source, Kind::Challenge, CurveId::Bn254).unwrap().size.power, 12);
    feeder.join().unwrap().unwrap();
}
