//! Prints the causes of the warnings in a log or dump, with their counts.
//!
//! ```sh
//! cargo run --example worst_causes -- examples/ticket.txt
//! ```

use futures_util::TryStreamExt;
use serde::Deserialize;
use tailfold::settings::{Fold, Mode};
use tailfold::{Config, Pipeline, Settings};

#[derive(Deserialize)]
struct Folded {
    #[serde(rename = "_fold")]
    group: Group,
}

#[derive(Deserialize)]
struct Group {
    count: u64,
    pattern: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).unwrap_or("examples/ticket.txt".into());
    let settings = Settings {
        condition: Some("level >= warn".into()),
        fold: Some(Fold { mode: Some(Mode::Pattern), ..Fold::default() }),
        ..Settings::for_paths([path])
    };
    let mut records = Pipeline::new(Config::to_end(settings)?).records();
    while let Some(record) = records.try_next().await? {
        let Folded { group } = record.parse()?;
        println!("{:>6}  {}", group.count, group.pattern.escape_debug());
    }
    Ok(())
}
