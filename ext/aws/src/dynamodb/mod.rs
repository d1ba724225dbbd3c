//! The lease store on DynamoDB.

mod expression;

use std::collections::HashMap;

use async_trait::async_trait;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, AttributeValue, BillingMode, KeySchemaElement, KeyType,
    ProvisionedThroughput, ReturnValue, ScalarAttributeType,
};
use futures::TryFutureExt;
use telekinesis_core::LeaseStore;
use telekinesis_core::error::{Result, code};
use telekinesis_core::lease_store::{Attribute, Billing, Expectation, Item, KEY, Update};

use crate::Connection;
use crate::error::{from_sdk, unless};
use expression::Placeholders;

const CONDITION_FAILED: &str = "ConditionalCheckFailedException";

pub struct Table {
    pub connection: Connection,
    pub name: String,
}

impl Table {
    async fn get_item(&self, table: &str, key_name: &str, key: &str) -> Result<Option<Item>> {
        let reply = self.connection.attempt(|clients| {
            let request = clients.dynamodb.get_item().table_name(table).consistent_read(true);
            request.key(key_name, AttributeValue::S(key.into())).send().map_err(from_sdk)
        });
        Ok(reply.await?.item.map(read_item))
    }
}

#[async_trait]
impl LeaseStore for Table {
    fn table(&self) -> &str {
        &self.name
    }

    async fn create_table(&self, billing: Billing) -> Result<()> {
        let key = KeySchemaElement::builder().attribute_name(KEY).key_type(KeyType::Hash);
        let key_type = AttributeDefinition::builder().attribute_name(KEY);
        let key_type = key_type.attribute_type(ScalarAttributeType::S);
        let reply = self.connection.attempt(|clients| {
            let request = clients
                .dynamodb
                .create_table()
                .table_name(&self.name)
                .key_schema(key.build().expect("both fields are set"))
                .attribute_definitions(key_type.build().expect("both fields are set"));
            let request = match billing {
                Billing::OnDemand => request.billing_mode(BillingMode::PayPerRequest),
                Billing::Provisioned { read, write } => request.provisioned_throughput(
                    ProvisionedThroughput::builder()
                        .read_capacity_units(read.into())
                        .write_capacity_units(write.into())
                        .build()
                        .expect("both fields are set"),
                ),
            };
            request.send().map_err(from_sdk)
        });
        unless(code::RESOURCE_IN_USE, reply.await).map(drop)
    }

    async fn delete_table(&self) -> Result<()> {
        let reply = self.connection.attempt(|clients| {
            clients.dynamodb.delete_table().table_name(&self.name).send().map_err(from_sdk)
        });
        reply.await.map(drop)
    }

    async fn scan(&self) -> Result<Vec<Item>> {
        let (mut items, mut resume) = (Vec::new(), None);
        loop {
            let page = self.connection.attempt(|clients| {
                let request = clients.dynamodb.scan().table_name(&self.name).consistent_read(true);
                request.set_exclusive_start_key(resume).send().map_err(from_sdk)
            });
            let page = page.await?;
            items.extend(page.items.into_iter().flatten().map(read_item));
            resume = page.last_evaluated_key.filter(|key| !key.is_empty());
            if resume.is_none() {
                return Ok(items);
            }
        }
    }

    async fn get(&self, key: &str) -> Result<Option<Item>> {
        self.get_item(&self.name, KEY, key).await
    }

    async fn create(&self, item: Item) -> Result<bool> {
        let item = item.into_iter().map(|(name, value)| (name, write_value(value))).collect();
        let reply = self.connection.attempt(|clients| {
            let request = clients.dynamodb.put_item().table_name(&self.name).set_item(Some(item));
            let request = request.condition_expression(format!("attribute_not_exists({KEY})"));
            request.send().map_err(from_sdk)
        });
        Ok(unless(CONDITION_FAILED, reply.await)?.is_some())
    }

    async fn update(&self, key: &str, update: &Update) -> Result<Option<Item>> {
        let mut placeholders = Placeholders::default();
        let reply = self.connection.attempt(|clients| {
            clients
                .dynamodb
                .update_item()
                .table_name(&self.name)
                .key(KEY, AttributeValue::S(key.into()))
                .condition_expression(placeholders.condition(&update.expect))
                .set_update_expression(placeholders.changes(update))
                .set_expression_attribute_names(placeholders.names)
                .set_expression_attribute_values(placeholders.values)
                .return_values(ReturnValue::AllNew)
                .send()
                .map_err(from_sdk)
        });
        let reply = unless(CONDITION_FAILED, reply.await)?;
        Ok(reply.map(|reply| read_item(reply.attributes.unwrap_or_default())))
    }

    async fn delete(&self, key: &str, expect: &[Expectation]) -> Result<bool> {
        let mut placeholders = Placeholders::default();
        let reply = self.connection.attempt(|clients| {
            clients
                .dynamodb
                .delete_item()
                .table_name(&self.name)
                .key(KEY, AttributeValue::S(key.into()))
                .condition_expression(placeholders.condition(expect))
                .set_expression_attribute_names(placeholders.names)
                .set_expression_attribute_values(placeholders.values)
                .send()
                .map_err(from_sdk)
        });
        Ok(unless(CONDITION_FAILED, reply.await)?.is_some())
    }

    async fn get_coordinator_item(&self, table: &str, key: &str) -> Result<Option<Item>> {
        self.get_item(table, "key", key).await
    }
}

fn read_item(item: HashMap<String, AttributeValue>) -> Item {
    let read_value = |value| match value {
        AttributeValue::S(text) => Some(Attribute::String(text)),
        AttributeValue::N(number) => Some(Attribute::Number(number)),
        AttributeValue::Ss(members) => Some(Attribute::StringSet(members)),
        _ => None,
    };
    item.into_iter().filter_map(|(name, value)| Some((name, read_value(value)?))).collect()
}

fn write_value(value: Attribute) -> AttributeValue {
    match value {
        Attribute::String(text) => AttributeValue::S(text),
        Attribute::Number(number) => AttributeValue::N(number),
        Attribute::StringSet(members) => AttributeValue::Ss(members),
    }
}
