//! All of the extension's `unsafe` code.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::{mem, ptr};

use magnus::rb_sys::AsRawValue;
use magnus::{Error, RArray, RClass, RString, Ruby, TryConvert, Value};
use rb_sys::{VALUE, rb_data_type_t, rbimpl_typeddata_flags as flags};
use telekinesis_aws::fork;

use crate::consumer::record::{Page, Record};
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

/// What a `Consumer::Record` points to. It lies in the page, which the record keeps alive and in
/// place by marking it, so a record has nothing of its own to allocate or free.
pub struct Bookmark {
    page_object: VALUE,
    page: usize,
    index: usize,
}

struct DataType(rb_data_type_t);

// SAFETY: it is never written, and points only to static data.
unsafe impl Sync for DataType {}

static RECORD: DataType = {
    unsafe extern "C" fn mark(bookmark: *mut c_void) {
        // SAFETY: Ruby marks only live records, and a page lives as long as any of its records.
        unsafe { rb_sys::rb_gc_mark((*bookmark.cast::<Bookmark>()).page_object) }
    }
    // SAFETY: every field is a number, a raw pointer or an optional function.
    let mut it: rb_data_type_t = unsafe { mem::zeroed() };
    it.wrap_struct_name = c"Telekinesis::Consumer::Record".as_ptr();
    it.function.dmark = Some(mark);
    it.flags =
        flags::RUBY_TYPED_FREE_IMMEDIATELY as VALUE | flags::RUBY_TYPED_WB_PROTECTED as VALUE;
    DataType(it)
};

/// An object of the class for each of the page's records.
pub fn records_of(ruby: &Ruby, page: Page, class: RClass) -> Result<RArray, Error> {
    let page = ruby.obj_wrap(page);
    let (page_object, address) = (page.as_raw(), ptr::from_ref::<Page>(&page).expose_provenance());
    let bookmark = |index| Bookmark { page_object, page: address, index };
    let bookmarks = page.bookmarks.get_or_init(|| (0..page.len()).map(bookmark).collect());
    let records = ruby.ary_new_capa(bookmarks.len());
    magnus::rb_sys::protect(|| {
        for bookmark in bookmarks {
            let data = ptr::from_ref(bookmark).cast_mut().cast();
            // SAFETY: the bookmarks are set once, and stay where they are until the page is freed.
            unsafe {
                let record = rb_sys::rb_data_typed_object_wrap(class.as_raw(), data, &RECORD.0);
                rb_sys::rb_ary_push(records.as_raw(), record);
            }
        }
        records.as_raw()
    })?;
    // Until a record marks the page, only this stack does.
    std::hint::black_box(page);
    Ok(records)
}

/// For the receiver of a method only, which Ruby keeps alive until the method returns.
impl TryConvert for Record<'_> {
    #[inline]
    fn try_convert(value: Value) -> Result<Self, Error> {
        // SAFETY: the type is checked first, so the data is a bookmark from `records_of`.
        unsafe {
            if rb_sys::rb_typeddata_is_kind_of(value.as_raw(), &RECORD.0) == 0 {
                return Err(Error::new(
                    Ruby::get_with(value).exception_type_error(),
                    "not a record",
                ));
            }
            let at = &*rb_sys::rb_check_typeddata(value.as_raw(), &RECORD.0).cast::<Bookmark>();
            Ok((*ptr::with_exposed_provenance::<Page>(at.page)).record(at.index))
        }
    }
}
