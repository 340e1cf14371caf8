//! Witnesses, proofs and their verification.

use proofmill::{
    Error, FileError, FileErrorKind, Protocol, Result, VerifyingKey, Witness,
    witness::{Check, Input},
};
use serde_json::json;

use crate::{
    cache::{self, Kind},
    files::{self, File},
    prepared::Prepared,
    request::{Answer, Context},
};

fn require(wanted: Protocol, found: Protocol, file: &str) -> Result<()> {
    if wanted == found {
        return Ok(());
    }
    let message = format_args!(
        "this is a key for {found}, not {wanted}; call `{}` with it",
        found.snarkjs_name()
    );
    Err(FileError::new(FileErrorKind::Mismatch, file, message).into())
}

pub(crate) fn calculate(
    Context { engine, job, .. }: &Context,
    input: &File,
    wasm: &File,
) -> Result<Witness> {
    let input = Input::read(input.open()?)?;
    match &*cache::get(Kind::Circuit, wasm, engine, &job.cancellation)? {
        Prepared::Circuit(calculator) => calculator.calculate(&input, job),
        Prepared::Key(_) => unreachable!("the cache gives the kind that is asked for"),
    }
}

pub(crate) fn prove(
    Context { engine, job, .. }: &Context,
    protocol: Protocol,
    key: &File,
    witness: impl FnOnce() -> Result<Witness>,
) -> Result<Answer> {
    let Prepared::Key(prover) = &*cache::get(Kind::Key, key, engine, &job.cancellation)? else {
        unreachable!("the cache gives the kind that is asked for");
    };
    require(
        protocol,
        prover.key.protocol(),
        &key.path().map_or("the key".into(), |path| path.to_string_lossy()),
    )?;
    let proof = prover.prove(job, witness)?;
    Ok(Answer::of_json(&format!(
        r#"{{"proof":{},"publicSignals":{}}}"#,
        proof.to_json(),
        proof.public_signals_json()
    )))
}

/// `files` are the input, the `.wasm` and any `.sym`.
pub(crate) fn write_witness(
    context: &Context,
    files: &[File],
    input: &File,
    wasm: &File,
) -> Result<Answer> {
    let outputs =
        context.output.as_deref().map(|path| files::secret_output(path, files)).transpose()?;
    let witness = calculate(context, input, wasm)?;
    context.job.cancellation.check()?;
    let output = match outputs {
        Some(outputs) => outputs.write_with(|_, out| witness.write(out)).map(|()| None)?,
        // A `.wtns` has 76 bytes of headers.
        None => Some(files::to_vec(|out| witness.write(out), 76 + 32 * witness.wires())?),
    };
    Ok(Answer { output, ..Answer::default() })
}

/// A proof that can't be read is as bad as one that fails the equation. A bad key is an error.
pub(crate) fn verify(
    protocol: Protocol,
    key: &File,
    public: &File,
    proof: &File,
) -> Result<Answer> {
    let source = key.open()?;
    let (name, key) = (source.name().to_owned(), VerifyingKey::from_json(source)?);
    require(protocol, key.protocol(), &name)?;
    match key.read_proof(public.open()?, proof.open()?).and_then(|proof| key.verify(&proof)) {
        Ok(()) => Ok(Answer::of(&json!({ "valid": true }))),
        Err(error @ Error::InvalidProof) => Ok(Answer::invalid(error)),
        Err(Error::File(cause)) if cause.is_bad_input() => Ok(Answer::invalid(cause)),
        Err(error) => Err(error),
    }
}

pub(crate) fn check(circuit: &File, witness: &File) -> Result<Answer> {
    let Check { constraints, failing, first, .. } =
        Witness::read(witness.open()?)?.check(circuit.open()?, None)?;
    Ok(match first.first() {
        None => Answer::of(&json!({ "valid": true })),
        Some(one) => Answer::invalid(format_args!(
            "{failing} of the {constraints} constraints fail, of which number {} is the first",
            one.constraint
        )),
    })
}
