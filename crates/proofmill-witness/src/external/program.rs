//! Running circom's compiled C++ generator, with its input and its witness in memory.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, Write},
    path::Path,
    process::{Command, ExitStatus, Stdio},
    sync::mpsc,
    thread,
};

use ark_ec::pairing::Pairing;
use proofmill_formats::{CurveId, ErrorKind, Source, with_curve};
use proofmill_host::os::{ProcessGroup, memory_file, path_of};
use serde_json::Value;
use zeroize::Zeroizing;

use crate::{Error, Input, Result, Wires, watch::Watch};

/// Generators keep large arrays on the stack.
const STACK_BYTES: u64 = 1 << 30;
const MAX_LINE_BYTES: u64 = 1 << 16;
/// How many of its last lines explain a failure.
const LAST_LINES: usize = 4;

/// The input in the one form that every generator reads exactly.
fn plain_json(input: &Input, curve: CurveId) -> Zeroizing<String> {
    let mut text = Zeroizing::new(String::from("{"));
    for (index, signal) in input.signals.iter().enumerate() {
        let (open, close) = if signal.count() == 1 { ("", "") } else { ("[", "]") };
        text.extend([
            if index == 0 { "" } else { "," },
            &Value::from(signal.name()).to_string(),
            ":",
            open,
        ]);
        with_curve!(curve, E => for (index, value) in signal.values::<<E as Pairing>::ScalarField>().enumerate() {
            text.extend([if index == 0 { "\"" } else { ",\"" }, &Zeroizing::new(value.to_string()), "\""]);
        });
        text.push_str(close);
    }
    text.push('}');
    text
}

/// A program's curve shows only in its witness. So an input that depends on the modulus is tried for
/// each curve in turn.
pub(crate) fn calculate(path: &Path, input: &Input, watch: &Watch) -> Result<Wires> {
    let (texts, mut first_error) =
        (Vec::from_iter(CurveId::ALL.iter().map(|&curve| plain_json(input, curve))), None);
    let is_fixed = texts.iter().all(|text| *text == texts[0]);
    for (&curve, text) in CurveId::ALL.iter().zip(&texts) {
        match run(path, text, input, watch) {
            Ok(witness) if is_fixed || witness.curve() == curve => return Ok(witness),
            Ok(_) => {}
            Err(error @ Error::Assertion { .. }) if !is_fixed => {
                first_error = first_error.or(Some(error))
            }
            Err(error) => return Err(error),
        }
    }
    Err(first_error.unwrap_or_else(|| watch.failed("its curve changes from run to run")))
}

fn start(path: &Path, files: &[File]) -> io::Result<(ProcessGroup, io::PipeReader)> {
    let (mut command, (reader, writer)) = (Command::new(path), io::pipe()?);
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    Ok((ProcessGroup::spawn(command, files, STACK_BYTES)?, reader))
}

/// Passes its output on until it ends, and returns the last lines.
fn follow(
    mut group: ProcessGroup,
    output: io::PipeReader,
    watch: &Watch,
) -> Result<(ExitStatus, Vec<String>)> {
    let ((sender, lines), mut output) = (mpsc::sync_channel(64), BufReader::new(output));
    let forward = move || loop {
        let mut line = Vec::new();
        let is_over =
            !matches!(output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line), Ok(1..));
        if is_over || sender.send(String::from_utf8_lossy(&line).trim_end().to_owned()).is_err() {
            break;
        }
    };
    thread::Builder::new().spawn(forward).map_err(|error| watch.failed(error))?;
    let mut last = Vec::new();
    let mut pass_on = |line: String| {
        watch.log(&line);
        last.drain(..last.len().saturating_sub(LAST_LINES - 1));
        last.push(line);
    };
    let status = loop {
        watch.check()?;
        if let Some(status) = group.0.try_wait().map_err(|error| watch.failed(error))? {
            break status;
        }
        match lines.recv_timeout(Watch::TICK) {
            Ok(line) => pass_on(line),
            Err(_) => thread::sleep(Watch::TICK / 10),
        }
    };
    drop(group);
    while let Ok(line) = lines.recv_timeout(100 * Watch::TICK) {
        watch.check()?;
        pass_on(line);
    }
    Ok((status, last))
}

fn run(path: &Path, text: &str, input: &Input, watch: &Watch) -> Result<Wires> {
    let in_memory = |name: &str, contents: &str| -> io::Result<File> {
        let mut file = memory_file(name)?;
        file.write_all(contents.as_bytes()).and_then(|()| file.rewind()).map(|()| file)
    };
    let files = [in_memory("input.json", text), in_memory("witness.wtns", "")];
    let [json, wtns] = files.map(|file| file.map_err(|error| watch.failed(error)));
    let files = [json?, wtns?];
    let (group, output) = start(path, &files).map_err(|error| {
        Error::Usage(format!(
            "{:?} can't be run: {error}; check its mode, and that it is for this machine",
            watch.name
        ))
    })?;
    let (status, said) = follow(group, output, watch)?;
    if status.success() {
        (&files[1]).rewind().map_err(|error| watch.failed(error))?;
        let witness = Source::open(path_of(&files[1])).map_err(Error::from).and_then(Wires::read);
        return witness
            .map_err(|error| watch.failed(format_args!("it wrote no valid witness ({error})")));
    }
    // Any line but circom's own may be a secret, and errors are stored and shown to others.
    let quote = |words: &[&str]| {
        let lines = said.iter().filter(|line| words.iter().any(|words| line.contains(words)));
        lines.cloned().reduce(|all, line| format!("{all}; {line}"))
    };
    let misfits = [
        "Signal not found",
        "loading signal",
        "setting signal",
        "Not all inputs",
        "assigned twice",
    ];
    // circom's own line about its `.dat` is lost when it aborts, and this one is its C++ library's.
    if said.iter().any(|line| line.contains("what():  open: No such file")) {
        let message = "its .dat file is missing; copy that from circom's output, and name it as the program with .dat added";
        return Err(proofmill_formats::Error::new(ErrorKind::Mismatch, &watch.name, message).into());
    }
    Err(match (quote(&["Failed assert"]), quote(&misfits)) {
        (Some(assertion), _) => input.refused(&assertion),
        (_, Some(misfit)) => input.misfit(misfit),
        _ => watch.failed(format_args!(
            "it ended with {status}; see what it prints, which `proofmill wtns calculate` shows"
        )),
    })
}
