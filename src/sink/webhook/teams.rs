//! Microsoft Teams workflows. Log text goes only into `TextRun`s, which know no Markdown.

use serde_json::{Value, json};

use super::digest::Digest;

/// Even when every byte is escaped or disarmed, the card stays under 20 KB.
const LONGEST_TEXT: usize = 4000;

pub fn body(digest: &Digest) -> Value {
    let block = |paragraph: &String| {
        // A zero-width space breaks up date functions and mention tags.
        let text = paragraph.replace("{{", "{\u{200b}{").replace("<at", "<\u{200b}at");
        json!({ "type": "RichTextBlock", "separator": true, "inlines": [{ "type": "TextRun", "text": text }] })
    };
    let blocks: Value = digest.paragraphs(LONGEST_TEXT).iter().map(block).collect();
    let card = json!({ "type": "AdaptiveCard", "version": "1.2", "body": blocks });
    json!({ "type": "message", "attachments": [{ "contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": null, "content": card }] })
}
