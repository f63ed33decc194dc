//! Tasks that end together.

use tokio::sync::watch;

#[derive(Clone, Default)]
pub(crate) struct TaskGroup {
    ended: watch::Sender<bool>,
}

impl TaskGroup {
    /// Runs a task until it finishes or the group ends.
    pub fn spawn(&self, task: impl Future + Send + 'static) {
        let mut ended = self.ended.subscribe();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = async { drop(ended.wait_for(|ended| *ended).await) } => {}
                () = async { drop(task.await) } => {}
            }
        });
    }

    /// Returns when every task is gone.
    pub async fn end(&self) {
        self.ended.send_replace(true);
        self.ended.closed().await;
    }
}
