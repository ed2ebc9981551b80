//! Serving HTTP: the table of routes with the scope that each needs, and the layers around it.

use std::time::Duration;

use axum::{
    Router,
    body::to_bytes,
    extract::{DefaultBodyLimit, Request},
    http::{HeaderValue, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
    serve::ListenerExt,
};
use kcap_api::status::Scope;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower_http::{catch_panic::CatchPanicLayer, set_header::SetResponseHeaderLayer, trace::TraceLayer};
use utoipa::openapi::{
    Info, OpenApi,
    security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme},
};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};

use crate::{ApiError, App, access, custody, upkeep};

/// The largest body of any request but one of records.
const MAX_BODY_BYTES: usize = 8 << 20;

/// The API's routes. One cannot be added without saying who may call it.
#[derive(Default)]
pub struct Routes(OpenApiRouter<App>);

impl Routes {
    /// Adds routes that need a token of at least `scope`.
    pub fn add(self, scope: Scope, (schemas, mut paths, handlers): UtoipaMethodRouter<App>) -> Self {
        for path in paths.paths.values_mut() {
            for operation in
                [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete].into_iter().flatten()
            {
                operation.security = Some(vec![SecurityRequirement::new("token", [scope.to_string()])]);
            }
        }
        let guard = middleware::from_fn(move |request: Request, next: Next| access::require(scope, request, next));
        self.open((schemas, paths, handlers.route_layer(guard)))
    }

    /// Adds routes that need no token.
    pub fn open(self, (schemas, mut paths, handlers): UtoipaMethodRouter<App>) -> Self {
        // Handlers in different features share names, and an operation's id must be unique.
        for path in paths.paths.values_mut() {
            for operation in
                [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete].into_iter().flatten()
            {
                operation.operation_id = None;
            }
        }
        Self(self.0.routes((schemas, paths, handlers)))
    }
}

/// As [`axum::Json`], for answers that are large or asked for often: writing to a `Vec` is much quicker than to its buffer.
pub(crate) fn quick_json(answer: &impl serde::Serialize) -> crate::Result<Response> {
    Ok(([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], serde_json::to_vec(answer)?)
        .into_response())
}

fn document() -> OpenApi {
    let mut document = crate::api().0.into_openapi();
    document.info = Info::new("kcap", env!("CARGO_PKG_VERSION"));
    let bearer = SecurityScheme::Http(HttpBuilder::new().scheme(HttpAuthScheme::Bearer).bearer_format("JWT").build());
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    document
}

impl App {
    /// Serves the API and `pages` until `stop` is cancelled, then ends the background work and disconnects.
    pub async fn serve(
        self,
        listeners: Vec<TcpListener>,
        pages: Router<App>,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let described =
            get(async || axum::Json(document())).route_layer(middleware::from_fn(|request: Request, next: Next| {
                access::require(Scope::Agent, request, next)
            }));
        let router = Router::from(crate::api().0)
            .route("/api/openapi.json", described)
            .route(
                "/api/{*rest}",
                axum::routing::any(async || ApiError::not_found("there is no such route; see /api/openapi.json")),
            )
            .layer(middleware::map_response(refusals_as_json))
            .merge(pages)
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .layer(middleware::from_fn_with_state(self.clone(), upkeep::note_request))
            .layer(middleware::from_fn_with_state(self.clone(), access::identify))
            .layer(SetResponseHeaderLayer::overriding(
                header::X_CONTENT_TYPE_OPTIONS,
                HeaderValue::from_static("nosniff"),
            ))
            .layer(SetResponseHeaderLayer::if_not_present(header::CACHE_CONTROL, HeaderValue::from_static("no-store")))
            .layer(CatchPanicLayer::custom(|_| {
                ApiError::internal("kcap failed; see `kcap local logs`").into_response()
            }))
            .layer(middleware::from_fn_with_state(self.clone(), custody::count_request))
            // The path alone: a query holds search words and sign-in codes.
            .layer(
                TraceLayer::new_for_http()
                    .on_failure(())
                    .make_span_with(|request: &Request| tracing::debug_span!("request", path = request.uri().path())),
            )
            .with_state(self.clone());

        let serving = futures_util::future::try_join_all(listeners.into_iter().map(|listener| {
            let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
            // Given the router itself, axum would build every route again for each connection.
            axum::serve(listener, router.clone().into_make_service())
                .with_graceful_shutdown(stop.clone().cancelled_owned())
                .into_future()
        }));
        let grace = async {
            stop.cancelled().await;
            self.stopping.cancel();
            tokio::time::sleep(Duration::from_secs(5)).await;
        };
        tokio::select! {
            biased;
            () = grace => tracing::warn!("stopped with requests unanswered"),
            served = serving => drop(served?),
        }
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        let writer = async { self.writer.lock().await.close().await };
        let disconnect = async { tokio::join!(self.db.close(), self.lookups.close(), writer) };
        let _ = tokio::time::timeout(Duration::from_secs(2), disconnect).await;
        Ok(())
    }
}

/// axum refuses a malformed query or body in plain text; clients get the same shape for every refusal.
async fn refusals_as_json(response: Response) -> Response {
    let is_plain =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if !(response.status().is_client_error() && is_plain) {
        return response;
    }
    let status = response.status();
    let reason = to_bytes(response.into_body(), 64 << 10).await.unwrap_or_default();
    ApiError::new(status, kcap_api::text::one_line(&String::from_utf8_lossy(&reason), 500)).into_response()
}
