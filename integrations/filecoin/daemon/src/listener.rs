//! Listening on TCP or on a Unix socket.

use std::{fs, io, os::unix::fs::FileTypeExt, path::Path};

use anyhow::{Context, Result};
use axum::{Router, serve::ListenerExt};
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;

pub enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener),
}

/// Takes the place of a socket that nobody listens on any more, and of nothing else.
async fn bind_unix(path: &Path) -> io::Result<UnixListener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
    let is_refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    if is_socket && UnixStream::connect(path).await.is_err_and(is_refused) {
        fs::remove_file(path)?;
    }
    UnixListener::bind(path)
}

impl Listener {
    /// Takes `HOST:PORT` or `unix://PATH`, as Curio does. Also returns the address, with the port that it really has.
    pub async fn bind(address: &str) -> Result<(Self, String)> {
        let bind = async {
            if let Some(path) = address.strip_prefix("unix://") {
                return Ok((Self::Unix(bind_unix(path.as_ref()).await?), address.into()));
            }
            let listener = TcpListener::bind(address).await?;
            let local = listener.local_addr()?;
            if !local.ip().is_loopback() {
                log::warn!(
                    "anyone who can reach {local} may use this daemon, since it takes no credentials"
                );
            }
            io::Result::Ok((Self::Tcp(listener), local.to_string()))
        };
        bind.await.with_context(|| {
            format!("can't listen on {address}; give a free HOST:PORT or unix://PATH")
        })
    }

    /// Serves until `closing` fires and every request that has come is answered.
    pub async fn serve(self, routes: Router, closing: CancellationToken) -> io::Result<()> {
        let closing = closing.cancelled_owned();
        match self {
            Self::Tcp(listener) => {
                let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
                axum::serve(listener, routes).with_graceful_shutdown(closing).await
            }
            Self::Unix(listener) => {
                axum::serve(listener, routes).with_graceful_shutdown(closing).await
            }
        }
    }
}
