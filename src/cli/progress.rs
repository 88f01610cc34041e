//! A progress bar on a terminal's stderr, for a conversion that takes a while.

use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::sleep;

use crate::metrics::Metrics;

/// The bar is cleared when the future is dropped.
pub async fn show(metrics: Arc<Metrics>, is_wanted: bool) -> Infallible {
    if !is_wanted || !io::stderr().is_terminal() {
        return std::future::pending().await;
    }
    // Only files have a known end. A pipe may be a person typing.
    sleep(Duration::from_millis(500)).await;
    while metrics.lag_bytes.get() == 0 {
        sleep(Duration::from_millis(500)).await;
    }
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left");
    let bar = ProgressBar::no_length()
        .with_style(style.unwrap_or(ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear);
    loop {
        let read = metrics.bytes_read.get();
        bar.set_length(read + metrics.lag_bytes.get().cast_unsigned());
        bar.set_position(read);
        sleep(Duration::from_millis(100)).await;
    }
}
