//! The `PG*` variables and the files that libpq reads.

use std::os::unix::fs::PermissionsExt;

use wasmill_tests::relay::address;
use wasmill_tests::{Job, Outcome, Project};

use crate::database::{POSTGRES, sink, sql};
use crate::jobs::{SECRET, copying, numbered};

/// A job whose one row notes whether its connection is encrypted, and the connection's name.
fn job(table: &str) -> Project {
    sql(&format!(
        "CREATE FUNCTION {table}_tls() RETURNS bool RETURN (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid())"
    ));
    let columns = format!(
        "id int PRIMARY KEY, ts int, tls bool DEFAULT {table}_tls(), app text DEFAULT current_setting('application_name')"
    );
    copying(numbered(0..1), &format!("{}\nkey = 'id'", sink(table, &columns)))
}

fn run(project: &Project, url: &str, variables: &[(&str, &str)]) -> Outcome {
    let mut command = project.run_command(&["--fresh", &format!("sinks.out.url={url}")]);
    command.env("HOME", project.path("home")).envs(variables.iter().copied());
    Job::spawn(command).wait()
}

#[test]
fn the_variables_say_how_the_server_is_checked() {
    let project = job("env_tls");
    let [url, authority] = ["POSTGRES_URL", "POSTGRES_CA"].map(|name| POSTGRES.variable(name));
    let is_encrypted = |url: &str, variables: &[(&str, &str)]| {
        run(&project, url, variables).succeeds();
        sql("DELETE FROM env_tls RETURNING tls") == "t\n"
    };
    let full = ("PGSSLMODE", "verify-full");
    let roots = ("PGSSLROOTCERT", authority);
    run(&project, url, &[full]).exits(1).says(&["authority"]);
    assert!(is_encrypted(url, &[full, roots]));
    assert!(!is_encrypted(url, &[("PGSSLMODE", "disable"), roots]));
    assert!(!is_encrypted(&format!("{url}?sslmode=disable"), &[full]));

    let misnamed = url.replace("127.0.0.1", "other.invalid");
    let here = ("PGHOSTADDR", "127.0.0.1");
    run(&project, &misnamed, &[full, roots, here]).exits(1).says(&["not valid for name"]);
    assert!(is_encrypted(&misnamed, &[("PGSSLMODE", "verify-ca"), roots, here]));
    let stranger = ("PGSSLROOTCERT", POSTGRES.variable("POSTGRES_OTHER_CA"));
    for mode in ["verify-ca", "require"] {
        run(&project, url, &[("PGSSLMODE", mode), stranger]).exits(1).says(&["UnknownIssuer"]);
    }

    project.write("home/.postgresql/root.crt", std::fs::read(authority).unwrap());
    assert!(is_encrypted(url, &[full]));
    run(&project, url, &[("PGSSLMODE", "verify")]).exits(2).says(&["PGSSLMODE"]);
    run(&project, url, &[("PGSSLCRL", "revoked.crl")]).exits(2).says(&["PGSSLCRL", "not supported"]);
}

#[test]
fn variables_and_files_give_what_the_url_leaves_out() {
    let project = job("env_rest");
    let url = POSTGRES.variable("POSTGRES_URL");
    let (host, port) = address(url).split_once(':').unwrap();
    let name_in = |url: &str, variables: &[(&str, &str)]| {
        run(&project, url, variables).succeeds();
        sql("DELETE FROM env_rest RETURNING app")
    };
    let place = [("PGHOST", host), ("PGPORT", port), ("PGUSER", "wasmill"), ("PGDATABASE", "postgres")];
    let all = [&place[..], &[("PGPASSWORD", SECRET), ("PGAPPNAME", "it's \\ mine")]].concat();
    assert_eq!(name_in("postgres://", &all), "it's \\ mine\n");
    assert_eq!(name_in(&format!("postgres://{host}?application_name=a+b%26c"), &all), "a+b&c\n");
    assert_eq!(name_in(url, &[("PGPASSWORD", "wrong"), ("PGUSER", "other")]), "wasmill\n");

    let escaped = SECRET.replace('-', "\\-");
    project.write("home/.pgpass", format!("{host}:*:*:other:wrong\n{host}:{port}:*:wasmill:{escaped}\n"));
    let allow =
        |mode| std::fs::set_permissions(project.path("home/.pgpass"), PermissionsExt::from_mode(mode));
    allow(0o644).unwrap();
    run(&project, "postgres://", &place).exits(1).says(&["password"]);
    allow(0o600).unwrap();
    assert_eq!(name_in("postgres://", &place), "wasmill\n");

    project.write("home/.pg_service.conf", "[a]\napplication_name=served\n[b]\nuser=other\n");
    assert_eq!(name_in("postgres://", &[&all[..], &[("PGSERVICE", "a")]].concat()), "served\n");
    run(&project, url, &[("PGSERVICE", "c")]).exits(2).says(&["the service `c`"]);
}
