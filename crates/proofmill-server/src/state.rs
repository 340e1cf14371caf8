//! Opening the queue and the store that durable jobs live in.

use std::{
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use proofmill::{Error, Result};

use crate::{
    failure::{Code, Failure},
    queue::{Address, Database, Queue},
    settings::Node,
    store::{BODIES, Store},
};

pub(crate) struct State {
    pub(crate) queue: Queue,
    pub(crate) store: Store,
    /// For local state, the lock that keeps other processes out of its folder.
    lock: Option<File>,
}

fn default_folder() -> Result<PathBuf> {
    let no_home =
        || Error::Usage("there is no home folder for jobs' state; give --state DIR".into());
    proofmill_host::folders::state().ok_or_else(no_home)
}

/// Opens a file, or creates it for its owner alone.
fn create_private(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

/// Sets an existing file's mode to 0600. Only its owner may do that, so a failure is just a warning.
fn make_private(path: &Path) {
    if path.metadata().is_ok_and(|file| file.mode() & 0o077 != 0)
        && let Err(cause) = fs::set_permissions(path, Permissions::from_mode(0o600))
    {
        tracing::warn!("other users may read {path:?}, and its mode can't be changed: {cause}");
    }
}

impl State {
    /// Opens a fleet's shared database and store, if the options name them.
    pub(crate) async fn shared(node: &Node, connections: u32) -> Result<Option<Self>> {
        let Some((database, store)) = node.database.as_ref().zip(node.store.as_ref()) else {
            return Ok(None);
        };
        let (address, store) = (Address::parse(database)?, Store::bucket(store, node.cloud_role)?);
        let queue = Queue::open(Database::postgres(address, connections).await?).await?;
        let store = store.of_queue(&queue.name);
        store.check_rights().await?;
        Ok(Some(Self { queue, store, lock: None }))
    }

    pub(crate) async fn local(folder: Option<&Path>) -> Result<Self> {
        let folder = folder.map_or_else(default_folder, |folder| Ok(folder.into()))?;
        let bodies = folder.join(BODIES);
        let unusable = |cause: io::Error| {
            Code::StateUnavailable.because(format_args!(
                "{folder:?} can't hold the jobs' state: {cause}; give --state a folder that can be written"
            ))
        };
        DirBuilder::new().recursive(true).mode(0o700).create(&bodies).map_err(unusable)?;
        let lock = create_private(&folder.join("lock")).map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Code::StateUnavailable.because(format_args!(
                "{folder:?} is in use by another server; stop that one, or give --state another folder"
            )),
            TryLockError::Error(cause) => unusable(cause),
        })?;
        let file = std::path::absolute(folder.join("jobs.sqlite")).map_err(unusable)?;
        // SQLite creates its `-wal` and `-shm` files with the mode of this one.
        create_private(&file).map_err(unusable)?;
        for name in ["jobs.sqlite", "jobs.sqlite-wal", "jobs.sqlite-shm"] {
            make_private(&folder.join(name));
        }
        let open = async { Queue::open(Database::sqlite(&file).await?).await };
        let queue = open.await.map_err(|Failure { code, message, .. }| {
            code.because(format_args!("{file:?}: {message}"))
        })?;
        File::open(&folder).and_then(|folder| folder.sync_all()).map_err(unusable)?;
        Ok(Self { queue, store: Store::Folder(bodies), lock: Some(lock) })
    }

    /// Whether this is the only process that takes jobs, or stores them.
    pub(crate) fn is_alone(&self) -> bool {
        self.lock.is_some()
    }
}
