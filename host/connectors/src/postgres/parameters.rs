//! Connection parameters, gathered as libpq does: from the URL, then a service file, then the `PG*`
//! variables, and the password at last from a password file.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tokio_postgres::Config;
use wasmill_core::message::excerpt;

use super::tls::Trust;
use crate::base::remote::check_credentials;

const FORM: &str = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE";

/// The variables that give a parameter's default.
const VARIABLES: &[(&str, &str)] = &[
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGPORT", "port"),
    ("PGDATABASE", "dbname"),
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGPASSFILE", "passfile"),
    ("PGOPTIONS", "options"),
    ("PGAPPNAME", "application_name"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGLOADBALANCEHOSTS", "load_balance_hosts"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGSSLROOTCERT", "sslrootcert"),
];

/// Protections that the client lacks: the variable, the parameter, and the values that ask for nothing.
const UNSUPPORTED: &[(&str, &str, &[&str])] = &[
    ("PGSSLCERT", "sslcert", &[]),
    ("PGSSLKEY", "sslkey", &[]),
    ("PGSSLCERTMODE", "sslcertmode", &["disable", "allow"]),
    ("PGSSLCRL", "sslcrl", &[]),
    ("PGSSLCRLDIR", "sslcrldir", &[]),
    ("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("PGGSSENCMODE", "gssencmode", &["disable", "prefer"]),
    ("PGREQUIREAUTH", "require_auth", &[]),
    ("PGREQUIREPEER", "requirepeer", &[]),
];

/// The origin of a parameter that the manifest gives.
const MANIFEST: &str = "the URL";

struct Parameter {
    value: String,
    /// Names where it was found, in messages.
    origin: &'static str,
}

#[derive(Default)]
struct Parameters(BTreeMap<String, Parameter>);

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn in_home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(name))
}

/// Undoes percent-encoding. The form decoder must not see the signs that are special only to it.
fn decoded(text: &str) -> String {
    let text = text.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
    url::form_urlencoded::parse(text.as_bytes()).map(|(text, _)| text).collect()
}

/// The client's settings and whom it trusts. `password` replaces any other.
pub fn read(url: &str, password: Option<String>, folder: &Path) -> Result<(Config, Trust), String> {
    let mut parameters = Parameters::default();
    parameters.offer("password", password, MANIFEST);
    parameters.read_url(url)?;
    if let Some(service) = parameters.take("service").map(|it| it.value).or_else(|| variable("PGSERVICE")) {
        parameters.read_service(&service)?;
    }
    for (name, key) in VARIABLES.iter().copied().chain(UNSUPPORTED.iter().map(|&(name, key, _)| (name, key)))
    {
        parameters.offer(key, variable(name), name);
    }
    let requires_tls = variable("PGREQUIRESSL").is_some_and(|value| value.starts_with('1'));
    parameters.offer("sslmode", requires_tls.then(|| "require".to_owned()), "PGREQUIRESSL");
    parameters.offer("host", parameters.get("hostaddr").map(str::to_owned), MANIFEST);
    parameters.offer("application_name", Some("wasmill".to_owned()), MANIFEST);
    if parameters.get("host").is_none() {
        return Err(format!("it names no host, and PGHOST is not set; {FORM}"));
    }
    for (_, key, harmless) in UNSUPPORTED {
        let asked = parameters.take(key).filter(|it| !it.value.is_empty() && !harmless.contains(&&*it.value));
        if let Some(Parameter { origin, .. }) = asked {
            return Err(format!("{origin} asks for `{key}`, which is not supported; leave it out"));
        }
    }
    let trust = parameters.settle_tls(folder);
    let file = parameters.take("passfile").map(|it| it.path(folder)).or_else(|| in_home(".pgpass"));
    if parameters.get("password").is_none() {
        let stored = file.and_then(|file| parameters.stored_password(&file));
        parameters.offer("password", stored, "the password file");
    }
    Ok((parameters.config()?, trust))
}

impl Parameter {
    /// A path in the manifest is relative to its folder, and any other to the working directory.
    fn path(&self, folder: &Path) -> PathBuf {
        if self.origin == MANIFEST { folder.join(&self.value) } else { self.value.clone().into() }
    }
}

