//! Every operator, on the values at which its behaviour or its type changes.

use num_bigint::BigUint;
use proofmill_witness::Pieces;

use crate::support::*;

pub const BINARY: [&str; 20] = [
    "+", "-", "*", "/", "**", "\\", "%", "<<", ">>", "&", "|", "^", "==", "!=", "<", "<=", ">",
    ">=", "&&", "||",
];

pub fn boundaries(p: &BigUint) -> Vec<BigUint> {
    let power = |bits: u32| BigUint::from(1u8) << bits;
    let mut values = Vec::from_iter([0u32, 1, 2, 63, 64, 253, 254, 255, 1025].map(BigUint::from));
    values.extend(
        [31, 32, 63, 64, 128, 252].into_iter().flat_map(|bits| [power(bits) - 1u8, power(bits)]),
    );
    values.extend([
        power(253),
        p >> 1,
        (p >> 1) + 1u8,
        p - power(63),
        p - power(63) + 2u8,
        p - power(63) + power(32),
        p - power(31),
        p - 254u8,
        p - 2u8,
        p - 1u8,
    ]);
    values
}

/// Each operator on the inputs, on a difference that may be negative, on narrow values, and with constants.
fn circuit() -> String {
    let pairs = [
        ("a", "b"),
        ("(a - b)", "(b & 255)"),
        ("(a % 7 - 3)", "(b % 5 - 2)"),
        ("(a & 1)", "(b & 1)"),
        ("(a % (1 << 121))", "(b % (1 << 100))"),
        ("a", "64"),
        ("a", "(1 << 64)"),
        ("(a >> 1)", "((1 << 253) - 1)"),
        ("b", "(0 - 3)"),
        ("5", "b"),
    ];
    let mut expressions = Vec::new();
    for (x, y) in pairs {
        expressions.extend(["-", "!", "~"].map(|operator| format!("{operator}({x} + b)")));
        expressions.extend(BINARY.map(|operator| match operator {
            "\\" | "%" => format!("{y} != 0 ? {x} {operator} {y} : 0"),
            _ => format!("{x} {operator} {y}"),
        }));
    }
    let body = String::from_iter(
        expressions
            .iter()
            .enumerate()
            .map(|(i, expression)| format!("out[{i}] <-- {expression};\n")),
    );
    format!(
        "pragma circom 2.0.0; template T() {{ signal input a; signal input b; signal output out[{}];\n{body}}} component main = T();",
        expressions.len()
    )
}

fn check(compiler: &str, prime: &str) {
    let (module, values, mut tally) =
        (compile(compiler, prime, &circuit()), boundaries(&modulus(prime)), Tally::default());
    let json = |a: &BigUint, b: &BigUint| format!(r#"{{"a": "{a}", "b": "{b}"}}"#);
    // With 7 | a, 5 | b and a < b, every difference is negative, so no guard assumes otherwise. The last two
    // samples leave such guards.
    let widths =
        [(4, 8), (16, 16), (32, 32), (8, 64), (64, 64), (128, 128), (8, 250), (250, 8), (250, 250)];
    let mut samples = Vec::from_iter(
        widths.map(|(a, b)| (BigUint::from(7u8) << (a - 4), BigUint::from(5u8) << (b - 3))),
    );
    samples.extend([(0u128, 1u8), (13, 4), (u128::MAX - 4, 4)].map(|(a, b)| (a.into(), b.into())));
    let mut inputs = Vec::from_iter(samples.iter().map(|(a, b)| json(a, b)));
    inputs.extend(values.iter().flat_map(|a| values.iter().map(|b| json(a, b))));
    compare(&module, &inputs, samples.len(), &[Pieces::Large], &mut tally);
    assert_eq!((tally.refused, tally.irregular, tally.tapes), (0, 0, samples.len()), "{tally:?}");
    assert!(tally.hits > 2 * inputs.len(), "{tally:?}");
}

#[test]
fn on_bn254() {
    check(LATEST, "bn128");
}

#[test]
fn on_bls12_381() {
    check(COMPILERS[1], "bls12381");
}

/// Divisions that trap, a loop that the input ends, and indices that leave their array or even the stack.
#[test]
fn traps_loops_and_wild_indices() {
    let (module, mut tally) =
        (compile(LATEST, "bn128", &fixture("edges.circom")), Tally::default());
    let indices = ["1", "0", "2", "3", "-1", "-5", "-300", "4294967297", "107374183", "99999999"];
    let inputs = indices.iter().flat_map(|at| {
        [(5, 3), (5, 2), (7, 3), (5, 0), (6, 900)].map(|(a, divisor)| {
            format!(r#"{{"a": {a}, "b": 2, "divisor": {divisor}, "at": "{at}"}}"#)
        })
    });
    compare(&module, &Vec::from_iter(inputs), 12, &[Pieces::All], &mut tally);
    assert!(
        tally.refused > 20 && tally.irregular > 0 && tally.hits > 12 && tally.hits < tally.tries,
        "{tally:?}"
    );
}

/// Tables of constants, and copies of whole arrays, one of which is longer than one step of the interpreter copies.
#[test]
fn arrays_are_initialised_and_copied() {
    let source = "pragma circom 2.0.0;
        function ramp(x) { var t[4200]; for (var i = 0; i < 4200; i++) { t[i] = i % 3 == 0 ? x * i : i; } return t; }
        function table(x) {
            var t[3][4] = [[1 << 70, 1 << 71, 1 << 72, 5], [1 << 71, 1 << 71, 1 << 71, 0 - (1 << 63) + 1], [7, 7, 8, 9]];
            if (x > 9) { t[0] = t[1]; } else { t[1] = t[1]; t[2][1] = x; }
            return t;
        }
        template T() {
            signal input a; signal output long[4200]; signal output short[3][4];
            var r[4200] = ramp(a); var t[3][4] = table(a);
            for (var i = 0; i < 4200; i++) { long[i] <-- r[i]; }
            for (var i = 0; i < 12; i++) { short[i \\ 4][i % 4] <-- t[i \\ 4][i % 4]; }
        }
        component main = T();";
    let inputs =
        ["-2", "3", "10", "123456789012345678901234567890"].map(|a| format!(r#"{{"a": "{a}"}}"#));
    for compiler in COMPILERS {
        let mut tally = Tally::default();
        compare(
            &compile(compiler, "bn128", source),
            &inputs,
            1,
            &[Pieces::Large, Pieces::All],
            &mut tally,
        );
        assert_eq!((tally.accepted, tally.irregular, tally.hits), (4, 0, 8), "{tally:?}");
    }
}
