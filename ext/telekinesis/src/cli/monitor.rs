//! `Native::Monitor`, the server of `/metrics` and `/health`, and `Native::Link`, a worker's line to it.

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;

use magnus::{Error, Module, Object, RModule, Ruby, function, method};
use telekinesis_relay::monitor::{self, Board};
use tokio::net::TcpListener;

use crate::consumer::worker::Worker;
use crate::convert::{define_wrapped, error};
use crate::process::{Process, ProcessBound};
use crate::wait::wait;

/// It serves until the process ends.
#[magnus::wrap(class = "Telekinesis::Native::Monitor", free_immediately)]
struct Monitor {
    board: ProcessBound<Arc<Board>>,
    address: SocketAddr,
    descriptor: RawFd,
}

/// Unlike other native state, it is made to be used after a fork.
#[magnus::wrap(class = "Telekinesis::Native::Link", free_immediately)]
struct Link(RefCell<Option<monitor::Link>>);

impl Monitor {
    fn new(
        ruby: &Ruby,
        host: String,
        port: u16,
        stream: String,
        app: String,
        processes: usize,
    ) -> Result<Self, Error> {
        let refusal = |cause: io::Error| {
            error(ruby, format!("Could not serve metrics on port {port} of {host}: {cause}."))
        };
        let listener = wait(ruby, TcpListener::bind((host.as_str(), port)))?.map_err(refusal)?;
        let (address, descriptor) = (listener.local_addr().map_err(refusal)?, listener.as_raw_fd());
        let board = Arc::new(Board::new(stream, app, processes));
        Process::current(ruby)?.runtime.spawn(monitor::serve(listener, board.clone()));
        Ok(Self { board: ProcessBound::new(board), address, descriptor })
    }

    fn address(&self) -> String {
        self.address.to_string()
    }

    /// For a forked child to close, so that it does not hold the port.
    fn descriptor(&self) -> RawFd {
        self.descriptor
    }

    fn link(ruby: &Ruby, this: &Self, slot: usize) -> Result<Link, Error> {
        let _runtime = Process::current(ruby)?.runtime.enter();
        let link = this.board.require(ruby)?.link(slot);
        let link =
            link.map_err(|cause| error(ruby, format!("Could not open a socket: {cause}.")))?;
        Ok(Link(RefCell::new(Some(link))))
    }
}

impl Link {
    fn report(ruby: &Ruby, this: &Self, worker: &Worker) -> Result<(), Error> {
        if let Some(link) = this.0.take() {
            Process::current(ruby)?.runtime.spawn(link.report(worker.engine(ruby)?));
        }
        Ok(())
    }

    fn close(&self) {
        self.0.take();
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = define_wrapped::<Monitor>(ruby, native, "Monitor")?;
    class.define_singleton_method("new", function!(Monitor::new, 5))?;
    class.define_method("address", method!(Monitor::address, 0))?;
    class.define_method("descriptor", method!(Monitor::descriptor, 0))?;
    class.define_method("link", method!(Monitor::link, 1))?;

    let class = define_wrapped::<Link>(ruby, native, "Link")?;
    class.define_method("report", method!(Link::report, 1))?;
    class.define_method("close", method!(Link::close, 0))
}
