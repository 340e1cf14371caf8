//! Seeded random circuits, whose branches, loops, indices, logs and assertions depend on the input.

use ark_std::rand::{Rng, SeedableRng, rngs::StdRng, seq::SliceRandom};
use proofmill_witness::Pieces;

use crate::{operators::boundaries, support::*};

const FUNCTIONS: usize = 4;
const CONSTANTS: [&str; 12] =
    ["0", "1", "1", "2", "3", "7", "255", "256", "(0-1)", "(1<<32)", "((1<<64)-1)", "(1<<121)"];

/// Writes circom. Every body has the variables `v[4]`, a result `r[2]`, and a loop counter for each depth.
struct Author {
    rng: StdRng,
    /// The functions that may be called from here.
    callable: usize,
    is_function: bool,
}

impl Author {
    fn pick(&mut self, items: &[&'static str]) -> &'static str {
        items.choose(&mut self.rng).unwrap()
    }

    fn variable(&mut self) -> String {
        format!("v[{}]", self.rng.gen_range(0..4))
    }

    fn bit(&mut self, depth: u32) -> String {
        let (a, b) = (self.expression(depth), self.expression(depth));
        match self.rng.gen_range(0..4) {
            0 => format!("(({a} >> {}) & 1)", self.rng.gen_range(0..3)),
            1 => format!("({a} % 3 == 1)"),
            _ => {
                format!("({a} {} {b})", self.pick(&["<", "<=", ">", ">=", "==", "!=", "&&", "||"]))
            }
        }
    }

    /// Each has a variable in it, so that circom has no constant to refuse.
    fn expression(&mut self, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.variable() };
        let (a, b) = (self.expression(depth), self.expression(depth));
        match self.rng.gen_range(0..12) {
            0..=2 => format!("({a} {} {b})", self.pick(&["+", "-", "*", "+", "-", "&", "|", "^"])),
            3 | 4 => {
                format!("({a} {} {})", self.pick(&["+", "-", "*", "&", "^"]), self.pick(&CONSTANTS))
            }
            5 => format!(
                "({a} {} {})",
                self.pick(&["\\", "%", ">>", "<<"]),
                self.pick(&["1", "2", "3", "8", "64", "100"])
            ),
            6 => format!("({a} {} ({b} % 70 + 1))", self.pick(&["\\", "%", ">>", "<<", "/"])),
            7 => self.bit(depth),
            8 => {
                let [x, y, z] = [(); 3].map(|()| self.bit(0));
                format!("({x} * ({y} + {z} - 2 * {y} * {z}) {} {y} * {z})", self.pick(&["+", "-"]))
            }
            9 => format!(
                "(({a} & 3) + (({a} >> 2) & 1) * {} + (({a} >> 3) & 7) * 8)",
                self.pick(&["4", "4", "2"])
            ),
            10 => format!("({}{a})", self.pick(&["-", "-", "!", "~"])),
            _ => a,
        }
    }

    fn statement(&mut self, depth: u32) -> String {
        let (to, x, y, value) =
            (self.variable(), self.variable(), self.variable(), self.expression(2));
        match self.rng.gen_range(0..if depth == 0 { 22 } else { 34 }) {
            0..=8 => format!("{to} = {value};"),
            9 => format!("{to} = {} ? {value} : {x};", self.bit(1)),
            10 => format!(
                "if ({x} >= {y} + 1) {{ {to} = {x} - {y} - 1; }} else {{ {to} = 256 + {x} - {y} - 1; }}"
            ),
            11 => format!(
                "if ({x} != 0) {{ {to} = {y} {} {x}; }} else {{ {to} = 0; }}",
                self.pick(&["/", "\\", "%"])
            ),
            12 => format!("{to} = {x} * (1 / ({x} + {}));", self.pick(&["0", "0", "1"])),
            13 if self.rng.gen_bool(0.3) => format!("{to} = v[{x} % 2];"),
            14 if self.rng.gen_bool(0.2) => format!("v[{} + 1] = {value};", self.bit(0)),
            15 => format!("assert({value} % 3 != 1 || {});", self.bit(0)),
            16 if self.rng.gen_bool(0.2) => format!("log({value});"),
            17..=20 if self.callable > 0 => {
                format!(
                    "r = f{}({value}, {x}); {to} = r[0]; {y} = {y} + r[1];",
                    self.rng.gen_range(0..self.callable)
                )
            }
            21 if self.is_function => {
                format!("if ({}) {{ r[0] = {value}; r[1] = {x}; return r; }}", self.bit(1))
            }
            22..=25 => format!("if ({}) {{ {} }}", self.bit(1), self.block(depth - 1, 2)),
            26..=30 => format!(
                "if ({}) {{ {} }} else {{ {} }}",
                self.bit(1),
                self.block(depth - 1, 2),
                self.block(depth - 1, 2)
            ),
            31..=33 => {
                let (i, end) = (
                    format!("i{depth}"),
                    if self.rng.gen_bool(0.15) { format!("{x} % 2") } else { "2".into() },
                );
                format!("for ({i} = 0; {i} < {end}; {i}++) {{ {} }}", self.block(depth - 1, 2))
            }
            _ => format!("{to} = {x} & {};", self.pick(&["255", "65535", "((1<<64)-1)"])),
        }
    }

    fn block(&mut self, depth: u32, len: usize) -> String {
        (0..len).map(|_| self.statement(depth) + "\n").collect()
    }

    /// Functions, a template that calls them, and a main component that chains three of that.
    fn circuit(seed: u64) -> String {
        let mut author = Self { rng: StdRng::seed_from_u64(seed), callable: 0, is_function: true };
        let start = |x, y| {
            format!(
                "var i1 = 0; var i2 = 0; var r[2] = [0, 0]; var v[4] = [{x}, {y}, {x} & 1, {y} % 256];\n"
            )
        };
        let mut source = String::from("pragma circom 2.0.0;\n");
        for number in 0..FUNCTIONS {
            let (body, result) = (author.block(2, 4), author.expression(1));
            source += &format!(
                "function f{number}(x, y) {{ {}{body} r[0] = {result}; r[1] = v[2]; return r; }}\n",
                start("x", "y")
            );
            author.callable = 2.min(number + 1);
        }
        (author.callable, author.is_function) = (FUNCTIONS, false);
        let signals = "signal input a; signal input b; signal output out[4];";
        let (inner, outer) = (author.block(2, 6), author.block(2, 5));
        source + &format!(
            "template Inner() {{ {signals} signal kept[4]; signal low; {}{inner}
                for (var k = 0; k < 4; k++) {{ kept[k] <-- v[k]; out[k] <-- v[k] % (1 << (40 * k + 4)); }}
                low <-- a % (1 << 200); (low - a) * out[0] === 0; }}
            template Main() {{ {signals} component c[3]; {}{outer}
                for (var k = 0; k < 3; k++) {{
                    c[k] = Inner(); c[k].a <-- v[k] % (1 << 201); c[k].b <-- v[k + 1]; v[k + 1] = c[k].out[k];
                }}
                for (var k = 0; k < 4; k++) {{ out[k] <-- v[k] + c[2].out[k]; }} }}
            component main = Main();",
            start("a", "b"),
            start("a", "b")
        )
    }
}

