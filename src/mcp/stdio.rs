//! Serving one client on standard input and output.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::ServiceExt;
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, Stdout};
use tokio_util::sync::CancellationToken;

use super::Toolbox;
use super::framing::{Batches, Frame};
use super::server::Server;
use base::{Error, ErrorCode, Result};

/// When the input ends, calls that are at work get only this long before clean-up cancels them: a shell pipe closes it
/// right behind its last request, but some clients kill the server 2 s after closing it.
const QUICK_CALLS: Duration = Duration::from_millis(250);
/// For writing the answers of the cancelled calls.
const LAST_ANSWERS: Duration = Duration::from_millis(500);
const PIPE_BYTES: usize = 64 * crate::limits::KIB;

pub fn serve(toolbox: Arc<Toolbox>) -> Result<()> {
    let server = Server::new(toolbox.clone(), true)?;
    run_until_signalled(&toolbox, async {
        let ended = CancellationToken::new();
        let ((to_server, input), (output, from_server)) =
            (tokio::io::duplex(PIPE_BYTES), tokio::io::duplex(PIPE_BYTES));
        let wire = Wire { stdout: tokio::io::stdout().into(), batches: Mutex::default() };
        let running = async {
            match server.serve((input, output)).await {
                Ok(service) => drop(service.waiting().await),
                Err(cause) if !ended.is_cancelled() => tracing::warn!("the client did not start properly: {cause}"),
                Err(_) => {}
            }
        };
        let serving = async { drop(tokio::join!(running, wire.pass_output(from_server))) };
        let cleaning_up = async {
            let _ = wire.pass_input(to_server).await;
            ended.cancel();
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

/// Stands between rmcp and the standard streams, for what [`Frame`] adds.
struct Wire {
    stdout: tokio::sync::Mutex<Stdout>,
    batches: Mutex<Batches>,
}

impl Wire {
    async fn pass_input(&self, mut server: DuplexStream) -> io::Result<()> {
        let (mut stdin, mut is_oversized) = (BufReader::new(tokio::io::stdin()), false);
        loop {
            let mut line = Vec::new();
            if (&mut stdin).take(DEFAULT_MAX_LINE_LENGTH as u64).read_until(b'\n', &mut line).await? == 0 {
                return Ok(());
            }
            if is_oversized || line.len() == DEFAULT_MAX_LINE_LENGTH {
                // rmcp refuses such a line without holding all of it.
                is_oversized = !line.ends_with(b"\n");
                server.write_all(&line).await?;
            } else if !line.trim_ascii().is_empty() {
                let frame = Frame::read(&line);
                let ready = self.batches.lock().expect(&frame);
                self.send(lines(&ready)).await?;
                server.write_all(lines(&frame.messages).as_bytes()).await?;
            }
        }
    }

    async fn pass_output(&self, server: DuplexStream) -> io::Result<()> {
        let mut output = BufReader::new(server).lines();
        while let Some(line) = output.next_line().await? {
            let batches = self.batches.lock().keep(&line);
            self.send(batches.map_or_else(|| line + "\n", |complete| lines(&complete))).await?;
        }
        Ok(())
    }

    async fn send(&self, text: String) -> io::Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        let mut stdout = self.stdout.lock().await;
        stdout.write_all(text.as_bytes()).await?;
        stdout.flush().await
    }
}

fn lines(messages: &[Value]) -> String {
    messages.iter().map(|message| format!("{message}\n")).collect()
}
