//! Java's properties files.

use java_properties::{PropertiesError, PropertiesIter};

/// The keys and values, in order. The text is UTF-8, unless a byte-order mark says otherwise.
pub fn parse(bytes: &[u8]) -> Result<Vec<(String, String)>, PropertiesError> {
    let mut pairs = Vec::new();
    PropertiesIter::new_with_encoding(bytes, encoding_rs::UTF_8)
        .read_into(|key, value| pairs.push((key, value)))?;
    Ok(pairs)
}
