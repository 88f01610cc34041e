//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use tokio::net::TcpListener;

use super::Metrics;

/// Runs until it is dropped.
pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>) -> std::io::Result<()> {
    let registry = Arc::new(metrics.registry());
    let expose = move || async move {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &registry);
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], classic(&text))
    };
    let ready = move || async move {
        let sinks = metrics.known_sinks();
        let stalled = sinks
            .iter()
            .filter(|(_, sink)| sink.stalled.get() > 0)
            .map(|(name, _)| format!("sink {name} is not delivering\n"));
        let state = (metrics.state_stalled.get() > 0).then(|| "the state directory cannot be written\n".to_owned());
        match stalled.chain(state).collect::<String>() {
            trouble if trouble.is_empty() => (StatusCode::OK, "ready\n".to_owned()),
            trouble => (StatusCode::SERVICE_UNAVAILABLE, trouble),
        }
    };
    let routes = Router::new()
        .route("/metrics", get(expose))
        .route("/healthz", get(async || "alive\n"))
        .route("/readyz", get(ready));
    axum::serve(listener, routes).await
}

/// OpenMetrics describes a counter without its `_total`. The classic format, which every scraper reads, has it.
fn classic(open_metrics: &str) -> String {
    let mut text = open_metrics.replace("# EOF\n", "");
    for name in open_metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter")) {
        text = text.replace(&format!(" {name} "), &format!(" {name}_total "));
    }
    text
}
