//! DynamoDB's expressions. Names and values go in by placeholder, so none is read as syntax.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue;
use telekinesis_core::lease_store::{Attribute, Expectation, KEY, Update};

/// Each is None until it is used, since DynamoDB refuses an empty map.
#[derive(Default)]
pub struct Placeholders {
    pub names: Option<HashMap<String, String>>,
    pub values: Option<HashMap<String, AttributeValue>>,
}

impl Placeholders {
    /// That the item exists, and is as expected.
    pub fn condition(&mut self, expect: &[Expectation]) -> String {
        let mut terms = vec![format!("attribute_exists({KEY})")];
        terms.extend(expect.iter().map(|(name, value)| match value {
            Some(value) => self.equation(name, value),
            None => format!("attribute_not_exists({})", self.name(name)),
        }));
        terms.join(" AND ")
    }

    /// None if the update changes nothing.
    pub fn changes(&mut self, update: &Update) -> Option<String> {
        let set: Vec<_> = update.set.iter().map(|(name, to)| self.equation(name, to)).collect();
        let remove: Vec<_> = update.remove.iter().map(|name| self.name(name)).collect();
        [("SET", set), ("REMOVE", remove)]
            .into_iter()
            .filter(|(_, terms)| !terms.is_empty())
            .map(|(verb, terms)| format!("{verb} {}", terms.join(", ")))
            .reduce(|first, second| format!("{first} {second}"))
    }

    fn equation(&mut self, name: &str, value: &Attribute) -> String {
        let value = insert(&mut self.values, ":v", super::write_value(value.clone()));
        format!("{} = {value}", self.name(name))
    }

    fn name(&mut self, name: &str) -> String {
        insert(&mut self.names, "#n", name.into())
    }
}

fn insert<T>(map: &mut Option<HashMap<String, T>>, prefix: &str, meaning: T) -> String {
    let map = map.get_or_insert_default();
    let placeholder = format!("{prefix}{}", map.len());
    map.insert(placeholder.clone(), meaning);
    placeholder
}
