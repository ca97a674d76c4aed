//! A serial port that keeps itself open. Its absence is a state, not an error.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};
use tokio_serial::{ClearBuffer, ErrorKind, SerialPort, SerialPortBuilderExt, SerialStream};
use trundle_streams::Backoff;

/// What became of a [`Port`].
pub enum PortEvent<'a> {
    Opened,
    Bytes(&'a [u8]),
    /// It could not be opened, or was lost, for this reason. Another attempt follows.
    Closed(String),
}

/// A tty at a path, whose symlinks are followed afresh on each open.
pub struct Port {
    path: PathBuf,
    baud: u32,
    stream: Option<SerialStream>,
    /// Why it was closed, until that has been reported.
    closed: Option<String>,
    backoff: Backoff,
    retry: Pin<Box<Sleep>>,
}

impl Port {
    /// A port that opens when first polled.
    pub fn new(path: &Path, baud: u32) -> Self {
        Self {
            path: path.into(),
            baud,
            stream: None,
            closed: None,
            backoff: Backoff::new(Duration::from_millis(50), Duration::from_secs(1)),
            retry: Box::pin(sleep(Duration::ZERO)),
        }
    }

    /// The next event. Poll again after [`write`](Self::write) or [`close`](Self::close).
    pub fn poll<'a>(&mut self, cx: &mut Context<'_>, buffer: &'a mut [u8]) -> Poll<PortEvent<'a>> {
        loop {
            if let Some(reason) = self.closed.take() {
                return Poll::Ready(PortEvent::Closed(format!(
                    "{}: {reason}",
                    self.path.display()
                )));
            }
            let Some(stream) = &mut self.stream else {
                ready!(self.retry.as_mut().poll(cx));
                match open(&self.path, self.baud) {
                    Ok(stream) => self.stream = Some(stream),
                    Err(reason) => {
                        self.close(reason);
                        continue;
                    }
                }
                return Poll::Ready(PortEvent::Opened);
            };
            let mut read = ReadBuf::new(buffer);
            match ready!(Pin::new(stream).poll_read(cx, &mut read)).map(|()| read.filled().len()) {
                // After a hang-up, every read gives nothing, at once and for ever.
                Ok(0) => self.close("unplugged"),
                Ok(count) => {
                    self.backoff.reset();
                    return Poll::Ready(PortEvent::Bytes(&buffer[..count]));
                }
                Err(error) => self.close(format!("unplugged ({error})")),
            }
        }
    }

    /// Whether the port is open.
    pub fn is_open(&self) -> bool {
        self.stream.is_some()
    }

    /// Another handle on the open port. The port stays locked until that is dropped too.
    #[expect(unsafe_code, reason = "tokio-serial gives only a raw descriptor")]
    pub fn duplicate(&self) -> Option<OwnedFd> {
        let stream = self.stream.as_ref()?;
        // SAFETY: `stream` owns the descriptor, and is borrowed for longer than this is.
        let port = unsafe { BorrowedFd::borrow_raw(stream.as_raw_fd()) };
        port.try_clone_to_owned().ok()
    }

    /// Writes at once. Nothing is ever queued here, because a late motor command is worse than none.
    pub fn write(&mut self, bytes: &[u8]) {
        if let Some(stream) = &mut self.stream
            && !bytes.is_empty()
            && stream.try_write(bytes).ok() != Some(bytes.len())
        {
            self.close("the device does not take what is written to it");
        }
    }

    /// Closes the port, to be opened again after a backoff.
    pub fn close(&mut self, reason: impl Into<String>) {
        if let Some(stream) = self.stream.take() {
            // Otherwise closing waits up to 30 s for a dead device to drain.
            let _ = stream.clear(ClearBuffer::Output);
        }
        self.closed = Some(reason.into());
        self.retry
            .as_mut()
            .reset(Instant::now() + self.backoff.next_delay());
    }
}

/// Opens a tty, or says in a user's words why it cannot be opened.
pub fn open(path: &Path, baud: u32) -> Result<SerialStream, String> {
    // A 32U4 sends nothing until DTR is set.
    let port = tokio_serial::new(path.to_string_lossy(), baud).dtr_on_open(true);
    port.open_native_async()
        .map_err(|error| match error.kind() {
            _ if !path.exists() => "no such device; is it plugged in?".into(),
            ErrorKind::NoDevice => {
                "in use by another program; close any serial monitor or other node".into()
            }
            ErrorKind::Io(std::io::ErrorKind::PermissionDenied) => {
                "permission denied; add this user to the `dialout` group".into()
            }
            _ => error.to_string(),
        })
}
