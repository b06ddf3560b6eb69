//! SCRAM, client certificates and OAuth, with right and with wrong credentials.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::SystemTime;

use wasmill_tests::broker::{self, Topic, message, variable};
use wasmill_tests::{Job, Outcome, Project, json};

use crate::numbered;

const CLIENT_SECRET: &str = "client-s3cret";
/// `wasmill:client-s3cret` in Base64.
const CLIENT_LOGIN: &str = "d2FzbWlsbDpjbGllbnQtczNjcmV0";
/// How every token starts.
const TOKEN_HEAD: &str = "eyJhbGciOiJSUzI1NiIs";
const WRONG: &str = "not-the-secret";

/// An identity provider. A token's audience is the scope that was asked for.
struct Provider {
    url: String,
    lifetime: AtomicU64,
    is_down: AtomicBool,
    issued: AtomicU64,
}

impl Provider {
    fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/token", listener.local_addr().unwrap());
        let provider = Arc::new(Self { url, lifetime: 600.into(), is_down: false.into(), issued: 0.into() });
        let own = provider.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|client| _ = own.serve(&client)));
        provider
    }

    fn serve(&self, mut client: &TcpStream) -> Option<()> {
        let mut reader = BufReader::new(client);
        let head =
            Vec::from_iter(reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()));
        let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
        let form = std::io::read_to_string(reader.take(header("content-length: ")?.parse().ok()?)).ok()?;
        let login = header("authorization: Basic ")?;
        let (status, answer) = match form.strip_prefix("grant_type=client_credentials&scope=") {
            _ if self.is_down.load(SeqCst) => (503, json!({})),
            Some(scope) if login == CLIENT_LOGIN => (200, json!({"access_token": self.issue(scope)})),
            _ => {
                (401, json!({"error": "invalid_client", "error_description": format!("{WRONG} in {login}")}))
            }
        };
        write!(client, "HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{answer}").ok()
    }

    fn issue(&self, audience: &str) -> String {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let claims =
            json!({"sub": "wasmill", "aud": audience, "iat": now, "exp": now + self.lifetime.load(SeqCst)});
        let signed = Command::new(variable("KAFKA_SIGN")).arg(claims.to_string()).output().unwrap();
        self.issued.fetch_add(1, SeqCst);
        String::from_utf8(signed.stdout).unwrap()
    }

    /// The properties of a client of it.
    fn properties(&self, secret: &str, scope: &str) -> String {
        format!(
            "security.protocol = 'SASL_SSL', sasl.mechanism = 'OAUTHBEARER', sasl.oauthbearer = {{ method = 'oidc', \
             token.endpoint.url = '{}', client.id = 'wasmill', client.secret = '{secret}', scope = '{scope}', \
             extensions = 'logicalCluster=one, pool=two' }}",
            self.url
        )
    }
}

fn key_file(name: &str) -> String {
    format!("{}/{name}", variable("KAFKA_KEYS"))
}

/// The keys that reach the listener in `brokers` with these `properties`.
fn reach(brokers: &str, properties: &str) -> String {
    let (brokers, authority) = (variable(brokers), variable("KAFKA_CA"));
    format!("brokers = '{brokers}'\nproperties = {{ ssl.ca.location = '{authority}', {properties} }}")
}

/// Two topics, and a job that copies the one to the other.
struct Copying {
    name: &'static str,
    input: Topic,
    output: Topic,
}

impl Copying {
    fn new(name: &'static str) -> Self {
        let [input, output] = ["in", "out"].map(|end| Topic::create(format!("{name}-{end}").leak(), 1));
        input.produce(numbered(0..3).iter().map(message));
        Self { name, input, output }
    }

    fn project(&self, source: &str, sink: &str) -> Project {
        let name = self.name;
        Project::new(&format!(
            "checkpoint = {{ dir = 'checkpoints', interval = '100ms' }}\n\
             [sources.in]\ntype = 'kafka'\ntopic = '{name}-in'\n{source}\n\
             [sinks.out]\ntype = 'kafka'\ninput = 'in'\ntopic = '{name}-out'\n{sink}\n"
        ))
    }

    /// Runs it to its end, with the client's own log, which must hold no secret.
    #[track_caller]
    fn run(&self, source: &str, sink: &str) -> Outcome {
        let debug = ["sources.in.properties.debug=conf,security", "sinks.out.properties.debug=conf,security"];
        discreet(self.project(source, sink).run(&["sources.in.stop=latest", debug[0], debug[1]]))
    }

    #[track_caller]
    fn is_copied_with(&self, keys: &str) {
        let before = self.output.rows().len();
        self.run(keys, keys).succeeds();
        assert_eq!(self.output.rows()[before..], numbered(0..3));
    }

    /// A job whose source has these keys must fail, and say each of `parts`.
    #[track_caller]
    fn is_refused_with(&self, keys: &str, parts: &[&str]) {
        ends_with(&self.run(keys, &plain()), &[&["source `in`"], parts].concat());
    }

