//! The HTTP routes and their middleware.

mod access;
mod circuits;
mod health;
mod intake;
mod jobs;
mod listener;
mod origins;
mod rapidsnark;
mod upload;
mod verify;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{get, post},
};
pub(crate) use listener::Listener;
pub(crate) use origins::Origins;
use serde_json::{Value, json};

use crate::{
    admission::{Load, LoadCounter},
    catalog::Catalog,
    failure::{Code, Failure},
    jobs::Jobs,
    metrics::Metrics,
    phase::Lifetime,
    pipeline::Pipeline,
    probe::Probe,
    state,
};

/// The state that both a server and a worker have.
pub(crate) struct Process {
    pub(crate) catalog: Catalog,
    pub(crate) state: Arc<state::State>,
    /// `None` on a server that leaves all proving to workers.
    pub(crate) pipeline: Option<Arc<Pipeline>>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) lifetime: Lifetime,
    /// The requests that are held in memory.
    pub(crate) requests: LoadCounter,
    /// The durable jobs that are claimed.
    pub(crate) claims: Arc<LoadCounter>,
    pub(crate) token: Option<String>,
    pub(crate) origins: Origins,
    /// The listen address, as it was configured.
    pub(crate) listen: Option<String>,
    pub(crate) database_probe: Probe,
    pub(crate) store_probe: Probe,
    pub(crate) client_timeout: Duration,
}

/// The state that only a server has.
struct Server {
    process: Arc<Process>,
    jobs: Arc<Jobs>,
    bound: Load,
    /// The default priority of a request.
    priority: proofmill::Priority,
    shared_job: rapidsnark::SharedJob,
}

fn json_text(text: impl Into<String>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], text.into()).into_response()
}

fn json_response(value: &Value) -> Response {
    json_text(format!("{value}\n"))
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.code.status()).expect("a code's status is valid");
        let mut response = (status, json_response(&json!({ "error": self }))).into_response();
        let (name, value) = match self.code {
            Code::QueueFull | Code::Draining | Code::StateUnavailable => (header::RETRY_AFTER, "1"),
            Code::Unauthorized => (header::WWW_AUTHENTICATE, "Bearer"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

async fn guard(State(process): State<Arc<Process>>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map_or("unknown", MatchedPath::as_str);
    let has_body = !hyper::body::Body::is_end_stream(request.body());
    let mut response = match access::check(&process, route, &request) {
        Ok(()) => next.run(request).await,
        Err(failure) => failure.into_response(),
    };
    // The body may be unread, and then the connection can't carry another request.
    if has_body && !response.status().is_success() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    process.metrics.request(route, response.status().as_u16());
    response
}

/// The health and metrics routes, which a worker has too, merged with `others`.
pub(crate) fn router(process: Arc<Process>, others: Router) -> Router {
    let guarded = Router::new()
        .route("/healthz", get(async || json_response(&json!({ "status": "ok" }))))
        .route("/readyz", get(health::ready))
        .route("/metrics", get(health::metrics))
        .with_state(process.clone())
        .merge(others)
        .fallback(async || {
            Code::UnknownRoute
                .because("there is no such route; a server's /openapi.json lists them")
        })
        .method_not_allowed_fallback(async || {
            Code::MethodNotAllowed.because(
                "the route doesn't take this method; the Allow header lists those that it does",
            )
        })
        .layer(from_fn_with_state(process.clone(), guard));
    process.origins.around(guarded)
}

/// The routes that only a server has.
pub(crate) fn api(
    process: Arc<Process>,
    jobs: Arc<Jobs>,
    bound: Load,
    priority: proofmill::Priority,
) -> Router {
    Router::new()
        .route("/openapi.json", get(async || json_text(include_str!("openapi.json"))))
        .route("/v1/circuits", get(circuits::list))
        .route("/v1/circuits/{name}", get(circuits::describe))
        .route("/v1/circuits/{name}/verification_key", get(circuits::verification_key))
        .route("/v1/circuits/{name}/prove", post(circuits::prove))
        .route("/v1/circuits/{name}/verify", post(verify::verify))
        .route("/v1/circuits/{name}/jobs", post(jobs::submit))
        .route("/v1/jobs/{id}", get(jobs::follow).delete(jobs::delete))
        .route("/input/{name}", post(rapidsnark::input))
        .route("/status", get(rapidsnark::status))
        .route("/cancel", post(rapidsnark::cancel))
        .route("/start", post(async || ()))
        .route("/stop", post(async || ()))
        .with_state(Arc::new(Server {
            process,
            jobs,
            bound,
            priority,
            shared_job: Default::default(),
        }))
}
