use std::fs;

use crate::support::*;

fn numbers(range: std::ops::Range<u64>) -> Vec<Json> {
    range.map(Json::from).collect()
}

#[test]
fn a_directory_that_comes_later_is_followed_with_and_without_notifications() {
    for flags in [&[][..], &["--poll"]] {
        let scratch = Scratch::new();
        let mut daemon =
            scratch.spawn(scratch.command(TAILFOLD, &[&["-f", "logs", "-o", "out.ndjson"], flags].concat()));
        eventually("a start", || scratch.path("out.ndjson").exists().then_some(()));
        scratch.append("logs/new/a.log", numbered(0..2));
        assert_eq!(scratch.await_records("out.ndjson", 2)[0]["_file"], "logs/new/a.log");
        assert_eq!(daemon.stop(), 0);
        scratch.append("logs/new/a.log", numbered(2..3));
        daemon.restart();
        assert_eq!(column(&scratch.await_records("out.ndjson", 3), "/n"), numbers(0..3));
    }
}

/// The run has a file sink that rotates, a folding sink and a webhook, and is killed at each crash point in turn.
#[test]
#[cfg(debug_assertions)]
fn a_crash_at_any_step_of_a_commit_neither_loses_nor_repeats() {
    for point in 0.. {
        let (scratch, hook) = (Scratch::new(), Receiver::new(|_, _| OK));
        let counts = "[[sink]]\ntype = 'file'\nname = 'counts'\npath = 'counts.ndjson'\nfold = { by = ['_file'] }\n";
        scratch.append("logs/a.log", numbered(0..40));
        scratch.append("done", "");
        scratch.configure(
            "until_file = 'done'",
            &format!("{FILE_SINK}max_size = 700\nkeep = 9\n{counts}{}", hook.sink("")),
        );
        let mut doomed = scratch.command(TAILFOLD, &["run", "t.toml"]);
        doomed.env("TAILFOLD_CRASH_AT", point.to_string());
        let has_survived = Scratch::finish(doomed, "").status == 0;
        scratch.append("logs/a.log", numbered(40..45));
        assert_eq!(scratch.run(&["run", "t.toml"], "").stderr, "", "point {point}");

        let files = (1..10)
            .rev()
            .map(|number| format!("out.ndjson.{number}"))
            .chain(["out.ndjson".into()])
            .map(|name| scratch.text(&name));
        assert_eq!(
            column(&ndjson(&files.inspect(|text| assert!(text.len() <= 700)).collect::<String>()), "/n"),
            numbers(0..45),
            "point {point}"
        );
        assert_eq!(total(&ndjson(&scratch.text("counts.ndjson"))), 45, "point {point}");
        assert_eq!(column(&hook.records(), "/n"), numbers(0..45), "point {point}");
        if has_survived {
            return assert!(point > 15);
        }
    }
}

#[test]
fn damaged_state_is_set_aside_and_nothing_is_lost() {
    let scratch = Scratch::new();
    scratch.append("logs/a.log", numbered(0..3));
    let mut daemon = scratch.start("", FILE_SINK);
    scratch.await_records("out.ndjson", 3);
    daemon.stop();
    for name in ["snapshot", "snapshot.previous"] {
        fs::write(scratch.path("state").join(name), [0; 100]).unwrap();
    }
    scratch.append("logs/a.log", numbered(3..4));
    daemon.restart();
    assert_eq!(column(&scratch.await_records("out.ndjson", 7)[3..], "/n"), numbers(0..4));
    scratch.await_message("snapshot.damaged");
}

#[test]
fn a_full_disk_pauses_reading_and_it_recovers_by_itself() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink("/dev/full", scratch.path("out.ndjson")).unwrap();
    scratch.append("logs/a.log", numbered(0..3));
    let _daemon = scratch.start("", FILE_SINK);
    scratch.await_message("No space left on device");
    scratch.append("logs/a.log", numbered(3..5));
    fs::remove_file(scratch.path("out.ndjson")).unwrap();
    assert_eq!(column(&scratch.await_records("out.ndjson", 5), "/n"), numbers(0..5));
}

#[test]
fn last_words_after_sigterm_are_read_and_a_job_ends_with_its_file() {
    let scratch = Scratch::new();
    scratch.append("logs/a.log", numbered(0..1));
    let mut daemon = scratch.start("until_file = 'done'", FILE_SINK);
    scratch.await_records("out.ndjson", 1);
    daemon.signal(Signal::TERM);
    for number in 1..5 {
        scratch.append("logs/late.log", numbered(number..number + 1));
        scratch.await_records("out.ndjson", number as usize + 1);
    }
    assert_eq!(daemon.wait(), 0);
    scratch.append("logs/a.log", "{\"n\":5}");
    scratch.append("done", "");
    daemon.restart();
    assert_eq!((daemon.wait(), column(&scratch.records("out.ndjson"), "/n")), (0, numbers(0..6)));
}

#[test]
fn twenty_thousand_files_need_few_descriptors() {
    let scratch = Scratch::new();
    (0..20_000)
        .for_each(|number| scratch.append(&format!("logs/{}/{number}.log", number % 7), numbered(number..number + 1)));
    scratch.append("done", "");
    scratch.configure("until_file = 'done'", FILE_SINK);
    let done =
        Scratch::finish(scratch.command("sh", &["-c", "ulimit -n 1024 && exec \"$0\" run t.toml", TAILFOLD]), "");
    assert_eq!((done.status, done.stderr.as_str(), scratch.records("out.ndjson").len()), (0, "", 20_000));
}

#[test]
fn real_logrotate_in_each_of_its_modes_costs_no_line() {
    if !is_installed("logrotate") {
        return;
    }
    for mode in
        ["create", "create\ncompress", "create\ncompress\ndelaycompress", "copytruncate", "copytruncate\ncompress"]
    {
        let scratch = Scratch::new();
        scratch.append("rotate.conf", format!("{} {{\nrotate 20\n{mode}\n}}\n", scratch.path("logs/a.log").display()));
        scratch.append("logs/a.log", numbered(0..100));
        let mut daemon = scratch.start("", FILE_SINK);
        scratch.await_records("out.ndjson", 100);
        for round in 1..9 {
            let rotated = Scratch::finish(
                scratch.command("logrotate", &["--force", "--state", "rotate.state", "rotate.conf"]),
                "",
            );
            assert_eq!(rotated.status, 0, "{rotated:?}");
            scratch.append("logs/a.log", numbered(round * 100..round * 100 + 100));
            if round % 3 == 0 {
                daemon.restart();
            }
        }
        scratch.await_records("out.ndjson", 900);
        daemon.stop();
        let mut got = column(&scratch.records("out.ndjson"), "/n");
        got.sort_by_key(Json::as_u64);
        assert!(got == numbers(0..900), "{mode}: {} records; {}", got.len(), scratch.text("stderr"));
    }
}
