//! `Native::Upload`: lines on their way to a stream. One Ruby thread feeds it, and another watches.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use magnus::{Error, Module, Object, RModule, RString, Ruby, function, method};
use telekinesis_relay::put::{self, Failure, Input, Refusal};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::connection::Connection;
use crate::convert::{define_wrapped, error, from_json, kinesis_error, to_json};
use crate::process::Process;
use crate::producer::context;
use crate::unchecked::with_bytes;
use crate::wait::wait;

const MOST_UNTOLD_REFUSALS: usize = 4096;

#[magnus::wrap(class = "Telekinesis::Native::Upload", free_immediately)]
struct Upload {
    upload: Arc<put::Upload>,
    stream: String,
    input: RefCell<Option<mpsc::Sender<Input>>>,
    news: Mutex<(mpsc::Receiver<Refusal>, JoinHandle<()>)>,
}

impl Upload {
    fn start(
        ruby: &Ruby,
        connection: &Connection,
        options: String,
        settings: String,
    ) -> Result<Self, Error> {
        let _runtime = Process::current(ruby)?.runtime.enter();
        let (options, settings) = (from_json(ruby, &options)?, from_json(ruby, &settings)?);
        let context = context(ruby, connection)?;
        let stream = context.service.stream().to_owned();
        let (refuse, refusals) = mpsc::channel(MOST_UNTOLD_REFUSALS);
        let (input, chunks) = mpsc::channel(1);

        let upload = put::Upload::new(options, settings, context, refuse);
        let running = upload.clone();
        let task = tokio::spawn(async move { running.run(chunks).await });
        Ok(Self { upload, stream, input: Some(input).into(), news: (refusals, task).into() })
    }

    /// Nil marks the end of the input. False once no more is wanted.
    fn push(ruby: &Ruby, this: &Self, chunk: Option<RString>) -> Result<bool, Error> {
        let Some(input) = this.input.borrow().clone() else { return Ok(false) };
        let copy = |chunk| with_bytes([chunk], |[bytes]| Input::Chunk(bytes.to_vec()));
        let next = chunk.map_or(Input::End, copy);
        Ok(wait(ruby, input.send(next))?.is_ok())
    }

    fn close_input(&self) {
        self.input.take();
    }

    fn abandon(&self) {
        self.upload.abandon();
    }

    /// Waits that long at most. Returns whether it has ended, new refusals, and the progress.
    fn poll(ruby: &Ruby, this: &Self, seconds: f64) -> Result<String, Error> {
        let mut refusals = Vec::new();
        let ended = wait(ruby, async {
            let (untold, task) = &mut *this.news.lock().await;
            let next = async {
                tokio::select! {
                    biased;
                    _ = untold.recv_many(&mut refusals, MOST_UNTOLD_REFUSALS) => None,
                    ended = task => Some(ended),
                }
            };
            let ended = timeout(Duration::from_secs_f64(seconds), next).await.ok().flatten();
            refusals
                .extend(std::iter::from_fn(|| untold.try_recv().ok()).take(MOST_UNTOLD_REFUSALS));
            ended
        })?;
        let ended = ended.transpose().map_err(|panic| error(ruby, panic.to_string()))?;
        Ok(to_json(&(ended.is_some(), refusals, this.upload.progress())))
    }

    fn raise_failure(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        match this.upload.failure() {
            None => Ok(()),
            Some(Failure::Input(why)) => {
                Err(error(ruby, format!("Could not read the input: {why}.")))
            }
            Some(Failure::Service(cause)) => {
                Err(kinesis_error(ruby, &format!("put records to stream {}", this.stream), &cause))
            }
        }
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = define_wrapped::<Upload>(ruby, native, "Upload")?;
    class.define_singleton_method("start", function!(Upload::start, 3))?;
    class.define_method("push", method!(Upload::push, 1))?;
    class.define_method("close_input", method!(Upload::close_input, 0))?;
    class.define_method("abandon", method!(Upload::abandon, 0))?;
    class.define_method("poll", method!(Upload::poll, 1))?;
    class.define_method("raise_failure", method!(Upload::raise_failure, 0))
}
