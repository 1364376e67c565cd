//! Waits for what the device sends when its work is done.

use futures_channel::oneshot::{Canceled, Receiver};

use super::Gpu;

impl Gpu {
    /// Natively it has been sent already, by [`drive`](Self::drive).
    #[cfg(not(target_family = "wasm"))]
    pub(super) async fn awaiting<T>(&self, done: Receiver<T>) -> Result<T, Canceled> {
        done.await
    }

    /// Firefox looks for finished work only every 100 ms, and at each submission. So empty ones are sent meanwhile,
    /// further apart as the wait grows.
    #[cfg(target_family = "wasm")]
    pub(super) async fn awaiting<T>(&self, mut done: Receiver<T>) -> Result<T, Canceled> {
        use std::pin::Pin;
        use std::task::Poll;

        use gloo_timers::future::TimeoutFuture;

        let start = web_time::Instant::now();
        while let pause @ ..100 = start.elapsed().as_millis() / 16 + 1 {
            let mut timer = TimeoutFuture::new(pause as u32);
            let either = std::future::poll_fn(|context| match Pin::new(&mut done).poll(context) {
                Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
                Poll::Pending => Pin::new(&mut timer).poll(context).map(|()| None),
            });
            if let Some(outcome) = either.await {
                return outcome;
            }
            self.0.queue.submit([]);
        }
        done.await
    }
}
