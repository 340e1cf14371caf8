//! Receiving a body into shared memory, within its limits of size and time, and expanding any gzip.

use std::{
    io::{self, Write},
    time::{Duration, Instant},
};

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::{HeaderMap, header},
};
use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use http_body_util::BodyExt;
use tokio::time::timeout;

use crate::{
    failure::{Code, Failure, Outcome},
    payload::{Payload, PayloadWriter},
    system::blocking,
};

/// The slowest upload allowed: a body gets the client timeout, plus a second per this many bytes received.
const MIN_BYTES_PER_SECOND: f64 = 65536.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    Identity,
    Gzip,
}

impl Encoding {
    /// It is `None` for a `Content-Encoding` that isn't supported.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        let Some(name) = headers.get(header::CONTENT_ENCODING) else { return Some(Self::Identity) };
        match &*name.as_bytes().to_ascii_lowercase() {
            b"identity" => Some(Self::Identity),
            b"gzip" | b"x-gzip" => Some(Self::Gzip),
            _ => None,
        }
    }
}

/// A payload that refuses to grow beyond `limit` bytes.
struct Bounded {
    writer: PayloadWriter,
    limit: u64,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.writer.len + bytes.len() as u64 > self.limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

enum Sink {
    Plain(Bounded),
    Gzip(Box<MultiGzDecoder<Bounded>>),
}

impl Sink {
    fn expanded_bytes(&self) -> u64 {
        match self {
            Self::Plain(payload) => payload.writer.len,
            Self::Gzip(decoder) => decoder.get_ref().writer.len,
        }
    }

    /// One frame of gzip can take a second to expand, so that isn't done on a thread that serves requests.
    async fn write(self, bytes: Bytes) -> io::Result<Self> {
        match self {
            Self::Plain(mut payload) => payload.write_all(&bytes).map(|()| Self::Plain(payload)),
            Self::Gzip(mut decoder) => {
                blocking(move || decoder.write_all(&bytes).map(|()| Self::Gzip(decoder))).await
            }
        }
    }

    fn finish(self) -> io::Result<Payload> {
        match self {
            Self::Plain(payload) => payload.writer.seal(),
            Self::Gzip(decoder) => decoder.finish()?.writer.seal(),
        }
    }
}

/// A body that has yet to be read.
pub(super) struct Upload<'a> {
    body: Body,
    encoding: Encoding,
    circuit: &'a str,
    /// The maximum size once expanded.
    limit: u64,
}

fn too_large(circuit: &str, limit: u64) -> Failure {
    Code::TooLarge.because(format_args!(
        "the body is over {limit} bytes, which is the most for the circuit {circuit:?}; check that it is for this circuit"
    ))
}

impl<'a> Upload<'a> {
    /// Refuses a `Content-Length` that is too large. An unknown encoding is ignored, as rapidsnark's route requires.
    pub(super) fn new(request: Request, circuit: &'a str, limit: u64) -> Outcome<Self> {
        let encoding = Encoding::of(request.headers()).unwrap_or(Encoding::Identity);
        let upload = Self { body: request.into_body(), encoding, circuit, limit };
        if upload.body.size_hint().lower() > upload.max_sent_bytes() {
            return Err(too_large(circuit, limit));
        }
        Ok(upload)
    }

    /// Without a limit of its own, gzip could hold any amount that expands to nothing. Deflate's fixed codes
    /// take up to nine bits for a byte.
    fn max_sent_bytes(&self) -> u64 {
        match self.encoding {
            Encoding::Identity => self.limit,
            Encoding::Gzip => self.limit + self.limit / 8 + 1024,
        }
    }

    /// The most memory that it can take.
    pub(super) fn max_bytes(&self) -> u64 {
        let exact = self.body.size_hint().exact();
        exact.filter(|_| self.encoding == Encoding::Identity).unwrap_or(self.limit)
    }

    pub(super) async fn receive(self, idle_timeout: Duration) -> Outcome<Payload> {
        let (max_sent, Self { mut body, encoding, circuit, limit }) = (self.max_sent_bytes(), self);
        let explain = |error: io::Error| {
            match error.kind() {
            _ if error.raw_os_error().is_some() => error.into(),
            io::ErrorKind::FileTooLarge => too_large(circuit, limit),
            _ => Code::BadRequest.because(format_args!(
                "the body's gzip is damaged: {error}; compress it again, or leave out Content-Encoding"
            )),
        }
        };
        let slow =
            |_| Code::Timeout.because("the body came too slowly; send it again, without pauses");
        let broken = |_| Code::BadRequest.because("the body broke off; send it again");

        let payload = Bounded { writer: PayloadWriter::new()?, limit };
        let mut sink = match encoding {
            Encoding::Identity => Sink::Plain(payload),
            Encoding::Gzip => Sink::Gzip(Box::new(MultiGzDecoder::new(payload))),
        };
        let (mut sent, started) = (0, Instant::now());
        loop {
            let earned =
                Duration::from_secs_f64(sink.expanded_bytes() as f64 / MIN_BYTES_PER_SECOND);
            let left = (idle_timeout + earned).saturating_sub(started.elapsed());
            let Some(frame) = timeout(left.min(idle_timeout), body.frame()).await.map_err(slow)?
            else {
                return sink.finish().map_err(explain);
            };
            let bytes = frame.map_err(broken)?.into_data().unwrap_or_default();
            sent += bytes.len() as u64;
            if sent > max_sent {
                return Err(too_large(circuit, limit));
            }
            sink = sink.write(bytes).await.map_err(explain)?;
        }
    }
}
