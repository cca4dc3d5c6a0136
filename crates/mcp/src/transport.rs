//! Standard input and output. Unlike rmcp's own transport, this one answers a request that it cannot parse.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use serde::Serialize;
use tokio::io::{AsyncWriteExt, Stdout};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, mpsc, watch};

use crate::message::{self, Incoming};

/// Further tool calls wait in the pipe.
const CALLS_IN_FLIGHT: usize = 256;

struct Output {
    stdout: Mutex<Stdout>,
    /// The tool calls that have not been answered or cancelled.
    open_calls: watch::Sender<HashSet<RequestId>>,
}

impl Output {
    async fn write(&self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        let mut stdout = self.stdout.lock().await;
        stdout.write_all(&line).await?;
        stdout.flush().await
    }

    fn close_call(&self, id: Option<&RequestId>) {
        self.open_calls.send_if_modified(|calls| id.is_some_and(|id| calls.remove(id)));
    }

    async fn wait_for_fewer_calls_than(&self, count: usize) {
        self.open_calls.subscribe().wait_for(|calls| calls.len() < count).await.ok();
    }

    async fn track(&self, message: &ClientJsonRpcMessage) {
        match message {
            JsonRpcMessage::Request(call) if matches!(call.request, ClientRequest::CallToolRequest(_)) => {
                self.wait_for_fewer_calls_than(CALLS_IN_FLIGHT).await;
                self.open_calls.send_if_modified(|calls| calls.insert(call.id.clone()));
            }
            JsonRpcMessage::Notification(notice) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notice.notification {
                    self.close_call(cancelled.params.request_id.as_ref());
                }
            }
            _ => {}
        }
    }
}

/// Runs on a thread of its own. It ends once the input has ended and every call has been answered.
async fn read_input(output: Arc<Output>, messages: mpsc::Sender<ClientJsonRpcMessage>) {
    let mut input = io::stdin().lock();
    while let Ok(Some(incoming)) = message::read(&mut input) {
        match incoming {
            Incoming::Message(message) => {
                output.track(&message).await;
                if messages.send(*message).await.is_err() {
                    return;
                }
            }
            Incoming::Refused(reply) => drop(output.write(&reply).await),
            Incoming::Ignored => {}
        }
    }
    output.wait_for_fewer_calls_than(1).await;
}

pub struct Stdio {
    output: Arc<Output>,
    messages: mpsc::Receiver<ClientJsonRpcMessage>,
}

impl Stdio {
    pub fn open() -> io::Result<Self> {
        let output =
            Arc::new(Output { stdout: tokio::io::stdout().into(), open_calls: watch::Sender::default() });
        let (sender, messages) = mpsc::channel(1);
        let (runtime, shared) = (Handle::current(), Arc::clone(&output));
        std::thread::Builder::new().spawn(move || runtime.block_on(read_input(shared, sender)))?;
        Ok(Self { output, messages })
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let output = Arc::clone(&self.output);
        async move {
            let written = output.write(&message).await;
            output.close_call(match &message {
                JsonRpcMessage::Response(response) => Some(&response.id),
                JsonRpcMessage::Error(error) => error.id.as_ref(),
                _ => None,
            });
            written
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.messages.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
