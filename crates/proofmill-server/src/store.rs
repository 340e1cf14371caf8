//! Where durable jobs' bodies wait: a local folder, or an S3 bucket. Each is named by its job's id.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use futures_util::StreamExt;
use object_store::{
    ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey},
    path::Path as Location,
};
use proofmill::Error;
use tokio::time::timeout;

use crate::{
    failure::{Code, Failure, Outcome, with_causes},
    payload::{Payload, PayloadWriter},
    system::{blocking, is_id, prepare_tls, random_id},
    throttle::Throttle,
};

/// It names the layout's version.
pub(crate) const BODIES: &str = "bodies-1";
/// How long a bucket may be silent.
const TIMEOUT: Duration = Duration::from_secs(120);
/// An upload shows no progress, so it gets a second more for each so many bytes.
const MIN_BYTES_PER_SECOND: u64 = 2_000_000;
/// Clients and the sweeper wait for a deletion.
const DELETE_TIME: Duration = Duration::from_secs(10);
/// Twice the size at which SQLite starts its write-ahead log over.
const DATABASE_RESERVE: u64 = 8 << 20;
/// S3's limit on one PUT.
const MAX_OBJECT_BYTES: u64 = 5_000_000_000;

pub(crate) enum Store {
    Folder(PathBuf),
    Bucket(AmazonS3, Location),
}

/// Logs the cause, whose endpoint and bucket are no business of a client's.
fn unavailable(error: impl std::error::Error) -> Failure {
    static FAILURES: Throttle = Throttle::new();
    FAILURES.warn(format_args!("the store of witnesses failed: {}", with_causes(&error)));
    Code::StateUnavailable.because(
        "the store of witnesses is unavailable, as the log explains; mend that, or try again later",
    )
}

/// Refuses a body that would leave the database on the same disk no room to end jobs, and so free any.
fn require_room(folder: &Path, bytes: usize) -> io::Result<()> {
    let free = proofmill_host::os::free_bytes(folder)?;
    if free.is_none_or(|free| free >= bytes as u64 + DATABASE_RESERVE) {
        return Ok(());
    }
    Err(io::Error::new(io::ErrorKind::StorageFull, format!("the disk of {folder:?} is full")))
}

fn upload_time(bytes: u64) -> Duration {
    TIMEOUT + Duration::from_secs(bytes / MIN_BYTES_PER_SECOND)
}

async fn in_time<T>(answer: impl Future<Output = T>) -> Outcome<T> {
    timeout(TIMEOUT, answer).await.map_err(unavailable)
}

async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Outcome<T> {
    blocking(work).await.map_err(unavailable)
}

impl Store {
    /// A client with no credentials would ask the network for some, so that has to be asked for.
    pub(crate) fn bucket(url: &str, has_role: bool) -> proofmill::Result<Self> {
        let bad = |cause: &str| Error::Usage(format!("--store {url:?} can't be used: {cause}"));
        let rest = url.strip_prefix("s3://").unwrap_or_default();
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        let prefix = Location::parse(prefix)
            .ok()
            .filter(|_| !bucket.is_empty() && bucket.bytes().all(is_plain));
        let prefix = prefix
            .ok_or_else(|| bad("it is no bucket's URL; give s3://BUCKET or s3://BUCKET/PREFIX"))?;
        let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
        if !has_role && builder.get_config_value(&AmazonS3ConfigKey::AccessKeyId).is_none() {
            return Err(bad(
                "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or add --cloud-role",
            ));
        }
        let endpoints = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
        let endpoint =
            endpoints.iter().find_map(|key| builder.get_config_value(key)).unwrap_or_default();
        let setting = |key| AmazonS3ConfigKey::Client(key);
        // Not every server that speaks S3 has the call that deletes many objects.
        let mut builder = builder
            .with_config(AmazonS3ConfigKey::DisableBulkDelete, "true")
            .with_retry(RetryConfig {
                max_retries: 3,
                retry_timeout: Duration::from_secs(30),
                ..Default::default()
            })
            .with_config(
                setting(object_store::ClientConfigKey::Timeout),
                format!("{}s", upload_time(MAX_OBJECT_BYTES).as_secs()),
            );
        // Signing a body would hash it on a thread that serves requests, and workers check its digest.
        if std::env::var_os("AWS_UNSIGNED_PAYLOAD").is_none() {
            builder = builder.with_unsigned_payload(true);
        }
        if endpoint.starts_with("http://") {
            builder = builder.with_allow_http(true);
        }
        prepare_tls();
        let client =
            builder.build().map_err(|error| bad(&format!("{error}; check the AWS_ variables")))?;
        Ok(Self::Bucket(client, prefix.join(BODIES)))
    }

    /// The part of a bucket that is one queue's alone, so that it never sweeps away another's bodies.
    pub(crate) fn of_queue(self, name: &str) -> Self {
        match self {
            Self::Bucket(client, prefix) => Self::Bucket(client, prefix.join(name)),
            folder => folder,
        }
    }

