use std::sync::Arc;

use futures::future::join_all;
use telekinesis_core::LeaseStore;
use telekinesis_core::error::code;
use telekinesis_core::lease_store::{Attribute, Billing, Item, KEY, Update};

use crate::support::eventually;

pub async fn check(open: impl Fn(&str) -> Arc<dyn LeaseStore>) {
    let create = async |table: &str| {
        let store = open(table);
        store.create_table(Billing::OnDemand).await.unwrap();
        eventually(async || store.scan().await.ok()).await;
        store
    };
    tables_come_and_go(&*open("lifetime")).await;
    an_item_is_created_once(&*create("create").await).await;
    updates_are_conditional(&*create("update").await).await;
    deletes_are_conditional(&*create("delete").await).await;
    one_of_many_takers_wins(&*create("race").await).await;
    a_scan_reads_every_page(&*create("scan").await).await;
}

fn text(text: &str) -> Attribute {
    Attribute::String(text.into())
}

fn number(number: u32) -> Attribute {
    Attribute::Number(number.to_string())
}

/// `counter`, `owner` and `name` are reserved words in DynamoDB's expressions.
fn lease(key: &str) -> Item {
    let parents = Attribute::StringSet(vec!["a".into(), "b".into()]);
    let attributes = [
        (KEY, text(key)),
        ("counter", number(0)),
        ("name", text(":v0 AND é")),
        ("parents", parents),
    ];
    attributes.map(|(name, value)| (name.into(), value)).into()
}

fn take_for(owner: &str) -> Update {
    Update {
        expect: vec![("counter", Some(number(0))), ("owner", None)],
        set: vec![("counter", number(1)), ("owner", text(owner))],
        remove: vec!["parents", "never set"],
    }
}

async fn tables_come_and_go(store: &dyn LeaseStore) {
    let errors = [
        store.scan().await.unwrap_err(),
        store.get("a").await.unwrap_err(),
        store.create(lease("a")).await.unwrap_err(),
        store.update("a", &take_for("me")).await.unwrap_err(),
        store.delete("a", &[]).await.unwrap_err(),
        store.delete_table().await.unwrap_err(),
        store.get_coordinator_item("no-coordinator", "Leader").await.unwrap_err(),
    ];
    for error in errors {
        assert!(error.is(code::RESOURCE_NOT_FOUND) && !error.is_retryable(), "{error}");
    }
    store.create_table(Billing::Provisioned { read: 5, write: 5 }).await.unwrap();
    store.create_table(Billing::OnDemand).await.unwrap();
    assert_eq!(eventually(async || store.scan().await.ok()).await, []);
    eventually(async || store.delete_table().await.ok()).await;
    assert!(eventually(async || store.scan().await.err()).await.is(code::RESOURCE_NOT_FOUND));
}

async fn an_item_is_created_once(store: &dyn LeaseStore) {
    assert_eq!(store.get("a").await, Ok(None));
    assert_eq!(store.create(lease("a")).await, Ok(true));
    assert_eq!(store.create([(KEY.into(), text("a"))].into()).await, Ok(false));
    assert_eq!(store.get("a").await, Ok(Some(lease("a"))));
    assert!(store.create(Item::new()).await.unwrap_err().is(code::VALIDATION));
}

async fn updates_are_conditional(store: &dyn LeaseStore) {
    let unconditional = Update { expect: Vec::new(), ..take_for("me") };
    assert_eq!(store.update("a", &unconditional).await, Ok(None));
    assert_eq!(store.scan().await, Ok(Vec::new()), "an update never makes an item");

    store.create(lease("a")).await.unwrap();
    for unmet in [("counter", Some(number(1))), ("counter", Some(text("0"))), ("counter", None)] {
        let update = Update { expect: vec![("owner", None), unmet], ..take_for("me") };
        assert_eq!(store.update("a", &update).await, Ok(None));
    }
    assert_eq!(store.update("a", &Update::default()).await, Ok(Some(lease("a"))));

    let mut taken = lease("a");
    taken.remove("parents");
    taken.extend([("counter".into(), number(1)), ("owner".into(), text("me"))]);
    assert_eq!(store.update("a", &take_for("me")).await, Ok(Some(taken.clone())));

    taken.remove("owner");
    let release = Update { remove: vec!["owner"], ..Update::default() };
    assert_eq!(store.update("a", &release).await, Ok(Some(taken.clone())));
    assert_eq!(store.get("a").await, Ok(Some(taken)));

    let overlapping = Update { remove: vec!["owner"], ..take_for("me") };
    assert!(store.update("a", &overlapping).await.unwrap_err().is(code::VALIDATION));
}

async fn deletes_are_conditional(store: &dyn LeaseStore) {
    store.create(lease("a")).await.unwrap();
    assert_eq!(store.delete("a", &[("counter", Some(number(1)))]).await, Ok(false));
    assert_eq!(store.delete("a", &[("counter", Some(number(0))), ("owner", None)]).await, Ok(true));
    assert_eq!(store.delete("a", &[]).await, Ok(false));
}

async fn one_of_many_takers_wins(store: &dyn LeaseStore) {
    store.create(lease("a")).await.unwrap();
    let takes: Vec<_> = (0..8).map(|worker| take_for(&worker.to_string())).collect();
    let outcomes = join_all(takes.iter().map(|take| store.update("a", take))).await;
    let winners: Vec<_> = outcomes.into_iter().filter_map(Result::unwrap).collect();
    assert_eq!(winners, store.scan().await.unwrap());
}

/// A page holds 1 MB.
async fn a_scan_reads_every_page(store: &dyn LeaseStore) {
    let mut items: Vec<_> = (0..9).map(|key| lease(&key.to_string())).collect();
    for item in &mut items {
        item.insert("padding".into(), text(&"x".repeat(300_000)));
        store.create(item.clone()).await.unwrap();
    }
    let mut scanned = store.scan().await.unwrap();
    scanned.sort_by_key(|item| format!("{:?}", item[KEY]));
    assert!(scanned == items);
}
