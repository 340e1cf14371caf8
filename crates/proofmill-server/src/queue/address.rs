//! Parsing a PostgreSQL URL. Unsupported parameters are errors.

use proofmill::{Error, Result};
use reqwest::Url;
use sqlx::{ConnectOptions, postgres::PgConnectOptions};

/// The parameters that sqlx 0.9 supports, besides `options[NAME]`. It silently ignores any other.
const PARAMETERS: [&str; 18] = [
    "sslmode",
    "ssl-mode",
    "sslrootcert",
    "ssl-root-cert",
    "ssl-ca",
    "sslcert",
    "ssl-cert",
    "sslkey",
    "ssl-key",
    "statement-cache-capacity",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];

#[derive(Clone)]
pub struct Address {
    pub options: PgConnectOptions,
    /// Whether to refuse a read-only server when connecting.
    pub(super) must_be_writable: bool,
}

impl Address {
    /// No error shows the URL, which may hold a password.
    pub fn parse(text: &str) -> Result<Self> {
        let bad = |cause: &str| Error::Usage(format!("--database {cause}"));
        let malformed =
            || bad("is no PostgreSQL URL of one host; give postgres://USER@HOST:PORT/NAME");
        let is_postgres = |url: &Url| {
            matches!(url.scheme(), "postgres" | "postgresql")
                && !url.host_str().unwrap_or_default().contains(',')
        };
        let url = Url::parse(text).ok().filter(is_postgres).ok_or_else(malformed)?;
        let mut must_be_writable = false;
        for (name, value) in url.query_pairs() {
            match (&*name, &*value) {
                ("target_session_attrs", "any") => {}
                ("target_session_attrs", "read-write" | "primary") => must_be_writable = true,
                ("target_session_attrs", _) => {
                    return Err(bad(
                        "must take writes; give target_session_attrs=read-write, or leave that out",
                    ));
                }
                _ if PARAMETERS.contains(&&*name) || name.starts_with("options[") => {}
                _ => {
                    return Err(bad(&format!(
                        "has the parameter {name:?}, which isn't supported; leave it out"
                    )));
                }
            }
        }
        // PgBouncer refuses a start-up parameter that it doesn't know.
        let options = PgConnectOptions::from_url(&url).map_err(|_| malformed())?;
        let options = options
            .application_name("proofmill")
            .extra_float_digits(None)
            .disable_statement_logging();
        Ok(Self { options, must_be_writable })
    }
}
