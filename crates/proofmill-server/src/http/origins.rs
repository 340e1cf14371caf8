//! `--allow-origin`: which web applications a browser may let call the server (the Fetch standard's CORS).

use std::time::Duration;

use axum::{
    Router,
    http::{HeaderName, HeaderValue, Method},
};
use proofmill::{Error, Result};
use tower_http::cors::{AllowOrigin, CorsLayer};

use crate::settings::ANY_ORIGIN;

const REQUEST_HEADERS: [&str; 4] =
    ["authorization", "content-encoding", "content-type", "idempotency-key"];
const RESPONSE_HEADERS: [&str; 3] = ["location", "proofmill-device", "retry-after"];
/// How long a browser may remember a preflight's answer.
const MAX_AGE: Duration = Duration::from_secs(600);

#[derive(Clone, Default)]
pub(crate) struct Origins(Vec<HeaderValue>);

impl Origins {
    pub(crate) fn new(origins: &[HeaderValue], has_token: bool) -> Result<Self> {
        let origins = Self(origins.into());
        if origins.allow_any() && !has_token {
            return Err(Error::Usage(
                "--allow-origin * would let every web page use a server that has no token; name the origins, or give a token".into(),
            ));
        }
        Ok(origins)
    }

    fn allow_any(&self) -> bool {
        self.0.iter().any(|origin| origin == ANY_ORIGIN)
    }

    pub(super) fn lists(&self, origin: &HeaderValue) -> bool {
        self.0.contains(origin)
    }

    /// It goes outside the check of the token, which a preflight lacks, and so that a page can read refusals too.
    pub(super) fn around(&self, router: Router) -> Router {
        if self.0.is_empty() {
            return router;
        }
        let allowed =
            if self.allow_any() { AllowOrigin::any() } else { AllowOrigin::list(self.0.clone()) };
        let layer = CorsLayer::new()
            .allow_origin(allowed)
            .allow_methods([Method::GET, Method::POST, Method::DELETE])
            .allow_headers(REQUEST_HEADERS.map(HeaderName::from_static))
            .expose_headers(RESPONSE_HEADERS.map(HeaderName::from_static))
            .allow_private_network(true)
            .max_age(MAX_AGE);
        router.layer(layer)
    }
}
