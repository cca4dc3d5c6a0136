//! `forget.preview`: what a `delete` or `forget` of a selection would remove besides the selection.

use std::collections::BTreeMap;

use foldhash::HashSet;
use memoryd_db::{Db, Projection, ReadResult, Reader};
use memoryd_index::{Table, VersionRef};
use memoryd_protocol::{DETECTED_IN, Findings, ForgetPreview, Id, Millis, PreviewForget, Result, UserId};
use roaring::RoaringBitmap;

use super::search::REPLY_BYTES;
use super::select::Selector;

/// The reply lists this many findings of each kind.
const LISTED: usize = 100;

/// Returns the findings that would be deleted with the selection, and those that would stay.
fn findings_of(table: &Table, selected: &RoaringBitmap, now: Millis) -> [Vec<VersionRef>; 2] {
    let mut pending: Vec<Id> = table.rows(selected).map(|row| row.id).collect();
    let mut gone: HashSet<Id> = pending.iter().copied().collect();
    let mut findings = BTreeMap::new();
    while let Some(turn) = pending.pop() {
        for row in table.linking_to(turn).filter(|row| row.is_visible(now) && row.has_link(DETECTED_IN, turn))
        {
            if gone.contains(&row.id) {
                continue;
            }
            findings.insert(row.id, row.version_ref());
            if row.is_deleted_with(|turn| gone.contains(&turn)) {
                gone.insert(row.id);
                pending.push(row.id);
            }
        }
    }
    findings.into_values().partition(|finding| gone.contains(&finding.id)).into()
}

fn open(reader: &Reader<'_>, refs: &[VersionRef]) -> ReadResult<Findings> {
    let (mut memories, mut bytes) = (Vec::new(), 0);
    for &version_ref in refs.iter().take(LISTED) {
        let memory = reader.open(version_ref, Projection { value: false, ..Projection::LIGHT })?;
        bytes += memory.wire_size();
        if bytes > REPLY_BYTES / 2 {
            break;
        }
        memories.push(memory);
    }
    Ok(Findings { count: refs.len() as u64, memories })
}

pub async fn preview_forget(db: &Db, user: &UserId, preview: PreviewForget) -> Result<ForgetPreview> {
    db.read(&db.user(user).await?, move |reader| {
        let mut selector = Selector::new(&preview.selection)?;
        reader.consistently(|| {
            let now = reader.now();
            let (selected, pinned, [deleted, kept]) = selector.select(reader, now, |index, slots| {
                let table = index.table();
                Ok((slots.len(), slots.intersection_len(table.pinned()), findings_of(table, &slots, now)))
            })?;
            Ok(ForgetPreview {
                selected,
                pinned,
                deleted_findings: open(reader, &deleted)?,
                kept_findings: open(reader, &kept)?,
            })
        })
    })
    .await
}