    #[track_caller]
    fn await_rows(&self, job: &mut Job, count: usize) {
        job.wait_until("the records are copied", |_| self.output.rows().len() >= count);
        assert_eq!(self.output.rows(), numbered(0..count));
    }
}

fn plain() -> String {
    format!("brokers = '{}'", variable("KAFKA_BROKERS"))
}

#[track_caller]
fn discreet(outcome: Outcome) -> Outcome {
    for secret in [variable("KAFKA_PASSWORD"), WRONG, CLIENT_SECRET, "Basic ", "d2FzbWlsbD", TOKEN_HEAD] {
        assert!(!outcome.stderr.contains(secret), "{secret} is in:\n{}", outcome.stderr);
    }
    outcome
}

#[track_caller]
fn ends_with(outcome: &Outcome, parts: &[&str]) {
    let error = outcome.stderr.lines().find(|line| line.starts_with("error: ") && outcome.status == Some(1));
    assert!(error.is_some_and(|line| parts.iter().all(|part| line.contains(part))), "{}", outcome.stderr);
}

#[test]
fn scram_takes_the_right_password_only() {
    let _broker = broker::steady();
    let copying = Copying::new("scram");
    let keys = |bits: u32, password: &str| {
        let user = variable("KAFKA_USER");
        let sasl = format!("mechanism = 'SCRAM-SHA-{bits}', username = '{user}', password = '{password}'");
        reach("KAFKA_SECURE_BROKERS", &format!("security.protocol = 'SASL_SSL', sasl = {{ {sasl} }}"))
    };
    copying.is_copied_with(&keys(512, variable("KAFKA_PASSWORD")));
    copying.is_refused_with(&keys(512, WRONG), &["invalid credentials", "`properties`"]);
    ends_with(&copying.run(&plain(), &keys(256, WRONG)), &["sink `out`", "invalid credentials"]);
}

#[test]
fn a_client_certificate_must_be_one_that_the_broker_trusts() {
    let _broker = broker::steady();
    let copying = Copying::new("mutual");
    let keys = |ssl: &str| reach("KAFKA_MUTUAL_BROKERS", &format!("security.protocol = 'SSL'{ssl}"));
    let pem = |name: &str| {
        let stem = key_file(name);
        keys(&format!(", ssl.certificate.location = '{stem}.pem', ssl.key.location = '{stem}.key'"))
    };
    copying.is_copied_with(&pem("client"));
    copying.is_refused_with(&pem("stranger"), &["certificate", "`properties`"]);
    ends_with(&copying.run(&plain(), &keys("")), &["sink `out`", "certificate", "`properties`"]);
    let store =
        format!(", ssl.keystore = {{ location = '{}', password = '{WRONG}' }}", key_file("client.p12"));
    copying.is_refused_with(&keys(&store), &["PKCS#12"]);
    let distrustful = pem("client").replace(variable("KAFKA_CA"), &key_file("stranger.pem"));
    copying.is_refused_with(&distrustful, &["broker certificate could not be verified"]);
}

#[test]
fn a_token_that_cannot_be_had_or_is_not_taken_ends_the_job_at_its_start() {
    let _broker = broker::steady();
    let (copying, provider) = (Copying::new("oauth"), Provider::start());
    let keys = |secret, scope| reach("KAFKA_SECURE_BROKERS", &provider.properties(secret, scope));
    copying.is_copied_with(&keys(CLIENT_SECRET, "kafka"));
    copying.is_refused_with(&keys(WRONG, "kafka"), &["OAuth token", "401", "invalid_client", "`properties`"]);
    copying.is_refused_with(&keys(CLIENT_SECRET, "other"), &["invalid_token", "`properties`"]);
    provider.is_down.store(true, SeqCst);
    ends_with(&copying.run(&plain(), &keys(CLIENT_SECRET, "kafka")), &["sink `out`", "OAuth token", "503"]);

    let check = |properties: String| {
        discreet(copying.project(&reach("KAFKA_BROKERS", &properties), &plain()).check())
    };
    let right = provider.properties(CLIENT_SECRET, "kafka");
    for (old, new, cause) in [
        ("client.id = 'wasmill',", "", "needs `sasl.oauthbearer.client.id`"),
        ("'OAUTHBEARER'", "'PLAIN'", "needs `sasl.mechanism` OAUTHBEARER"),
        ("SASL_SSL", "SSL", "needs `security.protocol`"),
        ("http://", "file://", "must be https://"),
        ("pool=", "auth=", "`sasl.oauthbearer.extensions`"),
        ("method = 'oidc'", "assertion.file = 'jwt'", "not supported"),
    ] {
        check(right.replace(old, new)).exits(2).says(&[cause]);
    }
}

