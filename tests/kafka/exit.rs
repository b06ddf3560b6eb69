//! A client's threads may outlive the job, so nothing that they use may be freed as the process exits.

use std::process::Command;

use wasmill_tests::Job;
use wasmill_tests::broker::{self, Topic};

use crate::reader;

/// A library that names the owner of each exit handler, in place of registering it.
const SPY: &str = r#"
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <stdio.h>

    int __cxa_atexit(void *handler, void *argument, void *library) {
        Dl_info owner;
        if (dladdr(handler, &owner)) fprintf(stderr, "exit handler in %s\n", owner.dli_fname);
        return 0;
    }"#;

#[test]
fn openssl_is_not_torn_down_at_exit() {
    let _broker = broker::steady();
    let _topic = Topic::create("exit", 1);
    // Checking a property calls librdkafka before any client is made.
    let project = reader("exit", "stop = 'latest'\nproperties = { 'client.id' = 'exit' }");
    project.write("spy.c", SPY);
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-o", "spy.so", "spy.c"]).current_dir(project.path(""));
    Job::spawn(compile).wait().succeeds();

    let mut run = project.command(&["run", "pipeline.toml"]);
    run.env("LD_PRELOAD", project.path("spy.so"));
    let outcome = Job::spawn(run).wait().succeeds().says(&["exit handler in"]);
    assert!(!outcome.stderr.contains("libcrypto"), "{}", outcome.stderr);
}
