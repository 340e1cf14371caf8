//! Starting, running and draining a server or a worker.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, http::HeaderValue};
use proofmill::{Error, Options, Result};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::{sleep, timeout},
};

use crate::{
    catalog::Catalog,
    failure::{Failure, Outcome},
    http::{self, Listener, Origins, Process},
    jobs::Jobs,
    metrics::Metrics,
    phase::Phase,
    pipeline::Pipeline,
    prover::{self, Launcher},
    settings::{Node, Serve, Work},
    state::State,
    sweeper, system,
    worker::Worker,
};

/// The maximum number of PostgreSQL connections, including the one for `LISTEN`.
const SERVER_CONNECTIONS: u32 = 16;
const WORKER_CONNECTIONS: u32 = 3;
/// How long a worker has to give back its claims, once the drain is over.
const RELEASE_TIME: Duration = Duration::from_secs(5);

/// Handlers for SIGTERM and Ctrl-C. Once they are installed, neither signal ends the process.
struct Signals([Signal; 2]);

impl Signals {
    fn catch() -> Outcome<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// Runs `service`, or the prover if this process was launched as the prover child.
fn launch(node: &Node, options: &Options, service: impl Future<Output = Result<()>>) -> Result<()> {
    proofmill_host::os::forbid_core_files();
    proofmill_host::os::raise_open_file_limit();
    let runtime = system::runtime()?;
    if let Some(device) = prover::role(&options.device) {
        // A terminal or systemd signals the child too, but the prover must outlast its parent's drain.
        let _ignored = runtime.block_on(async { Signals::catch() })?;
        let mut options = options.clone();
        options.device = device;
        prover::child::run(node, options);
    }
    let outcome = runtime.block_on(service);
    runtime.shutdown_background();
    outcome
}

/// The configuration that is validated before anything is started or written.
struct Start {
    catalog: Catalog,
    token: Option<String>,
    origins: Origins,
    listener: Option<Listener>,
}

impl Start {
    fn new(node: &Node, listen: Option<&str>, origins: &[HeaderValue]) -> Result<Self> {
        let (catalog, token) = (Catalog::open(&node.keys)?, node.token.read()?);
        let origins = Origins::new(origins, token.is_some())?;
        let listener =
            listen.map(|address| Listener::bind(address, token.is_some())).transpose()?;
        Ok(Self { catalog, token, origins, listener })
    }

    async fn process(
        &self,
        node: &Node,
        state: State,
        proving: Option<(&Options, Launcher)>,
    ) -> Result<Arc<Process>> {
        let metrics = Arc::<Metrics>::default();
        let pipeline = match proving {
            Some((options, launcher)) => Some(
                Pipeline::start(node, &options.device, launcher, metrics.clone()).await?.into(),
            ),
            None => None,
        };
        if self.catalog.all().await?.is_empty() {
            tracing::warn!(
                "{:?} has no .zkey yet; each that is put there becomes a circuit",
                node.keys
            );
        }
        sweeper::recover(&state).await?;
        Ok(Arc::new(Process {
            catalog: self.catalog.clone(),
            state: state.into(),
            pipeline,
            metrics,
            lifetime: Default::default(),
            requests: Default::default(),
            claims: Default::default(),
            token: self.token.clone(),
            origins: self.origins.clone(),
            listen: self.listener.as_ref().map(|listener| listener.given.clone()),
            database_probe: Default::default(),
            store_probe: Default::default(),
            client_timeout: node.client_timeout,
        }))
    }

    /// Serves until a signal, and then drains. A second signal cuts that short.
    async fn run(
        self,
        node: &Node,
        process: Arc<Process>,
        routes: Router,
        claims: bool,
        ready: impl FnOnce(Option<SocketAddr>) -> Result<()>,
    ) -> Result<()> {
        let mut signals = Signals::catch()?;
        ready(self.listener.as_ref().map(Listener::address).transpose().map_err(Failure::from)?)?;
        let router = http::router(process.clone(), routes);
        let listening =
            self.listener.map(|listener| tokio::spawn(listener.serve(router, process.clone())));
        if let Some(pipeline) = process.pipeline.clone().filter(|_| claims) {
            let (state, lifetime, busy) =
                (process.state.clone(), process.lifetime.clone(), process.claims.clone());
            Worker {
                state,
                catalog: self.catalog,
                pipeline,
                lifetime,
                claim_timeout: node.claim_timeout,
                busy,
                backoff: Default::default(),
            }
            .start();
        }
        signals.next().await;
        process.lifetime.enter(Phase::Draining);
        tracing::info!("draining, for up to {:?}", node.drain_timeout);
        tokio::select! {
            _ = async { (process.requests.emptied().await, process.claims.emptied().await) } => {}
            () = sleep(node.drain_timeout) => tracing::warn!("the drain is over, and gives up the work that is left"),
            () = signals.next() => {}
        }
        process.lifetime.enter(Phase::Stopping);
        let _ = timeout(RELEASE_TIME, process.claims.emptied()).await;
        if let Some(listening) = listening {
            system::joined(listening).await;
        }
        Ok(())
    }
}

/// Runs `proofmill serve` until it is told to stop. `ready` is given its address.
pub fn serve(
    settings: &Serve,
    options: &Options,
    launcher: Launcher,
    ready: impl FnOnce(Option<SocketAddr>) -> Result<()>,
) -> Result<()> {
    let node = &settings.node;
    launch(node, options, async {
        let start = Start::new(node, Some(&settings.listen), &settings.allow_origin)?;
        let state = match State::shared(node, SERVER_CONNECTIONS).await? {
            Some(state) => state,
            None => State::local(settings.state.as_deref()).await?,
        };
        let process = start
            .process(node, state, (!settings.workers_only).then_some((options, launcher)))
            .await?;
        sweeper::start(process.state.clone(), process.catalog.clone(), node.claim_timeout);
        let jobs =
            Jobs::new(process.state.clone(), settings.backlog_bound(), settings.job_policy());
        let routes = http::api(process.clone(), jobs, settings.queue_bound(), options.job.priority);
        let claims = process.state.is_alone();
        start.run(node, process, routes, claims, ready).await
    })
}

/// Runs `proofmill worker` until it is told to stop. `ready` is given its address, if it has one.
pub fn work(
    Work { node, listen }: &Work,
    options: &Options,
    launcher: Launcher,
    ready: impl FnOnce(Option<SocketAddr>) -> Result<()>,
) -> Result<()> {
    launch(node, options, async {
        let start = Start::new(node, listen.as_deref(), &[])?;
        let state = State::shared(node, WORKER_CONNECTIONS).await?.ok_or_else(|| {
            Error::Usage(
                "a worker needs a fleet; give it the server's --database and --store".into(),
            )
        })?;
        let process = start.process(node, state, Some((options, launcher))).await?;
        start.run(node, process, Router::new(), true, ready).await
    })
}
