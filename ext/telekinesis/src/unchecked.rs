//! All of the extension's `unsafe` code.

#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use magnus::rb_sys::AsRawValue;
use magnus::{RString, Ruby};
use telekinesis_aws::fork;

use crate::process::Process;

static FORKS: AtomicU64 = AtomicU64::new(0);
static PROCESS: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

pub fn count_forks() {
    extern "C" fn before() {
        fork::prepare();
    }
    extern "C" fn in_parent() {
        fork::resume_in_parent();
    }
    extern "C" fn in_child() {
        fork::resume_in_child();
        FORKS.fetch_add(1, Ordering::Relaxed);
        PROCESS.store(ptr::null_mut(), Ordering::Release);
    }
    // SAFETY: the child's handler only stores to atomics, which is allowed between fork and exec.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// How many forks lie between this process and the one that loaded the extension.
pub fn forks() -> u64 {
    FORKS.load(Ordering::Relaxed)
}

/// Takes no lock, which a child could inherit in the locked state.
pub fn process() -> Option<&'static Process> {
    // SAFETY: the pointer is null or came from a `&'static Process`.
    unsafe { PROCESS.load(Ordering::Acquire).as_ref() }
}

pub fn set_process(process: &'static Process) {
    PROCESS.store(ptr::from_ref(process).cast_mut(), Ordering::Release);
}

/// Lends the strings' bytes. No Ruby value is `Send`, so `read` can hold none to change them with.
#[inline]
pub fn with_bytes<T, const N: usize>(
    strings: [RString; N],
    read: impl FnOnce([&[u8]; N]) -> T + Send,
) -> T {
    // SAFETY: this thread holds the GVL, and runs no Ruby code until `read` returns.
    read(strings.each_ref().map(|string| unsafe { string.as_slice() }))
}

#[inline]
pub fn encoding_index(string: RString) -> u32 {
    // SAFETY: a string always has an encoding.
    unsafe { rb_sys::rb_enc_get_index(string.as_raw()) as u32 }
}

/// For an index from `encoding_index`.
pub fn string_in_encoding(ruby: &Ruby, bytes: &[u8], index: u32) -> RString {
    let string = ruby.str_from_slice(bytes);
    // SAFETY: the string is new, and Ruby never removes an encoding.
    unsafe { rb_sys::rb_enc_associate_index(string.as_raw(), index as _) };
    string
}
