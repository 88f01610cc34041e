//! Spaces requests so that no period ever holds more than its limit, and none has to wait long.

use std::str::FromStr;
use std::time::Duration;

use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    pub requests: u32,
    pub period: Duration,
}

impl FromStr for RateLimit {
    type Err = &'static str;

    /// `20/m`, `5/s` or `25/5m`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let (requests, period) = text.split_once('/').map(|(requests, period)| (requests.trim(), period.trim()))?;
            let period = if period.starts_with(|first: char| first.is_ascii_digit()) {
                period.into()
            } else {
                format!("1{period}")
            };
            let period = Duration::try_from(period.parse::<jiff::SignedDuration>().ok()?)
                .ok()
                .filter(|period| period.as_secs() <= 86_400)?;
            Some(Self { requests: requests.parse().ok().filter(|&requests| requests > 0)?, period })
        };
        read().ok_or("expected a rate such as \"20/m\", \"5/s\" or \"25/5m\", over 24 hours at most")
    }
}

/// A quarter of the limit may go in a burst, and the rest is spread evenly over the period.
pub struct Limiter {
    interval: Duration,
    /// How far ahead of the even pace a burst may get.
    lead: Duration,
    least_gap: Duration,
    /// When the next request would be due at the even pace.
    paced: Option<Instant>,
    paused_until: Option<Instant>,
}

impl Limiter {
    /// `least_gap` gives way to a limit that is faster.
    pub fn new(limit: Option<RateLimit>, least_gap: Duration) -> Self {
        let RateLimit { requests, period } = limit.unwrap_or(RateLimit { requests: 1, period: Duration::ZERO });
        let (burst, least_gap) = (requests / 4, least_gap.min(period / requests));
        let interval = period / (requests - burst);
        Self { interval, lead: interval * burst.saturating_sub(1), least_gap, paced: None, paused_until: None }
    }

    pub fn ready_at(&self) -> Option<Instant> {
        self.paced.and_then(|paced| paced.checked_sub(self.lead)).max(self.paused_until)
    }

    pub fn note_request(&mut self, now: Instant) {
        self.paced = Some(self.paced.map_or(now, |paced| paced.max(now)) + self.interval);
        self.pause_until(now + self.least_gap);
    }

    pub fn pause_until(&mut self, time: Instant) {
        self.paused_until = self.paused_until.max(Some(time));
    }
}
