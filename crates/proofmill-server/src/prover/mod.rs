//! Proving in a supervised child. Some faults spoil CUDA until the process ends, so the service keeps
//! every witness until it is answered, and gives it to a new child if need be.

pub(crate) mod child;
mod keys;
mod messages;
mod process;

use std::{
    env,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

pub(crate) use self::messages::Status;
pub use self::messages::VerifiedProof;
use parking_lot::Mutex;
use proofmill::{DeviceChoice, Priority, Protocol, inspect::KeyHeader};
use tokio::{sync::RwLock, time::sleep};

use self::{
    messages::{ProofError, Task},
    process::Process,
};
use crate::{
    catalog::Circuit,
    failure::{Code, Outcome},
    payload::{BodyType, Payload},
    semaphore::{Permit, WHOLE},
};

/// Makes the command that runs this program again, with the same arguments. It is told whether an
/// earlier child has ended.
pub type Launcher = fn(is_restart: bool) -> Command;

/// It is set for a child, to `device` or `cpu`.
const ROLE: &str = "PROOFMILL_PROVER";
/// The times that a witness is tried. After the first two it runs alone, so that one that kills its
/// prover takes no other with it.
const TRIES: u32 = 4;
/// Under `auto`, this many deaths with no proof between them put the next child on the CPU, for a while.
const DEATHS_BEFORE_CPU: u32 = TRIES - 1;
const CPU_FALLBACK_TIME: Duration = Duration::from_secs(60);
/// Children that keep dying start no more often than this.
const RESTART_EVERY: Duration = Duration::from_secs(1);

/// This many wires, over any number of proofs, take one proof's place.
const BATCH_WIRES: usize = 1 << 19;
/// The most proofs of one priority in the prover. Each has a thread there.
const MAX_ORDERS: usize = 128;

/// If this process is a service's child, the device that it is to use.
pub(crate) fn role(chosen: &DeviceChoice) -> Option<DeviceChoice> {
    env::var_os(ROLE).map(|role| if role == "cpu" { DeviceChoice::Cpu } else { chosen.clone() })
}

pub(crate) struct Prover {
    launcher: Launcher,
    may_fall_back: bool,
    current: Mutex<Arc<Process>>,
    /// Held while a child starts. It says since when the current one stands in for a GPU, if it does.
    starting: tokio::sync::Mutex<Option<Instant>>,
    isolation: RwLock<()>,
    deaths_in_a_row: AtomicU32,
    orders: AtomicU64,
    pub(crate) restarts: AtomicU64,
}

impl Prover {
    pub(crate) async fn start(launcher: Launcher, device: &DeviceChoice) -> Outcome<Arc<Self>> {
        let mut command = launcher(false);
        command.env(ROLE, "device");
        let process = Process::start(command).await?;
        let may_fall_back = *device == DeviceChoice::Auto && process.lanes > 0;
        let (starting, isolation, deaths_in_a_row, orders, restarts) = Default::default();
        let current = Mutex::new(process.into());
        let prover = Arc::new(Self {
            launcher,
            may_fall_back,
            current,
            starting,
            isolation,
            deaths_in_a_row,
            orders,
            restarts,
        });
        tokio::spawn(prover.clone().supervise());
        Ok(prover)
    }

    fn current(&self) -> Arc<Process> {
        self.current.lock().clone()
    }

    /// A GPU takes four proofs at once. Two more can be read or verified meanwhile.
    pub(crate) fn width(&self) -> usize {
        (6 * self.current().lanes).clamp(2, 64)
    }

    /// The part of one proof's place, out of [`WHOLE`], that a proof with this key takes. A GPU proves small
    /// Groth16 circuits in batches, so enough of them must be let in to fill those.
    pub(crate) fn weight(&self, key: &KeyHeader) -> usize {
        if self.current().lanes == 0 || key.protocol != Protocol::Groth16 {
            return WHOLE;
        }
        (key.wires.saturating_mul(WHOLE) / BATCH_WIRES)
            .clamp((self.width() * WHOLE).div_ceil(MAX_ORDERS), WHOLE)
    }

    pub(crate) fn status(&self) -> Status {
        self.current().status()
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.current().has_ended()
    }

    /// Replaces a child that has died while there was no work, too.
    async fn supervise(self: Arc<Self>) {
        loop {
            sleep(RESTART_EVERY).await;
            if let Err(failure) = self.living().await {
                tracing::warn!("{}", failure.message);
            }
        }
    }

    /// The child for new work. One that is replaced while it lives ends with its last proof.
    async fn living(&self) -> Outcome<Arc<Process>> {
        let mut on_cpu_since = self.starting.lock().await;
        let old = self.current();
        let deaths = match old.has_ended() {
            true => self.deaths_in_a_row.load(Relaxed) + 1,
            false if on_cpu_since.is_some_and(|since| since.elapsed() > CPU_FALLBACK_TIME) => 0,
            false => return Ok(old),
        };
        if deaths > TRIES {
            sleep(RESTART_EVERY.saturating_sub(old.started.elapsed())).await;
        }
        let (on_cpu, mut command) =
            (self.may_fall_back && deaths >= DEATHS_BEFORE_CPU, (self.launcher)(true));
        command.env(ROLE, if on_cpu { "cpu" } else { "device" });
        // A child that can't start counts too, or a wedged GPU would never be given up.
        self.deaths_in_a_row.store(deaths, Relaxed);
        let new = match Process::start(command).await {
            Err(failure) if !old.has_ended() => {
                tracing::warn!("the prover stays on the CPU: {}", failure.message);
                *on_cpu_since = Some(Instant::now());
                return Ok(old);
            }
            new => Arc::new(new?),
        };
        if deaths > 0 {
            let place = if on_cpu { ", on the CPU for a minute" } else { "" };
            tracing::warn!("the prover was started again{place}, because {}", old.ended().await);
            self.restarts.fetch_add(1, Relaxed);
        }
        (*on_cpu_since, *self.current.lock()) = (on_cpu.then(Instant::now), new.clone());
        Ok(new)
    }

    /// Dropping the future cancels the proof.
    pub(crate) async fn prove(
        &self,
        circuit: &Circuit,
        witness: &Payload,
        origin: BodyType,
        priority: Priority,
        permit: Permit,
    ) -> Outcome<VerifiedProof> {
        let (permit, mut cause) = (Arc::new(permit), String::new());
        for tried in 0..TRIES {
            let _isolation = match tried {
                0 | 1 => (Some(self.isolation.read().await), None),
                _ => (None, Some(self.isolation.write().await)),
            };
            let task = Task {
                id: self.orders.fetch_add(1, Relaxed),
                circuit: circuit.name.clone(),
                key: circuit.path.clone().into(),
                priority: priority as usize,
                is_packed: origin == BodyType::Input,
            };
            match self.living().await?.prove(task, witness, permit.clone()).await {
                Ok(proven) => {
                    self.deaths_in_a_row.store(0, Relaxed);
                    return Ok(proven);
                }
                Err(ProofError::Failed(failure)) => return Err(failure),
                Err(ProofError::BadKey(failure)) => {
                    circuit.disable(&failure);
                    return Err(failure);
                }
                Err(ProofError::Poisoned(why)) => cause = why,
            }
        }
        Err(Code::ProverFailed.because(format_args!(
            "the prover was lost {TRIES} times during this proof, the last because {cause}; \
             run `proofmill doctor` on the server, and check its memory"
        )))
    }
}
