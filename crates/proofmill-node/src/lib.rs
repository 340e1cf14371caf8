//! The native part of the npm package. Only `packages/npm/lib/call.cjs` uses it, and it is not a stable API.
//!
//! JavaScript fills a [`Call`] with its files and starts it. The call then runs on a thread of its own, and holds no
//! reference to any JavaScript value, which the caller could change or detach meanwhile.

// napi's macros register each item through unsafe code of their own.
#![allow(unsafe_code)]

mod cache;
mod ceremony;
mod dispatch;
mod failure;
mod files;
mod log;
mod pieces;
mod prepared;
mod proving;
mod request;

use std::{
    io, mem,
    panic::{self, AssertUnwindSafe},
    sync::mpsc,
    thread,
    time::Duration,
};

use napi::{
    Env, Result,
    bindgen_prelude::{Buffer, Either, Object, Uint8Array},
};
use napi_derive::napi;
use proofmill::{Cancellation, Protocol, solidity};

use self::{
    cache::{Hasher, Kind},
    failure::Failure,
    files::File,
    log::Line,
    request::Answer,
};

/// As much as a program's main thread has.
const STACK_BYTES: usize = 8 << 20;
/// How long an exiting process waits for a cancelled call to delete its drafts and leave the GPU.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Proofs keep every core busy, and the event loop mustn't queue behind them. On Linux a thread has a niceness of its
/// own, which the library's threads inherit from the call that starts them.
fn yield_to_the_event_loop() {
    const NICENESS: i32 = 5;
    if cfg!(target_os = "linux") {
        // A refusal costs only some latency.
        let _ = rustix::process::nice(NICENESS);
    }
}

type Work = Box<dyn FnOnce() + Send>;

/// Starts a thread that does the work that it is sent, until the sender is dropped.
fn worker() -> io::Result<mpsc::Sender<Work>> {
    let (sender, receiver) = mpsc::channel::<Work>();
    thread::Builder::new().name("proofmill".into()).stack_size(STACK_BYTES).spawn(move || {
        yield_to_the_event_loop();
        receiver.into_iter().for_each(|work| work());
    })?;
    Ok(sender)
}

/// Node finalises all dead buffers of ours in one go, which after thousands of calls would hold up the event loop.
/// So a short result travels as a string.
fn string_if_short(text: Vec<u8>) -> Either<String, Buffer> {
    match text.len() <= pieces::MAX_BYTES {
        true => Either::A(String::from_utf8_lossy(&text).into()),
        false => Either::B(text.into()),
    }
}

/// How a call ended.
#[napi(object, object_from_js = false)]
pub struct Reply {
    /// Why it failed, if it did.
    pub failure: Option<Failure>,
    /// Its result, as lines of JSON that `pieces.rs` describes.
    pub pieces: Either<String, Buffer>,
    /// Its output, if that was wanted in memory.
    pub output: Option<Uint8Array>,
    /// What it logged.
    pub log: Vec<Line>,
}

/// One operation at a time. These objects are reused, since they too would be finalised in one go.
#[napi]
#[derive(Default)]
pub struct Call {
    files: Vec<File>,
    hasher: Hasher,
    cancellation: Cancellation,
    /// It disconnects when the thread has done its work.
    running: Option<mpsc::Receiver<()>>,
    /// Its thread is kept too. Mapping a new stack would have the event loop wait for other threads' page faults.
    worker: Option<mpsc::Sender<Work>>,
}

#[napi]
impl Call {
    /// A call with no files yet.
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes it ready for another operation.
    #[napi]
    pub fn reset(&mut self) {
        let mut old = mem::take(self);
        self.worker = old.worker.take();
        if !old.files.is_empty() {
            // Clearing a large copy is slow. If there is no thread for that, it happens here.
            let _ = thread::Builder::new().spawn(|| drop(old));
        }
    }

    /// Adds a file on disk.
    #[napi]
    pub fn add_path(&mut self, path: String) {
        self.files.push(File::Path(path.into()));
    }

    /// Adds a file in memory, which [`append`](Self::append) then fills. Returns false if there is no room for it.
    #[napi]
    pub fn add_bytes(&mut self, name: String, len: i64) -> bool {
        File::in_memory(name, len).map(|file| self.files.push(file)).is_some()
    }

    /// Copies the next part of the last file.
    #[napi]
    pub fn append(&mut self, part: &[u8]) {
        if let Some(File::Memory { bytes, .. }) = self.files.last_mut() {
            bytes.extend_from_slice(part);
        }
    }

    /// Hashes the next part of a key or a `.wasm` that may be prepared already.
    #[napi]
    pub fn hash(&mut self, part: &[u8]) {
        self.hasher.write(part);
    }

    /// Adds the key or the `.wasm` that has been hashed, and returns false if it isn't prepared.
    #[napi]
    pub fn add_prepared(&mut self, is_key: bool) -> bool {
        let kind = if is_key { Kind::Key } else { Kind::Circuit };
        let found = cache::find(kind, mem::take(&mut self.hasher));
        found.map(|prepared| self.files.push(File::Prepared(prepared))).is_some()
    }

    /// Starts a request of `request.rs`, and returns a promise of its [`Reply`].
    #[napi]
    pub fn start<'env>(&mut self, env: &'env Env, request: String) -> Result<Object<'env>> {
        let (deferred, promise) = env.create_deferred()?;
        let (files, cancellation) = (mem::take(&mut self.files), self.cancellation.clone());
        let (is_running, running) = mpsc::channel();
        self.running = Some(running);
        let worker = self.worker.take().map_or_else(worker, Ok)?;
        let sent = worker.send(Box::new(move || {
            let work = AssertUnwindSafe(move || dispatch::run(&request, &files, cancellation));
            let (outcome, log) = log::collect(|| panic::catch_unwind(work));
            let (Answer { pieces, output }, failure) = match outcome {
                Ok(Ok(answer)) => (answer, None),
                Ok(Err(error)) => (Answer::default(), Some(error.into())),
                Err(_) => (Answer::default(), Some(Failure::panic())),
            };
            drop(is_running);
            deferred.resolve(move |_| {
                Ok(Reply {
                    failure,
                    pieces: string_if_short(pieces),
                    output: output.map(Uint8Array::new),
                    log,
                })
            });
        }));
        sent.map_err(|_| napi::Error::from_reason("the call's thread has ended"))?;
        self.worker = Some(worker);
        Ok(promise)
    }

    /// Makes the call fail as soon as it can.
    #[napi]
    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// Blocks until a cancelled call has ended, for a process that is exiting.
    #[napi]
    pub fn join(&self) {
        self.running.as_ref().map(|running| running.recv_timeout(EXIT_TIMEOUT));
    }
}

/// A worker thread that is terminated drops its calls without an `exit` event, and its process may be exiting too.
impl Drop for Call {
    fn drop(&mut self) {
        self.cancel();
        self.join();
    }
}

/// The contracts of Groth16, PLONK and fflonk, with a `{{NAME}}` for each part that depends on the key.
#[napi]
pub fn templates() -> Vec<String> {
    [Protocol::Groth16, Protocol::Plonk, Protocol::Fflonk].map(solidity::template).into()
}
