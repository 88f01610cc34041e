//! Discord. Log text stands in a code block that it cannot close, and all mentions are turned off.

use reqwest::Url;
use serde_json::{Value, json};

use super::digest::Digest;

const LONGEST_CONTENT: usize = 2000;
const SUPPRESS_EMBEDS: u8 = 4;

pub fn body(digest: &Digest) -> Value {
    let text = digest.paragraphs(LONGEST_CONTENT - 20).join("\n\n").replace('`', "ˋ");
    json!({ "content": format!("```\n{text}\n```"), "allowed_mentions": { "parse": [] }, "flags": SUPPRESS_EMBEDS })
}

/// Without `wait`, Discord answers before it knows whether the message was saved.
pub fn adapt(url: &mut Url) {
    if !url.query_pairs().any(|(name, _)| name == "wait") {
        url.query_pairs_mut().append_pair("wait", "true");
    }
}
