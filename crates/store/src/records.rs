//! Keys and values, and helpers for scanning them in pages.

use serde_bytes::ByteBuf;

use crate::Result;

/// A key, a sealed record or a sealed event.
pub type Bytes = ByteBuf;

/// A page of a scan ends once its values reach this size.
pub const PAGE_BYTES: usize = 8 << 20;
/// The maximum length of a key.
pub const KEY_BYTES: usize = 64;

/// Returns the lowest key that a scan with these arguments can find.
pub fn scan_start(prefix: &[u8], after: Option<&[u8]>) -> Vec<u8> {
    after.filter(|after| *after >= prefix).map_or_else(|| prefix.to_vec(), |after| [after, &[0]].concat())
}

/// Returns a bound that is above every key with `prefix`, and not above any later key.
pub fn scan_end(prefix: &[u8]) -> Vec<u8> {
    [prefix, &[u8::MAX; KEY_BYTES + 1]].concat()
}

/// Collects one page from records in key order, within the limits that `Backend::scan` promises.
pub fn page(
    records: impl Iterator<Item = Result<(Bytes, Bytes)>>,
    limit: usize,
) -> Result<Vec<(Bytes, Bytes)>> {
    let mut page = Vec::new();
    let mut bytes = 0;
    for record in records.take(limit) {
        let record = record?;
        bytes += record.1.len();
        page.push(record);
        if bytes >= PAGE_BYTES {
            break;
        }
    }
    Ok(page)
}
