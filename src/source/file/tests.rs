//! The tailer against real files, with time passed in and no notifications.

use std::fs::{self, File, OpenOptions};
use std::io::{Seek, SeekFrom, Write};
use std::os::unix::fs::symlink;
use std::path::Path;

use fastrand::Rng;
use flate2::write::GzEncoder;

use super::*;
use crate::metrics::Metrics;

struct Rig {
    directory: tempfile::TempDir,
    files: Files,
    tailer: Option<Tailer>,
    saved: Saved,
    metrics: Arc<Metrics>,
    now: Instant,
    most_open: usize,
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn numbered(numbers: std::ops::Range<usize>) -> Vec<String> {
    numbers.map(|number| format!("n={number} pad={}", "x".repeat(number * 7 % 90))).collect()
}

impl Rig {
    fn new(pattern: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let selection =
            Selection { roots: vec![Root::new(directory.path().join(pattern)).unwrap()], ..Selection::default() };
        let files = Files { selections: vec![selection], follow: true, resumes: true, ..Files::default() };
        Self {
            directory,
            files,
            tailer: None,
            saved: Saved::default(),
            metrics: Arc::default(),
            now: Instant::now(),
            most_open: 100,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        OpenOptions::new().append(true).create(true).open(self.path(name)).unwrap().write_all(bytes.as_ref()).unwrap();
    }

    fn write_lines(&self, name: &str, lines: &[String]) {
        self.append(name, lines.iter().flat_map(|line| [line, "\n"]).collect::<String>());
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn compress(&self, from: &str, to: &str) {
        self.append(to, gzip(&fs::read(self.path(from)).unwrap()));
        fs::remove_file(self.path(from)).unwrap();
    }

    fn crash(&mut self) {
        self.tailer = None;
    }

    fn scan(&mut self) -> &mut Tailer {
        let start = || {
            Tailer::new(
                self.files.clone().into(),
                &self.saved,
                false,
                self.most_open,
                Arc::clone(&self.metrics),
                self.now,
            )
        };
        let tailer = self.tailer.get_or_insert_with(start);
        tailer.scan(self.now);
        tailer
    }

    /// Fills and commits one block, and returns its frames.
    fn block(&mut self) -> Vec<String> {
        let (mut block, arena) = (Block::new(true), bumpalo::Bump::new());
        self.tailer.as_mut().unwrap().fill(&mut block, self.now);
        self.saved.record(&block.changes);
        let texts = block.frames.texts(block.raw());
        block.frames.all().iter().map(|frame| texts.text(frame.text, &arena).to_owned()).collect()
    }

    /// Lets `millis` pass, and reads all that there is then.
    fn after(&mut self, millis: u64) -> Vec<String> {
        self.now += Duration::from_millis(millis);
        let (now, mut frames) = (self.now, Vec::new());
        for _ in 0..100 {
            self.scan();
            while self.tailer.as_mut().unwrap().has_work(now) {
                frames.extend(self.block());
            }
            if !self.tailer.as_ref().unwrap().wants_scan() {
                return frames;
            }
        }
        panic!("it never comes to rest");
    }

    fn read(&mut self) -> Vec<String> {
        self.after(0)
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_file_renamed_away_is_read_until_it_is_quiet() {
    for through_link in [false, true] {
        let mut rig = Rig::new("*.log");
        let live = if through_link { "real/x.txt" } else { "x.log" };
        rig.append(live, "a=1\n");
        through_link.then(|| symlink(rig.path(live), rig.path("x.log")).unwrap());
        assert_eq!(rig.read(), ["a=1"]);
        rig.rename(live, "elsewhere");
        rig.append(live, "c=1\n");
        rig.append("elsewhere", "b=1\n");
        assert_eq!(rig.read(), ["b=1", "c=1"]);
        rig.append("elsewhere", "late=1\nunfinished=1");
        assert_eq!(rig.after(4000), ["late=1"]);
        assert_eq!((rig.after(4000).len(), rig.after(1100)), (0, vec!["unfinished=1".into()]));
    }
}

#[test]
fn truncation_is_seen_by_content_even_after_a_refill() {
    for is_down in [false, true] {
        let mut rig = Rig::new("");
        rig.write_lines("x.log", &numbered(0..10));
        rig.read();
        is_down.then(|| rig.crash());
        File::create(rig.path("x.log")).unwrap();
        rig.write_lines("x.log", &numbered(10..110));
        assert_eq!(rig.read(), numbered(10..110));
    }
}

#[test]
fn a_copy_made_before_the_last_lines_were_read_is_not_read_again() {
    let mut rig = Rig::new("");
    rig.write_lines("x.log", &numbered(0..50));
    rig.read();
    fs::copy(rig.path("x.log"), rig.path("x.log.1")).unwrap();
    rig.write_lines("x.log", &numbered(50..55));
    assert_eq!(rig.read(), numbered(50..55));
    fs::write(rig.path("x.log"), "new=1\n").unwrap();
    assert_eq!(rig.read(), ["new=1"]);
}

#[test]
fn a_copy_of_a_file_that_has_not_been_begun_is_not_read_as_well() {
    let mut rig = Rig::new("");
    rig.write_lines("x.log", &numbered(0..50));
    // The copy must be born at a later tick of the file system's clock.
    let born = |name: &str| fs::metadata(rig.path(name)).unwrap().created().unwrap();
    while fs::copy(rig.path("x.log"), rig.path("x.log.1")).is_ok() && born("x.log.1") <= born("x.log") {
        fs::remove_file(rig.path("x.log.1")).unwrap();
    }
    assert_eq!(rig.read(), numbered(0..50));
    fs::write(rig.path("x.log"), "new=1\n").unwrap();
    assert_eq!([rig.read(), rig.after(6000)].concat(), ["new=1"]);
}

#[test]
fn the_hole_of_a_writer_that_keeps_its_offset_is_skipped() {
    let mut rig = Rig::new("");
    let mut writer = File::create(rig.path("x.log")).unwrap();
    writer.write_all(b"a=1\n").unwrap();
    rig.read();
    writer.set_len(0).unwrap();
    writer.seek(SeekFrom::Start(3 << 20)).unwrap();
    writer.write_all(b"b=1\n").unwrap();
    assert_eq!(rig.read(), ["b=1"]);
}

#[test]
fn equal_content_alone_never_makes_two_files_one() {
    let (mut rig, lines) = (Rig::new(""), numbered(0..40));
    ["a.log", "b.log", "node.1", "node.2"].iter().for_each(|name| rig.write_lines(name, &lines));
    assert_eq!(rig.read().len(), 160);
    rig.rename("a.log", "a.log.1");
    rig.write_lines("a.log", &lines);
    assert_eq!(rig.read(), lines);
    fs::remove_file(rig.path("b.log")).unwrap();
    rig.write_lines("b.log", &lines);
    assert_eq!(rig.read(), lines);
}

#[test]
fn a_short_file_is_read_and_half_a_line_waits_across_a_restart() {
    let mut rig = Rig::new("");
    rig.append("x.log", "");
    assert_eq!(rig.read(), NOTHING);
    rig.append("x.log", "a=1\n{\"b\":");
    assert_eq!((rig.read(), rig.after(60_000).len()), (vec!["a=1".into()], 0));
    rig.crash();
    rig.append("x.log", "2}\n");
    assert_eq!(rig.read(), ["{\"b\":2}"]);
}

#[test]
fn an_archive_resumes_in_its_middle_and_is_never_read_twice() {
    let (mut rig, lines) = (Rig::new("x.log*"), numbered(0..15_000));
    rig.write_lines("x.log", &lines);
    rig.compress("x.log", "x.log.1.gz");
    rig.scan();
    let first = rig.block();
    rig.crash();
    assert!((1..15_000).contains(&first.len()));
    assert_eq!([first, rig.read()].concat(), lines);
    rig.crash();
    rig.rename("x.log.1.gz", "x.log.2.gz");
    assert_eq!(rig.read(), NOTHING);
}

#[test]
fn the_kubelets_compression_repeats_nothing_at_any_step() {
    let mut rig = Rig::new("");
    rig.write_lines("0.log", &numbered(0..500));
    rig.read();
    rig.rename("0.log", "0.log.20261103-080000");
    let archive = gzip(&fs::read(rig.path("0.log.20261103-080000")).unwrap());
    for half in archive.chunks(archive.len() / 2 + 1) {
        rig.append("0.log.20261103-080000.tmp", half);
        assert_eq!(rig.read(), NOTHING);
    }
    rig.rename("0.log.20261103-080000.tmp", "0.log.20261103-080000.gz");
    assert_eq!(rig.read(), NOTHING);
    fs::remove_file(rig.path("0.log.20261103-080000")).unwrap();
    assert_eq!([rig.read(), rig.after(6000), rig.after(6000)].concat(), NOTHING);
}

#[test]
fn a_file_is_known_by_content_on_another_device() {
    let mut rig = Rig::new("");
    rig.write_lines("x.log", &numbered(0..10));
    rig.read();
    rig.crash();
    fs::copy(rig.path("x.log"), rig.path("copy")).unwrap();
    rig.rename("copy", "x.log");
    rig.append("x.log", "new=1\n");
    assert_eq!(rig.read(), ["new=1"]);
}

#[test]
fn rotation_while_down_is_followed_outside_the_pattern_but_the_past_is_not() {
    let mut rig = Rig::new("x.log");
    rig.append("x.log.1", "past=1\n");
    rig.write_lines("x.log", &numbered(0..3));
    assert_eq!(rig.read(), numbered(0..3));
    rig.crash();
    rig.write_lines("x.log", &numbered(3..5));
    rig.rename("x.log.1", "x.log.3");
    rig.compress("x.log", "x.log.2.gz");
    rig.write_lines("x.log.1", &numbered(5..7));
    rig.write_lines("x.log", &numbered(7..9));
    assert_eq!(rig.read(), numbered(3..9));
}

#[test]
fn held_pieces_and_traces_cross_rotation_and_restart_and_do_not_wait_forever() {
    let mut rig = Rig::new("");
    rig.append("0.log", "2026-11-03T08:00:00Z stdout P a=\n2026-11-03T08:00:00Z stderr F boom\n");
    assert_eq!(rig.read(), NOTHING);
    rig.rename("0.log", "0.log.20261103-080000");
    rig.crash();
    rig.append(
        "0.log",
        "2026-11-03T08:00:00Z stderr F \tat x\n2026-11-03T08:00:00Z stdout F 1\n2026-11-03T08:00:00Z stdout P b=\n",
    );
    assert_eq!(rig.read(), ["a=1"]);
    assert_eq!(
        (rig.after(99).len(), rig.after(1), rig.after(4900)),
        (0, vec!["boom\n\tat x".into()], vec!["b=".into()])
    );
}

#[test]
fn from_end_applies_to_the_very_first_start_only() {
    let mut rig = Rig::new("");
    rig.files.selections[0].from_end = true;
    rig.append("a.log", "old=1\nhalf=");
    assert_eq!(rig.read(), NOTHING);
    rig.crash();
    rig.append("a.log", "1\n");
    rig.append("b.log", "new=1\n");
    assert_eq!(rig.read(), ["half=1", "new=1"]);
}

#[test]
fn discovery_survives_loops_fifos_and_binaries_and_reads_a_file_once() {
    let mut rig = Rig::new("later");
    rig.files.selections[0].exclude = Globs::new(&["skip".into()]).unwrap();
    assert_eq!(rig.read(), NOTHING);
    rig.append("later/deep/x.log", "a=1\n");
    rig.append("later/skip/y.log", "skipped=1\n");
    rig.append("later/core", b"\x7fELF\x02\x01\x01\0\0\0\x03\0>\0\n");
    rig.append("later/utf16.log", b"\xff\xfeb\0=\x001\0\n\0");
    symlink(rig.path("later"), rig.path("later/deep/loop")).unwrap();
    symlink(rig.path("later/deep/x.log"), rig.path("later/soft.log")).unwrap();
    fs::hard_link(rig.path("later/deep/x.log"), rig.path("later/hard.log")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, rig.path("later/fifo"), 0o600.into()).unwrap();
    assert_eq!(rig.read(), ["a=1", "b=1"]);
    rig.append("later/utf16.log", b"c\0=\x001\0\n\0");
    assert_eq!(rig.read(), ["c=1"]);
}

#[test]
fn more_files_than_descriptors_are_all_read_and_a_busy_one_starves_none() {
    let mut rig = Rig { most_open: 8, ..Rig::new("") };
    rig.write_lines("0-busy.log", &numbered(0..20_000));
    (0..200).for_each(|number| rig.append(&format!("pod-{number}.log"), "quiet=1\n"));
    rig.scan();
    assert_eq!([rig.block(), rig.block()].concat().iter().filter(|line| *line == "quiet=1").count(), 200);
    rig.read();
    let is_ours = |link: &Path| fs::read_link(link).is_ok_and(|target| target.starts_with(rig.directory.path()));
    assert!(fs::read_dir("/proc/self/fd").unwrap().flatten().filter(|entry| is_ours(&entry.path())).count() <= 8);
    rig.append("pod-0.log", "again=1\n");
    assert_eq!(rig.read(), ["again=1"]);
}

#[test]
fn a_deleted_file_is_not_held_forever_and_its_entries_expire() {
    let mut rig = Rig::new("");
    rig.append("x.log", "a=1\n");
    rig.read();
    rig.append("x.log", "unread=1\n");
    fs::remove_file(rig.path("x.log")).unwrap();
    // No block can be had, as when a sink is stuck.
    rig.scan();
    rig.now += Duration::from_secs(601);
    assert_eq!((rig.read().len(), rig.metrics.abandoned_bytes.get()), (0, 9));
    rig.after(3_601_000);
    assert!(!rig.saved.has(stream::FILES) && !rig.saved.has(stream::STREAMS));
}

#[test]
fn files_that_live_for_a_moment_are_read_and_only_the_latest_are_remembered() {
    let mut rig = Rig::new("");
    for number in 0..30 {
        rig.append(&format!("job-{number}.log"), "a=1\n");
        rig.scan();
        fs::remove_file(rig.path(&format!("job-{number}.log"))).unwrap();
        assert_eq!([rig.read(), rig.after(6000), rig.read()].concat(), ["a=1"]);
    }
    assert_eq!(rig.saved.get::<u64, ()>(stream::STREAMS).count(), 10);
}

#[test]
fn any_writes_rotations_and_crashes_give_each_line_once_and_in_order() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut rig = Rig::new(["", "*.log", "x.log*"][seed as usize % 3]);
        let (mut written, mut read) = (3, Vec::new());
        rig.write_lines("x.log", &numbered(0..written));
        read.extend(rig.read());
        for step in 0..40 {
            let rotated = format!("x.log-202611{:02}", step + 10);
            match rng.u8(..10) {
                0 => {
                    rig.rename("x.log", &rotated);
                    rig.append("x.log", "");
                }
                1 => {
                    fs::copy(rig.path("x.log"), rig.path(&rotated)).unwrap();
                    File::create(rig.path("x.log")).unwrap();
                }
                2 => {
                    let plain = (0..step)
                        .map(|step| format!("x.log-202611{:02}", step + 10))
                        .find(|name| rig.path(name).exists());
                    plain.inspect(|name| rig.compress(name, &format!("{name}.gz")));
                }
                3 => rig.crash(),
                4 | 5 => read.extend(rig.after(rng.u64(..4000))),
                _ => {
                    let more = written + rng.usize(1..40);
                    rig.write_lines("x.log", &numbered(std::mem::replace(&mut written, more)..more));
                }
            }
        }
        read.extend([rig.read(), rig.after(6000), rig.after(6000)].concat());
        let wrong = read.iter().zip(numbered(0..written)).position(|(got, want)| *got != want);
        assert_eq!((read.len(), wrong, rig.metrics.abandoned_bytes.get()), (written, None, 0), "seed {seed}");
    }
}
