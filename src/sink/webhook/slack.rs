//! Slack. Log text goes only into `plain_text`, where it can neither mention anyone nor add markup.

use serde_json::{Value, json};

use super::digest::Digest;
use crate::record::cut;

const LONGEST_SECTION: usize = 3000;

pub fn body(digest: &Digest) -> Value {
    let paragraphs = digest.paragraphs(LONGEST_SECTION);
    let section = |text: &String| json!({ "type": "section", "text": { "type": "plain_text", "text": escaped(text), "emoji": false } });
    json!({
        "text": escaped(&paragraphs.join("\n")),
        "blocks": paragraphs.iter().map(section).collect::<Value>(),
        "mrkdwn": false,
        "parse": "none",
        "unfurl_links": false,
        "unfurl_media": false,
    })
}

/// Escaping makes text longer, and a cut must not fall inside an entity.
fn escaped(text: &str) -> String {
    let escape = |limit| cut(text, limit).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    (1..=5).map(|share| escape(LONGEST_SECTION / share)).find(|text| text.len() <= LONGEST_SECTION).unwrap_or_default()
}
