//! Connections to PostgreSQL.
//!
//! sqlx's pool waits without limit for a connection that has gone silent, as after a failover, and keeps
//! its place meanwhile. Here one that isn't given back is simply closed.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::{ConnectOptions, Connection, Executor, PgConnection};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::Address;

/// A connection that has been idle for longer must first answer, within [`PING_TIME`].
const FRESH: Duration = Duration::from_millis(100);
const PING_TIME: Duration = Duration::from_secs(2);

/// What the statements rely on, whatever the database's own settings.
///
/// A queue's size swings faster than the planner's statistics follow, and every statement has an index
/// that suits at any size. The timeout is below ours, so that what we give up on doesn't commit later.
const SETTINGS: &str = "SET enable_seqscan = off; SET enable_sort = off; SET jit = off; \
    SET statement_timeout = '9s'; SET default_transaction_isolation = 'read committed'; \
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(crate) struct Pool {
    pub(super) address: Address,
    turns: Semaphore,
    /// The last one used comes last.
    idle: Mutex<Vec<(PgConnection, Instant)>>,
}

pub(super) struct Taken<'a> {
    pub(super) connection: PgConnection,
    pool: &'a Pool,
    _turn: SemaphorePermit<'a>,
}

impl Pool {
    pub(super) fn new(address: Address, connections: usize) -> Self {
        Self { address, turns: Semaphore::new(connections), idle: Mutex::default() }
    }

    /// It may wait for ever, so the caller sets a limit.
    pub(super) async fn take(&self) -> sqlx::Result<Taken<'_>> {
        let _turn = self.turns.acquire().await.expect("it is never closed");
        let last = self.idle.lock().pop();
        if let Some((mut connection, since)) = last {
            if since.elapsed() < FRESH
                || matches!(timeout(PING_TIME, connection.ping()).await, Ok(Ok(())))
            {
                return Ok(Taken { connection, pool: self, _turn });
            }
            // The others are older still.
            self.idle.lock().clear();
        }
        let mut connection = self.address.options.connect().await?;
        connection.execute(SETTINGS).await?;
        let is_read_only = "SELECT current_setting('transaction_read_only') = 'on'";
        if self.address.must_be_writable
            && sqlx::query_scalar(is_read_only).fetch_one(&mut connection).await?
        {
            let cause =
                "the server is read-only, and target_session_attrs asks for one that takes writes";
            return Err(sqlx::Error::Configuration(cause.into()));
        }
        Ok(Taken { connection, pool: self, _turn })
    }
}

impl Taken<'_> {
    /// For a connection whose last statement has been answered.
    pub(super) fn give_back(self) {
        self.pool.idle.lock().push((self.connection, Instant::now()));
    }
}
