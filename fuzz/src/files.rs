//! The files that people bring.

use std::{fs, io, path::Path, sync::Arc};

use ark_bls12_381::Bls12_381;
use ark_bn254::Bn254;
use ark_ec::AffineRepr;
use proofmill_formats::{
    Curve, Error, Groth16VerifyingKey, Result, Source,
    ceremony::{
        PointArray, bellman,
        exchange::{Exchange, Kind},
        ptau::Ptau,
    },
    container::Outline,
    json::{Document, Printer},
    params::{Key, Params},
    r1cs::R1cs,
    wtns::Wtns,
    zkey::Zkey,
};

const NAME: &str = "the-input";

/// Whether any reading succeeded. Each refusal must be one line that blames the file.
fn any<const N: usize>(readings: [Result<()>; N]) -> bool {
    for error in readings.iter().filter_map(|reading| reading.as_ref().err()) {
        let line = error.to_string();
        assert!(error.is_bad_input() && error.file() == NAME && line.contains("; "), "{line}");
        assert!(line.len() < 2000 && !line.contains(char::is_control), "{line}");
    }
    readings.iter().any(Result::is_ok)
}

/// Defines a parser that opens a file, and reads it on both curves in each of these ways.
macro_rules! on_both_curves {
    ($name:ident, $opened:ident, |$file:ident, $E:ident| $($reading:expr),+) => {
        pub fn $name(bytes: &[u8]) -> bool {
            fn read<$E: Curve>($file: &$opened) -> bool {
                any([$($reading.map(drop)),+])
            }
            match $opened::open(Source::from_bytes(NAME, bytes)) {
                Ok(file) => read::<Bn254>(&file) | read::<Bls12_381>(&file),
                Err(error) => any([Err(error)]),
            }
        }
    };
}

on_both_curves!(
    zkey,
    Zkey,
    |file, E| file.groth16_key::<E>(),
    file.plonk_key::<E, 8>(),
    file.plonk_key::<E, 1>()
);
on_both_curves!(transcript, Zkey, |file, E| file.phase2::<E>());
on_both_curves!(ptau, Ptau, |file, E| file.records::<E>().and_then(|_| {
    points::<E>(&file.powers()?)?;
    points::<E>(&file.lagrange()?.0)
}));
on_both_curves!(wtns, Wtns, |file, E| file.values::<E::ScalarField>());
on_both_curves!(r1cs, R1cs, |file, E| file.constraints::<E::ScalarField>());
on_both_curves!(
    json,
    Document,
    |file, E| file.groth16_proof::<E>(),
    file.groth16_verifying_key::<E>(),
    file.plonk_proof::<E>(),
    file.plonk_verifying_key::<E, 8>(),
    file.fflonk_proof::<E>(),
    file.plonk_verifying_key::<E, 1>(),
    file.public_signals::<E::ScalarField>(),
    file.circuit_input().map(|signals| {
        for signal in signals.iter() {
            assert_eq!(signal.values::<E::ScalarField>().count(), signal.count());
            assert!(signal.count() > 0 || !signal.is_beyond::<E::ScalarField>());
        }
    })
);

fn points<'s: 'a, 'a, E: Curve>(
    arrays: impl IntoIterator<Item = &'a PointArray<'s>>,
) -> Result<()> {
    arrays.into_iter().try_for_each(|array| match array.is_g2() {
        true => array.read::<E::G2Config>().map(drop),
        false => array.read::<E::G1Config>().map(drop),
    })
}

/// Challenges, responses and bellman's parameters, none of which says what it is.
pub fn exchange(bytes: &[u8]) -> bool {
    fn read<E: Curve>(file: &Source<'_>) -> bool {
        let open = |kind| {
            Exchange::open(file, kind, E::ID)
                .and_then(|file| points::<E>(&file.arrays).map(|()| file))
        };
        any([
            open(Kind::Challenge).map(drop),
            open(Kind::Response).and_then(|response| response.key::<E>().map(drop)),
            bellman::open::<E>(file).and_then(|key| {
                points::<E>(key.arrays.fixed.iter().chain([&key.arrays.c, &key.arrays.h]))
            }),
        ])
    }
    let file = Source::from_bytes(NAME, bytes);
    read::<Bn254>(&file) | read::<Bls12_381>(&file)
}

