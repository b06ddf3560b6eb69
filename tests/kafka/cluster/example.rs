//! `examples/cluster`, as far as it runs without a container.

use wasmill_tests::{Client, Job, Project, broker, repository};

#[test]
fn a_host_starts_with_the_kubernetes_files_arguments_and_answers_its_probes() {
    let _broker = broker::steady();
    let project = Project::example("cluster");
    broker::Topic::create("pod.flights", 1);
    std::fs::copy(repository("examples/flight-delays/operator.wasm"), project.path("operator.wasm")).unwrap();
    // The other test of this example has its names, and an S3 server.
    project.edit("pipeline.toml", "group = \"flight-delays\"", "group = \"pod\"\nshared_folder = true");
    project.edit("pipeline.toml", "s3://${S3_BUCKET}/flight-delays", "checkpoints");
    project.edit("pipeline.toml", "topic = \"", "topic = \"pod.");
    for (in_a_pod, here) in
        [("/job/", ""), ("/var/lib/wasmill/", ""), ("http.listen=0.0.0.0:9800", Client::ANY_PORT)]
    {
        project.edit("kubernetes.yaml", in_a_pod, here);
    }

    let file = std::fs::read_to_string(project.path("kubernetes.yaml")).unwrap();
    let lines = file.split_once("args:\n").unwrap().1.lines();
    let args: Vec<_> = lines.map_while(|line| line.trim_start().strip_prefix("- ")).collect();
    let mut command = project.command(&args);
    command.env("KAFKA_BROKERS", broker::variable("KAFKA_BROKERS")).env("HTTP_TOKEN", "a-secret-token");
    let mut host = Job::spawn(command);
    let page = Client::of(&mut host);
    assert_eq!([page.get("/healthz").status, page.get("/api/status").status], [200, 401]);
    host.terminate().succeeds();
}
