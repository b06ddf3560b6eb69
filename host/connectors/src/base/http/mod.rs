//! The HTTP client of the `webhook` sink and of lookups.
//!
//! An [`Endpoint`] makes one request, to the URL that its [`UrlTemplate`] gives for a record. A [`Dispatcher`] keeps
//! many of them in flight on the network's threads, and repeats each until its [`Answer`] is final.

mod answer;
mod body;
mod concurrency;
mod dispatcher;
mod endpoint;
mod url_template;

pub use self::answer::Answer;
pub use self::body::Body;
pub use self::concurrency::ConcurrencyLimit;
pub use self::dispatcher::{Dispatcher, State, Work};
pub use self::endpoint::{Call, Endpoint, EndpointSettings, Purpose};
pub use self::url_template::{UrlTemplate, UrlValues};