/// The outline of any container, and its JSON.
pub fn export(bytes: &[u8]) -> bool {
    fn print<E: Curve>(bytes: &[u8]) -> bool {
        let (source, out) = (|| Source::from_bytes(NAME, bytes), &mut io::sink());
        let printer = &mut Printer::new(out);
        let of_file = |error: io::Error| error.downcast::<Error>().expect("a sink takes anything");
        any([
            R1cs::open_to_show(source())
                .and_then(|file| file.print::<E::ScalarField>(printer).map_err(of_file)),
            Wtns::open(source())
                .and_then(|file| file.print::<E::ScalarField>(printer).map_err(of_file)),
            Zkey::open(source()).and_then(|file| file.print::<E>(printer).map_err(of_file)),
            Ptau::open(source()).and_then(|file| {
                file.print::<E>(printer, |record| record.next_challenge).map_err(of_file)
            }),
        ])
    }
    any([Outline::of(&Source::from_bytes(NAME, bytes))
        .and_then(|outline| outline.damage.map_or(Ok(()), Err))]);
    print::<Bn254>(bytes) | print::<Bls12_381>(bytes)
}

pub fn ceremony_fixtures(names: &[&str]) -> Vec<Vec<u8>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/ceremony");
    names.iter().map(|name| fs::read(root.join(name)).expect("the fixture is there")).collect()
}

pub fn sym(bytes: &[u8]) -> bool {
    let visit = |_, name: &str| assert!(!name.contains(char::is_control));
    any([proofmill_formats::sym::read(&Source::from_bytes(NAME, bytes), visit)])
}

pub fn params(bytes: &[u8]) -> bool {
    any([Params::open(Source::from_bytes(NAME, bytes)).and_then(|file| file.key()).map(drop)])
}

/// The files of these names that the smallest circuit has, for each protocol and curve.
pub fn fixtures(names: &[&str]) -> Vec<Vec<u8>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/circom");
    let folders =
        ["groth16-bn128", "groth16-bls12381", "plonk-bn128", "plonk-bls12381", "fflonk-bn128"];
    let folders = folders.map(|folder| root.join(format!("{folder}-tiny")));
    let paths = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    paths.flat_map(fs::read).collect()
}

fn in_two_encodings(text: &str) -> Vec<Vec<u8>> {
    vec![text.into(), format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()]
}

pub fn json_samples() -> Vec<Vec<u8>> {
    let input = r#"{"k":[[1,"-0x2f"],[true,""]],"p":[{"x":"0b11","\u0079":"0o7"},{"x":[]}]}"#;
    let files = fixtures(&["proof.json", "public.json", "verification_key.json"]);
    files.iter().map(|file| file.trim_ascii_end().into()).chain(in_two_encodings(input)).collect()
}

pub fn sym_samples() -> Vec<Vec<u8>> {
    in_two_encodings("1,1,0,main.out\n2,-1,0,main.in[0]\r\n\n3,2,1,main.sum.p[1].x\n")
}

pub fn params_samples() -> Vec<Vec<u8>> {
    let (one, two) = (AffineRepr::generator(), AffineRepr::generator());
    let (list, mut file) = (|len| Arc::new(vec![one; len]), Vec::new());
    let key = Key {
        verifying_key: Groth16VerifyingKey {
            alpha_g1: one,
            beta_g2: two,
            gamma_g2: two,
            delta_g2: two,
            ic: vec![one; 2],
        },
        beta_g1: one,
        delta_g1: one,
        h: list(3),
        l: list(2),
        a: list(3),
        b_g1: list(1),
        b_g2: Arc::new(vec![two]),
    };
    key.write(&mut file).expect("a vector takes anything");
    vec![file]
}
