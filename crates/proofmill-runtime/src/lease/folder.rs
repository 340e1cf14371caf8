//! The files of a lock folder.
//!
//! Any user may write to the folder. So this code follows no link, opens nothing in a way that
//! could block, and writes only to files that it has just created.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use proofmill_host::{folders::env_path, os::open_regular};

use super::{
    Role, Ticket,
    lock_file::{LockFile, file_name_part},
};
use crate::{Error, Result};

const MAX_TICKET_BYTES: u64 = 1 << 16;
/// How often a ticket's owner touches the file to show that it is alive.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(50);
/// A draft that is this old and unlocked was left by a process that died while writing it.
const DRAFT_LIFETIME: Duration = Duration::from_secs(60);

/// Where processes that share GPUs keep their locks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockFolder(PathBuf);

/// The result of trying one lock file.
pub(super) enum LockAttempt {
    Locked(LockFile),
    Busy,
    /// The path is not a regular file.
    NotAFile,
}

fn age(file: &File) -> io::Result<Duration> {
    Ok(file.metadata()?.modified()?.elapsed().unwrap_or_default())
}

/// A name that no other process has, even in another container.
fn unique_name() -> String {
    static MADE: AtomicU64 = AtomicU64::new(0);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    format!("{now}-{}-{}", process::id(), MADE.fetch_add(1, Ordering::Relaxed))
}

impl LockFolder {
    /// `PROOFMILL_LOCK_DIR`, or else `/tmp/proofmill-locks`. `TMPDIR` is ignored, since some
    /// programs set it for each job, and their jobs would then not exclude each other.
    pub fn default_path() -> PathBuf {
        env_path("PROOFMILL_LOCK_DIR").unwrap_or_else(|| "/tmp/proofmill-locks".into())
    }

