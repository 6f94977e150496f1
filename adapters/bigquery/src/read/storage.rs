//! Reads a table through the Storage Read API in parallel streams, and resumes any that break.

use std::sync::OnceLock;
use std::time::Duration;

use alluvia_plugin_sdk::http::{Backoff, Url};
use alluvia_plugin_sdk::{Column, Error, ErrorKind, Result, RowSink, runtime};
use gcp_bigquery_client::google::cloud::bigquery::storage::v1 as proto;
use proto::arrow_serialization_options::CompressionCodec;
use proto::big_query_read_client::BigQueryReadClient;
use proto::read_session::table_read_options::OutputFormatSerializationOptions;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Status};

use super::arrow::Decoder;
use crate::api::Api;
use crate::api::wire::{DatasetRef, TableRef, segment};

/// Each stream holds one message in memory, and has a connection and a thread of its own.
const STREAMS: i32 = 8;
/// The API's limit for a message is 128 MB.
const LARGEST_MESSAGE: usize = 256 << 20;
const WINDOW_BYTES: u32 = 8 << 20;
const SILENCE: Duration = Duration::from_secs(120);
/// After this many attempts to create a read session, the rows are read by REST instead.
const SESSION_ATTEMPTS: u32 = 3;

type Client = BigQueryReadClient<Channel>;
/// The inner error comes from the server, and another attempt may succeed.
type Attempt<T> = Result<Result<T, Status>>;

/// Sends every row of `table`, or gives `false`, having sent none, if this API cannot be used.
pub(super) fn read(
    api: &Api,
    table: &TableRef,
    columns: &[Column],
    ordered: bool,
    out: &RowSink,
) -> Result<bool> {
    let Some(endpoint) = &api.config.storage_endpoint else { return Ok(false) };
    let first = client(endpoint)?;
    let session =
        match create_session(api, first.clone(), table, if ordered { 1 } else { STREAMS })? {
            Ok(session) => session,
            Err(status) => {
                api.host.warn(format!(
                "reading a large result page by page, which is slow, since the Storage Read API \
                 answered: {}. The role BigQuery Read Session User allows it",
                status.message()
            ));
                return Ok(false);
            }
        };
    let Some(proto::read_session::Schema::ArrowSchema(schema)) = &session.schema else {
        return Err(Error::new(
            ErrorKind::Retryable,
            "BigQuery sent a read session with no schema",
        ));
    };
    let failure = OnceLock::new();
    std::thread::scope(|threads| {
        for (at, stream) in session.streams.iter().enumerate() {
            let (failure, first) = (&failure, &first);
            threads.spawn(move || {
                let read = || {
                    let client = if at == 0 { first.clone() } else { client(endpoint)? };
                    let decoder = Decoder::new(&schema.serialized_schema, columns)?;
                    Stream { api, client, decoder, name: &stream.name, offset: 0 }.read(out)
                };
                if let Err(error) = read() {
                    // The first error is the cause, and stops the other streams.
                    let _ = failure.set(error);
                    api.stop.cancel();
                }
            });
        }
    });
    failure.into_inner().map_or(Ok(true), Err)
}

fn client(url: &Url) -> Result<Client> {
    let invalid = |error| Error::new(ErrorKind::Config, format!("`storage_endpoint`: {error}"));
    let mut endpoint = Endpoint::from_shared(url.to_string())
        .map_err(invalid)?
        .connect_timeout(Duration::from_secs(10))
        .tcp_keepalive(Some(Duration::from_secs(30)))
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES);
    if url.scheme() == "https" {
        let roots = ClientTlsConfig::new().with_native_roots().with_webpki_roots();
        endpoint = endpoint.tls_config(roots).map_err(invalid)?;
    }
    let _runtime = runtime::handle()?.enter();
    Ok(Client::new(endpoint.connect_lazy()).max_decoding_message_size(LARGEST_MESSAGE))
}

/// `route` is how Google's front end finds the region that has the table.
fn signed<T>(api: &Api, message: T, route: (&str, &str)) -> Result<tonic::Request<T>> {
    let mut request = tonic::Request::new(message);
    let route = ("x-goog-request-params", format!("{}={}", route.0, segment(route.1)));
    for (name, value) in api.identity()?.into_iter().chain([route]) {
        let invalid =
            |_| Error::new(ErrorKind::Config, format!("{name} holds an invalid character"));
        request.metadata_mut().insert(name, value.parse().map_err(invalid)?);
    }
    Ok(request)
}

