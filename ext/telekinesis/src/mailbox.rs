//! A queue from tokio tasks to the Ruby threads that pull from it.

use crossbeam_channel::{Receiver, Sender, unbounded};
use tokio::sync::Notify;

/// Posting never blocks. Whoever posts keeps it bounded.
pub struct Mailbox<T> {
    sender: Sender<T>,
    receiver: Receiver<T>,
    posted: Notify,
}

impl<T> Default for Mailbox<T> {
    fn default() -> Self {
        let (sender, receiver) = unbounded();
        Self { sender, receiver, posted: Notify::new() }
    }
}

impl<T> Mailbox<T> {
    pub fn post(&self, message: T) {
        self.sender.send(message).expect("the mailbox holds its own receiver");
        self.posted.notify_one();
    }

    pub fn waiting(&self) -> usize {
        self.receiver.len()
    }

    pub fn clear(&self) {
        self.receiver.try_iter().for_each(drop);
    }

    /// For one reader at a time. Cancelling it loses no message.
    pub async fn take(&self) -> T {
        loop {
            match self.receiver.try_recv() {
                Ok(message) => return message,
                Err(_) => self.posted.notified().await,
            }
        }
    }
}
