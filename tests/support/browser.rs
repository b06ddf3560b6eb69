//! A headless Chromium, driven through WebDriver. It can reach nothing but 127.0.0.1.

use std::process::Command;

use tempfile::TempDir;

use crate::http::port_after;
use crate::{Client, Job, Value, json, wait_until};

const FLAGS: [&str; 11] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,1400",
];

/// Dropping it closes the browser.
pub struct Browser {
    client: Client,
    session: String,
    _driver: Job,
    _profile: TempDir,
}

impl Browser {
    /// Starts one that shows `url`.
    pub fn open(url: &str) -> Self {
        let is_installed = Command::new("chromedriver").arg("--version").output().is_ok();
        assert!(is_installed, "`chromedriver` is not on the PATH; `scripts/setup --browser` installs it");
        let mut command = Command::new("chromedriver");
        let profile = TempDir::new().unwrap();
        command.arg("--port=0");
        let mut driver = Job::spawn(command);
        let port = |job: &Job| port_after("successfully on port ", &job.stdout());
        driver.wait_until("the driver listens", |driver| port(driver).is_some());
        let client = Client(port(&driver).unwrap());
        let mut flags = FLAGS.map(String::from).to_vec();
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium's sandbox refuses to run as root.
        flags.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".to_owned()));
        let options = json!({ "args": flags, "browserStartupTimeout": 240_000 });
        let wanted = json!({ "goog:chromeOptions": options, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let body = json!({ "capabilities": { "alwaysMatch": wanted } }).to_string();
        let session = client.send("POST", "/session", &[], &body).json()["value"]["sessionId"].clone();
        let session = format!("/session/{}", session.as_str().unwrap());
        let browser = Self { client, session, _driver: driver, _profile: profile };
        browser.post("timeouts", json!({ "script": 240_000 }));
        browser.go(url);
        browser
    }

    /// Shows `url` instead.
    pub fn go(&self, url: &str) {
        self.post("url", json!({ "url": url }));
    }

    /// Has pages take the user to prefer the `light` or the `dark` scheme.
    pub fn prefer(&self, scheme: &str) {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.post("goog/cdp/execute", json!({ "cmd": "Emulation.setEmulatedMedia", "params": features }));
    }

    /// The text of the first element that `selector` finds.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        let text = self.evaluate(&format!("document.querySelector({}).textContent", json!(selector)));
        text.as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn post(&self, command: &str, body: Value) -> Value {
        self.client.send("POST", &format!("{}/{command}", self.session), &[], &body.to_string()).json()["value"].take()
    }

    /// The value of a JavaScript expression in the page.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// Waits until an element that `selector` finds has `text` in it.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        let found = format!("[...document.querySelectorAll({})]", json!(selector));
        let condition =
            format!("{found}.some(it => it.checkVisibility() && it.textContent.includes({}))", json!(text));
        wait_until(&format!("{selector} shows {text:?}"), || {
            std::thread::sleep(std::time::Duration::from_millis(50));
            self.evaluate(&condition) == true
        });
    }

    /// Presses a button by the keyboard, which unlike a click cannot miss one that has just moved.
    #[track_caller]
    pub fn press(&self, selector: &str) {
        self.enter(selector, "");
    }

    /// Types `text` and then Enter.
    #[track_caller]
    pub fn enter(&self, selector: &str, text: &str) {
        self.type_into(selector, &format!("{text}\u{e007}"));
    }

    /// Types `keys`, among which WebDriver's codes stand for arrows and the like.
    #[track_caller]
    pub fn type_into(&self, selector: &str, keys: &str) {
        self.sees(selector, "");
        let element = self.post("element", json!({ "using": "css selector", "value": selector }));
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("element/{id}/value"), json!({ "text": keys }));
    }

    /// The errors on the console since the last call.
    pub fn errors(&self) -> Value {
        self.post("se/log", json!({ "type": "browser" }))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // A panic in a test that is failing would abort the process, and leave the other tests' jobs running.
        let _ = self.client.try_send("DELETE", &self.session, &[], "");
    }
}
