//! Keeps blocking work off an executor's threads.
//!
//! Inside the crate, a native future blocks: it plans, compiles and waits as it is polled. Each public `_async` form
//! hands such a future to [`unblock`], and each blocking form polls it under [`block_on`].

use std::cell::RefCell;
use std::thread::JoinHandle;

use futures_channel::oneshot;

use super::cancel::Cancel;
use crate::error::{Error, Result};

pub(crate) use Send as MaybeSend;

/// The compilers of shaders and of grammars recurse deeply.
pub(crate) const STACK_BYTES: usize = 8 << 20;

thread_local! {
    /// Set while this thread may block. It is turned once nobody waits for the thread's work.
    static BLOCKING: RefCell<Option<Cancel>> = const { RefCell::new(None) };
    static LEFTOVERS: RefCell<Leftovers> = RefCell::default();
}

/// Runs a future to its end, and has this crate's `_async` calls in it do their work on the calling thread. That is
/// what the blocking forms are, so this makes one for async code of your own.
pub fn block_on<F: Future>(future: F) -> F::Output {
    struct Restore(Option<Cancel>);
    impl Drop for Restore {
        fn drop(&mut self) {
            BLOCKING.set(self.0.take());
        }
    }
    let _restore = Restore(BLOCKING.replace(Some(BLOCKING.with_borrow(Clone::clone).unwrap_or_default())));
    pollster::block_on(future)
}

/// Does `work`, which may block, on a thread of its own, and wakes its task afterwards. It needs no particular
/// executor. Under [`block_on`], and in a browser, the work is done in place.
///
/// If the future is dropped, this crate's calls in `work` end early with [`Error::Cancelled`]. The thread that dropped
/// it waits for that before it exits.
pub async fn unblock<T: Send + 'static>(work: impl AsyncFnOnce() -> T + Send + 'static) -> T {
    if BLOCKING.with_borrow(Option::is_some) {
        return pollster::block_on(work());
    }
    let (cancel, (sender, outcome)) = (Cancel::default(), oneshot::channel());
    let own = cancel.clone();
    let thread = std::thread::Builder::new().name("tilewright".into()).stack_size(STACK_BYTES).spawn(move || {
        BLOCKING.set(Some(own));
        _ = sender.send(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| pollster::block_on(work()))));
    });
    let _worker = Worker(Some(thread.expect("the system has a thread to spare")), cancel);
    outcome.await.expect("the worker always answers").unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Starts `work` on a thread that may compile shaders. What it gives waits for that, and passes on any panic.
pub(crate) fn start<'scope, T: Send + 'scope>(
    scope: &'scope std::thread::Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Box<dyn FnOnce() -> T + 'scope> {
    let thread =
        std::thread::Builder::new().name("tilewright".into()).stack_size(STACK_BYTES).spawn_scoped(scope, work);
    let thread = thread.expect("the system has a thread to spare");
    Box::new(|| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

/// Fails if the future that waits for this thread's work has been dropped.
pub(crate) fn ensure_wanted() -> Result<()> {
    let is_dropped = BLOCKING.with_borrow(|own| own.as_ref().is_some_and(Cancel::is_cancelled));
    if is_dropped { Err(Error::Cancelled) } else { Ok(()) }
}

struct Worker(Option<JoinHandle<()>>, Cancel);

impl Drop for Worker {
    fn drop(&mut self) {
        self.1.cancel();
        _ = LEFTOVERS.try_with(|leftovers| {
            let threads = &mut leftovers.borrow_mut().0;
            threads.retain(|thread| !thread.is_finished());
            threads.extend(self.0.take());
        });
    }
}

/// Workers that may not have ended yet. A driver can crash if the process exits under one, so they are joined when the
/// thread that left them ends. Windows stops all other threads before that.
#[derive(Default)]
struct Leftovers(Vec<JoinHandle<()>>);

impl Drop for Leftovers {
    fn drop(&mut self) {
        self.0.drain(..).filter(|_| cfg!(unix)).for_each(|thread| _ = thread.join());
    }
}
