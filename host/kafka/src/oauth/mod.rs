//! SASL's OAUTHBEARER: keeps every client of one cluster supplied with a token that has not expired.
//!
//! librdkafka asks for a token only when its client is polled. An admin client never is, and an idle producer's token
//! would lapse. So one thread fetches each token ahead of time, and hands it to all the clients.

mod provider;
pub mod settings;

use std::ffi::CString;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rdkafka::client::Client;
use tracing::info;
use wasmill_core::retry::Backoff;
use wasmill_core::warn;

use self::provider::{Provider, Token};

/// How often the thread looks at the clock, which may jump, and at whether it is still needed.
const TICK: Duration = Duration::from_millis(200);

/// How a token is got and shown.
pub struct Login {
    provider: Provider,
    /// SASL's extensions: each name, and then its value.
    extensions: Vec<CString>,
}

/// A client that needs tokens.
pub trait Bearer: Send + Sync {
    /// Calls [`Credentials::hand_to`] with its native client.
    fn take(&self, credentials: &Credentials<'_>);
}

/// A token, with what is shown beside it.
pub struct Credentials<'a> {
    token: &'a Token,
    login: &'a Login,
}

impl Credentials<'_> {
    /// librdkafka refuses a token that has expired, and its client then waits for the next.
    #[expect(unsafe_code, reason = "rdkafka sets a token only within a poll, and with no extensions")]
    pub fn hand_to<C: rdkafka::ClientContext>(&self, client: &Client<C>) {
        let [token, principal] = [&self.token.value, &self.login.provider.client_id]
            .map(|it| CString::new(&**it).unwrap_or_default());
        let expires_at = self.token.expires_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let mut extensions = Vec::from_iter(self.login.extensions.iter().map(|it| it.as_ptr()));
        let mut complaint = [0; 128];
        // SAFETY: `client` keeps the handle alive, and the call may be made from any thread. It copies the texts, which
        // end in NUL and outlive it, and each array is passed with its own length.
        unsafe {
            rdkafka::bindings::rd_kafka_oauthbearer_set_token(
                client.native_ptr(),
                token.as_ptr(),
                expires_at.as_millis() as i64,
                principal.as_ptr(),
                extensions.as_mut_ptr(),
                extensions.len(),
                complaint.as_mut_ptr(),
                complaint.len(),
            );
        }
    }
}

#[derive(Default)]
struct State {
    /// `None` until the first client is made.
    token: Option<Token>,
    is_renewed: bool,
    /// Why the last renewal failed, if it did.
    failure: Option<String>,
    clients: Vec<Arc<dyn Bearer>>,
}

/// The token of one login, and the clients that show it.
pub struct Tokens {
    login: Login,
    state: Mutex<State>,
}

impl Tokens {
    /// Asks nothing yet.
    pub fn new(login: Login) -> Self {
        Self { login, state: Mutex::default() }
    }

    /// Gives `client` the token, and each later one until the result is dropped. Only the first call waits for the
    /// provider, and only that can fail, so a job that has started outlasts the provider's outage.
    pub fn subscribe(self: &Arc<Self>, client: Arc<dyn Bearer>) -> Result<Subscription> {
        let state = &mut *self.state.lock();
        let token = match &mut state.token {
            Some(token) => token,
            none => {
                let token = self.login.provider.fetch()?;
                let (tokens, due) = (Arc::downgrade(self), renewal_of(&token));
                let thread = std::thread::Builder::new().name("kafka-oauth".to_owned());
                thread.spawn(move || keep_renewing(&tokens, due)).context("cannot start a thread")?;
                none.insert(token)
            }
        };
        client.take(&Credentials { token, login: &self.login });
        state.clients.push(client.clone());
        Ok(Subscription { tokens: self.clone(), client })
    }

    /// Why a broker's refusal of a token may pass. That of the first one, while it is valid, will not.
    pub fn excuse(&self) -> Option<String> {
        let state = self.state.lock();
        let has_expired = state.token.as_ref().is_some_and(|token| token.expires_at <= SystemTime::now());
        let lapsed =
            || (state.is_renewed || has_expired).then(|| "the OAuth token may have expired".to_owned());
        state.failure.clone().or_else(lapsed)
    }

    /// Returns when the new token is to be renewed, if there is one.
    fn renew(&self) -> Option<SystemTime> {
        let fetched = self.login.provider.fetch();
        let state = &mut *self.state.lock();
        let failure = fetched.as_ref().err().map(|error| format!("{error:#}"));
        match (&state.failure, &failure) {
            (old, Some(new)) if old.as_ref() != Some(new) => warn!("the job keeps trying, but {new}"),
            (Some(_), None) => info!("the job has an OAuth token again"),
            _ => {}
        }
        state.failure = failure;
        let token = state.token.insert(fetched.ok()?);
        state.is_renewed = true;
        state.clients.iter().for_each(|client| client.take(&Credentials { token, login: &self.login }));
        Some(renewal_of(token))
    }
}

/// A connection authenticates again after nine tenths of its session, and has a new token by then.
fn renewal_of(token: &Token) -> SystemTime {
    let now = SystemTime::now();
    now + token.expires_at.duration_since(now).unwrap_or_default() * 2 / 3
}

fn keep_renewing(tokens: &Weak<Tokens>, mut due: SystemTime) {
    let mut backoff = Backoff::default();
    loop {
        std::thread::sleep(TICK);
        let Some(tokens) = tokens.upgrade() else { return };
        if SystemTime::now() >= due {
            let renewed = tokens.renew().inspect(|_| backoff.reset());
            due = renewed.unwrap_or_else(|| SystemTime::now() + backoff.next_wait());
        }
    }
}

/// Dropping it lets go of the client.
pub struct Subscription {
    tokens: Arc<Tokens>,
    client: Arc<dyn Bearer>,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.tokens.state.lock().clients.retain(|other| !Arc::ptr_eq(other, &self.client));
    }
}
