//! Serving one client on standard input and output.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use rmcp::ServiceExt;
use tokio::io::{AsyncRead, ReadBuf, Stdin};
use tokio_util::sync::CancellationToken;

use super::Toolbox;
use super::server::Server;
use base::{Error, ErrorCode, Result};

/// When the input ends, calls that are at work get only this long before clean-up cancels them: a shell pipe closes it
/// right behind its last request, but some clients kill the server 2 s after closing it.
const QUICK_CALLS: Duration = Duration::from_millis(250);
/// For writing the answers of the cancelled calls.
const LAST_ANSWERS: Duration = Duration::from_millis(500);

pub fn serve(toolbox: Arc<Toolbox>) -> Result<()> {
    let server = Server(toolbox.clone());
    run_until_signalled(&toolbox, async {
        let ended = CancellationToken::new();
        let input = Input { stdin: tokio::io::stdin(), ended: ended.clone() };
        let serving = async {
            match server.serve((input, tokio::io::stdout())).await {
                Ok(service) => drop(service.waiting().await),
                Err(cause) if !ended.is_cancelled() => tracing::warn!("the client did not start properly: {cause}"),
                Err(_) => {}
            }
        };
        let cleaning_up = async {
            ended.cancelled().await;
            tokio::time::sleep(QUICK_CALLS).await;
            let toolbox = toolbox.clone();
            let _ = tokio::task::spawn_blocking(move || toolbox.shut_down()).await;
            tokio::time::sleep(LAST_ANSWERS).await;
        };
        tokio::select! {
            () = serving => {}
            () = cleaning_up => {}
        }
        Ok(())
    })
}

/// Runs a transport until it ends or a signal comes, then closes every session.
pub(super) fn run_until_signalled(toolbox: &Toolbox, transport: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().thread_stack_size(4 << 20).build();
    let runtime =
        runtime.map_err(|cause| Error::new(ErrorCode::Internal, format!("cannot start the server: {cause}")))?;
    let signalled = CancellationToken::new();
    let on_signal = signalled.clone();
    base::on_termination(move || on_signal.cancel());
    let result = runtime.block_on(signalled.run_until_cancelled(transport));
    toolbox.shut_down();
    // A read of standard input cannot be interrupted, so its thread is not waited for.
    runtime.shutdown_background();
    result.unwrap_or(Ok(()))
}

/// Wraps standard input, to signal the end of the stream.
struct Input {
    stdin: Stdin,
    ended: CancellationToken,
}

impl AsyncRead for Input {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let read = Pin::new(&mut self.stdin).poll_read(context, buffer);
        if read.is_ready() && room > 0 && buffer.remaining() == room {
            self.ended.cancel();
        }
        read
    }
}
