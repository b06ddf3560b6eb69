//! The servers, and a way to read them that owes nothing to the job's own clients.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use wasmill_tests::{Job, Service, Value, parse_lines};

static S3: LazyLock<Service> = LazyLock::new(|| Service::start("s3"));
static HDFS: LazyLock<Service> = LazyLock::new(|| Service::start("hdfs"));
/// Who the jobs are to HDFS. Committed rows are read as another user, since output is for all to read.
static OWNER: LazyLock<String> = LazyLock::new(|| {
    let mut id = Command::new("id");
    id.arg("-un");
    Job::spawn(id).wait().succeeds().stdout.trim().to_owned()
});
const S3_VARIABLES: [&str; 6] =
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_ALLOW_HTTP", "NO_PROXY", "no_proxy"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Store {
    S3,
    Hdfs,
}

fn escape(path: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._".contains(&byte);
    path.bytes()
        .map(|byte| if plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") })
        .collect()
}

impl Store {
    /// The URL of its server.
    pub fn server(self) -> &'static str {
        if self == Self::S3 { S3.variable("AWS_ENDPOINT_URL") } else { HDFS.variable("HDFS_URL") }
    }

    /// The URL of a folder, for a job that reaches the server at `address`.
    pub fn url(self, address: &str, folder: &str) -> String {
        match self {
            Self::S3 => format!("s3://{}/{folder}", S3.variable("S3_BUCKET")),
            Self::Hdfs => format!("hdfs://{address}/{folder}"),
        }
    }

    /// Gives `command` the variables that lead to `address`, and none of this machine's own.
    pub fn reach(self, mut command: Command, address: &str) -> Command {
        for (name, _) in std::env::vars_os() {
            if ["AWS_", "HADOOP_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        match self {
            Self::S3 => command
                .envs(S3_VARIABLES.map(|name| (name, S3.variable(name))))
                .env("AWS_ENDPOINT_URL", format!("http://{address}")),
            Self::Hdfs => command.env("HDFS_URL", format!("hdfs://{address}")),
        };
        command
    }

    /// The answers to requests for these paths and queries, joined.
    fn curl(self, method: &str, targets: impl IntoIterator<Item = String>) -> String {
        Job::spawn(self.request(method, targets)).wait().succeeds().stdout
    }

    fn request(self, method: &str, targets: impl IntoIterator<Item = String>) -> Command {
        // Tests ask again and again, and the jobs need the server too.
        std::thread::sleep(std::time::Duration::from_millis(40));
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--show-error", "--location", "--noproxy", "*", "--request", method]);
        let root = if self == Self::S3 {
            let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| S3.variable(name)).join(":");
            curl.args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &keys]);
            curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
            format!("{}/{}", S3.variable("AWS_ENDPOINT_URL"), S3.variable("S3_BUCKET"))
        } else {
            HDFS.variable("WEBHDFS_URL").to_owned()
        };
        curl.args(targets.into_iter().map(|target| format!("{root}{target}")));
        curl
    }

    /// The paths of all the files under a folder.
    pub fn list(self, folder: &str) -> Vec<String> {
        if self == Self::S3 {
            let listing = self.curl("GET", [format!("?list-type=2&prefix={folder}%2F")]);
            assert!(listing.contains("<IsTruncated>false"), "{listing}");
            return listing
                .split("<Key>")
                .skip(1)
                .map(|rest| rest.split_once('<').unwrap().0.to_owned())
                .collect();
        }
        let listing = self.curl("GET", [format!("/{}?op=LISTSTATUS&user.name={}", escape(folder), *OWNER)]);
        let listing: Value = serde_json::from_str(&listing).unwrap();
        if listing["RemoteException"]["exception"] == "FileNotFoundException" {
            return Vec::new();
        }
        let paths = |entry: &Value| {
            let path = format!("{folder}/{}", entry["pathSuffix"].as_str().unwrap());
            if entry["type"] == "FILE" { vec![path] } else { self.list(&path) }
        };
        listing["FileStatuses"]["FileStatus"].as_array().unwrap().iter().flat_map(paths).collect()
    }

    /// The mode of a file or folder of HDFS, in octal.
    pub fn mode(self, path: &str) -> String {
        let status = self.curl("GET", [format!("/{}?op=GETFILESTATUS&user.name={}", escape(path), *OWNER)]);
        let status: Value = serde_json::from_str(&status).unwrap();
        status["FileStatus"]["permission"].as_str().unwrap_or_else(|| panic!("{path}: {status}")).to_owned()
    }

    /// Sets the mode of a file of HDFS.
    pub fn set_mode(self, path: &str, mode: &str) {
        let target = format!("/{}?op=SETPERMISSION&permission={mode}&user.name={}", escape(path), *OWNER);
        assert_eq!(self.curl("PUT", [target]), "");
    }

    /// Removes a file, as a consumer would.
    pub fn remove(self, file: &str) {
        let query = if self == Self::S3 { "" } else { "?op=DELETE" };
        self.curl("DELETE", [format!("/{}{query}", escape(file))]);
    }

    /// Copies a file of this machine to `file`, in place of any that is there.
    pub fn upload(self, from: &Path, file: &str) {
        let query = if self == Self::S3 {
            String::new()
        } else {
            format!("?op=CREATE&overwrite=true&user.name={}", *OWNER)
        };
        let mut curl = self.request("PUT", [format!("/{}{query}", escape(file))]);
        curl.args(["--fail", "--upload-file"]).arg(from);
        Job::spawn(curl).wait().succeeds();
    }

    /// Adds text to a file of HDFS.
    pub fn append(self, file: &str, text: &str) {
        let mut curl = self.request("POST", [format!("/{}?op=APPEND&user.name={}", escape(file), *OWNER)]);
        curl.args(["--fail", "--data-binary", text]);
        Job::spawn(curl).wait().succeeds();
    }

    /// Copies a file to this machine.
    pub fn download(self, file: &str, to: &Path) {
        let query = if self == Self::S3 { "" } else { "?op=OPEN" };
        let mut curl = self.request("GET", [format!("/{}{query}", escape(file))]);
        curl.args(["--create-dirs", "--output"]).arg(to);
        Job::spawn(curl).wait().succeeds();
    }

    /// The rows in these files.
    pub fn rows(self, files: &[String]) -> Vec<Value> {
        let target = |file: &String| match self {
            Self::S3 => format!("/{}", escape(file)),
            Self::Hdfs if file.contains("/.") => format!("/{}?op=OPEN&user.name={}", escape(file), *OWNER),
            Self::Hdfs => format!("/{}?op=OPEN", escape(file)),
        };
        files.chunks(100).flat_map(|files| parse_lines(&self.curl("GET", files.iter().map(target)))).collect()
    }
}
