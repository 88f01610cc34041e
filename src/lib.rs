//! Tail, parse, fold and forward logs.
#![allow(dead_code)]
mod filter;
mod parse;
mod record;
