//! Components that are published to a registry or a store, and run from there.

use std::process::Command;

use wasmill_tests::relay::Relay;
use wasmill_tests::{Job, Outcome, Project, Service, Value, guest, json};

use crate::stores::Store;

const MANIFEST: &str = "
sources.in = { type = 'file', path = 'in.jsonl' }
operators.count = { type = 'wasm', input = 'in', key = 'k', component = 'operator.wasm' }
sinks.out = { type = 'stdout', input = 'count' }";

/// A project with a cache of its own, whose commands go through `prepare`.
struct Shipping<F> {
    project: Project,
    prepare: F,
}

impl<F: Fn(Command) -> Command> Shipping<F> {
    fn new(prepare: F) -> Self {
        let project = Project::new(MANIFEST);
        std::fs::copy(guest("counter-guest"), project.path("operator.wasm")).unwrap();
        project.write("in.jsonl", "{\"k\":1}\n{\"k\":1}\n");
        Self { project, prepare }
    }

    fn wasmill(&self, args: &[&str]) -> Outcome {
        let mut command = (self.prepare)(self.project.command(args));
        command.env("WASMILL_CACHE", self.project.path("cache"));
        Job::spawn(command).wait()
    }

    fn push(&self, args: &[&str]) -> String {
        self.wasmill(&[&["push"], args].concat()).succeeds().stdout.trim().to_owned()
    }

    fn run(&self, component: &str) -> Outcome {
        self.wasmill(&["run", "pipeline.toml", "--set", &format!("operators.count.component={component}")])
    }

    #[track_caller]
    fn counts_with(&self, component: &str) -> Outcome {
        let outcome = self.run(component).succeeds();
        assert_eq!(outcome.rows(), [json!(1), json!(2)]);
        outcome
    }

    /// Publishes the counter at `url`, and then another component in its place. Returns what pins the counter.
    fn pins_the_first_version(&self, url: &str) -> String {
        let pinned = self.push(&[url]);
        assert!(pinned.starts_with(&format!("{url}@sha256:")), "{pinned}");
        self.counts_with(url).says(&["may change", &pinned]);
        assert_ne!(self.push(&[guest("bids-guest").to_str().unwrap(), url]), pinned);
        self.run(url).exits(2).says(&["config.operator"]);
        assert!(!self.counts_with(&pinned).stderr.contains("may change"));
        pinned
    }

    fn spoil_cache(&self) {
        let files = self.project.files("cache/components", "");
        assert!(!files.is_empty());
        files.iter().for_each(|file| std::fs::write(file, "spoilt").unwrap());
    }
}

#[test]
fn a_component_runs_from_a_registry_and_a_pinned_one_without_it() {
    let service = Service::start("registry");
    let [registry, docker] = ["REGISTRY", "DOCKER_CONFIG"].map(|name| service.variable(name).to_owned());
    let with_credentials = |folder: &str| {
        let folder = folder.to_owned();
        Shipping::new(move |mut command: Command| {
            // No proxy may be asked for a registry on this machine.
            command.env("DOCKER_CONFIG", &folder).env("HTTP_PROXY", "http://127.0.0.1:1");
            command.env_remove("NO_PROXY").env_remove("no_proxy");
            command
        })
    };
    let url = format!("oci://{registry}/team/count:1");
    let shipping = with_credentials(&docker);
    let pinned = shipping.pins_the_first_version(&url);

    // The registry's own account of it.
    let digest = pinned.split_once('@').unwrap().1;
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--user", "test:test-secret"]);
    curl.args(["--header", "Accept: application/vnd.oci.image.manifest.v1+json"]);
    curl.arg(format!("http://{registry}/v2/team/count/manifests/{digest}"));
    let manifest: Value = serde_json::from_str(&Job::spawn(curl).wait().succeeds().stdout).unwrap();
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    assert_eq!(manifest["layers"][0]["size"], guest("counter-guest").metadata().unwrap().len());

    shipping.spoil_cache();
    shipping.counts_with(&pinned);
    shipping.run(&format!("oci://{registry}/team/absent:1")).exits(2).says(&["cannot fetch", "unknown"]);
    let stranger = with_credentials("nowhere");
    stranger.run(&pinned).exits(2).says(&["refuses access", "docker login"]);
    stranger.wasmill(&["push", &url]).exits(1).says(&["refuses access"]);

    drop(service);
    shipping.counts_with(&pinned);
    shipping.run(&url).exits(2).says(&["cannot fetch", &url]);
}

#[test]
fn a_component_runs_from_s3_and_a_pinned_one_only_if_it_is_the_same() {
    let relay = Relay::start(Store::S3.server());
    let shipping = Shipping::new(|command| Store::S3.reach(command, relay.address()));
    let folder = Store::S3.url(relay.address(), "components");
    let pinned = shipping.pins_the_first_version(&format!("{folder}/count.wasm"));
    shipping.spoil_cache();
    shipping.run(&pinned).exits(2).says(&["has the digest sha256:", "and not sha256:"]);
    shipping.run(&format!("{folder}/absent.wasm")).exits(2).says(&["there is no s3://"]);
    assert!(shipping.push(&[&format!("{folder}/")]).starts_with(&format!("{folder}/operator.wasm@")));
    assert_eq!(Store::S3.list("components"), ["components/count.wasm", "components/operator.wasm"]);
}

#[test]
fn mistakes_are_refused_before_any_server_is_asked() {
    let shipping = Shipping::new(|command| command);
    shipping.run("oci://count:1").exits(2).says(&["expected oci://HOST/NAME:TAG"]);
    shipping.run("oci://127.0.0.1:1/count@sha256:12").exits(2).says(&["is not a digest"]);
    shipping.run("https://127.0.0.1:1/count.wasm").exits(2).says(&["starts with oci://, s3://"]);
    let secret =
        shipping.wasmill(&["push", "oci://me:hunter2@127.0.0.1:1/count"]).exits(2).says(&["no credentials"]);
    assert!(!secret.stderr.contains("hunter2"));
    shipping.wasmill(&["push", "in.jsonl", "oci://127.0.0.1:1/count"]).exits(2).says(&["not a Wasm file"]);
}
