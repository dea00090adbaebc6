//! Which requests a look costs, and what a server cannot make us do.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use testkit::http::{Response, Server};

use super::*;
use crate::{Connection, Limits};

/// Objects whose ETag is their content.
type Objects = Arc<Mutex<BTreeMap<&'static str, &'static str>>>;

/// It serves only requests that are signed for the region `eu`.
fn serve(objects: Objects, log: Arc<Mutex<Vec<String>>>) -> Server {
    Server::start(move |request| {
        let (objects, target) = (objects.lock(), &request.target["/b/".len()..]);
        log.lock()
            .push(target.split('?').next().unwrap().to_owned());
        if !request.header("Authorization").unwrap().contains("/eu/s3/") {
            return Response::new(400, "<Error><Region>eu</Region></Error>");
        }
        if let Some(content) = objects.get(target) {
            return Response::new(200, *content).header("ETag", &format!("\"{content}\""));
        }
        let entry = |(key, content): (&&str, &&str)| {
            let size = content.len();
            format!(
                "<Contents><Key>{key}</Key><ETag>{content}</ETag><Size>{size}</Size></Contents>"
            )
        };
        let entries: String = objects.iter().map(entry).collect();
        let page = format!(
            "<ListBucketResult><IsTruncated>false</IsTruncated>{entries}</ListBucketResult>"
        );
        Response::new(200, page)
    })
}

fn bucket(server: &Server) -> Bucket {
    let keys = [
        ("accesskey".into(), "a".into()),
        ("secretkey".into(), "b".into()),
    ];
    let access = BucketAccess {
        endpoint: server.address().to_string(),
        name: "b".into(),
        region: None,
        insecure: true,
        keys: AccessKeys::from_secret(&keys.into()).unwrap(),
        connection: Connection::default(),
        timeout: Duration::from_secs(60),
    };
    Bucket::new(access).unwrap()
}

#[tokio::test]
async fn only_what_changed_is_downloaded() {
    let start = [
        (".sourceignore", "c"),
        ("a", "1"),
        ("b", "1"),
        ("c", "1"),
        ("folder/", ""),
    ];
    let (objects, log) = (Objects::new(Mutex::new(start.into())), Arc::default());
    let server = serve(objects.clone(), Arc::clone(&log));
    let (mut bucket, directory) = (bucket(&server), tempfile::tempdir().unwrap());
    let store = Store::new(directory.path(), Limits::default());
    for (b, requests) in [("1", ",,.sourceignore,a,b"), ("1", ""), ("2", ",b")] {
        objects.lock().insert("b", b);
        let listing = bucket.list("", None, &store).await.unwrap();
        let files = bucket.fetch(&listing, &store).await.unwrap();
        assert_eq!(
            files.digest(),
            store
                .files([(".sourceignore", "c"), ("a", "1"), ("b", b)])
                .unwrap()
                .digest()
        );
        let mut sent = std::mem::take(&mut *log.lock());
        sent.sort();
        assert_eq!(sent.join(","), requests);
    }

    objects.lock().insert("b", "3");
    let listing = bucket.list("", None, &store).await.unwrap();
    objects.lock().insert("b", "4");
    let error = bucket.fetch(&listing, &store).await.unwrap_err();
    assert!(
        error.message.contains("changed during the download"),
        "{error}"
    );

    objects.lock().insert("../other/key", "1");
    let listing = bucket.list("", None, &store).await.unwrap();
    let error = bucket.fetch(&listing, &store).await.unwrap_err();
    assert!(error.message.contains("has '.' or '..'"), "{error}");
}

#[tokio::test]
async fn a_page_that_is_no_listing_is_not_an_empty_bucket() {
    let server = Server::start(|_| Response::new(200, "<html><body>Sign in</body></html>"));
    let directory = tempfile::tempdir().unwrap();
    let store = Store::new(directory.path(), Limits::default());
    let error = bucket(&server).list("", None, &store).await.err().unwrap();
    assert!(error.message.contains("no listing of a bucket"), "{error}");
}
