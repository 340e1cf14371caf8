//! Waking workers and waiting clients, here and on other machines.
//!
//! An event is only a hint, and may be lost: every waiter also polls once a second. So events are batched and
//! sent after their commits. A `NOTIFY` inside each transaction would serialise all the commits.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use sqlx::{
    AssertSqlSafe,
    postgres::{PgConnectOptions, PgListener, PgPoolOptions},
};
use tokio::{
    sync::{mpsc, watch},
    time::{sleep, timeout},
};

use super::{Database, database::TIMEOUT};
use crate::{payload::BodyType, throttle::Throttle};

const CHANNEL: &str = "proofmill_jobs_1";
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// PostgreSQL limits a notification to 8000 bytes.
const MAX_BATCH: usize = 200;
/// Events that come within this long of the last notification share the next.
const BATCH_WINDOW: Duration = Duration::from_millis(5);

/// A topic is a job's id, for the end of that job, or a media type, for a new job with that body type.
#[derive(Default)]
struct Topics(Mutex<HashMap<String, watch::Sender<()>>>);

impl Topics {
    fn wake(&self, topic: &str) {
        self.0.lock().get(topic).inspect(|waiters| waiters.send_replace(()));
    }
}

pub(crate) struct Events {
    topics: Arc<Topics>,
    outbox: Option<mpsc::Sender<String>>,
}

/// Receives a topic's events from the time of subscribing.
pub(crate) struct Subscription {
    topics: Arc<Topics>,
    topic: String,
    received: watch::Receiver<()>,
}

impl Events {
    pub(super) fn start(database: &Database) -> Self {
        let topics = Arc::<Topics>::default();
        let Database::Postgres(pool) = database else { return Self { topics, outbox: None } };
        let (outbox, unsent) = mpsc::channel(16 * MAX_BATCH);
        tokio::spawn(send(database.clone(), unsent));
        tokio::spawn(listen(pool.address.options.clone(), topics.clone()));
        Self { topics, outbox: Some(outbox) }
    }

    pub(crate) fn announce(&self, topic: &str) {
        self.topics.wake(topic);
        self.outbox.as_ref().map(|outbox| outbox.try_send(topic.into()));
    }

    pub(crate) fn on_end(&self, id: &str) -> Subscription {
        let received = self.topics.0.lock().entry(id.into()).or_default().subscribe();
        Subscription { topics: self.topics.clone(), topic: id.into(), received }
    }

    pub(crate) fn on_arrival(&self, form: BodyType) -> Subscription {
        self.on_end(form.media_type())
    }
}

impl Subscription {
    /// Waits for an event or for the poll interval, and returns whether an event came.
    pub(crate) async fn next(&mut self) -> bool {
        timeout(POLL_INTERVAL, self.received.changed()).await.is_ok()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut topics = self.topics.0.lock();
        // Drop the receiver under the lock, so that exactly one of two concurrent drops sees itself as last.
        self.received = watch::channel(()).1;
        if topics.get(&self.topic).is_some_and(watch::Sender::is_closed) {
            topics.remove(&self.topic);
        }
    }
}

async fn send(database: Database, mut unsent: mpsc::Receiver<String>) {
    let mut topics = Vec::new();
    while unsent.recv_many(&mut topics, MAX_BATCH).await > 0 {
        topics.sort();
        topics.dedup();
        let (statement, text) = ("SELECT 1 FROM pg_notify($1, $2)", topics.join(" "));
        let _ = database.rows::<(i32,)>(statement, &[CHANNEL.into(), text.as_str().into()]).await;
        topics.clear();
        sleep(BATCH_WINDOW).await;
    }
}

/// Listens until the connection fails. After a silence, it repeats `LISTEN` as a keepalive.
async fn listen_once(address: PgConnectOptions, topics: &Topics) -> Option<()> {
    let pool = PgPoolOptions::new().max_connections(1).acquire_timeout(TIMEOUT);
    let mut listener = PgListener::connect_with(&pool.connect_lazy_with(address)).await.ok()?;
    listener.eager_reconnect(false);
    loop {
        let listen = sqlx::query(AssertSqlSafe(format!("LISTEN {CHANNEL}")));
        timeout(TIMEOUT, listen.execute(&mut listener)).await.ok()?.ok()?;
        while let Ok(received) = timeout(TIMEOUT, listener.try_recv()).await {
            received.ok()??.payload().split(' ').for_each(|topic| topics.wake(topic));
        }
    }
}

async fn listen(address: PgConnectOptions, topics: Arc<Topics>) {
    static FAILURES: Throttle = Throttle::new();
    while listen_once(address.clone(), &topics).await.is_none() {
        FAILURES.warn(
            "the database's notifications can't be heard, so jobs are looked for once a second",
        );
        sleep(POLL_INTERVAL).await;
    }
}
