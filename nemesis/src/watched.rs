//! A value that tasks can wait on.

use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use tokio::sync::Notify;

/// A shared value whose changes wake the tasks that wait for them.
///
/// It is like tokio's `watch` channel, but wakes its tasks in an order that does not depend on
/// chance, as a simulated run needs.
#[derive(Default)]
pub struct Watched<T> {
    value: RwLock<T>,
    changed: Notify,
}

impl<T> Watched<T> {
    /// The value now. Hold the guard only briefly, and never across an await.
    pub fn get(&self) -> RwLockReadGuard<'_, T> {
        self.value.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn modify<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.value.write().unwrap_or_else(PoisonError::into_inner));
        self.changed.notify_waiters();
        result
    }

    pub fn set(&self, value: T) {
        self.modify(|old| *old = value);
    }

    /// Ends at the first change after this call.
    pub fn next_change(&self) -> impl Future<Output = ()> {
        self.changed.notified()
    }

    /// Waits until `look` finds something in the value, and returns that.
    pub async fn find<R>(&self, mut look: impl FnMut(&T) -> Option<R>) -> R {
        loop {
            let change = self.next_change();
            if let Some(found) = look(&self.get()) {
                return found;
            }
            change.await;
        }
    }

    /// Waits until `holds` is true of the value.
    pub async fn wait_for(&self, mut holds: impl FnMut(&T) -> bool) {
        self.find(|value| holds(value).then_some(())).await;
    }
}
