//! DynamoDB, as the consumer sees it: items and conditional writes. What they mean is not its concern.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::Deserialize;

use crate::error::Result;

/// The table's hash key, a string.
pub const KEY: &str = "leaseKey";

/// One lease table. Each call is a single attempt, bounded in time. A missing table is
/// `ResourceNotFoundException`. All reads are strongly consistent.
#[async_trait]
pub trait LeaseStore: Send + Sync {
    fn table(&self) -> &str;

    /// Succeeds if the table exists already. It may not be usable at once.
    async fn create_table(&self, billing: Billing) -> Result<()>;

    async fn delete_table(&self) -> Result<()>;

    /// Every item, from all pages.
    async fn scan(&self) -> Result<Vec<Item>>;

    async fn get(&self, key: &str) -> Result<Option<Item>>;

    /// False if an item has this key already.
    async fn create(&self, item: Item) -> Result<bool>;

    /// The whole item after the update, or None if it is missing or not as expected.
    async fn update(&self, key: &str, update: &Update) -> Result<Option<Item>>;

    /// False if the item is missing or not as expected.
    async fn delete(&self, key: &str, expect: &[Expectation]) -> Result<bool>;

    /// An item of the table in which KCL 3.0 to 3.4 elect a leader. Its hash key is `key`.
    async fn get_coordinator_item(&self, table: &str, key: &str) -> Result<Option<Item>>;
}

/// Attributes of other types are left out when reading. Updates keep them in the table.
pub type Item = BTreeMap<String, Attribute>;

/// An attribute and the value that it must have. None means that it must be absent.
pub type Expectation = (&'static str, Option<Attribute>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribute {
    String(String),
    Number(String),
    /// Never empty.
    StringSet(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Update {
    pub expect: Vec<Expectation>,
    pub set: Vec<(&'static str, Attribute)>,
    pub remove: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Billing {
    #[default]
    OnDemand,
    Provisioned {
        read: u32,
        write: u32,
    },
}
