//! The client's CPU for each record, with our bodies and with the SDK's: `rake bench:bodies`.

use std::sync::mpsc;
use std::{fs, thread};

use base64_simd::STANDARD as BASE64;
use bytes::Bytes;
use serde_json::json;

use crate::bodies::stock_put;
use crate::support::*;

const PUT_RECORDS: usize = 500;
const PAGE_RECORDS: usize = 5000;
const RECORDS_A_ROUND: usize = 100_000;

#[test]
#[ignore = "a benchmark, for Linux"]
fn cpu_for_each_record() {
    isolated(async {
        eprintln!("µs of CPU a record (median of 7 rounds), over HTTP/1.1 on loopback");
        for size in [100, 1000] {
            let data: Vec<_> = (0..size).map(|_| fastrand::u8(..)).collect();
            let url = canned_server(&data);
            let (ours, stock) = (connect(settings(&url)), stock_client(&url).await);
            let entries = vec![entry("user-1234567", data); PUT_RECORDS];
            let stock_get = || stock.get_records().shard_iterator("here").limit(10_000).send();
            let stock_put = || stock_put(&stock, &entries).stream_name("events").send();

            let before = cost(async || stock_put().await.unwrap().records.len()).await;
            let after = cost(async || ours.put_records(&entries).await.unwrap().len()).await;
            eprintln!("PutRecords {size:>5} B: SDK {before:.2}, ours {after:.2}");
            let before = cost(async || stock_get().await.unwrap().records.len()).await;
            let get = async || ours.get_records("here", 10_000).await.unwrap().records.len();
            eprintln!("GetRecords {size:>5} B: SDK {before:.2}, ours {:.2}", cost(get).await);
        }
    });
}

async fn cost(request: impl AsyncFn() -> usize) -> f64 {
    let mut rounds = Vec::new();
    for _ in 0..7 {
        let (start, mut records) = (thread_nanoseconds(), 0);
        while records < RECORDS_A_ROUND {
            records += request().await;
        }
        rounds.push((thread_nanoseconds() - start) / 1e3 / records as f64);
    }
    rounds.sort_by(f64::total_cmp);
    rounds[rounds.len() / 2]
}

fn thread_nanoseconds() -> f64 {
    let statistics = fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    statistics.split(' ').next().unwrap().parse().unwrap()
}

/// On a thread of its own, so that its work is not counted.
fn canned_server(data: &[u8]) -> String {
    let number = "4".repeat(56);
    let result = json!({ "SequenceNumber": number, "ShardId": SHARD });
    let record = json!({
        "ApproximateArrivalTimestamp": 1_799_000_000.123,
        "Data": BASE64.encode_to_string(data),
        "PartitionKey": "user-1234567",
        "SequenceNumber": number,
    });
    let [placed, page] = [vec![result; PUT_RECORDS], vec![record; PAGE_RECORDS]]
        .map(|records| Bytes::from(json!({ "Records": records }).to_string()));
    let (announce, url) = mpsc::channel();
    let serve = async move {
        let mut server = Server::http1().await;
        announce.send(server.url.clone()).unwrap();
        loop {
            let mut request = server.next().await;
            let reply = if request.operation() == "PutRecords" { &placed } else { &page };
            request.reply_with(200, reply.clone());
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    thread::spawn(move || runtime.block_on(serve));
    url.recv().unwrap()
}
