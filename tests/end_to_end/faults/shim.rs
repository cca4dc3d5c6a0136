//! Preloaded into the daemon in place of the C library's syncs. The tests build it with `rustc`.

mod durable;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

const EIO: i32 = 5;
const SIGKILL: i32 = 9;

unsafe extern "C" {
    safe fn __errno_location() -> *mut i32;
    safe fn raise(signal: i32) -> i32;
}

/// Fails while the shadow folder has a file named `fail`. With `KILL_AT_SYNC`, that sync kills the process.
#[unsafe(no_mangle)]
pub extern "C" fn fsync(file: i32) -> i32 {
    static SYNCS: Mutex<u64> = Mutex::new(0);

    let mut syncs = SYNCS.lock().unwrap();
    *syncs += 1;
    if std::env::var("KILL_AT_SYNC") == Ok(syncs.to_string()) {
        raise(SIGKILL);
    }
    let shadow = PathBuf::from(std::env::var_os("SHADOW").unwrap());
    if shadow.join("fail").exists() {
        // SAFETY: it points to this thread's `errno`.
        unsafe { *__errno_location() = EIO };
        return -1;
    }
    durable::record(Path::new(&format!("/proc/self/fd/{file}")), &shadow).unwrap();
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn fdatasync(file: i32) -> i32 {
    fsync(file)
}