    /// It is durable on return. Nothing reads it before then, since its job doesn't exist yet.
    pub(crate) async fn put(&self, id: &str, body: &Payload) -> Outcome<()> {
        let bytes = body.map()?;
        match self {
            Self::Folder(folder) => {
                let (folder, path) = (folder.clone(), folder.join(id));
                on_disk(move || {
                    require_room(&folder, bytes.len())?;
                    let mut file =
                        File::options().write(true).create_new(true).mode(0o600).open(&path)?;
                    let written = file.write_all(&bytes).and_then(|()| file.sync_all());
                    written
                        .and_then(|()| File::open(folder)?.sync_all())
                        .inspect_err(|_| drop(fs::remove_file(path)))
                })
                .await
            }
            Self::Bucket(..) if body.len > MAX_OBJECT_BYTES => Err(Code::TooLarge.because(
                "a job's body in S3 may have 5 GB; send an input, or use a server's own /prove",
            )),
            Self::Bucket(client, prefix) => {
                let place = prefix.clone().join(id);
                let put = client.put(&place, Bytes::from_owner(bytes).into());
                timeout(upload_time(body.len), put)
                    .await
                    .map_err(unavailable)?
                    .map(drop)
                    .map_err(unavailable)
            }
        }
    }

    /// It is `None` if the store answers that it has no such body.
    async fn get(&self, id: &str) -> Outcome<Option<Payload>> {
        let mut writer = PayloadWriter::new()?;
        match self {
            Self::Folder(folder) => {
                let path = folder.join(id);
                on_disk(move || {
                    let file = match File::open(path) {
                        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                        file => file?,
                    };
                    io::copy(&mut io::BufReader::with_capacity(1 << 20, file), &mut writer)?;
                    writer.seal().map(Some)
                })
                .await
            }
            Self::Bucket(client, prefix) => {
                let object = match in_time(client.get(&prefix.clone().join(id))).await? {
                    Err(object_store::Error::NotFound { .. }) => return Ok(None),
                    object => object.map_err(unavailable)?,
                };
                let mut chunks = object.into_stream();
                while let Some(chunk) = in_time(chunks.next()).await? {
                    writer.write_all(&chunk.map_err(unavailable)?)?;
                }
                Ok(Some(writer.seal()?))
            }
        }
    }

    /// Like [`get`](Self::get). The outer failure is the whole store's, and the inner one this body's.
    pub(crate) async fn fetch(&self, id: &str) -> Outcome<Outcome<Option<Payload>>> {
        if let Ok(body) = self.get(id).await {
            return Ok(Ok(body));
        }
        // A store that works can say that it has no such body.
        self.get(&random_id()?).await?;
        Ok(self.get(id).await)
    }

    async fn delete(&self, id: &str) -> Outcome<()> {
        match self {
            Self::Folder(folder) => {
                let (path, is_gone) =
                    (folder.join(id), |error: &io::Error| error.kind() == io::ErrorKind::NotFound);
                on_disk(move || {
                    fs::remove_file(path)
                        .or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) })
                })
                .await
            }
            Self::Bucket(client, prefix) => {
                let deleted = timeout(DELETE_TIME, client.delete(&prefix.clone().join(id))).await;
                match deleted.map_err(unavailable)? {
                    Err(object_store::Error::NotFound { .. }) => Ok(()),
                    other => other.map_err(unavailable),
                }
            }
        }
    }

    /// Uses every right that is needed, since a missing one is better found now than by a client.
    pub(crate) async fn check_rights(&self) -> Outcome<()> {
        let id = random_id()?;
        self.put(&id, &PayloadWriter::new()?.seal()?).await?;
        self.get(&id).await?;
        self.list().await?;
        self.delete(&id).await
    }

    /// Writes an empty body and deletes it.
    pub(crate) async fn probe(&self) -> Outcome<()> {
        let id = random_id()?;
        self.put(&id, &PayloadWriter::new()?.seal()?).await?;
        self.delete(&id).await
    }

    /// A failure is only a warning, since the sweeper will try again.
    pub(crate) async fn discard(&self, id: &str) {
        if let Err(failure) = self.delete(id).await {
            tracing::warn!("the witness of the job {id} isn't deleted yet: {}", failure.message);
        }
    }

    /// Every body's id, and when it was written.
    pub(crate) async fn list(&self) -> Outcome<Vec<(String, SystemTime)>> {
        let mut bodies = Vec::new();
        match self {
            Self::Folder(folder) => {
                let folder = folder.clone();
                let describe = |entry: fs::DirEntry| {
                    Some((
                        entry.file_name().into_string().ok()?,
                        entry.metadata().ok()?.modified().ok()?,
                    ))
                };
                bodies = on_disk(move || {
                    Ok(fs::read_dir(folder)?.flatten().filter_map(describe).collect())
                })
                .await?;
            }
            Self::Bucket(client, prefix) => {
                let mut objects = client.list(Some(prefix));
                while let Some(object) = in_time(objects.next()).await? {
                    let object = object.map_err(unavailable)?;
                    let name = object.location.filename().unwrap_or_default();
                    bodies.push((name.into(), object.last_modified.into()));
                }
            }
        }
        bodies.retain(|(name, _)| is_id(name));
        Ok(bodies)
    }
}
