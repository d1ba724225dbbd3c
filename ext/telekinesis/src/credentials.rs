//! Credentials from a Ruby provider object, which is asked by number through a Ruby thread.

use async_trait::async_trait;
use magnus::{Error, Module, Object, RModule, Ruby, function, method};
use parking_lot::Mutex;
use telekinesis_aws::{CredentialSource, Credentials};
use tokio::sync::oneshot;

use crate::convert::{define_wrapped, from_json};
use crate::process::{Process, ProcessBound};
use crate::wait::wait;

type Reply = oneshot::Sender<Result<Credentials, String>>;

/// With no reply, it tells Ruby that the provider will not be asked again.
pub struct ProviderCall {
    provider: u64,
    reply: Option<Reply>,
}

pub struct RubyProvider {
    pub number: u64,
    pub process: &'static Process,
}

#[async_trait]
impl CredentialSource for RubyProvider {
    async fn credentials(&self) -> Result<Credentials, String> {
        let (reply, answer) = oneshot::channel();
        self.process
            .provider_calls
            .post(ProviderCall { provider: self.number, reply: Some(reply) });
        answer.await.unwrap_or_else(|_| Err("the credentials provider did not answer".into()))
    }
}

impl Drop for RubyProvider {
    fn drop(&mut self) {
        self.process.provider_calls.post(ProviderCall { provider: self.number, reply: None });
    }
}

#[magnus::wrap(class = "Telekinesis::Native::CredentialsRequest", free_immediately)]
struct CredentialsRequest(ProcessBound<Mutex<Option<Reply>>>);

impl CredentialsRequest {
    fn answer(ruby: &Ruby, this: &Self, json: String) -> Result<(), Error> {
        this.reply(Ok(from_json(ruby, &json)?));
        Ok(())
    }

    fn refuse(&self, reason: String) {
        self.reply(Err(reason));
    }

    fn reply(&self, answer: Result<Credentials, String>) {
        if let Some(reply) = self.0.get().and_then(|reply| reply.lock().take()) {
            // The request that asked may have timed out.
            let _ = reply.send(answer);
        }
    }
}

fn next_provider_call(ruby: &Ruby) -> Result<(u64, Option<CredentialsRequest>), Error> {
    let call = wait(ruby, Process::current(ruby)?.provider_calls.take())?;
    let request = |reply| CredentialsRequest(ProcessBound::new(Mutex::new(Some(reply))));
    Ok((call.provider, call.reply.map(request)))
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    native.define_singleton_method("next_provider_call", function!(next_provider_call, 0))?;
    let class = define_wrapped::<CredentialsRequest>(ruby, native, "CredentialsRequest")?;
    class.define_method("answer", method!(CredentialsRequest::answer, 1))?;
    class.define_method("refuse", method!(CredentialsRequest::refuse, 1))
}
