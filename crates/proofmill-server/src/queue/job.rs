//! A job's row.

use proofmill::Priority;
use serde::de::DeserializeOwned;

use crate::{
    failure::{Code, Failure, Outcome},
    payload::BodyType,
    prover::VerifiedProof,
};

/// The columns of a [`Fields`].
pub(super) const COLUMNS: &str =
    "id, circuit, form, digest, priority, status, attempts, created, due, result, error";

pub(super) type Fields =
    (String, String, String, String, i64, String, i64, i64, i64, Option<String>, Option<String>);

#[derive(Clone)]
pub struct Job {
    pub id: String,
    pub(crate) circuit: String,
    pub(crate) form: BodyType,
    pub(crate) digest: String,
    pub(crate) priority: Priority,
    /// `queued`, `running`, `succeeded`, `failed` or `cancelled`.
    pub(crate) status: String,
    pub(crate) attempts: i64,
    pub(crate) created: i64,
    pub(crate) due: i64,
    pub result: Option<VerifiedProof>,
    pub(crate) error: Option<Failure>,
}

/// Parses a nullable JSON column. The outer `None` means that the text doesn't parse.
fn parsed<T: DeserializeOwned>(text: Option<String>) -> Option<Option<T>> {
    text.map(|text| serde_json::from_str(&text)).transpose().ok()
}

impl Job {
    pub(super) fn new(fields: Fields) -> Outcome<Self> {
        let (id, circuit, form, digest, priority, status, attempts, created, due, result, error) =
            fields;
        let damaged = Code::StateUnavailable
            .because(format_args!("the row of the job {id} is damaged; send the job again"));
        let job = || {
            let form = BodyType::named(&form)?;
            let (priority, result, error) =
                (*Priority::ALL.get(priority as usize)?, parsed(result)?, parsed(error)?);
            Some(Self {
                id,
                circuit,
                form,
                digest,
                priority,
                status,
                attempts,
                created,
                due,
                result,
                error,
            })
        };
        job().ok_or(damaged)
    }

    pub(crate) fn has_ended(&self) -> bool {
        !matches!(&*self.status, "queued" | "running")
    }
}
