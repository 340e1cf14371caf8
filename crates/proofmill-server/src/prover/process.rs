//! One prover process, as the service sees it.

use std::{
    collections::HashMap,
    io,
    os::fd::OwnedFd,
    process::{Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use proofmill_host::os;
use scopeguard::ScopeGuard;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout},
    sync::{oneshot, watch},
    time::{sleep, timeout},
};

use super::messages::{Order, ProofError, Report, Status, Task, VerifiedProof};
use crate::{
    failure::{Code, Failure, Outcome},
    payload::Payload,
    semaphore::Permit,
};

/// A prover reports every second. This is longer than the library waits for a hung GPU.
const SILENCE: Duration = Duration::from_secs(90);
/// A process that is stuck in a driver may never end.
const EXIT: Duration = Duration::from_secs(10);
/// How often a full socket is tried again.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

type Answer = Result<VerifiedProof, ProofError>;
/// A job's permit is kept until the prover has answered, even if the job was given up.
type Pending = (oneshot::Sender<Answer>, Arc<Permit>);

#[derive(Default)]
struct Shared {
    pending: Mutex<HashMap<u64, Pending>>,
    status: Mutex<Status>,
    /// Why the process has ended. It is set before the pending jobs are let go.
    cause: watch::Sender<Option<String>>,
}

/// Dropping it closes the socket, which ends the process.
pub(super) struct Process {
    socket: OwnedFd,
    shared: Arc<Shared>,
    pub(super) lanes: usize,
    pub(super) started: Instant,
}

struct Reports(Lines<BufReader<ChildStdout>>);

impl Reports {
    /// The error is the cause of the process's end, unless its exit status tells that.
    async fn next(&mut self) -> Result<Report, Option<String>> {
        loop {
            let line = timeout(SILENCE, self.0.next_line()).await;
            let line = line.map_err(|_| format!("it was silent for {SILENCE:?}"))?;
            // A library may print lines of its own.
            if let Ok(report) = serde_json::from_str(&line.ok().flatten().ok_or(None)?) {
                return Ok(report);
            }
        }
    }
}

async fn kill(mut child: Child, cause: Option<String>) -> String {
    // It fails only if the process has ended.
    let _ = child.start_kill();
    let status = timeout(EXIT, child.wait()).await.ok().and_then(Result::ok);
    cause.or(status.map(|status| format!("it ended with {status}"))).unwrap_or("it ended".into())
}

impl Shared {
    async fn follow(self: Arc<Self>, child: Child, mut reports: Reports) {
        let cause = loop {
            match reports.next().await {
                Err(cause) => break cause,
                Ok(Report::Done(_, Err(ProofError::Poisoned(cause)))) => break Some(cause),
                Ok(Report::Done(id, answer)) => {
                    let pending = self.pending.lock().remove(&id);
                    if let Some((waiter, _)) = pending {
                        // A job that was given up wants no answer.
                        let _ = waiter.send(answer);
                    }
                }
                Ok(Report::Status(status)) => *self.status.lock() = status,
                Ok(Report::Started(_)) => {}
            }
        };
        self.cause.send_replace(Some(kill(child, cause).await));
        *self.status.lock() = Status::default();
        self.pending.lock().clear();
    }
}

impl Process {
    pub(super) async fn start(mut command: Command) -> Outcome<Self> {
        let (socket, theirs) = os::packet_pair()?;
        command.stdin(theirs).stdout(Stdio::piped());
        let mut child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
        let mut reports =
            Reports(BufReader::new(child.stdout.take().expect("it is piped")).lines());
        let lanes = match reports.next().await {
            Ok(Report::Started(lanes)) => lanes?,
            other => return Err(unstarted(&kill(child, other.err().flatten()).await)),
        };
        let shared = Arc::<Shared>::default();
        tokio::spawn(shared.clone().follow(child, reports));
        Ok(Self { socket, shared, lanes, started: Instant::now() })
    }

    pub(super) fn status(&self) -> Status {
        self.shared.status.lock().clone()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.shared.cause.borrow().is_some()
    }

    /// Waits for its end, and says what caused that.
    pub(super) async fn ended(&self) -> String {
        let mut cause = self.shared.cause.subscribe();
        let cause = cause.wait_for(Option::is_some).await.expect("this holds the sender");
        cause.clone().unwrap_or_default()
    }

    /// Returns whether the order was sent. A burst of orders can fill the socket, so this waits for room.
    async fn send(&self, order: Order, witness: &Payload) -> bool {
        let started = Instant::now();
        while !self.has_ended() && started.elapsed() < SILENCE {
            match order.send(&self.socket, Some(witness)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    sleep(POLL_INTERVAL).await
                }
                sent => return sent.is_ok(),
            }
        }
        false
    }

    /// Dropping the future cancels the proof.
    pub(super) async fn prove(&self, task: Task, witness: &Payload, permit: Arc<Permit>) -> Answer {
        let ((waiter, answer), id) = (oneshot::channel(), task.id);
        self.shared.pending.lock().insert(id, (waiter, permit));
        let unsent = scopeguard::guard((), |()| _ = self.shared.pending.lock().remove(&id));
        if self.send(Order::Prove(task), witness).await {
            ScopeGuard::into_inner(unsent);
        } else {
            drop(unsent);
            // A prover that takes no orders is told to end, if it hasn't.
            os::hang_up(&self.socket);
        }
        let _cancel = scopeguard::guard((), |()| {
            if self.shared.pending.lock().contains_key(&id) {
                // Without it, the proof merely runs to its end.
                let _ = Order::Cancel(id).send(&self.socket, None);
            }
        });
        match answer.await {
            Ok(answer) => answer,
            Err(_) => Err(ProofError::Poisoned(self.ended().await)),
        }
    }
}

fn unstarted(cause: &str) -> Failure {
    Code::ProverFailed
        .because(format_args!("the prover didn't start: {cause}; run `proofmill doctor`"))
}
