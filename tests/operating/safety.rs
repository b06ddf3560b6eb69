use std::io::Write;

use wasmill_tests::{Client, Project};

use crate::{exact_rows, feeding, serve, tallies};

const READS: [&str; 5] = ["/", "/metrics", "/api/status", "/api/sample/in?wait_ms=0", "/api/state/tally/k1"];

fn statuses(client: Client, headers: &[&str]) -> [u16; READS.len()] {
    READS.map(|path| client.send("GET", path, headers, "").status)
}

#[test]
fn an_address_beyond_loopback_needs_a_token() {
    let project = Project::new("sources.in.type = 'stdin'\nsinks.out = { type = 'stdout', input = 'in' }");
    // `check` opens no port.
    let check = |http: &str| project.wasmill(&["check", ".", "--set", &format!("http={{ {http} }}")]);
    for address in ["0.0.0.0:9800", "[::]:9800", "192.0.2.1:9800"] {
        check(&format!("listen = '{address}'")).exits(2).says(&["`http.listen`", "needs `http.token`"]);
        check(&format!("listen = '{address}', token = 'long-enough'")).succeeds();
    }
    for address in ["127.0.0.1:9800", "[::1]:9800", "localhost:9800"] {
        check(&format!("listen = '{address}'")).succeeds();
    }
    let outcome = check("listen = '0.0.0.0:9800', token = 'hunter2'").exits(2).says(&["8 or more"]);
    assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    check("listen = '127.0.0.1'").exits(2).says(&["expected an address and a port"]);
}

#[test]
fn a_token_guards_all_but_the_probes() {
    let project = tallies(10);
    let mut job = project.start(&[Client::ANY_PORT, "http.token=open-sesame"]);
    let client = Client::of(&mut job);
    assert_eq!(client.get("/healthz").status, 200);
    assert_eq!(statuses(client, &[]), [401; 5]);
    // The last is `open-sesame:`, the token as the user's name.
    for wrong in
        ["Bearer open-sesam", "Bearer open-sesame2", "Bearer ", "open-sesame", "Basic b3Blbi1zZXNhbWU6"]
    {
        assert_eq!(statuses(client, &[&format!("Authorization: {wrong}")]), [401; 5]);
    }
    for right in ["Bearer open-sesame", "Basic bWU6b3Blbi1zZXNhbWU="] {
        assert_eq!(statuses(client, &[&format!("Authorization: {right}")]), [200; 5]);
    }
    assert!(!job.terminate().succeeds().stderr.contains("sesame"));
}

#[test]
fn foreign_hosts_and_origins_are_refused_and_nothing_can_be_changed() {
    let project = tallies(10);
    let (mut job, client) = serve(&project, &["http.hosts=Jobs.example"], 10);
    let own = format!("Origin: http://127.0.0.1:{}", client.0);
    for header in [&own, "Host: localhost:1234", "Host: [::1]", "Host: jobs.EXAMPLE:443"] {
        assert_eq!(statuses(client, &[header]), [200; 5], "{header}");
    }
    let hosts = ["other.example", "127.0.0.1.other.example", "localhost@other.example", "192.0.2.1", ""];
    let origins = ["http://other.example", "null", "http://127.0.0.1:1", "http://127.0.0.1"];
    for header in
        hosts.map(|it| format!("Host: {it}")).iter().chain(&origins.map(|it| format!("Origin: {it}")))
    {
        assert_eq!(statuses(client, &[header]), [403; 5], "{header}");
    }
    assert_eq!(statuses(client, &["Sec-Fetch-Site: cross-site"]), [200, 403, 403, 403, 403]);
    for method in ["POST", "PUT", "DELETE", "PATCH"] {
        assert_eq!(READS.map(|path| client.send(method, path, &[], "").status), [405; 5]);
    }
    assert!(client.get("/").headers.contains("content-security-policy: default-src 'none'"));
    exact_rows(&project, &mut job, 10);
}

#[test]
fn clients_that_stall_hold_up_neither_the_job_nor_other_clients() {
    let project = tallies(0);
    let mut count = 0;
    let (mut job, client) = serve(&project, &[], count);
    let unread = "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(3);
    let stall = |request: &str| {
        let mut stream = client.connect().unwrap();
        // The server may have closed it already, to make room.
        let _ = stream.write_all(request.as_bytes());
        stream
    };
    let requests =
        ["", "GET /api/sta", &unread, "GET /api/sample/in.errors HTTP/1.1\r\nHost: localhost\r\n\r\n"];
    let stalled: Vec<_> =
        feeding(&project, &mut count, || requests.iter().cycle().take(100).map(|it| stall(it)).collect());
    exact_rows(&project, &mut job, count);
    assert_eq!(client.metric(r#"wasmill_records_in_total{node="out"}"#), Some(count as f64));
    job.terminate().succeeds();
    drop(stalled);
}

#[test]
fn a_port_that_is_taken_is_reported_before_anything_is_written() {
    let project = tallies(10);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    project.run(&[&format!("http.listen={}", taken.local_addr().unwrap())]).exits(1).says(&["`http.listen`"]);
    assert!(project.files("out", "").is_empty());
}
