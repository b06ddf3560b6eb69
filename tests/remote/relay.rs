//! A loopback relay in front of a server, at which a test can cut the job off.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Default)]
struct State {
    /// The relay goes down when the job sends this, and the server does not get it.
    trigger: Option<&'static str>,
    is_down: bool,
}

pub struct Relay {
    pub address: String,
    state: Arc<Mutex<State>>,
}

impl Relay {
    pub fn to(server: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { address: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let state = relay.state.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, state) = (TcpStream::connect(server).unwrap(), state.clone());
                let (to_client, from_server) = (client.try_clone().unwrap(), server.try_clone().unwrap());
                std::thread::spawn(move || pass(&from_server, &to_client, |_| true));
                std::thread::spawn(move || {
                    pass(&client, &server, |bytes| state.lock().unwrap().admits(bytes))
                });
            }
        });
        relay
    }

    pub fn go_down_at(&self, trigger: &'static str) {
        self.state.lock().unwrap().trigger = Some(trigger);
    }

    pub fn is_down(&self) -> bool {
        self.state.lock().unwrap().is_down
    }

    pub fn come_back(&self) {
        *self.state.lock().unwrap() = State::default();
    }
}

impl State {
    fn admits(&mut self, bytes: &[u8]) -> bool {
        self.is_down |= self.trigger.is_some_and(|trigger| String::from_utf8_lossy(bytes).contains(trigger));
        !self.is_down
    }
}

fn pass(mut from: &TcpStream, mut to: &TcpStream, admits: impl Fn(&[u8]) -> bool) {
    let mut buffer = vec![0; 64 << 10];
    let _ = to.set_nodelay(true);
    while let Ok(count @ 1..) = from.read(&mut buffer)
        && admits(&buffer[..count])
        && to.write_all(&buffer[..count]).is_ok()
    {}
    // An error means that it is closed already.
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}
