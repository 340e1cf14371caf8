//! What a caller sees when a module fails, passes a limit, or isn't as circom made it.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use proofmill_formats::Source;
use proofmill_witness::{Controls, Error, Generator, Pieces, Tier, Wires};

use crate::support::*;

const LOWER_TIERS: [Tier; 2] = [Tier::Plain, Tier::Wasmtime];

fn circuit(body: &str) -> String {
    format!(
        "pragma circom 2.0.0;\ntemplate T() {{ signal input a; signal output out;\n{body}\n}} component main = T();"
    )
}

#[test]
fn deep_recursion_gives_a_witness_and_endless_recursion_a_limit() {
    let module = compile(LATEST, "bn128", &fixture("recursion.circom"));
    let mut tally = Tally::default();
    compare(
        &module,
        &[r#"{"n": 7000}"#.into(), r#"{"n": 3}"#.into()],
        2,
        &[Pieces::Large],
        &mut tally,
    );
    assert_eq!((tally.accepted, tally.irregular, tally.tapes), (2, 0, 2));
    let mut controls = Controls::default();
    controls.limits.memory = 256 << 20;
    let error = open(&module).calculate(&input(r#"{"n": -1}"#), &controls).err();
    assert!(matches!(error, Some(Error::Failed(_))), "{error:?}");
}

#[test]
fn a_circuit_with_no_inputs_fails_with_its_line() {
    let generator = open(&compile(LATEST, "bn128", &fixture("inputless.circom")));
    for tier in LOWER_TIERS {
        let error = outcome(&generator, Some(tier), "{}").unwrap().0.unwrap_err();
        assert!(
            matches!(&error, Error::Assertion { message, .. } if message.ends_with("line: 2")),
            "{error:?}"
        );
    }
}

#[test]
fn every_compiler_s_logs_are_lines_and_its_assertions_have_their_place() {
    for compiler in COMPILERS {
        let generator = open(&compile(
            compiler,
            "bn128",
            &circuit("log(a); log(a + 1); out <== a; assert(a != 5);"),
        ));
        generator
            .trace(&input(r#"{"a": 2}"#), Pieces::Large, &Controls::default())
            .unwrap()
            .unwrap();
        assert_eq!(outcome(&generator, Some(Tier::Tape), r#"{"a": 3}"#).unwrap().1, ["3", "4"]);
        let (file, lines) = outcome(&generator, None, r#"{"a": 5}"#).unwrap();
        assert_eq!(lines, ["5", "6"]);
        assert!(
            file.as_ref().is_err_and(|error| error.to_string() == "Error in template T_0 line: 3"),
            "{file:?}"
        );
    }
}

#[test]
fn a_run_that_is_left_to_wasmtime_logs_each_line_once() {
    let generator = open(&compile(
        LATEST,
        "bn128",
        &circuit("var t[2] = [7, 8]; log(1); out <-- t[a]; log(2);"),
    ));
    assert!(outcome(&generator, Some(Tier::Plain), r#"{"a": -50}"#).is_none());
    let (file, lines) = outcome(&generator, None, r#"{"a": -50}"#).unwrap();
    assert!(file.is_ok() && lines == ["1", "2"], "{lines:?}");
    // Beyond the memory it crashes, which is no refusal of the input.
    assert!(matches!(
        outcome(&generator, None, r#"{"a": 99999999}"#).unwrap().0,
        Err(Error::Failed(_))
    ));
}

#[test]
fn a_module_with_another_library_runs_in_wasmtime() {
    let mut module = compile(LATEST, "bn128", &circuit("out <-- a << 200;"));
    let before = outcome(&open(&module), None, r#"{"a": 1}"#).unwrap();
    // The library's limit on shifts, which is 254, is its first data.
    let limit =
        module.array_windows().position(|bytes| bytes == b"\x08\xfe\0\0\0\0\0\0\0").unwrap();
    module[limit + 1] = 100;
    let generator = open(&module);
    assert!(outcome(&generator, Some(Tier::Plain), r#"{"a": 1}"#).is_none());
    let after = outcome(&generator, None, r#"{"a": 1}"#).unwrap();
    assert!(after.0.as_ref().is_ok_and(|file| file[76 + 32..][..32] == [0; 32]) && after != before);
}

/// The interpreter doesn't run the code that passes values to and from JavaScript, so it has to notice damage there.
/// Node is the judge, with the calculator that snarkjs uses.
#[test]
fn a_damaged_module_gives_node_s_witness_or_an_error() {
    const JSON: &str = r#"{"a": 3}"#;
    let module = compile(LATEST, "bn128", &circuit("out <== a * a;"));
    let sections = wasmparser::Parser::new(0).parse_all(&module).map(Result::unwrap);
    let bodies = Vec::from_iter(sections.filter_map(|section| match section {
        wasmparser::Payload::CodeSectionEntry(body) => Some(body.range()),
        _ => None,
    }));
    // These are the bodies from `getSharedRWMemoryStart` to `getWitness`.
    let glue = bodies[85].start..bodies[98].end;
    let flips = (8 * glue.start..8 * glue.end).step_by(if is_thorough() { 1 } else { 5 });
    let (folder, mut controls) = (tempfile::tempdir().unwrap(), Controls::default());
    controls.limits.time = Duration::from_millis(100);
    let mut accepted = 0;
    for bit in flips {
        let mut damaged = module.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let generator = Generator::from_wasm(Source::from_bytes("c.wasm", &*damaged), None);
        let wires = generator.and_then(|it| it.calculate_on(Tier::Plain, &input(JSON), &controls));
        if let Ok(Some(wires)) = wires {
            let path = folder.path().join(format!("{bit}.wasm"));
            wires.write(&mut fs::File::create(path.with_extension("wtns")).unwrap()).unwrap();
            fs::write(path, damaged).unwrap();
            accepted += 1;
        }
    }
    let script = r#"
        const [{ WitnessCalculatorBuilder }, fs] = [require("circom_runtime"), require("fs")];
        const [, folder, json] = process.argv;
        (async () => {
            for (const name of fs.readdirSync(folder).filter((name) => name.endsWith(".wasm"))) {
                const read = (extension) => fs.readFileSync(`${folder}/${parseInt(name)}.${extension}`);
                const theirs = await WitnessCalculatorBuilder(read("wasm"))
                    .then((calculator) => calculator.calculateWTNSBin(JSON.parse(json)))
                    .catch(() => undefined);
                console.log(name, theirs && read("wtns").equals(theirs) ? "same" : "differs");
            }
        })();"#;
    let mut node = Command::new("node");
    node.current_dir(checkout().join(".tools/snarkjs")).args(["-e", script]);
    let output = node.arg(folder.path()).arg(JSON).output().unwrap();
    let verdicts = String::from_utf8(output.stdout).unwrap();
    let (same, others): (Vec<_>, Vec<_>) =
        verdicts.lines().partition(|line| line.ends_with("same"));
    assert!(
        same.len() == accepted && accepted > 10,
        "{} of {accepted}, and {others:?}",
        same.len()
    );
}

#[test]
fn wasmtime_refuses_a_module_whose_functions_disagree_on_its_buffer() {
    let module = compile(LATEST, "bn128", &circuit("out <== a * a;"));
    // `i32.const 1992`, then the end of `getSharedRWMemoryStart` or the index of either accessor.
    let is_address = |bytes: &[u8; 4]| matches!(bytes, [0x41, 0xc8, 0x0f, 0x0b | 0x20]);
    let places = module.array_windows().enumerate().filter(|(_, bytes)| is_address(bytes));
    let places = Vec::from_iter(places.map(|(place, _)| place).take(3));
    assert_eq!(places.len(), 3);
    for place in places {
        let mut damaged = module.clone();
        damaged[place + 1] += 4;
        let outcome = outcome(&open(&damaged), Some(Tier::Wasmtime), r#"{"a": 3}"#).unwrap();
        let error = outcome.0.unwrap_err().to_string();
        assert!(error.contains("disagree on where its buffer is"), "{error}");
    }
}

#[test]
fn the_limits_cover_every_tier_and_tracing() {
    let generator = open(&compile(
        LATEST,
        "bn128",
        &circuit("var x = a; for (var i = 0; i < a; i++) { x = x * x + i; } out <-- x;"),
    ));
    let mut controls = Controls::default();
    controls.limits.memory = 2 << 20;
    assert_eq!(generator.trace(&input(r#"{"a": 100000}"#), Pieces::Large, &controls), Ok(None));
    controls.limits.time = Duration::from_millis(100);
    let endless = input(r#"{"a": 99999999999}"#);
    let errors = LOWER_TIERS.map(|tier| generator.calculate_on(tier, &endless, &controls).err());
    for error in
        errors.into_iter().chain([generator.trace(&endless, Pieces::Large, &controls).err()])
    {
        assert!(
            error.as_ref().is_some_and(|error| error.to_string().contains("didn't finish")),
            "{error:?}"
        );
    }
}

/// The later inputs are wider than the first, and take a new tape.
#[test]
fn a_generator_that_is_reused_traces_in_the_background() {
    let generator = open(&compile(LATEST, "bn128", &circuit("out <== a * a;")));
    for json in [r#"{"a": 3}"#, r#"{"a": "-3"}"#] {
        let expected = outcome(&generator, None, json);
        assert!(outcome(&generator, Some(Tier::Tape), json).is_none());
        let started = Instant::now();
        while outcome(&generator, Some(Tier::Tape), json).is_none() {
            assert!(
                outcome(&generator, None, json) == expected && started.elapsed().as_secs() < 300
            );
        }
        assert!(outcome(&generator, Some(Tier::Tape), json) == expected);
    }
}

#[test]
fn a_packed_witness_is_checked_when_it_is_read() {
    let generator = open(&compile(LATEST, "bn128", &circuit("out <== a * a;")));
    let (wires, mut bytes) =
        (generator.calculate(&input(r#"{"a": -7}"#), &Controls::default()).unwrap(), Vec::new());
    wires.write_packed(&mut bytes).unwrap();
    assert!(Wires::read_packed("w", &bytes).unwrap() == wires);
    assert!((0..bytes.len()).all(|len| Wires::read_packed("w", &bytes[..len]).is_err()));
    *bytes.last_mut().unwrap() = 0xff;
    assert!(Wires::read_packed("w", &bytes).is_err());
}

/// The callee's return has the path that it was called on, and the other arm is pruned.
#[test]
fn a_branch_that_its_caller_has_decided_gives_its_result() {
    let function =
        "function f(x) { var t[2] = [3, 4]; if (x == 1) { return 7; } return t[x % 2]; }";
    let source = circuit("var v = 0; if (a == 1) { v = f(a); } out <-- v;");
    let module = compile(LATEST, "bn128", &source.replacen('\n', &format!("\n{function}\n"), 1));
    let (inputs, mut tally) = ([2, 1].map(|a| format!(r#"{{"a": {a}}}"#)), Tally::default());
    compare(&module, &inputs, 2, &[Pieces::Large], &mut tally);
    assert!(tally.tapes == 2 && tally.hits >= 3, "{tally:?}");
}

/// The tracer recurses for each of the 60,000 arms that would be open, which its stack can't hold.
#[test]
fn deeply_nested_branches_get_no_tape() {
    let opening = String::from_iter((10..50).map(|value| format!("if (x != {value}) {{ ")));
    let source = format!(
        "pragma circom 2.0.0;
        function down(n, x) {{
            if (n == 0) {{ return 0; }}
            var r = 0;
            {opening} r = 1 + down(n - 1, x); {}
            return r;
        }}
        template T() {{ signal input n; signal input x; signal output o <-- down(n, x); }}
        component main = T();",
        "}".repeat(40)
    );
    let (generator, controls) = (open(&compile(LATEST, "bn128", &source)), Controls::default());
    let sample = input(r#"{"n": 1500, "x": 9}"#);
    assert_eq!(generator.trace(&sample, Pieces::Large, &controls), Ok(None));
    let wires = generator.calculate_on(Tier::Plain, &sample, &controls).unwrap().unwrap();
    assert_eq!(wires.get(1).0, [1500, 0, 0, 0]);
}
