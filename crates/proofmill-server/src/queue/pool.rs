//! Connections to PostgreSQL.
//!
//! sqlx's pool waits for ever on a connection that has gone silent, as after a failover, and the connection
//! keeps its slot meanwhile. This pool closes any connection that isn't explicitly given back.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::{ConnectOptions, Connection, Executor, PgConnection};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::Address;

/// A connection that has been idle for longer must answer a ping within [`PING_TIME`] before it is reused.
const MAX_IDLE: Duration = Duration::from_millis(100);
const PING_TIME: Duration = Duration::from_secs(2);

/// Session settings that the statements rely on, whatever the database's defaults.
///
/// The queue's size changes faster than the planner's statistics, so index scans are forced: every statement
/// has a suitable index. The timeout is below ours, so that an abandoned statement can't commit later.
const SETTINGS: &str = "SET enable_seqscan = off; SET enable_sort = off; SET jit = off; \
    SET statement_timeout = '9s'; SET default_transaction_isolation = 'read committed'; \
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub struct Pool {
    pub(super) address: Address,
    permits: Semaphore,
    /// A stack, with the most recently used connection on top.
    idle: Mutex<Vec<(PgConnection, Instant)>>,
}

pub(super) struct Taken<'a> {
    pub(super) connection: PgConnection,
    pool: &'a Pool,
    _permit: SemaphorePermit<'a>,
}

impl Pool {
    pub(super) fn new(address: Address, connections: usize) -> Self {
        Self { address, permits: Semaphore::new(connections), idle: Mutex::default() }
    }

    /// May wait for ever, so the caller must set a timeout.
    pub(super) async fn take(&self) -> sqlx::Result<Taken<'_>> {
        let _permit = self.permits.acquire().await.expect("it is never closed");
        let last = self.idle.lock().pop();
        if let Some((mut connection, since)) = last {
            if since.elapsed() < MAX_IDLE
                || matches!(timeout(PING_TIME, connection.ping()).await, Ok(Ok(())))
            {
                return Ok(Taken { connection, pool: self, _permit });
            }
            // The other connections have been idle for even longer.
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
        Ok(Taken { connection, pool: self, _permit })
    }
}

impl Taken<'_> {
    /// Returns the connection to the pool. Its last statement must have completed.
    pub(super) fn give_back(self) {
        self.pool.idle.lock().push((self.connection, Instant::now()));
    }
}
