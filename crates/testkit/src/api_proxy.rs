//! Stands between a client and a real API server, and makes chosen requests and watches go wrong.
//!
//! It speaks plain HTTP on loopback and holds no credential: the client's own is passed on.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use parking_lot::{Condvar, Mutex};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::http::{Request, Response, Server, read_chunk, read_headers, read_line, read_request};

/// These describe one connection or one encoding, and so are not passed on.
const OWN_HEADERS: [&str; 5] = [
    "Accept-Encoding",
    "Connection",
    "Content-Length",
    "Host",
    "Transfer-Encoding",
];

/// What becomes of a request.
pub enum Fate {
    Pass,
    /// The client gets this status, with a body like the API server's.
    Refuse(u16),
    /// The connection is closed.
    HangUp,
    /// Nothing comes back, for as long as the client waits.
    Hang,
    /// The request reaches the server. The function gets the status, and decides about the answer.
    Land(Box<dyn FnOnce(u16) -> Fate>),
}

impl Fate {
    /// The request takes effect, but the client meets `fate` in place of the answer.
    pub fn after_landing(fate: Self) -> Self {
        Self::Land(Box::new(|_| fate))
    }
}

/// What happens to a watch that is open.
#[derive(Clone, Copy, Debug)]
pub enum Disturbance {
    /// The connection breaks.
    Cut,
    /// It ends with a 410, so that the client must list again.
    Expire,
    /// Its events wait for so long, or until the next disturbance.
    Lag(Duration),
}

type Rule = Arc<dyn Fn(&Request) -> Fate + Send + Sync>;
type Upstream = BufReader<StreamOwned<ClientConnection, TcpStream>>;

pub struct ApiProxy {
    _server: Server,
    shared: Arc<Shared>,
    directory: TempDir,
}

struct Shared {
    address: String,
    tls: Arc<ClientConfig>,
    rule: Mutex<Rule>,
    watches: Mutex<Vec<Weak<Watch>>>,
}

struct Watch {
    target: String,
    upstream: TcpStream,
    disturbed: Mutex<Option<(Disturbance, Instant)>>,
    changed: Condvar,
}

impl Request {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    pub fn is_watch(&self) -> bool {
        self.target.contains("watch=true")
    }

    /// A dry run is none.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.target.contains("dryRun=All")
    }
}

impl ApiProxy {
    /// For the cluster and the user of a kubeconfig that the local control plane wrote.
    pub fn start(kubeconfig: &Path) -> Self {
        let text = std::fs::read(kubeconfig).expect("a kubeconfig");
        let mut config: Value = serde_json::from_slice(&text).expect("a kubeconfig in JSON");
        let cluster = &mut config["clusters"][0]["cluster"];
        let address = cluster["server"].as_str().expect("a server");
        let authority = cluster["certificate-authority-data"].as_str();
        let shared = Arc::new(Shared {
            address: address.trim_start_matches("https://").to_owned(),
            tls: trusting(authority.expect("a certificate")),
            rule: Mutex::new(Arc::new(|_| Fate::Pass)),
            watches: Mutex::default(),
        });
        let serving = shared.clone();
        let server = Server::for_connections(move |client| drop(serving.serve(&client)));
        *cluster = json!({"server": server.url()});
        let proxy = Self {
            _server: server,
            shared,
            directory: TempDir::with_prefix("api-proxy-").expect("a temporary directory"),
        };
        std::fs::write(proxy.kubeconfig(), config.to_string()).expect("a writable directory");
        proxy
    }

    /// Leads to the proxy.
    pub fn kubeconfig(&self) -> PathBuf {
        self.directory.path().join("kubeconfig")
    }

    /// From now on `rule` decides about each request. It runs on that connection's thread, so it
    /// stalls the request by blocking. One whose client has left meanwhile is not passed on.
    pub fn set_rule(&self, rule: impl Fn(&Request) -> Fate + Send + Sync + 'static) {
        *self.shared.rule.lock() = Arc::new(rule);
    }

    pub fn clear_rule(&self) {
        self.set_rule(|_| Fate::Pass);
    }

