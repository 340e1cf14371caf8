//! One interface for running statements on SQLite or PostgreSQL.

use std::{fmt::Display, path::Path, sync::Arc, time::Duration};

use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, FromRow, SqlitePool,
    postgres::PgRow,
    sqlite::{
        SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteRow, SqliteSynchronous,
    },
};
use tokio::time::timeout;

use super::{Address, pool::Pool};
use crate::{
    failure::{Code, Failure, Outcome},
    system::random_id,
    throttle::Throttle,
};

const MIGRATIONS: [&str; 2] = [include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];
/// Logical replication blocks updates to a published table with no primary key, and 0.1.0 created this table
/// without one. The first process that starts with the table owner's rights adds the key.
const ADD_PRIMARY_KEY: &str = "DO $$ BEGIN \
    IF EXISTS (SELECT 1 FROM pg_class WHERE oid = 'proofmill_schema'::regclass AND pg_has_role(relowner, 'USAGE')) \
        AND NOT EXISTS (SELECT 1 FROM pg_index WHERE indrelid = 'proofmill_schema'::regclass AND indisprimary) \
    THEN ALTER TABLE proofmill_schema ADD PRIMARY KEY (name); END IF; END $$";
/// A statement that takes longer is given up, and may or may not have taken effect.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum Database {
    Sqlite(SqlitePool),
    Postgres(Arc<Pool>),
}

/// Evaluates an expression with `$connection` standing for either kind of connection.
macro_rules! with_connection {
    ($database:expr, $connection:ident => $body:expr) => {
        match $database {
            Database::Sqlite(pool) => {
                let $connection = &mut *pool.acquire().await?;
                $body
            }
            Database::Postgres(pool) => {
                let mut taken = timeout(TIMEOUT, pool.take()).await.map_err(unavailable)??;
                let $connection = &mut taken.connection;
                let value = $body;
                taken.give_back();
                value
            }
        }
    };
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Integer(i64),
    Text(Option<&'a str>),
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Some(text))
    }
}

impl From<Duration> for Value<'_> {
    fn from(time: Duration) -> Self {
        Self::Integer(time.as_millis() as i64)
    }
}

pub trait Row: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin {}

impl<T: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> + Send + Unpin> Row for T {}

/// Logs the cause, which is kept from the client.
fn unavailable(cause: impl Display) -> Failure {
    static FAILURES: Throttle = Throttle::new();
    FAILURES.warn(format_args!("the database of jobs failed: {cause}"));
    Code::StateUnavailable.because(
        "the database of jobs is unavailable, as the log explains; mend that, or try again later",
    )
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        unavailable(error)
    }
}

impl Database {
    /// Uses a single connection, since SQLite allows one writer. A commit is on disk before it returns.
    pub(crate) async fn sqlite(file: &Path) -> Outcome<Self> {
        let options = SqliteConnectOptions::new()
            .filename(file)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("secure_delete", "on")
            .disable_statement_logging();
        let pool = SqlitePoolOptions::new().max_connections(1).test_before_acquire(false);
        Ok(Self::Sqlite(pool.connect_with(options).await?))
    }

    pub async fn postgres(address: Address, connections: u32) -> Outcome<Self> {
        let pool = Pool::new(address, connections as usize);
        timeout(TIMEOUT, pool.take()).await.map_err(unavailable)??.give_back();
        Ok(Self::Postgres(pool.into()))
    }

    /// Expands the placeholders for SQL that differs between the two: `NOW`; `UNLESS_TAKEN`, which skips
    /// locked rows; `AMONG[list]`, membership of a JSON array of strings; and `CIRCUIT_HEX`, the circuit's
    /// name as hex-encoded UTF-8, which a database of any encoding can compare with any name.
    fn translate(&self, statement: &str) -> AssertSqlSafe<String> {
        let [now, lock, among, close, hex] = match self {
            Self::Sqlite(_) => [
                "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
                "",
                "IN (SELECT value FROM json_each(",
                "))",
                "lower(hex(circuit))",
            ],
            Self::Postgres(_) => [
                "CAST(date_part('epoch', now()) * 1000 AS BIGINT)",
                "FOR UPDATE SKIP LOCKED",
                "= ANY (ARRAY(SELECT json_array_elements_text(CAST(",
                " AS json))))",
                "encode(convert_to(circuit, 'UTF8'), 'hex')",
            ],
        };
        let words = [
            ("NOW", now),
            ("UNLESS_TAKEN", lock),
            ("AMONG[", among),
            ("]", close),
            ("CIRCUIT_HEX", hex),
        ];
        AssertSqlSafe(
            words.iter().fold(statement.into(), |text, (word, by)| text.replace(word, by)),
        )
    }

