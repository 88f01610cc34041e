//! Nothing allocates for each line.

use tailfold::settings::{Fold, Mode};
use tailfold::{Config, Settings, convert_in_memory};

#[test]
fn allocations_for_a_block_do_not_grow_with_its_lines() {
    let samples = [
        ("", r#"{"ts":"2026-11-03T08:00:00Z","level":"warn","msg":"say \"hi\" 7","http":{"status":200}}"#),
        ("", r#"time=2026-11-03T08:00:00Z level=warn msg="disk 7 is full""#),
        ("", r#"10.0.0.1 - - [03/Nov/2026:09:00:00 +0100] "GET /a/7 HTTP/1.1" 502 17 "-" "curl/8""#),
        (
            "",
            "2026-11-03T08:00:00Z stderr F 2026-11-03 08:00:00 ERROR failed\n2026-11-03T08:00:00Z stderr F \tat a.B.c(B.java:4)",
        ),
        ("LAST SEEN   TYPE      REASON    OBJECT    MESSAGE\n", "2m3s        Warning   BackOff   pod/a-0   Back-off 7"),
    ];
    for (header, line) in samples {
        for mode in [None, Some(Mode::Exact), Some(Mode::Pattern)] {
            let mut settings = Settings { condition: Some("level >= warn".into()), ..Settings::for_paths(["unused"]) };
            settings.enrich.set.insert("cluster".into(), "prod".into());
            settings.fold = mode.map(|mode| Fold { mode: Some(mode), ..Fold::default() });
            let config = Config::to_end(settings).unwrap();
            let count = |lines: usize| {
                let input = format!("{header}{}", format!("{line}\n").repeat(lines));
                allocation_counter::measure(|| drop(convert_in_memory(&config, input.as_bytes(), usize::MAX)))
                    .count_total
            };
            let (_, few, many) = (count(1), count(100), count(1600));
            // Each growing buffer doubles four times more.
            assert!(many <= few + 30, "{few} allocations for 100 lines and {many} for 1600: {mode:?} {line}");
        }
    }
}
