//! Background cleanup of dead workers' claims, expired results, and bodies orphaned by a crash. Every server
//! sweeps, and concurrent sweeps are safe.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time::sleep;

use crate::{
    catalog::Catalog,
    failure::Outcome,
    payload::BodyType,
    queue::{Job, Lost},
    state::State,
};

/// The minimum age of an orphan: a body is stored before its job is inserted. No upload takes this long.
const ORPHAN_AGE: Duration = Duration::from_secs(3600);
const MAX_INTERVAL: Duration = Duration::from_secs(5);
const IDS_PER_STATEMENT: usize = 1000;

async fn discard_ended(state: &State, jobs: Vec<Job>) {
    for job in jobs {
        if let Some(failure) = &job.error {
            tracing::warn!("the job {} is now {}: {}", job.id, job.status, failure.message);
        }
        if job.has_ended() {
            state.store.discard(&job.id).await;
        }
    }
}

async fn sweep_store(state: &State, orphan_age: Duration) -> Outcome<()> {
    for bodies in state.store.list().await?.chunks(IDS_PER_STATEMENT) {
        let ids = Vec::from_iter(bodies.iter().map(|(id, _)| id.as_str()));
        let endings: HashMap<_, _> = state.queue.endings(&ids).await?.into_iter().collect();
        for (id, written) in bodies {
            let is_old = written.elapsed().unwrap_or_default() >= orphan_age;
            if endings.get(id).copied().unwrap_or(is_old) {
                state.store.discard(id).await;
            }
        }
    }
    Ok(())
}

/// Cleans up after the previous run, if no other process shares the state.
pub(crate) async fn recover(state: &State) -> Outcome<()> {
    if state.is_alone() {
        discard_ended(state, state.queue.reclaim(Lost::All).await?).await;
        sweep_store(state, Duration::ZERO).await?;
    }
    Ok(())
}

async fn sweep_queue(state: &State, reclaims: bool) -> Outcome<()> {
    if reclaims {
        let lost = if state.is_alone() { Lost::LapsedOwn } else { Lost::Lapsed };
        discard_ended(state, state.queue.reclaim(lost).await?).await;
    }
    discard_ended(state, state.queue.expire().await?).await;
    state.queue.purge().await
}

/// Logs jobs whose key is missing or bad. No worker claims them, so nothing else would report them.
async fn report_waiting(state: &State, catalog: &Catalog) -> Outcome<()> {
    for (circuit, form, count) in state.queue.waiting().await? {
        if let Some(form) = BodyType::named(&form)
            && let Some(obstacle) = catalog.obstacle(&circuit, form).await
        {
            tracing::warn!("{count} jobs have to wait: {}", obstacle.message);
        }
    }
    Ok(())
}

/// Starts the sweeps, which run until the process ends. The database and the store log their own failures.
pub(crate) fn start(state: Arc<State>, catalog: Catalog, claim_timeout: Duration) {
    let slow = state.clone();
    tokio::spawn(async move {
        loop {
            let _ = report_waiting(&slow, &catalog).await;
            sleep(2 * claim_timeout).await;
            let _ = sweep_store(&slow, ORPHAN_AGE).await;
        }
    });
    tokio::spawn(async move {
        // Workers can't send heartbeats during a database outage, so they get a grace period after one.
        let mut reachable_since = Instant::now();
        loop {
            if sweep_queue(&state, reachable_since.elapsed() > claim_timeout / 2).await.is_err() {
                reachable_since = Instant::now();
            }
            sleep(MAX_INTERVAL.min(claim_timeout / 4)).await;
        }
    });
}
