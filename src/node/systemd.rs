//! Tells systemd that the node is ready, and feeds its watchdog while control makes progress.

use sd_notify::NotifyState;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::crew::Crew;

/// Runs on the control thread, so a freeze of that thread starves the watchdog too.
pub async fn keep_informed(crew: Crew) {
    if std::env::var_os("NOTIFY_SOCKET").is_none() {
        return;
    }
    notify(NotifyState::Ready).await;
    let Some(patience) = sd_notify::watchdog_enabled() else {
        return;
    };
    let mut progress = Vec::new();
    loop {
        if crew.control_has_progressed(&mut progress) {
            notify(NotifyState::Watchdog).await;
        }
        sleep(patience / 4).await;
    }
}

/// On another thread, because the socket blocks when systemd is busy.
async fn notify(state: NotifyState<'static>) {
    if let Ok(Err(error)) = spawn_blocking(move || sd_notify::notify(&[state])).await {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
