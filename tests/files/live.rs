//! Standard input, sockets and standard output.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use wasmill_tests::{Job, json};

use crate::{KEEP_ERRORS, gzip, numbered, numbers, printing};

#[test]
fn standard_input_says_what_it_can_promise_and_passes_each_line_on_at_once() {
    let project = printing("type = 'stdin'");
    let mut job = project.start(&[""; 0]);
    job.wait_until("it warns", |job| job.stderr().contains("standard input cannot rewind"));
    job.send("{\"n\":0}\n{\"n\"");
    job.wait_for_rows(1);
    job.send(":1}");
    assert_eq!(numbers(&job.wait().succeeds().says(&["at most once"]).rows()), [0, 1]);
}

#[test]
fn standard_input_takes_every_format() {
    for (format, bytes, expected) in [
        ("csv", gzip("a;n\nx;1,5\n"), json!({"a": "x", "n": 1.5})),
        ("lines", b"x".into(), json!({"line": "x"})),
        ("json", b"[{\"n\":1}]".into(), json!({"n": 1})),
    ] {
        let project = printing(&format!("type = 'stdin', format = '{format}'"));
        let mut job = project.start(&[""; 0]);
        job.send(bytes);
        assert_eq!(job.wait().succeeds().rows(), [expected]);
    }
}

#[test]
fn a_job_that_waits_for_standard_input_takes_checkpoints_and_stops() {
    let project = printing("type = 'stdin'");
    let mut job = project.start(&["checkpoint={ dir = 'checkpoints', interval = '20ms' }"]);
    job.wait_until("a checkpoint completes", |_| !project.checkpoints().is_empty());
    job.terminate().succeeds().says(&["stopped"]);
}

#[test]
fn a_socket_ends_with_its_connection_unless_it_is_followed() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    server.set_nonblocking(true).unwrap();
    let serve = |job: &mut Job, text: &str| {
        let send = |(mut client, _): (TcpStream, _)| client.write_all(text.as_bytes()).unwrap();
        job.wait_until("it connects", |_| server.accept().map(send).is_ok());
    };
    let project = printing(&format!("type = 'socket', connect = '{address}', format = 'lines'"));
    let lines = ["one", "two", "three"].map(|line| json!({"line": line}));

    let mut job = project.start(&[""; 0]);
    serve(&mut job, "one\r\ntwo");
    assert_eq!(job.wait().succeeds().says(&[&format!("{address} cannot rewind")]).rows(), lines[..2]);

    let mut job = project.start(&["sources.in.follow=true"]);
    serve(&mut job, "one\ntwo\n");
    job.wait_for_rows(2);
    serve(&mut job, "three\n");
    job.wait_for_rows(3);
    assert_eq!(job.terminate().succeeds().rows(), lines);
}

#[test]
fn a_wrong_address_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    printing(&format!("type = 'socket', listen = '{address}'")).run(&[]).exits(1).says(&["cannot listen on"]);
    // Nothing can listen on the port of a connection's own end.
    let client = TcpStream::connect(address).unwrap();
    let closed = client.local_addr().unwrap();
    let refusal = format!("cannot connect to {closed}");
    printing(&format!("type = 'socket', connect = '{closed}'")).run(&[]).exits(1).says(&[&refusal]);
    printing("type = 'socket', connect = '9000'").check().exits(2).says(&["a host and a port"]);
}

#[test]
fn clients_of_a_listening_socket_do_not_cut_into_each_other() {
    let project = printing("type = 'socket', listen = '127.0.0.1:0'");
    let mut job = project.start(&[KEEP_ERRORS]);
    let address = job.wait_for_line("listening for records on ");
    let [mut slow, mut fast, mut wrong] = [(); 3].map(|()| TcpStream::connect(&address).unwrap());
    slow.write_all(b"{\"n\":0}\n{\"n\":").unwrap();
    job.wait_for_rows(1);
    wrong.write_all(b"PK\x03\x04").unwrap();
    fast.write_all(numbered(1..3).as_bytes()).unwrap();
    job.wait_for_rows(3);
    slow.write_all(b"3}\n").unwrap();
    job.wait_for_rows(4);
    assert_eq!(numbers(&job.terminate().succeeds().rows()), [0, 1, 2, 3]);
}

#[test]
fn a_closed_standard_output_ends_the_job_quietly() {
    let project = printing("type = 'file', path = 'in.jsonl', follow = true");
    project.write("in.jsonl", numbered(0..100_000));
    let (output, pipe) = std::io::pipe().unwrap();
    let mut job = Job::printing_to(pipe, project.command(&["run", "pipeline.toml"]));
    job.wait_until("it prints", |_| rustix::io::ioctl_fionread(&output).unwrap() > 0);
    drop(output);
    let said = job.wait().succeeds().stderr;
    assert!(!said.contains("error") && !said.contains("pipe"), "{said}");
}

#[test]
fn a_table_on_standard_input_is_typed_as_its_values_come() {
    let project = printing("type = 'stdin', format = 'csv'");
    let mut job = project.start(&[""; 0]);
    job.send("n,later\n1,\n");
    job.wait_for_rows(1);
    job.send("1.5,007\n");
    job.wait_for_rows(2);
    job.send("2,8\n");
    let expected =
        [json!({"n": 1, "later": null}), json!({"n": 1.5, "later": "007"}), json!({"n": 2, "later": "8"})];
    assert_eq!(job.wait().succeeds().rows(), expected);
}

#[test]
fn a_table_that_is_piped_in_is_sampled_past_its_first_chunk() {
    let project = printing("type = 'stdin', format = 'csv'");
    let mut job = project.start(&[""; 0]);
    job.send(format!("zip,pad\n{}04109,x\n", format!("80331,{}\n", "x".repeat(200)).repeat(2000)));
    let rows = job.wait().succeeds().rows();
    assert_eq!([&rows[0]["zip"], &rows[2000]["zip"]], ["80331", "04109"]);
}

#[test]
fn the_types_of_a_socket_hold_for_every_connection_and_after_a_restart() {
    let project = printing("type = 'socket', listen = '127.0.0.1:0', format = 'csv'");
    for codes in [["007", "8"], ["9", "10"]] {
        let mut job = project.start(&["checkpoint={ dir = 'checkpoints', interval = '20ms' }"]);
        let address = job.wait_for_line("listening for records on ");
        for (sent, code) in codes.iter().enumerate() {
            write!(TcpStream::connect(&address).unwrap(), "code\n{code}\n").unwrap();
            job.wait_for_rows(sent + 1);
        }
        project.wait_for_later_checkpoint(&mut job);
        assert_eq!(job.kill().rows(), codes.map(|code| json!({"code": code})));
    }
}
