//! A value that background work borrows, and gives back even if its future was dropped.

use futures_channel::oneshot;

use super::background::{MaybeSend, unblock};

pub(crate) enum Lendable<T> {
    Here(Box<T>),
    Lent(oneshot::Receiver<Box<T>>),
}

struct Loan<T>(Option<(Box<T>, oneshot::Sender<Box<T>>)>);

impl<T: MaybeSend + 'static> Lendable<T> {
    /// The value, once any earlier work is done with it.
    pub async fn get(&mut self) -> &mut T {
        if let Self::Lent(returning) = self {
            *self = Self::Here(returning.await.expect("a loan is given back as it is dropped"));
        }
        let Self::Here(value) = self else { unreachable!("it has just come back") };
        value
    }

    /// As [`unblock`], with the value.
    pub async fn lend<R: MaybeSend + 'static>(
        &mut self,
        work: impl AsyncFnOnce(&mut T) -> R + MaybeSend + 'static,
    ) -> R {
        self.get().await;
        let (sender, returning) = oneshot::channel();
        let Self::Here(value) = std::mem::replace(self, Self::Lent(returning)) else {
            unreachable!("it was waited for")
        };
        let mut loan = Loan(Some((value, sender)));
        unblock(async move || work(loan.value()).await).await
    }
}

impl<T> Loan<T> {
    fn value(&mut self) -> &mut T {
        &mut self.0.as_mut().expect("it is held until it is dropped").0
    }
}

impl<T> Drop for Loan<T> {
    fn drop(&mut self) {
        if let Some((value, sender)) = self.0.take() {
            _ = sender.send(value);
        }
    }
}