    /// Opens the folder, creating it writable by all users if it doesn't exist.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let folder = Self(path.into());
        folder.make().map_err(|error| folder.unusable(error)).map(|()| folder)
    }

    fn make(&self) -> io::Result<()> {
        self.0.parent().map_or(Ok(()), fs::create_dir_all)?;
        match fs::create_dir(&self.0) {
            Ok(()) => fs::set_permissions(&self.0, Permissions::from_mode(0o777)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                fs::read_dir(&self.0).map(drop)
            }
            Err(error) => Err(error),
        }
    }

    /// Runs `act`. If a cleaner of `/tmp` has removed the folder, recreates it and retries.
    fn within<T>(&self, act: impl Fn() -> io::Result<T>) -> io::Result<T> {
        match act() {
            Err(error) if error.kind() == ErrorKind::NotFound => self.make().and_then(|()| act()),
            outcome => outcome,
        }
    }

    pub(super) fn unusable(&self, cause: impl ToString) -> Error {
        Error::LockFolder { folder: self.0.clone(), cause: cause.to_string() }
    }

    /// The tickets of live processes: holders first, then waiters in the order that they will be
    /// served, then the rest. The tickets of dead processes are deleted.
    pub fn tickets(&self) -> Result<Vec<Ticket>> {
        self.tickets_of(&Role::ALL)
    }

    pub(super) fn tickets_of(&self, roles: &[Role]) -> Result<Vec<Ticket>> {
        let mut tickets = Vec::new();
        for entry in self.within(|| fs::read_dir(&self.0)).map_err(|error| self.unusable(error))? {
            let name = entry.map_err(|error| self.unusable(error))?.file_name();
            // A file that can't be read has just been removed, or isn't a ticket.
            tickets.extend(name.to_str().and_then(|name| self.read_ticket(name, roles).ok()?));
        }
        tickets.sort_by_cached_key(|ticket| (ticket.role, ticket.rank()));
        Ok(tickets)
    }

    fn read_ticket(&self, name: &str, roles: &[Role]) -> io::Result<Option<Ticket>> {
        let (path, role) =
            (self.0.join(name), roles.iter().find(|role| name.ends_with(role.suffix())));
        let opened = if role.is_some() || name.ends_with(".ticket-draft") {
            open_regular(&path)?
        } else {
            None
        };
        let Some(file) = opened else { return Ok(None) };
        let (silence, mut text) = (age(&file)?, Vec::new());
        let Some(&role) = role else {
            let is_left = silence > DRAFT_LIFETIME && file.try_lock_shared().is_ok();
            return if is_left { fs::remove_file(path) } else { Ok(()) }.map(|()| None);
        };
        (&file).take(MAX_TICKET_BYTES).read_to_end(&mut text)?;
        let Some(ticket) = Ticket::from_json(name, role, &text, silence) else { return Ok(None) };
        match file.try_lock_shared() {
            Ok(()) => fs::remove_file(path).map(|()| None),
            Err(TryLockError::WouldBlock) => Ok(Some(ticket)),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Creates a file that all users can read, under a name that no reader takes for a ticket.
    pub(super) fn draft(&self) -> io::Result<TicketFile> {
        let path = self.0.join(unique_name() + ".ticket-draft");
        let draft = TicketFile {
            file: self.within(|| File::create_new(&path))?,
            path,
            last_heartbeat: Instant::now(),
        };
        draft.file.set_permissions(Permissions::from_mode(0o644))?;
        Ok(draft)
    }

    /// Publishes a ticket under a new name. Others see it only once it is complete and locked.
    pub(super) fn post(&self, ticket: &mut Ticket) -> Result<TicketFile> {
        let mut post = || {
            let mut ticket_file = self.draft()?;
            ticket_file.file.try_lock()?;
            ticket_file.file.write_all(ticket.to_json().as_bytes())?;
            ticket.name = unique_name() + ticket.role.suffix();
            let path = self.0.join(&ticket.name);
            fs::rename(&ticket_file.path, &path)?;
            ticket_file.path = path;
            io::Result::Ok(ticket_file)
        };
        post().map_err(|error| self.unusable(error))
    }

    /// The path of the GPU's file with this ending.
    pub(super) fn path_of(&self, gpu: &str, ending: &str) -> PathBuf {
        self.0.join(format!("{}.{ending}", file_name_part(gpu)))
    }

    /// Tries one of a GPU's lock files. These files are never removed, or one process might lock
    /// the old file while another locks a new one.
    pub(super) fn try_lock(&self, gpu: &str, level: usize) -> Result<LockAttempt> {
        let path = self.path_of(gpu, &format!("{level}.lock"));
        let attempt = || {
            let opened = match open_regular(&path) {
                // Linking a draft into place means that the file is readable by all from the start.
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    match fs::hard_link(&self.draft()?.path, &path) {
                        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
                        _ => open_regular(&path),
                    }
                }
                opened => opened,
            };
            let Some(file) = opened? else { return Ok(LockAttempt::NotAFile) };
            match file.try_lock() {
                Ok(()) => Ok(LockAttempt::Locked(LockFile(file))),
                Err(TryLockError::WouldBlock) => Ok(LockAttempt::Busy),
                Err(TryLockError::Error(error)) => Err(error),
            }
        };
        attempt().map_err(|error: io::Error| self.unusable(format!("{}: {error}", path.display())))
    }
}

/// A ticket's file, which is locked until this is dropped.
pub(super) struct TicketFile {
    pub(super) file: File,
    pub(super) path: PathBuf,
    last_heartbeat: Instant,
}

impl TicketFile {
    /// Touches the file if a heartbeat is due. Returns false if the file has been removed.
    pub(super) fn heartbeat(&mut self) -> bool {
        if self.last_heartbeat.elapsed() < HEARTBEAT_INTERVAL {
            return true;
        }
        self.last_heartbeat = Instant::now();
        self.file.set_modified(SystemTime::now()).is_ok() && self.path.exists()
    }
}

impl Drop for TicketFile {
    fn drop(&mut self) {
        // If this fails, the file is left unlocked, and readers ignore it.
        let _ = fs::remove_file(&self.path);
    }
}
