//! A real PostgreSQL on loopback, for one test.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::PathBuf;
use std::process::Command;

use hexward_testkit::{Ran, wait_until};
use rustix::process::{Signal, geteuid};
use tempfile::TempDir;

use crate::fixture::{Daemon, Site, certify, free_port};

const NOBODY: u32 = 65534;

pub struct Database {
    daemon: Option<Daemon>,
    port: u16,
    folder: TempDir,
}

impl Database {
    /// Empty, with the superuser `owner` and the plain role `service`.
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [_, key] = certify(&folder.path().join("server"));
        fs::set_permissions(&key, fs::Permissions::from_mode(0o600)).unwrap();
        if geteuid().is_root() {
            [folder.path(), key.as_ref()]
                .into_iter()
                .for_each(|path| chown(path, Some(NOBODY), None).unwrap());
        }
        let mut database = Self { daemon: None, port: free_port(), folder };
        Ran::of(
            database.command("initdb").args(["-D", "data", "-U", "owner", "-A", "trust", "-E", "UTF8", "-N"]),
            "",
        )
        .ok();
        database.resume();
        database.sql("owner", "CREATE ROLE service LOGIN").ok();
        database
    }

    /// Migrated, with a site that uses it.
    pub fn with_site() -> (Self, Site) {
        let (database, mut site) = (Self::start(), Site::new());
        database.migrate(&site, "service").ok();
        site.0.set_var("HEXWARD_DATABASE_URL", database.url("service"));
        (database, site)
    }

    pub fn migrate(&self, site: &Site, role: &str) -> Ran {
        site.run(&["serve", "migrate", "--database", &self.url("owner"), "--role", role])
    }

    pub fn url(&self, role: &str) -> String {
        format!("postgresql://{role}@127.0.0.1:{}/postgres", self.port)
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("server.crt")
    }

    pub fn sql(&self, role: &str, sql: &str) -> Ran {
        Ran::of(self.command("psql").args(["-XqtA", "-v", "ON_ERROR_STOP=1", &self.url(role)]), sql)
    }

    /// Replaces one of the server's files, such as `data/pg_hba.conf`. It reads them when it resumes.
    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    /// PgBouncer in transaction mode, which passes each transaction to the next of two connections. Returns its port.
    pub fn pooler(&self) -> (Daemon, u16) {
        let port = free_port();
        self.write("users", "\"owner\" \"\"\n\"service\" \"\"\n");
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = trust\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 2\n\
             server_round_robin = 1\nserver_reset_query_always = 1\n",
            self.port
        );
        self.write("pooler.ini", &settings);
        let log = self.folder.path().join("pooler.log");
        let daemon = Daemon::start(self.command("/usr/sbin/pgbouncer").arg("pooler.ini"), &log);
        wait_until("PgBouncer listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        (daemon, port)
    }

    /// Without a checkpoint, as a crash would.
    pub fn halt(&mut self) {
        if let Some(mut daemon) = self.daemon.take() {
            daemon.signal(Signal::QUIT);
            let _ = daemon.0.wait();
        }
    }

    pub fn resume(&mut self) {
        let mut command = self.command("postgres");
        command.args([
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-k",
            "",
            "-p",
            &self.port.to_string(),
            "--fsync=off",
            "--ssl=on",
        ]);
        command.args(["--ssl-cert-file=../server.crt", "--ssl-key-file=../server.key"]);
        self.daemon = Some(Daemon::start(&mut command, &self.folder.path().join("log")));
        wait_until("PostgreSQL answers", || self.sql("owner", "SELECT").status == 0);
    }

    /// PostgreSQL refuses to run as root, and Debian keeps its programs off PATH.
    fn command(&self, program: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let found = versions
            .map(|version| version.path().join("bin").join(program))
            .filter(|path| path.exists())
            .max();
        let mut command = Command::new("setpriv");
        if geteuid().is_root() {
            command.args([format!("--reuid={NOBODY}"), format!("--regid={NOBODY}"), "--clear-groups".into()]);
        }
        command.arg(found.unwrap_or_else(|| program.into())).current_dir(self.folder.path());
        command.env("HOME", self.folder.path()).env("LC_ALL", "C");
        command
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.halt();
    }
}
