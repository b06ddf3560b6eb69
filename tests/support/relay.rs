//! Stands between a job and a server on loopback, so that a test can take the server away or slow it down.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

/// What happens to the next thing that a job sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The server gets it.
    Pass,
    /// The connection is closed.
    Close,
    /// It passes unless it holds this text. From then on connections are closed.
    CloseAt(&'static str),
    /// It is swallowed, so no answer comes.
    Swallow,
    /// If it holds this text, the server gets it and the job is cut off. Then all passes again.
    LoseAnswerTo(&'static str),
}

/// It listens until the process ends.
pub struct Relay {
    /// The server's URL, with the relay's address in it.
    pub url: String,
    mode: Arc<Mutex<Mode>>,
}

/// The host and port in a URL.
pub fn address(url: &str) -> &str {
    let authority = url.split('/').nth(2).unwrap();
    authority.rsplit('@').next().unwrap()
}

impl Relay {
    /// Starts one in front of the server at `url`.
    pub fn start(url: &str) -> Self {
        Self::delayed(url, Duration::ZERO)
    }

    /// Like [`Relay::start`], for a server that is far away: each answer arrives `delay` later.
    pub fn delayed(url: &str, delay: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = address(url).to_owned();
        let mode = Arc::new(Mutex::new(Mode::Pass));
        let relay = Self {
            url: url.replace(&server, &listener.local_addr().unwrap().to_string()),
            mode: mode.clone(),
        };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(&server).unwrap();
                let mode = mode.clone();
                std::thread::spawn(move || serve(&client, &server, &mode, delay));
            }
        });
        relay
    }

    /// Its host and port.
    pub fn address(&self) -> &str {
        address(&self.url)
    }

    /// Changes what it does.
    pub fn set(&self, mode: Mode) {
        *self.mode.lock().unwrap() = mode;
    }

    /// What it does by now.
    pub fn mode(&self) -> Mode {
        *self.mode.lock().unwrap()
    }
}

/// An error on either side means that it has gone.
fn serve(mut client: &TcpStream, mut server: &TcpStream, mode: &Mutex<Mode>, delay: Duration) {
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    std::thread::scope(|scope| {
        let (sender, answers) = mpsc::channel();
        scope.spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = server.read(&mut buffer)
                && sender.send((Instant::now() + delay, buffer[..length].to_vec())).is_ok()
            {}
        });
        scope.spawn(move || {
            let _ = answers.into_iter().try_for_each(|(due, answer)| {
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                client.write_all(&answer)
            });
            let _ = client.shutdown(Shutdown::Both);
        });
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            let sent = &buffer[..length];
            let mut mode = mode.lock().unwrap();
            let holds = |text| String::from_utf8_lossy(sent).contains(text);
            match *mode {
                Mode::Close => break,
                Mode::CloseAt(text) if holds(text) => {
                    *mode = Mode::Close;
                    break;
                }
                Mode::Swallow => continue,
                Mode::LoseAnswerTo(text) if holds(text) => {
                    let _ = client.shutdown(Shutdown::Both);
                    *mode = Mode::Pass;
                }
                _ => {}
            }
            drop(mode);
            let _ = server.write_all(sent);
        }
        let _ = server.shutdown(Shutdown::Write);
    });
}
