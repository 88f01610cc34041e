//! Drives the built binary, as its users do. All traffic stays on loopback.

mod alerts;
mod converting;
#[cfg(feature = "nats")]
mod fleet;
mod following;
mod operating;
mod shipped;
mod support;