#[test]
fn tokens_are_renewed_through_an_outage_of_their_provider_and_a_kill() {
    let _broker = broker::steady();
    let (copying, provider) = (Copying::new("renewed"), Provider::start());
    let keys = reach("KAFKA_SECURE_BROKERS", &provider.properties(CLIENT_SECRET, "kafka"));
    let project = copying.project(&keys, &keys);
    provider.lifetime.store(6, SeqCst);
    let mut job = project.start(&[""; 0]);
    copying.await_rows(&mut job, 3);

    provider.is_down.store(true, SeqCst);
    job.wait_for_line("the job keeps trying, but cannot get an OAuth token");
    job.wait_for_line("cannot read from Kafka");
    copying.input.produce(numbered(3..6).iter().map(message));
    provider.lifetime.store(600, SeqCst);
    provider.is_down.store(false, SeqCst);
    copying.await_rows(&mut job, 6);
    discreet(job.kill()).says(&["has an OAuth token again"]);

    copying.input.produce(numbered(6..9).iter().map(message));
    copying.await_rows(&mut project.start(&[""; 0]), 9);
}

#[test]
fn a_cluster_logs_in_with_oauth() {
    let _broker = broker::steady();
    let (copying, provider) = (Copying::new("oauth-cluster"), Provider::start());
    let keys = |scope| reach("KAFKA_SECURE_BROKERS", &provider.properties(CLIENT_SECRET, scope));
    let project = |scope| {
        let cluster =
            format!("[cluster]\ngroup = 'oauth'\npartitions = 1\nshared_folder = true\n{}", keys(scope));
        copying.project(&keys("kafka"), &format!("{}\n{cluster}", keys("kafka")))
    };
    ends_with(&discreet(project("other").run(&[])), &["invalid_token"]);
    let project = project("kafka");
    let before = provider.issued.load(SeqCst);
    let mut job = project.start(&[""; 0]);
    copying.await_rows(&mut job, 3);
    discreet(job.terminate()).succeeds();
    // One for the source, the sink and the cluster, however many clients each makes.
    assert!(provider.issued.load(SeqCst) <= before + 3);
}

#[test]
fn sql_takes_the_properties_of_the_java_client() {
    let _broker = broker::steady();
    let (_topics, provider) = (Copying::new("jaas"), Provider::start());
    let run = |brokers: &str, more: &[(&str, &str)]| {
        let common = [
            ("bootstrap.servers", variable(brokers)),
            ("ssl.truststore.type", "PEM"),
            ("ssl.truststore.location", variable("KAFKA_CA")),
        ];
        let options =
            common.iter().chain(more).map(|(name, value)| format!(",\n'properties.{name}' = '{value}'"));
        let script = format!(
            "CREATE TABLE t (n INT) WITH ('connector' = 'kafka', 'topic' = 'jaas-in', 'format' = 'json',
             'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset'{});\nSELECT n FROM t",
            String::from_iter(options)
        );
        discreet(Project::new("").write("job.sql", script).run(&[]))
    };
    let sasl = |mechanism, login: &str, more: &[(&str, &str)]| {
        let login = format!("org.apache.flink.kafka.shaded.org.apache.kafka.common.security.{login};");
        let own =
            [("security.protocol", "SASL_SSL"), ("sasl.mechanism", mechanism), ("sasl.jaas.config", &login)];
        run("KAFKA_SECURE_BROKERS", &[&own, more].concat())
    };
    let (user, password) = (variable("KAFKA_USER"), variable("KAFKA_PASSWORD"));
    let escaped = password.replace('-', r"\-");
    let scram = format!("scram.ScramLoginModule required\n  username={user} password=\"{escaped}\"");
    let oauth = format!(
        r#"oauthbearer.OAuthBearerLoginModule required clientId="wasmill" clientSecret="{CLIENT_SECRET}" scope="kafka"
           extension_logicalCluster="lkc-1""#
    );
    let handler = "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler";
    let endpoint = [
        ("sasl.oauthbearer.token.endpoint.url", &*provider.url),
        ("sasl.login.callback.handler.class", handler),
    ];
    let store = key_file("client.p12");
    let mutual = |kind| {
        [
            ("security.protocol", "SSL"),
            ("ssl.keystore.type", kind),
            ("ssl.keystore.location", &store),
            ("ssl.keystore.password", password),
        ]
    };
    for outcome in [
        sasl("SCRAM-SHA-256", &scram, &[]),
        sasl("OAUTHBEARER", &oauth, &endpoint),
        run("KAFKA_MUTUAL_BROKERS", &mutual("PKCS12")),
    ] {
        assert_eq!(outcome.succeeds().rows(), numbered(0..3));
    }

    sasl("OAUTHBEARER", &oauth.replace(CLIENT_SECRET, WRONG), &endpoint).exits(1).says(&["invalid_client"]);
    sasl("OAUTHBEARER", &oauth, &[]).exits(2).says(&["needs `sasl.oauthbearer.token.endpoint.url`"]);
    sasl("OAUTHBEARER", &oauth.replace("scope=", "scopes="), &endpoint).exits(2).says(&["`scopes`"]);
    sasl("OAUTHBEARER", &oauth.replace('=', " "), &endpoint).exits(2).says(&["expected one login module"]);
    sasl("GSSAPI", "Krb5LoginModule required", &[]).exits(2).says(&["`Krb5LoginModule` is not supported"]);
    run("KAFKA_MUTUAL_BROKERS", &mutual("JKS")).exits(2).says(&["keytool -importkeystore"]);
}
