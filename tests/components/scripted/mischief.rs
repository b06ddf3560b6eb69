//! The steps that try the sandbox.

#![expect(unsafe_code, reason = "it calls libc, and forges a pointer")]

use std::hash::BuildHasher;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};

use super::{number, text};
use crate::bindings::wasmill::operator::log;

static IS_ARMED: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn getentropy(buffer: *mut u8, length: usize) -> i32;
}

pub fn step(step: &Value) -> Option<Value> {
    let word = text(&step[1]);
    let amount = number(&step[1]) as usize;
    match text(&step[0]) {
        "panic" => give_up(word),
        "arm" => IS_ARMED.store(true, Relaxed),
        "panic-if-armed" => assert!(!IS_ARMED.load(Relaxed), "armed"),
        "exit" => std::process::exit(3),
        "loop" => while black_box(true) {},
        "doze" => loop {
            std::thread::sleep(Duration::from_secs(60));
        },
        "sleep" => {
            let start = Instant::now();
            std::thread::sleep(Duration::from_secs(amount as u64));
            return Some(start.elapsed().as_secs().into());
        }
        "recurse" => return Some(descend(0).into()),
        "leak" => std::mem::forget(black_box(Vec::<u8>::with_capacity(amount))),
        "print" => println!("{word}"),
        "hoard-files" => loop {
            std::mem::forget(std::fs::File::open(word).unwrap());
        },
        "wild-pointer" => {
            // SAFETY: none. The text lies outside the guest's memory, and only the host reads it.
            let wild =
                unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(0x7000_0000 as _, 1 << 20)) };
            log::write(log::Level::Info, wild);
        }
        "clock" => return Some(json!(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64)),
        "random" => {
            let mut bytes = [0; 8];
            // SAFETY: the buffer has this length.
            assert_eq!(unsafe { getentropy(bytes.as_mut_ptr(), bytes.len()) }, 0);
            return Some(u64::from_le_bytes(bytes).into());
        }
        "hash" => return Some(std::hash::RandomState::new().hash_one(1).into()),
        "variables" => return Some(std::env::vars().collect()),
        "read" => return Some(std::fs::read_to_string(word).ok().into()),
        "write" => return Some(std::fs::write(word, "changed").is_ok().into()),
        "connect" => return Some(std::net::TcpStream::connect(word).is_ok().into()),
        other => panic!("there is no step {other}"),
    }
    None
}

#[inline(never)]
fn give_up(message: &str) {
    assert!(black_box(false), "{message}");
}

fn descend(depth: u64) -> u64 {
    if black_box(true) { black_box(descend(depth + 1)) } else { depth }
}
