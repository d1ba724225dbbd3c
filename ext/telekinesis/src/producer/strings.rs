//! A record's key and value as Ruby strings, on the way in and on the way back.

use magnus::value::ReprValue;
use magnus::{Error, RArray, RString, Ruby, Value};
use telekinesis_core::producer::{Accepted, Offer, Origin};

use crate::unchecked;

/// Ruby numbers binary, UTF-8 and US-ASCII first. A key in one of them is taken as UTF-8 bytes.
const US_ASCII: u32 = 2;
/// The rest of the tag is the value's encoding.
const NIL_KEY: u32 = 1 << 31;
/// How many records are copied before other threads and signals get a turn.
const BETWEEN_INTERRUPTS: usize = 2048;

#[derive(Clone, Copy)]
pub struct Strings {
    pub key: RString,
    pub value: RString,
    tag: u32,
}

impl Strings {
    #[inline]
    pub fn new(ruby: &Ruby, key: Value, value: Value) -> Result<Self, Error> {
        let nil_key = if key.is_nil() { NIL_KEY } else { 0 };
        let (mut key, value) = (key.to_r_string()?, value.to_r_string()?);
        if unchecked::encoding_index(key) > US_ASCII {
            key = key.conv_enc(ruby.utf8_encoding())?;
        }
        Ok(Self { key, value, tag: nil_key | unchecked::encoding_index(value) })
    }

    pub fn size(self) -> usize {
        self.key.len() + self.value.len()
    }

    #[inline]
    pub fn offer<T>(self, caller: u64, take: impl FnOnce(Offer<'_>) -> T + Send) -> T {
        let origin = Origin { caller, tag: self.tag };
        unchecked::with_bytes([self.key, self.value], |[key, data]| {
            take(Offer { key, data, origin })
        })
    }

    /// Raises for a record that Kinesis can never accept.
    #[inline]
    pub fn check(self, ruby: &Ruby) -> Result<Self, Error> {
        match self.offer(0, |offer| offer.check().map(drop)) {
            Ok(()) => Ok(self),
            Err(reason) => Err(Error::new(ruby.exception_arg_error(), reason.to_string())),
        }
    }
}

/// An Array of `[key, value]`. What follows a value is ignored, so failures can be put again.
#[derive(Clone, Copy)]
pub struct Pairs(RArray);

impl Pairs {
    /// Looks at them all, so that a mistake is refused before any record is sent.
    pub fn new(ruby: &Ruby, pairs: RArray) -> Result<Self, Error> {
        let pairs = Self(pairs);
        (0..pairs.len()).try_for_each(|index| pairs.pair(ruby, index).map(drop))?;
        Ok(pairs)
    }

    pub fn len(self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn pair(self, ruby: &Ruby, index: usize) -> Result<(Value, Value), Error> {
        let item: Value = self.0.entry(index as isize)?;
        match RArray::from_value(item) {
            Some(pair) if pair.len() >= 2 => Ok((pair.entry(0)?, pair.entry(1)?)),
            _ => Err(not_a_pair(ruby, item)),
        }
    }

    #[inline]
    pub fn strings(self, ruby: &Ruby, index: usize) -> Result<Strings, Error> {
        if (index + 1).is_multiple_of(BETWEEN_INTERRUPTS) {
            ruby.thread_check_ints()?;
        }
        let (key, value) = self.pair(ruby, index)?;
        Strings::new(ruby, key, value)
    }
}

#[cold]
fn not_a_pair(ruby: &Ruby, item: Value) -> Error {
    let found = match RArray::from_value(item) {
        Some(short) => format!("an Array of {}", short.len()),
        None => format!("a {}", item.class().inspect()),
    };
    Error::new(ruby.exception_arg_error(), format!("put_all takes [key, value] pairs, not {found}"))
}

/// The key and the value, equal to the strings that were put.
pub fn restore(ruby: &Ruby, record: &Accepted) -> (Option<RString>, RString) {
    let Offer { key, data, origin } = record.contents();
    let key = (origin.tag & NIL_KEY == 0).then(|| ruby.enc_str_new(key, ruby.utf8_encoding()));
    (key, unchecked::string_in_encoding(ruby, data, origin.tag & !NIL_KEY))
}
