use std::fs;

use super::*;

const ALL: Capacity = Capacity { bytes: usize::MAX, records: u64::MAX };

fn open(directory: &Path, max_bytes: u64, when_full: WhenFull, committed_end: Option<u64>) -> Outbox {
    Outbox::open(directory, "s", Limit { max_bytes, when_full }, committed_end, 1, SinkMetrics::default()).unwrap()
}

fn push(outbox: &Outbox, numbers: std::ops::Range<u32>) -> u64 {
    let end = outbox.write(numbers.map(|n| format!("{{\"n\":{n}}}\n")).collect::<String>().as_bytes(), 1).unwrap();
    outbox.publish(1);
    end
}

fn next(outbox: &Outbox, capacity: Capacity) -> (Span, Vec<u32>) {
    let mut text = String::new();
    let span = outbox.walk(capacity, |lines| text.push_str(str::from_utf8(lines).unwrap())).unwrap();
    (span, text.lines().map(|line| line[5..line.len() - 1].parse().unwrap()).collect())
}

#[test]
fn a_sealed_request_stays_the_same_across_a_restart() {
    let directory = tempfile::tempdir().unwrap();
    let outbox = open(directory.path(), 1 << 20, WhenFull::Pause, None);
    push(&outbox, 0..2);
    let end = push(&outbox, 2..5);
    outbox.seal(Some(&next(&outbox, Capacity { records: 3, ..ALL }).0)).unwrap();
    outbox.write(b"{\"uncommitted\":1}\n", 1).unwrap();

    let outbox = open(directory.path(), 1 << 20, WhenFull::Pause, Some(end));
    push(&outbox, 5..6);
    let (span, numbers) = next(&outbox, ALL);
    assert_eq!((numbers, outbox.waiting()), (vec![0, 1, 2], 6));
    outbox.settle(&span).unwrap();
    let outbox = open(directory.path(), 1 << 20, WhenFull::Pause, None);
    assert_eq!((next(&outbox, ALL).1, outbox.waiting()), (vec![3, 4, 5], 3));
}

#[test]
fn a_full_outbox_pauses_and_gives_its_space_back() {
    let directory = tempfile::tempdir().unwrap();
    let outbox = open(directory.path(), 800, WhenFull::Pause, None);
    (0..10).for_each(|n| _ = push(&outbox, n * 10..n * 10 + 10));
    assert!(outbox.is_full());
    let mut delivered = Vec::new();
    while outbox.waiting() > 0 {
        let (span, numbers) = next(&outbox, Capacity { bytes: 70, ..ALL });
        outbox.settle(&span).unwrap();
        delivered.extend(numbers);
    }
    assert_eq!(delivered, Vec::from_iter(0..100));
    assert_eq!((outbox.is_full(), numbered_files(directory.path(), segment::PREFIX).len()), (false, 1));
}

#[test]
fn dropping_the_oldest_counts_every_record() {
    let directory = tempfile::tempdir().unwrap();
    let outbox = open(directory.path(), 800, WhenFull::DropOldest, None);
    (0..30).for_each(|n| _ = push(&outbox, n * 10..n * 10 + 10));
    let dropped = outbox.metrics.dropped.get() as u32;
    assert!(dropped > 200 && !outbox.is_full());
    assert_eq!(next(&outbox, ALL).1, Vec::from_iter(dropped..300));
}

#[test]
fn damage_costs_one_entry_and_is_set_aside() {
    let directory = tempfile::tempdir().unwrap();
    let outbox = open(directory.path(), 1 << 20, WhenFull::Pause, None);
    (0..3).for_each(|n| _ = push(&outbox, n..n + 1));
    let (_, path) = numbered_files(directory.path(), segment::PREFIX).remove(0);
    let mut bytes = fs::read(&path).unwrap();
    bytes[38..60].fill(0);
    fs::write(path, bytes).unwrap();

    let outbox = open(directory.path(), 1 << 20, WhenFull::Pause, None);
    let (span, numbers) = next(&outbox, ALL);
    outbox.settle(&span).unwrap();
    assert_eq!((numbers, outbox.waiting(), outbox.metrics.dropped.get()), (vec![0, 2], 0, 1));
    assert_eq!(numbered_files(directory.path(), "damaged-").len(), 1);
}
