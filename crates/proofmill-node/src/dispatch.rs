//! Where each request goes.

use std::sync::LazyLock;

use proofmill::{
    Cancellation, CurveId, Engine, Error, Job, Options, Proof, Result, Source, VerifyingKey,
    Witness,
    ceremony::zkey,
    export::Json,
    solidity::{self, Verifier},
};
use proofmill_formats::sym;
use serde_json::{Value, json};

use crate::{
    ceremony,
    files::{self, File},
    proving,
    request::{Answer, Context, Request},
};

fn export<'a>(open: fn(Source<'a>) -> Result<Json<'a>>, file: &'a File) -> Result<Answer> {
    let json = open(file.open()?)?;
    Ok(Answer::of_json(&String::from_utf8_lossy(&files::to_vec(|out| json.write(out), 0)?)))
}

/// A template's variables: the verification key, and what our own templates take from it. Our contracts need BN254,
/// but a caller's may not, so that is left for the template to find.
fn variables(key: &VerifyingKey, verifier: Result<Verifier>) -> Result<Answer> {
    let own = match verifier {
        Ok(Verifier { values, .. }) => json!({ "values": Value::from_iter(values) }),
        Err(error) if key.curve() != CurveId::Bn254 => json!({ "obstacle": error.to_string() }),
        Err(error) => return Err(error),
    };
    Ok(Answer::of_json(&format!(r#"{{"key":{},"own":{own}}}"#, key.to_json())))
}

pub(crate) fn run(request: &str, files: &[File], cancellation: Cancellation) -> Result<Answer> {
    static SHARED: LazyLock<Result<(Engine, Job)>> = LazyLock::new(|| {
        Options::from_env().map(|options| (Engine::new(options.clone()), options.job))
    });
    let request: &Request = &serde_json::from_str(request)
        .map_err(|error| Error::Usage(format!("an argument can't be used: {error}")))?;
    let (engine, mut job) = SHARED.clone()?;
    job.cancellation = cancellation;
    job.cancellation.check()?;
    let context =
        &Context { engine: engine.for_job(job.clone()), job, output: request.output.clone() };
    match (&*request.operation, files) {
        ("fullProve", [input, wasm, key]) => {
            proving::prove(context, request.protocol()?, key, || {
                proving::calculate(context, input, wasm)
            })
        }
        ("prove", [key, witness]) => {
            proving::prove(context, request.protocol()?, key, || Witness::read(witness.open()?))
        }
        ("verify", [key, public, proof]) => {
            proving::verify(request.protocol()?, key, public, proof)
        }
        ("calldata", [public, proof]) => {
            Ok(Answer::of(&Proof::from_json(public.open()?, proof.open()?)?.to_calldata().into()))
        }
        ("calculate", [input, wasm, symbols @ ..]) => {
            for file in symbols {
                sym::read(&file.open()?, |_, _| ())?;
            }
            proving::write_witness(context, files, input, wasm)
        }
        ("check", [circuit, witness]) => proving::check(circuit, witness),
        ("verificationKey", [key]) => {
            let json = VerifyingKey::from_zkey(key.open()?)?.to_json();
            // A pipe can't be read twice.
            if key.path().is_none_or(|path| path.is_file()) {
                zkey::warn_if_public(key.open()?);
            }
            Ok(Answer::of_json(&json))
        }
        ("contract", [key]) => {
            variables(&VerifyingKey::from_zkey(key.open()?)?, solidity::verifier(key.open()?))
        }
        ("contractOfJson", [key]) => {
            let key = VerifyingKey::from_json(key.open()?)?;
            variables(&key, solidity::verifier_of(&key))
        }
        ("r1cs.json", [file]) => export(Json::of_r1cs, file),
        ("wtns.json", [file]) => export(Json::of_witness, file),
        ("zkey.json", [file]) => export(Json::of_key, file),
        ("ptau.json", [file]) => export(Json::of_ptau, file),
        ("verifyCeremony", _) => ceremony::verify(context, request, files),
        _ => ceremony::write(context, request, files),
    }
}
