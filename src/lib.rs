//! Tail, parse, fold and forward logs.
#![allow(dead_code)]
mod enrich;
mod filter;
mod fold;
mod metrics;
mod parse;
mod record;
mod state;