    /// Runs a statement in its own transaction. `statement` must be trusted: all data goes in `parameters`.
    pub async fn rows<T: Row>(&self, statement: &str, parameters: &[Value<'_>]) -> Outcome<Vec<T>> {
        Ok(with_connection!(self, connection => {
            let mut query = sqlx::query_as(self.translate(statement));
            for &parameter in parameters {
                query = match parameter {
                    Value::Integer(integer) => query.bind(integer),
                    Value::Text(text) => query.bind(text),
                };
            }
            timeout(TIMEOUT, query.fetch_all(connection)).await.map_err(unavailable)??
        }))
    }

    /// Truncates SQLite's write-ahead log, which keeps deleted rows until they are overwritten. Returns false
    /// if that fails, as when another program is reading. PostgreSQL's log is left to its operator.
    pub(super) async fn empty_log(&self) -> bool {
        let Self::Sqlite(_) = self else { return true };
        let rows = self.rows::<(i64, i64, i64)>("PRAGMA wal_checkpoint(TRUNCATE)", &[]).await;
        matches!(rows.as_deref(), Ok([(0, _, _)]))
    }

    /// Migrates the schema in one transaction, and returns the random name that identifies this queue.
    pub(super) async fn migrate(&self) -> Outcome<String> {
        let (fresh, newest) = (random_id()?, MIGRATIONS.len() as i64);
        // `CREATE TABLE IF NOT EXISTS` would need the right to create, even if the table is there.
        let (take_lock, table_exists, add_key) = match self {
            Self::Sqlite(_) => (
                "SELECT 1",
                "SELECT count(*) > 0 FROM sqlite_schema WHERE name = 'proofmill_schema'",
                "SELECT 1",
            ),
            Self::Postgres(_) => (
                "SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('proofmill_schema'))",
                "SELECT count(*) > 0 FROM pg_tables WHERE tablename = 'proofmill_schema' AND schemaname = current_schema",
                ADD_PRIMARY_KEY,
            ),
        };
        with_connection!(self, connection => {
            let mut change = connection.begin().await?;
            sqlx::raw_sql(take_lock).execute(&mut *change).await?;
            if !sqlx::query_scalar::<_, bool>(table_exists).fetch_one(&mut *change).await? {
                sqlx::raw_sql("CREATE TABLE proofmill_schema (version BIGINT NOT NULL, name TEXT PRIMARY KEY)")
                    .execute(&mut *change).await?;
            }
            sqlx::raw_sql(add_key).execute(&mut *change).await?;
            sqlx::query("INSERT INTO proofmill_schema SELECT 0, $1 WHERE NOT EXISTS (SELECT 1 FROM proofmill_schema)")
                .bind(&fresh).execute(&mut *change).await?;
            let (version, name): (i64, String) =
                sqlx::query_as("SELECT version, name FROM proofmill_schema").fetch_one(&mut *change).await?;
            let Some(missing) = MIGRATIONS.get(version as usize..) else {
                return Err(Code::StateUnavailable.because(format_args!(
                    "the database of jobs has version {version}, and this proofmill knows only up to {newest}; upgrade proofmill"
                )));
            };
            for &migration in missing {
                sqlx::raw_sql(migration).execute(&mut *change).await?;
            }
            if !missing.is_empty() {
                sqlx::query("UPDATE proofmill_schema SET version = $1").bind(newest).execute(&mut *change).await?;
            }
            change.commit().await?;
            Ok(name)
        })
    }
}
