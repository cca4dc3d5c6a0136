use memoryd_store::{Batch, Change, consecutive_changes};

fn entries(revisions: &[u64]) -> Vec<Change> {
    revisions.iter().map(|&revision| Batch::default().change(revision)).collect()
}

#[test]
fn consecutive_entries_are_returned() {
    assert_eq!(consecutive_changes(2, 3, 9, entries(&[3, 4, 5])), Some(entries(&[3, 4, 5])));
    assert_eq!(consecutive_changes(9, 3, 9, vec![]), Some(vec![]));
    assert_eq!(consecutive_changes(2, 0, 9, vec![]), Some(vec![]));
}

#[test]
fn a_gap_anywhere_is_reported_as_trimmed() {
    for found in [&[][..], &[4, 5, 6], &[3, 5, 6], &[3, 4, 9]] {
        assert_eq!(consecutive_changes(2, 3, 9, entries(found)), None, "{found:?}");
    }
}
