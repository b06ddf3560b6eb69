//! The processes of a cluster, as seen through their pages.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use crate::{Client, Job, Outcome, Project, Value, broker, wait_until};

/// One process of a cluster.
pub struct Host {
    /// The process.
    pub job: Job,
    /// Its HTTP server.
    pub page: Client,
}

/// A job as `single.toml`, and as `pipeline.toml` with a `[cluster]` that has these keys and the broker.
pub fn project(single: &str, cluster: &str) -> Project {
    let project = broker::project(&format!("{single}\n[cluster]\nbrokers = BROKERS\n{cluster}"));
    project.write("single.toml", broker::addressed(single));
    project
}

/// `wasmill run` for the host with this name, which has a disk of its own. The arguments are as in
/// [`Project::run_command`].
pub fn command(project: &Project, name: &str, args: &[&str]) -> Command {
    project.run_command(&[&[Client::ANY_PORT, &format!("state.dir=disk-{name}")], args].concat())
}

impl Host {
    /// Starts [`command`], and waits until it is ready.
    pub fn start(project: &Project, name: &str, args: &[&str]) -> Self {
        Self::ready(Job::spawn(command(project, name, args)))
    }

    /// Waits until `job` is ready.
    #[track_caller]
    pub fn ready(mut job: Job) -> Self {
        Self { page: Client::of(&mut job), job }
    }

    /// Its `/api/status`. It must not have ended.
    #[track_caller]
    pub fn status(&mut self) -> Value {
        assert!(!self.job.has_ended(), "a host has ended:\n{}", self.job.stderr());
        self.page.json("/api/status")
    }

    /// The names of its partitions that are in this phase.
    #[track_caller]
    pub fn partitions(&mut self, phase: &str) -> BTreeSet<String> {
        let status = self.status();
        let own =
            status["cluster"]["partitions"].as_array().unwrap().iter().filter(|it| it["phase"] == phase);
        own.map(|it| format!("{}/{}", it["stage"].as_str().unwrap(), it["index"])).collect()
    }

    /// Starts `wasmill ARGS` for this process.
    pub fn order(&self, project: &Project, args: &[&str]) -> Job {
        let mut command = project.command(&[args[0], "pipeline.toml"]);
        command.args(&args[1..]).args(["--pid", &self.job.id().to_string()]);
        Job::spawn(command)
    }

    /// Waits for its end, which must be a success.
    #[track_caller]
    pub fn ends_well(self) -> Outcome {
        self.job.wait().succeeds()
    }
}

/// Waits until these hosts run the whole job between them, each a fair share.
#[track_caller]
pub fn settle<const N: usize>(mut hosts: [&mut Host; N]) {
    let in_all = hosts[0].status()["cluster"]["partitions_in_all"].as_u64().unwrap() as usize;
    wait_until("the hosts share the job", || {
        std::thread::sleep(Duration::from_millis(50));
        let assignments: Vec<_> = hosts.iter_mut().map(|host| host.partitions("running")).collect();
        assignments.iter().all(|assigned| assigned.len() >= in_all / N)
            && assignments.iter().flatten().collect::<BTreeSet<_>>().len() == in_all
    });
}