    /// Disturbs the open watches whose path and query are `chosen`, and returns how many they are.
    pub fn disturb_watches(&self, how: Disturbance, mut chosen: impl FnMut(&str) -> bool) -> usize {
        let mut open = Vec::from_iter(self.shared.watches.lock().iter().filter_map(Weak::upgrade));
        open.retain(|watch| chosen(&watch.target));
        open.iter().for_each(|watch| watch.disturb(how));
        open.len()
    }
}

impl Drop for ApiProxy {
    fn drop(&mut self) {
        self.set_rule(|_| Fate::HangUp);
        self.disturb_watches(Disturbance::Cut, |_| true);
    }
}

impl Shared {
    fn serve(&self, client: &TcpStream) -> io::Result<()> {
        client.set_read_timeout(None)?;
        let (mut requests, mut kept) = (BufReader::new(client), None::<Upstream>);
        loop {
            let request = read_request(&mut requests)?;
            let rule = self.rule.lock().clone();
            let mut fate = rule(&request);
            let mut answer = None;
            let response = loop {
                let decide = match fate {
                    Fate::Refuse(status) => break refusal(status),
                    Fate::HangUp => return Ok(()),
                    Fate::Hang => return client.peek(&mut [0]).map(drop),
                    Fate::Pass => None,
                    Fate::Land(decide) => Some(decide),
                };
                let (response, stream) = match answer.take() {
                    Some(answer) => answer,
                    None if is_closed(client) => return Ok(()),
                    None => self.forward(&request, &mut kept)?,
                };
                match (decide, stream) {
                    (None, None) => break response,
                    (None, Some(stream)) => return self.relay(&request, &response, stream, client),
                    (Some(decide), stream) => {
                        fate = decide(response.status);
                        answer = Some((response, stream));
                    }
                }
            };
            let length = format!("Content-Length: {}", response.body.len());
            let whole = [head(&response, &length).as_bytes(), &response.body].concat();
            { client }.write_all(&whole)?;
        }
    }

    /// For a watch, also returns the connection, with the body still to be read.
    fn forward(
        &self,
        request: &Request,
        kept: &mut Option<Upstream>,
    ) -> io::Result<(Response, Option<Upstream>)> {
        let mut upstream = match kept.take().filter(|it| !is_closed(&it.get_ref().sock)) {
            Some(upstream) => upstream,
            None => self.connect()?,
        };
        let start = format!(
            "{} {} HTTP/1.1\r\nHost: {}\r\n{}Content-Length: {}\r\n\r\n",
            request.method,
            request.target,
            self.address,
            passed_on(&request.headers),
            request.body.len(),
        );
        let stream = upstream.get_mut();
        stream.write_all(&[start.as_bytes(), &request.body].concat())?;
        stream.flush()?;

        let first = read_line(&mut upstream)?;
        let status = first.split(' ').nth(1).unwrap_or_default().parse();
        let mut response = Response::new(status.map_err(io::Error::other)?, "");
        response.headers = read_headers(&mut upstream)?;
        let mut headers = response.headers.iter();
        match headers.find(|(name, _)| name.eq_ignore_ascii_case("Content-Length")) {
            Some((_, length)) => {
                response.body = vec![0; length.parse().map_err(io::Error::other)?];
                upstream.read_exact(&mut response.body)?;
            }
            None if request.is_watch() => return Ok((response, Some(upstream))),
            None => {
                while let Some(chunk) = read_chunk(&mut upstream)? {
                    response.body.extend(chunk);
                }
            }
        }
        *kept = Some(upstream);
        Ok((response, None))
    }

    fn connect(&self) -> io::Result<Upstream> {
        let socket = TcpStream::connect(&self.address)?;
        socket.set_nodelay(true)?;
        let tls = ClientConnection::new(self.tls.clone(), socket.peer_addr()?.ip().into());
        let stream = StreamOwned::new(tls.map_err(io::Error::other)?, socket);
        Ok(BufReader::new(stream))
    }

