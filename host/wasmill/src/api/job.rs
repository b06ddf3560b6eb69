//! A pipeline that runs inside the caller's process.

use std::fmt;
use std::sync::{Arc, OnceLock, mpsc};

use anyhow::{Context, anyhow};
use wasmill_admin::http;
use wasmill_core::error::ErrorClass;
use wasmill_runtime as runtime;
use wasmill_runtime::{Handle, Inbox, Outcome, Request, Savepoint, StartOptions, guarded};

use super::{Error, Summary};

/// As much as a main thread has, on which the command runs a job.
const STACK_BYTES: usize = 8 << 20;

/// A running pipeline. Any thread may steer it while another waits for it.
///
/// It takes no signals, and the `wasmill` command cannot reach it. Dropping it stops the job, and
/// waits for that.
#[must_use = "dropping a job stops it"]
pub struct Job {
    handle: Handle,
    ending: Arc<OnceLock<Result<Summary, Error>>>,
}

impl Job {
    pub(super) fn start(pipeline: runtime::Pipeline, options: StartOptions) -> Self {
        let ending = Arc::new(OnceLock::new());
        let own = ending.clone();
        let end = move |result: Result<Summary, Error>| drop(own.set(result));
        let end_stuck = end.clone();
        let end_unstarted = end.clone();
        let inbox = Inbox::with_last_resort(move |error| end_stuck(Err(Error::of(error))));
        let handle = inbox.handle();
        let work = move || end(guarded(|| run(pipeline, inbox, &options)).map_err(|error| Error::of(&error)));
        let thread =
            std::thread::Builder::new().name("wasmill".to_owned()).stack_size(STACK_BYTES).spawn(work);
        if let Err(error) = thread.context("cannot start a thread") {
            end_unstarted(Err(Error::of(&error)));
        }
        Self { handle, ending }
    }

    /// Blocks until the job has ended, and has let go of its checkpoint folder and its ports.
    ///
    /// A job that was told to stop does not wait for ever for a sink that hangs: it fails, and keeps
    /// the folder until that call returns.
    pub fn wait(&self) -> Result<Summary, Error> {
        self.ending.wait().clone()
    }

    /// Whether [`Self::wait`] would return at once.
    pub fn has_ended(&self) -> bool {
        self.ending.get().is_some()
    }

    /// Asks it to end after a last checkpoint, from which the next run resumes.
    pub fn stop(&self) {
        self.handle.request(Request::Stop { drain: false, savepoint: None });
    }

    /// Asks it to stop reading, close every window, and finish.
    pub fn drain(&self) {
        self.handle.request(Request::Stop { drain: true, savepoint: None });
    }

    /// Writes a savepoint to a new or empty folder, or a URL, and blocks until that is done.
    pub fn savepoint(&self, location: &str) -> Result<(), Error> {
        self.save(location, Request::Savepoint)
    }

    /// Like [`Self::stop`], and blocks until the last checkpoint has been copied to `location`.
    pub fn stop_with_savepoint(&self, location: &str) -> Result<(), Error> {
        self.save(location, |savepoint| Request::Stop { drain: false, savepoint: Some(savepoint) })
    }

    fn save(&self, location: &str, request: impl FnOnce(Savepoint) -> Request) -> Result<(), Error> {
        let (report, result) = mpsc::channel();
        let saved = Savepoint::target(location).and_then(|target| {
            let done = Box::new(move |result| drop(report.send(result)));
            self.handle.request(request(Savepoint { target, done }));
            result.recv().unwrap_or_else(|_| Err(anyhow!("the job has ended, so no savepoint was written")))
        });
        saved.map_err(|error| Error::of(&error))
    }
}

fn run(pipeline: runtime::Pipeline, inbox: Inbox, options: &StartOptions) -> anyhow::Result<Summary> {
    let mut job = runtime::Job::new(pipeline, inbox);
    let page = http::serve(&job)?;
    let outcome = job.run(options);
    page.into_iter().for_each(|page| page.finish(&outcome));
    let outcome = match outcome {
        Err(error) if ErrorClass::of(&error) == ErrorClass::OutputClosed => Outcome::Stopped,
        other => other?,
    };
    Ok(Summary::of(&job, outcome))
}

impl Drop for Job {
    fn drop(&mut self) {
        self.stop();
        self.ending.wait();
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("ending", &self.ending.get()).finish_non_exhaustive()
    }
}
