//! Witnesses, proofs and their verification.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use proofmill::{
    Batcher, Error, FileError, FileErrorKind, Job, PreparedKey, Protocol, Result, VerifyingKey,
    Witness,
    witness::{Check, Input},
};
use serde_json::json;

use crate::{
    cache::{self, Kind, POLL_INTERVAL, Prepared},
    files::{self, File},
    request::{Answer, Context},
};

/// One proof uses all cores, so a few are enough to fill the gaps between its stages.
const AT_ONCE_ON_THE_CPU: usize = 3;
/// A GPU takes four proofs at once, and two more can be read or verified meanwhile.
const AT_ONCE_ON_A_GPU: usize = 6;

/// A key, and the calls that are using it. The others wait before they take the memory for a witness.
pub(crate) struct Prover {
    key: PreparedKey,
    batcher: Batcher,
    busy: Mutex<usize>,
    freed: Condvar,
}

impl Prover {
    pub(crate) fn new(key: PreparedKey) -> Self {
        let (batcher, busy, freed) = Default::default();
        Self { key, batcher, busy, freed }
    }

    fn prove(&self, job: &Job, witness: impl FnOnce() -> Result<Witness>) -> Result<Answer> {
        let is_on_gpu = self.key.device().id() != "cpu";
        let places =
            if is_on_gpu { AT_ONCE_ON_A_GPU * self.key.max_batch() } else { AT_ONCE_ON_THE_CPU };
        let mut busy = self.busy.lock();
        while *busy >= places {
            self.freed.wait_for(&mut busy, POLL_INTERVAL);
            job.cancellation.check()?;
        }
        *busy += 1;
        drop(busy);
        let _place = scopeguard::guard((), |()| {
            *self.busy.lock() -= 1;
            self.freed.notify_one();
        });
        let proof = self
            .batcher
            .prove(&self.key, job.clone(), &Arc::new(witness()?), is_on_gpu.into())?
            .proof;
        Ok(Answer::of_json(&format!(
            r#"{{"proof":{},"publicSignals":{}}}"#,
            proof.to_json(),
            proof.public_signals_json()
        )))
    }
}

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
    prover.prove(job, witness)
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