/// Circuits from these seeds, each with inputs of one width and a few of others.
fn check(compiler: &str, prime: &str, first_seed: u64) {
    let (values, mut tally) = (boundaries(&modulus(prime)), Tally::default());
    let count = std::env::var("RANDOM_CIRCUITS")
        .map_or(if is_thorough() { 50 } else { 4 }, |count| count.parse().unwrap());
    for seed in first_seed..first_seed + count {
        let (source, rng) = (Author::circuit(seed), &mut StdRng::seed_from_u64(seed));
        println!("seed {seed}");
        let mut value = |turn: usize| match turn % 8 {
            7 => values.choose(rng).unwrap().to_string(),
            _ => (rng.r#gen::<u128>() >> [126, 120, 112, 96, 64, 0][seed as usize % 6]).to_string(),
        };
        let inputs = Vec::from_iter(
            (0..80).map(|turn| format!(r#"{{"a": "{}", "b": "{}"}}"#, value(turn), value(turn))),
        );
        compare(
            &compile(compiler, prime, &source),
            &inputs,
            4,
            &[Pieces::Large, Pieces::All],
            &mut tally,
        );
    }
    let Tally { accepted, refused, irregular, tapes, tries, hits } = tally;
    println!("{tally:?}");
    assert!(
        irregular == 0
            && refused > 0
            && accepted > refused
            && tapes >= 4 * count as usize
            && 8 * hits > tries
    );
}

#[test]
fn from_circom_2_0() {
    check(COMPILERS[0], "bn128", 0);
}

#[test]
fn from_circom_2_1() {
    check(COMPILERS[1], "bls12381", 1000);
}

#[test]
fn from_circom_2_2() {
    check(LATEST, "bn128", 2000);
}