fn call<T>(api: &Api, reply: impl Future<Output = Result<T, Status>>) -> Attempt<T> {
    runtime::block_on(&api.stop, async {
        let silent = |_| Err(Status::deadline_exceeded("the server was silent"));
        tokio::time::timeout(SILENCE, reply).await.unwrap_or_else(silent)
    })
}

/// Waits and gives `true` if another attempt may do better.
fn may_retry(api: &Api, status: &Status, backoff: &mut Backoff) -> Result<bool> {
    use Code::{Aborted, Cancelled, DeadlineExceeded, Internal, ResourceExhausted};
    let transient = match status.code() {
        Code::Unauthenticated => api.renew(),
        Code::Unavailable | Code::Unknown => true,
        Aborted | Cancelled | DeadlineExceeded | Internal | ResourceExhausted => true,
        _ => false,
    };
    Ok(transient && backoff.wait(None)?)
}

fn create_session(
    api: &Api,
    mut client: Client,
    table: &TableRef,
    streams: i32,
) -> Attempt<proto::ReadSession> {
    let DatasetRef { project_id, dataset_id } = &table.dataset;
    let path = format!("projects/{project_id}/datasets/{dataset_id}/tables/{}", table.table_id);
    let compressed =
        proto::ArrowSerializationOptions { buffer_compression: CompressionCodec::Lz4Frame.into() };
    let format = OutputFormatSerializationOptions::ArrowSerializationOptions(compressed);
    let request = proto::CreateReadSessionRequest {
        parent: format!("projects/{}", api.config.project),
        read_session: Some(proto::ReadSession {
            table: path.clone(),
            data_format: proto::DataFormat::Arrow.into(),
            read_options: Some(proto::read_session::TableReadOptions {
                output_format_serialization_options: Some(format),
                ..Default::default()
            }),
            ..Default::default()
        }),
        max_stream_count: streams,
        ..Default::default()
    };
    let mut backoff = api.http.backoff();
    loop {
        let request = signed(api, request.clone(), ("read_session.table", &path))?;
        match call(api, client.create_read_session(request))? {
            Err(status)
                if backoff.failures() + 1 < SESSION_ATTEMPTS
                    && may_retry(api, &status, &mut backoff)? => {}
            reply => return Ok(reply.map(tonic::Response::into_inner)),
        }
    }
}

struct Stream<'a> {
    api: &'a Api,
    client: Client,
    decoder: Decoder<'a>,
    name: &'a str,
    /// The rows that have been passed on.
    offset: i64,
}

impl Stream<'_> {
    fn read(mut self, out: &RowSink) -> Result<()> {
        let mut backoff = self.api.http.backoff();
        loop {
            let start = self.offset;
            let Err(status) = self.read_on(out)? else { return Ok(()) };
            // A long stream may break any number of times, as long as it makes progress in between.
            if self.offset > start {
                backoff = self.api.http.backoff();
            }
            if !may_retry(self.api, &status, &mut backoff)? {
                let refused =
                    matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied);
                let kind = if refused { ErrorKind::Auth } else { ErrorKind::Retryable };
                let message = format!("reading from BigQuery failed: {}", status.message());
                return Err(Error::new(kind, message).with_code(format!("{:?}", status.code())));
            }
        }
    }

    fn read_on(&mut self, out: &RowSink) -> Attempt<()> {
        let request =
            proto::ReadRowsRequest { read_stream: self.name.to_owned(), offset: self.offset };
        let request = signed(self.api, request, ("read_stream", self.name))?;
        let mut messages = match call(self.api, self.client.read_rows(request))? {
            Ok(reply) => reply.into_inner(),
            Err(status) => return Ok(Err(status)),
        };
        loop {
            let message = match call(self.api, messages.message())? {
                Ok(Some(message)) => message,
                ended => return Ok(ended.map(drop)),
            };
            // A message may carry only statistics.
            if let Some(proto::read_rows_response::Rows::ArrowRecordBatch(batch)) = message.rows
                && !batch.serialized_record_batch.is_empty()
            {
                let (rows, arrays) = self.decoder.decode(batch.serialized_record_batch)?;
                out.send(arrays)?;
                self.offset += rows as i64;
            }
        }
    }
}
