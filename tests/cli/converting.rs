use std::io::{Read, Write};
use std::process::Stdio;

use crate::support::*;

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn stdin_is_filtered_folded_and_enriched() {
    let input = "level=info msg=up\nlevel=error msg=down\n".repeat(3);
    let records = Scratch::new()
        .run(&["--where", "level >= warn and env == prod", "--fold", "--set", "env=prod"], input)
        .records();
    assert_eq!(
        (column(&records, "/msg"), column(&records, "/env"), total(&records)),
        (vec![json!("down")], vec![json!("prod")], 3)
    );
}

#[test]
fn many_blocks_keep_their_order() {
    let input = numbered(0..200_000);
    assert!(Scratch::new().run(&[], &input).stdout == input);
}

#[test]
fn packed_and_encoded_input_needs_no_flag_from_a_file_or_a_pipe() {
    let (scratch, text) = (Scratch::new(), "a=é\r\nb=2\r\n");
    let utf16: Vec<u8> = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let forms = [
        gzip(text),
        [gzip("a=é\n"), gzip("b=2")].concat(),
        zstd::encode_all(text.as_bytes(), 1).unwrap(),
        gzip(&utf16),
        utf16,
    ];
    for (number, form) in forms.iter().enumerate() {
        scratch.append(&format!("form{number}"), form);
        for done in [scratch.run(&[], form), scratch.run(&[&format!("form{number}")], "")] {
            assert_eq!(done.records(), [json!({"a": "é"}), json!({"b": "2"})], "form {number}");
        }
    }
    assert_eq!(scratch.run(&["--encoding", "windows-1252"], b"a=\xe9").records(), [json!({"a": "é"})]);
}

#[test]
fn a_directory_gives_its_generations_oldest_first_and_skips_binaries_and_the_output() {
    let scratch = Scratch::new();
    scratch.append("d/a.log", "n=3");
    scratch.append("d/a.log.1", "n=2\n");
    scratch.append("d/a.log.2.gz", gzip("n=1\n"));
    scratch.append("d/b/hosts.csv", "n;host\r\n4;x\r\n");
    scratch.append("d/image.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x01\x02");
    scratch.append("d/out.ndjson", "{\"n\":\"0\"}\n");
    let done = scratch.run(&["d", "-o", "d/out.ndjson"], "");
    assert!(done.status == 0 && done.stderr.contains("skipped 1 binary"), "{done:?}");
    assert_eq!(column(&scratch.records("d/out.ndjson"), "/n"), ["0", "1", "2", "3", "4"]);
    assert_eq!(scratch.records("d/out.ndjson")[1]["_file"], "d/a.log");
    assert_eq!(column(&scratch.run(&["d/**/*.csv"], "").records(), "/host"), ["x"]);
}

#[test]
fn bad_inputs_are_named_and_the_others_are_still_done() {
    let (scratch, archive) = (Scratch::new(), gzip(numbered(0..5000)));
    scratch.append("cut.gz", &archive[..archive.len() / 2]);
    scratch.append("good.log", "last=1\n");
    let done = scratch.run(&["absent.log", "none-*.log", "cut.gz", "good.log"], "");
    assert!(
        done.status == 1
            && ["absent.log", "none-*.log", "cut.gz: the archive is cut off"]
                .iter()
                .all(|name| done.stderr.contains(name)),
        "{}",
        done.stderr
    );
    let records = ndjson(&done.stdout);
    assert!(records.len() > 1000 && records[1000]["n"] == 1000 && records[records.len() - 1]["last"] == "1");
}

#[test]
fn bad_usage_has_status_two_and_points_at_the_mistake() {
    let done = Scratch::new().run(&["--where", "level >= wran"], "");
    assert!(done.status == 2 && done.stderr.ends_with("  level >= wran\n           ^\n"), "{done:?}");
    assert_eq!(Scratch::new().run(&["--timezone", "Mars/Olympus"], "").status, 2);
}

#[test]
fn a_closed_stdout_ends_it_quietly() {
    let scratch = Scratch::new();
    scratch.append("big.log", numbered(0..300_000));
    let mut child =
        scratch.command(TAILFOLD, &["big.log"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_live_pipe_is_answered_line_by_line_and_its_end_is_the_end() {
    let scratch = Scratch::new();
    let mut command = scratch.command(TAILFOLD, &["-f", "--fold", "-o", "out.ndjson"]);
    command.stdin(Stdio::piped());
    let mut daemon = scratch.spawn(command);
    let mut pipe = daemon.child.stdin.take().unwrap();
    pipe.write_all(b"it broke\n").unwrap();
    scratch.await_records("out.ndjson", 1);
    pipe.write_all(b"it broke\nit broke").unwrap();
    drop(pipe);
    assert_eq!((daemon.wait(), column(&scratch.records("out.ndjson"), "/_fold/count")), (0, vec![json!(1), json!(2)]));
}

#[test]
fn annotating_keeps_every_record_and_redaction_reaches_patterns_and_examples() {
    let input = "retry 1 with password=hunter2\nretry 2 with password=hunter3\n";
    let annotated = Scratch::new().run(&["--fold=pattern", "--annotate"], input).records();
    assert!(annotated.len() == 2 && annotated[0]["_fold"] == annotated[1]["_fold"]);
    let folded = Scratch::new().run(&["--fold=pattern", "--redact"], input);
    assert!(total(&folded.records()) == 2 && !folded.stdout.contains("hunter"), "{folded:?}");
}

#[test]
fn top_ranks_patterns_within_the_width() {
    let scratch = Scratch::new();
    let line = |second: u32| {
        format!(
            "2026-11-03 08:00:{second:02} {}\n",
            if second < 15 { format!("ERROR shard {second} {}", "lost ".repeat(40)) } else { "INFO up".into() }
        )
    };
    let input: String = (0..60).map(line).collect();
    let rows = scratch.run(&["top", "--json"], &input).records();
    assert_eq!(
        (column(&rows, "/count"), &rows[1]["share"], &rows[1]["last_seen"]),
        (vec![json!(45), json!(15)], &json!(0.25), &json!("2026-11-03T08:00:14Z"))
    );
    let mut command = scratch.command(TAILFOLD, &["top", "--where", "level >= error"]);
    command.env("COLUMNS", "100");
    let text = Scratch::finish(command, input).stdout;
    assert!(
        text.lines().all(|line| line.chars().count() <= 100)
            && text.contains("100.0%  error  08:00:00  08:00:14  █")
            && text.contains("shard <n> lost"),
        "{text}"
    );
}
