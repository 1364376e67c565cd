//! The device and the models on it, which are opened again by the first request after it was lost.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Error, Gpu, Result};

pub(super) struct Device {
    open: Box<dyn Fn() -> Result<Gpu> + Send + Sync>,
    current: Mutex<Option<(Gpu, Health)>>,
}

/// Whether one device is known to be lost. Its clones are the same record.
#[derive(Clone, Default)]
pub(super) struct Health(Arc<AtomicBool>);

impl Health {
    /// An app's own device tells only the app that it is lost, so any failure of a device counts.
    pub fn note(&self, error: &Error) {
        self.0.fetch_or(matches!(error, Error::DeviceLost { .. } | Error::Device { .. }), Ordering::Relaxed);
    }

    pub fn is_lost(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Device {
    pub fn new(open: impl Fn() -> Result<Gpu> + Send + Sync + 'static) -> Self {
        Self { open: Box::new(open), current: Mutex::default() }
    }
}

type Load<T> = Box<dyn Fn(&Gpu) -> Result<T> + Send + Sync>;

/// A model, on whichever device is the current one.
pub(super) struct Loaded<T> {
    device: Arc<Device>,
    load: Load<T>,
    current: Mutex<Option<(Arc<T>, Health)>>,
}

impl<T> Loaded<T> {
    pub fn new(device: &Arc<Device>, load: impl Fn(&Gpu) -> Result<T> + Send + Sync + 'static) -> Result<Self> {
        let loaded = Self { device: Arc::clone(device), load: Box::new(load), current: Mutex::default() };
        loaded.get().map(|_| loaded)
    }

    pub fn get(&self) -> Result<(Arc<T>, Health)> {
        renewed(&self.current, || {
            let (gpu, health) = renewed(&self.device.current, || Ok(((self.device.open)()?, Health::default())))?;
            Ok((Arc::new((self.load)(&gpu).inspect_err(|error| health.note(error))?), health))
        })
    }
}

fn renewed<T: Clone>(
    current: &Mutex<Option<(T, Health)>>,
    make: impl FnOnce() -> Result<(T, Health)>,
) -> Result<(T, Health)> {
    let mut current = lock(current);
    let sound = current.take().filter(|(_, health)| !health.is_lost());
    Ok(current.insert(sound.map_or_else(make, Ok)?).clone())
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
