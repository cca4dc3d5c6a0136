//! The position of a value in the values file.

#[derive(Clone, Copy)]
pub struct ValuePointer {
    pub offset: u64,
    pub length: u32,
    pub checksum: u32,
}

impl ValuePointer {
    /// Points to a value whose frame ends at `end`.
    pub fn of(value: &[u8], end: u64) -> Self {
        Self {
            offset: end - value.len() as u64,
            length: value.len() as u32,
            checksum: crc32fast::hash(value),
        }
    }

    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.offset) << 64 | u128::from(self.length) << 32 | u128::from(self.checksum))
            .to_be_bytes()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let bits = u128::from_be_bytes(bytes);
        Self { offset: (bits >> 64) as u64, length: (bits >> 32) as u32, checksum: bits as u32 }
    }

    /// Keeps the old checksum, so that a damaged value neither stops a compaction nor looks valid after it.
    pub fn moved_to(self, other: Self) -> Self {
        Self { offset: other.offset, ..self }
    }
}
