//! From a body in memory to a proof. Each stage has a semaphore of its own, so different requests overlap.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use proofmill::{DeviceChoice, Job, Priority, Source, witness::Input};

use crate::{
    catalog::{Circuit, without_folder},
    failure::{Code, Failure, Outcome},
    metrics::Metrics,
    payload::{BodyType, Payload, PayloadWriter},
    prover::{Launcher, Prover, VerifiedProof},
    semaphore::{PrioritySemaphore, WHOLE},
    settings::Node,
    system::{self, blocking},
};

/// The file name that error messages give an input.
const INPUT: &str = "input.json";

pub(crate) struct Request {
    pub(crate) circuit: Circuit,
    pub(crate) form: BodyType,
    pub(crate) priority: Priority,
    pub(crate) body: Payload,
}

pub(crate) struct Pipeline {
    pub(crate) prover: Arc<Prover>,
    node: Arc<Node>,
    metrics: Arc<Metrics>,
    calculating: PrioritySemaphore,
    proving: PrioritySemaphore,
}

impl Pipeline {
    pub(crate) async fn start(
        node: &Node,
        device: &DeviceChoice,
        launcher: Launcher,
        metrics: Arc<Metrics>,
    ) -> Outcome<Self> {
        let prover = Prover::start(launcher, device).await?;
        let calculating =
            PrioritySemaphore::new(node.witnesses.map_or(system::cores().min(128), usize::from));
        let proving = PrioritySemaphore::new(node.proofs.map_or(prover.width(), usize::from));
        Ok(Self { prover, node: node.clone().into(), metrics, calculating, proving })
    }

    /// How many concurrent jobs of one body type and priority keep the pipeline busy.
    pub(crate) fn width(&self, form: BodyType) -> usize {
        match form {
            BodyType::Witness => self.proving.width,
            BodyType::Input => self.proving.width.max(self.calculating.width + 1),
        }
    }

    /// Dropping the future cancels the work.
    pub(crate) async fn prove(&self, request: Request) -> Outcome<VerifiedProof> {
        let (circuit, ending) = (request.circuit.name.clone(), OnceLock::new());
        let _counted = scopeguard::guard((), |()| {
            self.metrics.proof(&circuit, ending.get().cloned().unwrap_or(Err(Code::Cancelled)));
        });
        let outcome = self.run(request).await;
        ending.get_or_init(|| match &outcome {
            Ok(proven) => Ok(proven.device.clone()),
            Err(failure) => Err(failure.code),
        });
        outcome
    }

    async fn run(
        &self,
        Request { circuit, form, priority, mut body }: Request,
    ) -> Outcome<VerifiedProof> {
        if form == BodyType::Input {
            body = self.calculate(&circuit, body, priority).await?;
        }
        // An operator's limit counts proofs, whatever their size.
        let weight =
            if self.node.proofs.is_some() { WHOLE } else { self.prover.weight(&circuit.header()?) };
        let queued = Instant::now();
        let permit = self.proving.enter(priority, weight).await;
        let started = self.metrics.stage("queue", queued);
        circuit.header()?;
        let proven = self.prover.prove(&circuit, &body, form, priority, permit).await?;
        self.metrics.stage("prove", started);
        Ok(proven)
    }

    async fn calculate(
        &self,
        circuit: &Circuit,
        input: Payload,
        priority: Priority,
    ) -> Outcome<Payload> {
        let (generator, wires) = (circuit.generator()?, circuit.header()?.wires);
        let queued = Instant::now();
        let permit = self.calculating.enter(priority, WHOLE).await;
        let started = self.metrics.stage("witness_queue", queued);
        let (job, node) = (Job::default(), self.node.clone());
        let cancellation = job.cancellation.clone();
        let _cancel = scopeguard::guard((), |()| cancellation.cancel());
        let witness = blocking(move || {
            let _permit = permit;
            let failed = |error| {
                let failure = Failure::of_input(&error, INPUT, Code::GeneratorFailed);
                // An input can crash a generator, or keep it running for ever.
                Failure {
                    message: without_folder(failure.message, &generator.path),
                    uses_attempt: true,
                    ..failure
                }
            };
            let input = Input::read(Source::from_bytes(INPUT, input.map()?)).map_err(failed)?;
            let witness = generator
                .run(&node, |calculator| calculator.calculate(&input, &job).map_err(failed))?;
            if witness.wires() != wires {
                return Err(Code::GeneratorFailed.because(format_args!(
                    "{}: its witnesses have {} wires, but the key has {wires}; replace one of the two",
                    without_folder(generator.path.display(), &generator.path),
                    witness.wires()
                )));
            }
            let mut writer = PayloadWriter::new()?;
            witness.write_packed(&mut writer)?;
            Ok(writer.seal()?)
        });
        witness.await.inspect(|_| _ = self.metrics.stage("witness", started))
    }
}
