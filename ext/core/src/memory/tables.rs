//! Tables of items, with conditional writes.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::{Backend, refusal};
use crate::error::{Result, code};
use crate::lease_store::{Attribute, Billing, Expectation, Item, KEY, Update};
use crate::{LeaseStore, ServiceError};

pub type Table = BTreeMap<String, Item>;

pub struct Store {
    pub backend: Backend,
    pub table: String,
}

impl Store {
    fn serve<T>(&self, table: &str, act: impl FnOnce(&mut Table) -> T) -> Result<T> {
        self.backend.serve()?.tables.get_mut(table).map(act).ok_or_else(|| no_table(table))
    }
}

#[async_trait]
impl LeaseStore for Store {
    fn table(&self) -> &str {
        &self.table
    }

    async fn create_table(&self, _: Billing) -> Result<()> {
        self.backend.serve()?.tables.entry(self.table.clone()).or_default();
        Ok(())
    }

    async fn delete_table(&self) -> Result<()> {
        let deleted = self.backend.serve()?.tables.remove(&self.table);
        deleted.map(drop).ok_or_else(|| no_table(&self.table))
    }

    async fn scan(&self) -> Result<Vec<Item>> {
        self.serve(&self.table, |table| table.values().cloned().collect())
    }

    async fn get(&self, key: &str) -> Result<Option<Item>> {
        self.serve(&self.table, |table| table.get(key).cloned())
    }

    async fn create(&self, item: Item) -> Result<bool> {
        let key = key_of(&item, KEY)?;
        item.values().try_for_each(check_value)?;
        self.serve(&self.table, |table| {
            !table.contains_key(&key) && table.insert(key, item).is_none()
        })
    }

    async fn update(&self, key: &str, update: &Update) -> Result<Option<Item>> {
        check_update(update)?;
        self.serve(&self.table, |table| {
            let item = table.get_mut(key).filter(|item| meets(item, &update.expect))?;
            item.extend(update.set.iter().map(|(name, value)| (name.to_string(), value.clone())));
            for name in &update.remove {
                item.remove(*name);
            }
            Some(item.clone())
        })
    }

    async fn delete(&self, key: &str, expect: &[Expectation]) -> Result<bool> {
        self.serve(&self.table, |table| {
            table.get(key).is_some_and(|item| meets(item, expect)) && table.remove(key).is_some()
        })
    }

    async fn get_coordinator_item(&self, table: &str, key: &str) -> Result<Option<Item>> {
        self.serve(table, |table| table.get(key).cloned())
    }
}

pub fn key_of(item: &Item, attribute: &str) -> Result<String> {
    match item.get(attribute) {
        Some(Attribute::String(key)) if !key.is_empty() => Ok(key.clone()),
        _ => Err(refusal(code::VALIDATION, "The item lacks its key.")),
    }
}

fn meets(item: &Item, expect: &[Expectation]) -> bool {
    expect.iter().all(|(name, value)| item.get(*name) == value.as_ref())
}

fn check_update(update: &Update) -> Result<()> {
    let names = || update.set.iter().map(|(name, _)| name).chain(&update.remove);
    for (index, name) in names().enumerate() {
        if *name == KEY || names().take(index).any(|earlier| earlier == name) {
            let message = format!("{name} is the key, or is changed twice in one update.");
            return Err(refusal(code::VALIDATION, message));
        }
    }
    update.set.iter().try_for_each(|(_, value)| check_value(value))
}

fn check_value(value: &Attribute) -> Result<()> {
    match value {
        Attribute::StringSet(members) if members.is_empty() => {
            Err(refusal(code::VALIDATION, "A string set may not be empty."))
        }
        _ => Ok(()),
    }
}

fn no_table(table: &str) -> ServiceError {
    refusal(code::RESOURCE_NOT_FOUND, format!("Table {table} not found."))
}
