//! What a job's caller has of its work: reports of its progress, and a switch that stops it.

use std::sync::{Arc, Mutex, PoisonError};

use crate::{Progress, Task};

#[derive(Clone, Default)]
pub(super) struct Watch {
    listener: Option<Arc<Mutex<Listener>>>,
    #[cfg(any(feature = "text", feature = "vision"))]
    pub cancel: crate::Cancel,
}

type Listener = dyn FnMut(Progress) + Send;

impl Watch {
    /// Keeps `listener`, and gives a way to it for the job's session.
    pub fn share(&mut self, listener: impl FnMut(Progress) + Send + 'static) -> impl FnMut(Progress) + Send + 'static {
        self.listener = Some(Arc::new(Mutex::new(listener)));
        let own = self.clone();
        move |Progress { task, done, total, .. }| own.report(task, done, total)
    }

    pub fn report(&self, task: Task, done: u64, total: u64) {
        if let Some(listener) = &self.listener {
            listener.lock().unwrap_or_else(PoisonError::into_inner)(Progress::new(task, done, total));
        }
    }

    /// Gives `batches` until it is cancelled. If there are several, it reports how much of their `len` is done.
    #[cfg(any(feature = "text", feature = "vision"))]
    pub fn each<T>(&self, batches: Vec<T>, len: fn(&T) -> usize) -> impl Iterator<Item = crate::Result<T>> + use<T> {
        let (own, are_several, total) = (self.clone(), batches.len() > 1, batches.iter().map(len).sum::<usize>());
        let (mut rest, mut done) = (batches.into_iter(), 0);
        std::iter::from_fn(move || {
            if are_several {
                own.report(Task::Running, done as u64, total as u64);
            }
            let batch = rest.next()?;
            done += len(&batch);
            Some(own.cancel.check().map(|()| batch))
        })
    }
}