    fn relay(
        &self,
        request: &Request,
        response: &Response,
        mut upstream: Upstream,
        client: &TcpStream,
    ) -> io::Result<()> {
        let watch = Arc::new(Watch {
            target: request.target.clone(),
            upstream: upstream.get_ref().sock.try_clone()?,
            disturbed: Mutex::default(),
            changed: Condvar::new(),
        });
        let mut watches = self.watches.lock();
        watches.retain(|watch| watch.strong_count() > 0);
        watches.push(Arc::downgrade(&watch));
        drop(watches);
        let framing = "Transfer-Encoding: chunked\r\nConnection: close";
        { client }.write_all(head(response, framing).as_bytes())?;
        std::thread::scope(|scope| {
            // A quiet watch would otherwise outlive its client.
            scope.spawn(|| {
                let _ = client.peek(&mut [0]);
                watch.disturb(Disturbance::Cut);
            });
            let relayed = watch.relay(&mut upstream, client);
            let _ = client.shutdown(Shutdown::Both);
            relayed
        })
    }
}

impl Watch {
    fn disturb(&self, how: Disturbance) {
        let mut disturbed = self.disturbed.lock();
        if matches!(*disturbed, None | Some((Disturbance::Lag(_), _))) {
            *disturbed = Some((how, Instant::now()));
        }
        if !matches!(how, Disturbance::Lag(_)) {
            let _ = self.upstream.shutdown(Shutdown::Both);
        }
        self.changed.notify_all();
    }

    fn relay(&self, upstream: &mut impl BufRead, client: &TcpStream) -> io::Result<()> {
        let send = |bytes: &[u8]| {
            let length = format!("{:x}\r\n", bytes.len());
            { client }.write_all(&[length.as_bytes(), bytes, b"\r\n"].concat())
        };
        let mut is_between_events = true;
        loop {
            let chunk = read_chunk(upstream);
            match self.after_any_lag() {
                Some(Disturbance::Expire) if is_between_events => {
                    let event = json!({"type": "ERROR", "object": status(410)});
                    send(format!("{event}\n").as_bytes())?;
                    return send(b"");
                }
                Some(Disturbance::Cut | Disturbance::Expire) => return Ok(()),
                Some(Disturbance::Lag(_)) | None => {}
            }
            let Some(chunk) = chunk? else {
                return send(b"");
            };
            is_between_events = chunk.ends_with(b"\n");
            send(&chunk)?;
        }
    }

    fn after_any_lag(&self) -> Option<Disturbance> {
        let mut disturbed = self.disturbed.lock();
        while let Some((Disturbance::Lag(lag), since)) = *disturbed
            && since.elapsed() < lag
        {
            self.changed.wait_until(&mut disturbed, since + lag);
        }
        disturbed.map(|(how, _)| how)
    }
}

fn trusting(authority: &str) -> Arc<ClientConfig> {
    let pem = BASE64_STANDARD.decode(authority).expect("base64");
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).flatten());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions();
    let builder = builder.expect("TLS versions").with_root_certificates(roots);
    Arc::new(builder.with_no_client_auth())
}

/// Of a connection on which nothing is expected.
fn is_closed(socket: &TcpStream) -> bool {
    let peeked = (socket.set_nonblocking(true)).and_then(|()| socket.peek(&mut [0]));
    let is_quiet = peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
    socket.set_nonblocking(false).is_err() || !is_quiet
}

fn passed_on(headers: &[(String, String)]) -> String {
    let is_own = |name: &str| OWN_HEADERS.iter().any(|own| own.eq_ignore_ascii_case(name));
    let headers = headers.iter().filter(|(name, _)| !is_own(name));
    (headers.flat_map(|(name, value)| [name, ": ", value, "\r\n"])).collect()
}

fn head(response: &Response, framing: &str) -> String {
    let (status, headers) = (response.status, passed_on(&response.headers));
    format!("HTTP/1.1 {status} Status\r\n{headers}{framing}\r\n\r\n")
}

fn refusal(code: u16) -> Response {
    let response = Response::new(code, status(code).to_string());
    let response = response.header("Content-Type", "application/json");
    match code {
        429 => response.header("Retry-After", "1"),
        _ => response,
    }
}

fn status(code: u16) -> Value {
    let (reason, message) = match code {
        403 => ("Forbidden", "forbidden by the proxy"),
        404 => (
            "NotFound",
            "the server could not find the requested resource",
        ),
        410 => ("Expired", "too old resource version"),
        429 => (
            "TooManyRequests",
            "Too many requests, please try again later.",
        ),
        503 => (
            "ServiceUnavailable",
            "the server is currently unable to handle the request",
        ),
        _ => ("InternalError", "etcdserver: request timed out"),
    };
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": message,
    })
}