impl Parameters {
    /// Sets a parameter that is not yet set.
    fn offer(&mut self, key: &str, value: Option<String>, origin: &'static str) {
        if let Some(value) = value {
            self.0.entry(key.to_owned()).or_insert(Parameter { value, origin });
        }
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|parameter| &*parameter.value)
    }

    fn take(&mut self, key: &str) -> Option<Parameter> {
        self.0.remove(key)
    }

    /// The client's own reader cannot be used, since it does not tell what a URL leaves out.
    fn read_url(&mut self, url: &str) -> Result<(), String> {
        let rest =
            url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://")).ok_or(FORM)?;
        check_credentials(url)?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        for option in query.rsplit('&').filter(|option| !option.is_empty()) {
            let (key, value) = option.split_once('=').ok_or(format!("an option has no value; {FORM}"))?;
            self.offer(&decoded(key), Some(decoded(value)), MANIFEST);
        }
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (credentials, addresses) = authority.split_once('@').unwrap_or(("", authority));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = addresses
            .split(',')
            .map(|address| {
                address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, ""))
            })
            .map(|(host, port)| (host.trim_matches(['[', ']']), port))
            .unzip();
        let [hosts, ports] = [hosts, ports].map(|parts| parts.join(","));
        for (key, text) in
            [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)]
        {
            self.offer(key, (!text.is_empty()).then(|| decoded(text)), MANIFEST);
        }
        Ok(())
    }

    /// Reads the section `[name]` of the first service file that has one.
    fn read_service(&mut self, name: &str) -> Result<(), String> {
        let own = variable("PGSERVICEFILE").map(PathBuf::from).or_else(|| in_home(".pg_service.conf"));
        let shared = variable("PGSYSCONFDIR").map(|folder| Path::new(&folder).join("pg_service.conf"));
        let heading = format!("[{name}]");
        for text in own.into_iter().chain(shared).filter_map(|file| std::fs::read_to_string(file).ok()) {
            let mut lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
            if lines.any(|line| line == heading) {
                for (key, value) in
                    lines.take_while(|line| !line.starts_with('[')).filter_map(|it| it.split_once('='))
                {
                    self.offer(key.trim(), Some(value.trim().to_owned()), "the service file");
                }
                return Ok(());
            }
        }
        let name = excerpt(name.as_bytes());
        Err(format!("no service file defines the service `{name}`; see PGSERVICE and PGSERVICEFILE"))
    }

    /// Takes out `sslrootcert` and the modes that the client does not know.
    fn settle_tls(&mut self, folder: &Path) -> Trust {
        let roots = self.take("sslrootcert").filter(|roots| !roots.value.is_empty());
        let is_local = self.get("hostaddr").is_none()
            && self.get("host").is_some_and(|hosts| hosts.split(',').all(|host| host.starts_with('/')));
        let mode = if is_local { "disable" } else { self.get("sslmode").unwrap_or("prefer") };
        let in_manifest = roots.as_ref().is_some_and(|roots| roots.origin == MANIFEST);
        let is_system = roots.as_ref().is_some_and(|roots| roots.value == "system");
        let verifies = matches!(mode, "verify-ca" | "verify-full") || in_manifest || is_system;
        let file = match roots {
            Some(roots) => Some(roots.path(folder)).filter(|file| !is_system && (verifies || file.exists())),
            None => in_home(".postgresql/root.crt").filter(|file| file.exists()),
        };
        let checks_name = mode == "verify-full" || (in_manifest && mode != "verify-ca");
        let trust = match file {
            _ if mode == "disable" => Trust::Anyone,
            Some(file) => Trust::File { path: file.into(), checks_name },
            None if verifies => Trust::System,
            None => Trust::Anyone,
        };
        let known = match mode {
            "disable" => "disable",
            "allow" | "prefer" | "verify-ca" | "verify-full" if verifies => "require",
            "allow" => "prefer",
            _ => return trust,
        };
        self.0.insert("sslmode".to_owned(), Parameter { value: known.to_owned(), origin: MANIFEST });
        trust
    }

    /// The password in the first line `HOST:PORT:DATABASE:USER:PASSWORD` that fits the first host. A file
    /// that others may read is passed over.
    fn stored_password(&self, file: &Path) -> Option<String> {
        std::fs::metadata(file).ok().filter(|found| found.permissions().mode() & 0o077 == 0)?;
        let first = |key| self.get(key)?.split(',').next().filter(|first| !first.is_empty());
        let user = self.get("user").map(str::to_owned).or_else(|| variable("USER")).unwrap_or_default();
        let host = first("host")?;
        let wanted = [host, first("port").unwrap_or("5432"), self.get("dbname").unwrap_or(&user), &user];
        std::fs::read_to_string(file).ok()?.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
            let mut fields = password_fields(line).into_iter();
            let fits = |(number, wanted): (usize, &str)| {
                let is_socket = number == 0 && host.starts_with('/');
                fields.next().is_some_and(|field| {
                    field == "*" || field == wanted || (is_socket && field == "localhost")
                })
            };
            wanted.into_iter().enumerate().all(fits).then(|| fields.next())?
        })
    }

    fn config(&self) -> Result<Config, String> {
        let parse = |text: &str| {
            text.parse::<Config>()
                .map_err(|error| excerpt(anyhow::Error::new(error).root_cause().to_string().as_bytes()))
        };
        let mut pairs = Vec::new();
        for (key, Parameter { value, origin }) in &self.0 {
            let pair = format!("{key}='{}'", value.replace('\\', "\\\\").replace('\'', "\\'"));
            parse(&pair).map_err(|cause| format!("{cause} in {origin}; {FORM}"))?;
            pairs.push(pair);
        }
        parse(&pairs.join(" "))
    }
}

/// Splits a line of a password file at each `:` that has no backslash before it.
fn password_fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => field.extend(characters.next()),
            ':' => fields.push(std::mem::take(&mut field)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}
