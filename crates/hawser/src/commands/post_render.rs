//! `hawser post-render`: what Helm runs as its post-renderer. It hands the render to the
//! controller that started Helm, and prints the answer.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};
use engine::helm::POST_RENDER_URL;

use super::Exit;

pub const NAME: &str = "post-render";

/// Speaks HTTP/1.0 by hand: it runs for every install and upgrade, and needs no runtime.
pub fn run() -> Result<Exit> {
    let url = std::env::var(POST_RENDER_URL).unwrap_or_default();
    let target = url
        .strip_prefix("http://")
        .and_then(|rest| rest.split_once('/'));
    let (address, path) =
        target.context("only a Helm that hawser has started runs this command")?;
    let mut render = Vec::new();
    io::stdin().read_to_end(&mut render)?;
    let mut request = format!(
        "POST /{path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n",
        render.len()
    )
    .into_bytes();
    request.append(&mut render);
    let mut connection = TcpStream::connect(address).context("cannot reach the controller")?;
    connection.write_all(&request)?;
    let mut response = String::new();
    connection.read_to_string(&mut response)?;
    let (head, body) = response.split_once("\r\n\r\n").unwrap_or_default();
    // Helm would delete whatever a cut answer lacks.
    let is_whole = head
        .lines()
        .any(|line| line == format!("content-length: {}", body.len()));
    ensure!(
        head.split(' ').nth(1) == Some("200") && is_whole,
        "the controller refused the render"
    );
    io::stdout().write_all(body.as_bytes())?;
    Ok(Exit::Success)
}
