//! Making one `PutRecords` request.

use super::cargo::Parcel;
use crate::error::{Result, code};
use crate::{Entry, ServiceError, ShardId, StreamService, aggregation};

/// An outcome for each parcel, unless the request failed as a whole.
pub type Reply = Result<Vec<Result<ShardId>>>;

pub struct Request {
    pub entries: Vec<Entry>,
    /// How the entries are grouped, if any are.
    pub parcels: Option<Vec<Parcel>>,
}

impl Request {
    /// Packs here, in the request's own task, since the checksums take most of aggregation's time.
    pub async fn send(self, service: &dyn StreamService) -> Reply {
        let entries = match self.parcels {
            Some(parcels) => pack(self.entries, &parcels),
            None => self.entries,
        };
        send_narrowing(service, &entries).await
    }
}

/// Whether the service objects to what a request carries, so that it may take a part of it.
pub fn refuses_contents(error: &ServiceError) -> bool {
    let names = |field| error.message.to_ascii_lowercase().contains(field);
    let invalid = error.is(code::VALIDATION) || error.is(code::INVALID_ARGUMENT);
    error.status == Some(413) || (invalid && !names("streamname") && !names("streamarn"))
}

fn pack(entries: Vec<Entry>, parcels: &[Parcel]) -> Vec<Entry> {
    let mut rest = entries.as_slice();
    let wrap = |parcel: &Parcel| match rest.split_off(..parcel.members).expect("they were counted")
    {
        [alone] => alone.clone(),
        members => Entry {
            partition_key: members[0].partition_key.clone(),
            data: aggregation::pack(members),
            explicit_hash_key: parcel.places.map(|places| places.high),
        },
    };
    parcels.iter().map(wrap).collect()
}

/// One bad record makes Kinesis refuse a whole request. Halving it, in order, finds that record.
async fn send_narrowing(service: &dyn StreamService, entries: &[Entry]) -> Reply {
    let refusal = match service.put_records(entries).await {
        Err(error) if refuses_contents(&error) => error,
        reply => return reply,
    };
    if entries.len() == 1 {
        return Ok(vec![Err(refusal)]);
    }
    let mut outcomes = Vec::with_capacity(entries.len());
    for half in entries.chunks(entries.len().div_ceil(2)) {
        let reply = Box::pin(send_narrowing(service, half)).await;
        outcomes.extend(reply.unwrap_or_else(|error| vec![Err(error); half.len()]));
    }
    Ok(outcomes)
}
