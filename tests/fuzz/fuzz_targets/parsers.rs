//! Any bytes give valid NDJSON, and the same wherever reads are cut. The first two bytes choose settings and cuts.

#![no_main]

use std::sync::LazyLock;

use tailfold::settings::{Fold, Format, Mode, Source, SourceKind};
use tailfold::{Config, Settings, convert_in_memory};

static CONFIGS: LazyLock<Vec<Config>> = LazyLock::new(|| {
    let settings = |format| {
        let now = Some("2026-11-03T08:00:00Z".into());
        let source = Source { kind: SourceKind::Stdin, format: Some(format), now, ..Source::default() };
        Settings { source: vec![source], ..Settings::default() }
    };
    let mut everything = settings(Format::Auto);
    everything.fold = Some(Fold { mode: Some(Mode::Pattern), annotate: true, ..Fold::default() });
    (everything.enrich.normalize, everything.enrich.redact) = (true, true);
    let all = [settings(Format::Auto), everything, settings(Format::Csv), settings(Format::Logfmt)];
    all.map(|settings| Config::to_end(settings).unwrap()).into()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, read_size, input @ ..] = data else { return };
    let config = &CONFIGS[usize::from(*choice) % CONFIGS.len()];
    let whole = String::from_utf8(convert_in_memory(config, input, usize::MAX)).unwrap();
    for line in whole.split_terminator('\n') {
        assert!(line.starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok(), "{line}");
    }
    assert_eq!(whole.as_bytes(), convert_in_memory(config, input, usize::from(*read_size) + 8));
});
