//! The JavaScript SDK. Its guest is in TypeScript.

use wasmill_tests::{Project, built, json};

crate::suite::tests!(built("tests/languages/js"));
crate::interpreted::tests!(&["at refuse (probe.ts:11)", "at onRecord (probe.ts:"], "overflowed its stack", 6);

#[test]
fn a_dependency_is_installed_and_bundled() {
    let project = Project::template("js");
    project.write("package.json", json!({"dependencies": {"ms": "2.1.3"}}).to_string());
    project.edit(
        "main.js",
        "import {",
        "import ms from 'ms';\nconsole.log('an hour is', ms('1h'));\nimport {",
    );
    project.author(&["build"]).succeeds();
    project.run(&[]).succeeds().says(&["[visits] an hour is 3600000"]);
}

#[test]
fn a_module_that_cannot_run_fails_the_build_and_says_why() {
    let cases: [(_, &[_]); 3] = [
        ("export default 1;\nnull.x;", &["cannot read property", "(main.js:2)"]),
        ("export default class {}", &["must be a class that extends Operator"]),
        ("import 'node:fs';\nexport default 1;", &["none of Node's modules", "main.js:1"]),
    ];
    for (source, message) in cases {
        Project::template("js").write("main.js", source).author(&["build"]).exits(1).says(message);
    }
}
