use super::*;

fn entries(recovered: &Recovered) -> Vec<(u8, String)> {
    recovered.saved.get("test").collect()
}

fn change(id: u8, value: Option<&str>) -> Changes {
    let mut changes = Changes::default();
    changes.set("test", &id, value.as_ref());
    changes
}

/// Two snapshots, of `a` and of `b`, and then a journal that adds `c`.
fn used_directory() -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    let (mut store, recovered) = Store::open_during(directory.path(), "boot").unwrap();
    assert!(!recovered.was_damaged);
    for value in ["a", "b"] {
        store
            .begin_snapshot(|snapshot| snapshot.write(&mut change(1, Some(value))))
            .unwrap()
            .make_durable(&[])
            .unwrap();
    }
    for (id, value) in [(2, Some("c")), (3, Some("gone")), (3, None)] {
        store.journal(&mut change(id, value)).unwrap();
    }
    directory
}

#[test]
fn the_journal_counts_after_a_crash_but_not_after_a_reboot() {
    let directory = used_directory();
    let crashed = Store::open_during(directory.path(), "boot").unwrap().1;
    assert_eq!((entries(&crashed), crashed.is_exact), (vec![(1, "b".into()), (2, "c".into())], true));
    let rebooted = Store::open_during(directory.path(), "another").unwrap().1;
    assert_eq!((entries(&rebooted), rebooted.is_exact), (vec![(1, "b".into())], false));
}

#[test]
fn a_snapshot_that_never_became_durable_loses_nothing() {
    let directory = used_directory();
    let mut store = Store::open_during(directory.path(), "boot").unwrap().0;
    drop(store.begin_snapshot(|_| {}).unwrap());
    store.journal(&mut change(1, None)).unwrap();
    drop(store);
    assert_eq!(entries(&Store::open_during(directory.path(), "boot").unwrap().1), [(2, "c".into())]);
}

#[test]
fn a_damaged_snapshot_is_set_aside_for_the_one_before() {
    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes.truncate(bytes.len() - checked::HEADER), |bytes| bytes.fill(0), |bytes| bytes[35] ^= 1];
    for damage in damages {
        let directory = used_directory();
        let path = directory.path().join("snapshot");
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(&path, bytes).unwrap();
        let recovered = Store::open_during(directory.path(), "boot").unwrap().1;
        assert_eq!((entries(&recovered), recovered.is_exact), (vec![(1, "a".into())], false));
        assert!(directory.path().join("snapshot.damaged").exists());
    }
}

#[test]
fn the_directory_is_private_and_has_one_owner() {
    let directory = used_directory();
    fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
    let _owner = Store::open(directory.path()).unwrap();
    assert!(matches!(Store::open(directory.path()), Err(OpenError::Locked(_))));
    assert_eq!(fs::metadata(&directory).unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_later_format_is_refused_and_left_alone() {
    let directory = used_directory();
    let mut preamble = Changes::default();
    preamble.raw(&(VERSION + 1));
    fs::write(directory.path().join("snapshot"), preamble.frame()).unwrap();
    assert!(matches!(Store::open(directory.path()), Err(OpenError::Newer { .. })));
    assert!(directory.path().join("snapshot").exists());
}
