//! What a request looks like.

use std::borrow::Cow;

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method, Uri};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use telekinesis_core::Record;
use url::{Position, Url};

use super::settings::{Body, Settings};
use crate::record_json;

pub type Request = hyper::Request<Full<Bytes>>;

const PARTITION_KEY: HeaderName = HeaderName::from_static("kinesis-partition-key");
const SHARD_ID: HeaderName = HeaderName::from_static("kinesis-shard-id");
const SEQUENCE_NUMBER: HeaderName = HeaderName::from_static("kinesis-sequence-number");
const SUB_SEQUENCE_NUMBER: HeaderName = HeaderName::from_static("kinesis-sub-sequence-number");
const ATTEMPT: HeaderName = HeaderName::from_static("kinesis-attempt");
const OF_A_RECORD: [HeaderName; 5] =
    [PARTITION_KEY, SHARD_ID, SEQUENCE_NUMBER, SUB_SEQUENCE_NUMBER, ATTEMPT];
const FRAMING: [HeaderName; 2] = [header::CONTENT_LENGTH, header::TRANSFER_ENCODING];

/// All but RFC 3986's unreserved characters, so that a form decoder gives the same result.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What all requests have in common.
pub struct Template {
    origin: Uri,
    target: Uri,
    headers: HeaderMap,
    body: Body,
}

impl Template {
    pub fn new(settings: &Settings) -> Result<Self, String> {
        let refusal = "the URL must look like http://host:port/path, or start with https://";
        let url = Url::parse(&settings.url).ok();
        let url = url.filter(|url| ["http", "https"].contains(&url.scheme())).ok_or(refusal)?;
        let mut headers = usual_headers(&url, settings.body);
        headers.extend(given_headers(&settings.headers)?);
        Ok(Self {
            origin: url.origin().ascii_serialization().parse().map_err(|_| refusal)?,
            target: url[Position::BeforePath..Position::AfterQuery].parse().map_err(|_| refusal)?,
            headers,
            body: settings.body,
        })
    }

    /// The URL without the parts that can hold a secret.
    pub fn origin(&self) -> Uri {
        self.origin.clone()
    }

    pub fn request(&self, shard: &HeaderValue, records: &[Record], attempt: u64) -> Request {
        let mut headers = HeaderMap::with_capacity(self.headers.len() + OF_A_RECORD.len() + 1);
        for (name, value) in &self.headers {
            headers.append(name, value.clone());
        }
        let body = self.body(shard, records);
        headers.insert(header::CONTENT_LENGTH, number(body.len() as u64));
        headers.insert(SHARD_ID, shard.clone());
        headers.insert(ATTEMPT, number(attempt));
        if let (Body::Raw | Body::Json, [record]) = (self.body, records) {
            headers.insert(SEQUENCE_NUMBER, escape(record.sequence_number.as_str()));
            headers.insert(SUB_SEQUENCE_NUMBER, number(record.sub_sequence_number()));
            if let Some(key) = &record.partition_key {
                headers.insert(PARTITION_KEY, escape(key));
            }
        }

        let mut request = Request::new(Full::new(body));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.target.clone();
        *request.headers_mut() = headers;
        request
    }

    fn body(&self, shard: &HeaderValue, records: &[Record]) -> Bytes {
        if let Body::Raw = self.body {
            return records[0].data.clone();
        }
        let mut json = Vec::with_capacity(records.iter().map(record_json::size_hint).sum());
        match self.body {
            Body::Batch(_) => record_json::write_array(&mut json, records, shard.to_str().ok()),
            _ => record_json::write(&mut json, &records[0], shard.to_str().ok()),
        }
        json.into()
    }
}

pub fn escape(text: &str) -> HeaderValue {
    let escaped = Cow::from(utf8_percent_encode(text, ESCAPED));
    HeaderValue::from_str(&escaped).expect("it is printable ASCII")
}

/// Most requests hold a 0 and a 1, which this spares an allocation.
fn number(value: u64) -> HeaderValue {
    match value {
        0 => HeaderValue::from_static("0"),
        1 => HeaderValue::from_static("1"),
        _ => value.into(),
    }
}

fn usual_headers(url: &Url, body: Body) -> HeaderMap {
    let content_type = match body {
        Body::Raw => "application/octet-stream",
        Body::Json | Body::Batch(_) => "application/json",
    };
    let mut pairs = vec![
        (header::HOST, url[Position::BeforeHost..Position::AfterPort].to_owned()),
        (header::USER_AGENT, concat!("telekinesis/", env!("CARGO_PKG_VERSION")).into()),
        (header::CONTENT_TYPE, content_type.into()),
    ];
    if !url.username().is_empty() || url.password().is_some() {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let login: Vec<u8> = percent_decode_str(&login).collect();
        let basic = format!("Basic {}", base64_simd::STANDARD.encode_to_string(login));
        pairs.push((header::AUTHORIZATION, basic));
    }
    pairs.into_iter().map(|(name, text)| (name, text.parse().expect("it is ASCII"))).collect()
}

fn given_headers(pairs: &[(String, String)]) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (given, value) in pairs {
        let name = HeaderName::try_from(given)
            .map_err(|_| "a header's name must be one word, followed by a colon")?;
        if FRAMING.contains(&name) || OF_A_RECORD.contains(&name) {
            return Err(format!("the header {given} is set for each request, and cannot be given"));
        }
        let value = HeaderValue::from_str(value)
            .map_err(|_| format!("the header {given} holds a control character"))?;
        headers.append(name, value);
    }
    Ok(headers)
}
