//! Waking workers and waiting clients, here and on other machines.
//!
//! An event is only a hint, and may be lost: whoever waits for one also looks every second. So it can be
//! sent after its commit, with others. A `NOTIFY` within each commit would make them all take turns.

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
/// A notification holds 8000 bytes.
const MAX_IN_ONE: usize = 200;
/// Events that come within this long of the last notification share the next.
const GATHER: Duration = Duration::from_millis(5);

/// A topic is a job's id, for its end, or a form's media type, for a new job of that form.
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

/// Hears of whatever happens after it was made.
pub(crate) struct Subscription {
    topics: Arc<Topics>,
    topic: String,
    heard: watch::Receiver<()>,
}

impl Events {
    pub(super) fn start(database: &Database) -> Self {
        let topics = Arc::<Topics>::default();
        let Database::Postgres(pool) = database else { return Self { topics, outbox: None } };
        let (outbox, unsent) = mpsc::channel(16 * MAX_IN_ONE);
        tokio::spawn(send(database.clone(), unsent));
        tokio::spawn(listen(pool.address.options.clone(), topics.clone()));
        Self { topics, outbox: Some(outbox) }
    }

    pub(crate) fn announce(&self, topic: &str) {
        self.topics.wake(topic);
        self.outbox.as_ref().map(|outbox| outbox.try_send(topic.into()));
    }

    pub(crate) fn on_end(&self, id: &str) -> Subscription {
        let heard = self.topics.0.lock().entry(id.into()).or_default().subscribe();
        Subscription { topics: self.topics.clone(), topic: id.into(), heard }
    }

    pub(crate) fn on_arrival(&self, form: BodyType) -> Subscription {
        self.on_end(form.media_type())
    }
}

impl Subscription {
    /// Waits until it is time to look, and says whether an event is the cause.
    pub(crate) async fn next(&mut self) -> bool {
        timeout(POLL_INTERVAL, self.heard.changed()).await.is_ok()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut topics = self.topics.0.lock();
        // Its own receiver goes under the lock, so that exactly one of two sees itself as the last.
        self.heard = watch::channel(()).1;
        if topics.get(&self.topic).is_some_and(watch::Sender::is_closed) {
            topics.remove(&self.topic);
        }
    }
}

async fn send(database: Database, mut unsent: mpsc::Receiver<String>) {
    let mut topics = Vec::new();
    while unsent.recv_many(&mut topics, MAX_IN_ONE).await > 0 {
        topics.sort();
        topics.dedup();
        let (statement, text) = ("SELECT 1 FROM pg_notify($1, $2)", topics.join(" "));
        let _ = database.rows::<(i32,)>(statement, &[CHANNEL.into(), text.as_str().into()]).await;
        topics.clear();
        sleep(GATHER).await;
    }
}

/// Listens until the connection fails, or doesn't answer after a silence.
async fn hear(address: PgConnectOptions, topics: &Topics) -> Option<()> {
    let pool = PgPoolOptions::new().max_connections(1).acquire_timeout(TIMEOUT);
    let mut listener = PgListener::connect_with(&pool.connect_lazy_with(address)).await.ok()?;
    listener.eager_reconnect(false);
    loop {
        let listen = sqlx::query(AssertSqlSafe(format!("LISTEN {CHANNEL}")));
        timeout(TIMEOUT, listen.execute(&mut listener)).await.ok()?.ok()?;
        while let Ok(heard) = timeout(TIMEOUT, listener.try_recv()).await {
            heard.ok()??.payload().split(' ').for_each(|topic| topics.wake(topic));
        }
    }
}

async fn listen(address: PgConnectOptions, topics: Arc<Topics>) {
    static FAILURES: Throttle = Throttle::new();
    while hear(address.clone(), &topics).await.is_none() {
        FAILURES.warn(
            "the database's notifications can't be heard, so jobs are looked for once a second",
        );
        sleep(POLL_INTERVAL).await;
    }
}
