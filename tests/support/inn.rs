//! A real INN server with a directory, configuration and ports of its own.

use std::collections::BTreeSet;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{getgid, getuid};
use tempfile::TempDir;

use super::articles::Article;
use super::client::Client;
use super::config::Peer;
use super::port::Port;
use super::process::Process;
use super::wait::eventually;

const GROUPS: [&str; 6] = ["control", "control.cancel", "junk", "misc.test", "misc.other", "local.talk"];

/// By default innfeed takes minutes to call again and to turn to what it has spooled.
const IMPATIENT_INNFEED: &str = "initial-reconnect-time: 1\nmax-reconnect-time: 1\n\
    backlog-rotate-period: 1\n";

/// A command for a program that `scripts/install-inn` has unpacked, by its path below `usr`.
pub fn inn_program(path: &str) -> Command {
    let mut command = Command::new(unpacked(path));
    command.env("LD_LIBRARY_PATH", unpacked("lib/news"));
    command
}

fn unpacked(path: &str) -> PathBuf {
    packaged(&format!("usr/{path}"))
}

fn packaged(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools/inn").join(path);
    assert!(path.exists(), "{} is missing; run scripts/install-inn", path.display());
    path
}

fn active_lines(groups: &[&str]) -> String {
    groups.iter().map(|group| format!("{group} 0000000000 0000000001 y\n")).collect()
}

/// Loopback may read from it and feed it. Changed settings apply from the next start.
pub struct Inn {
    innd: Option<Process>,
    tls_reader: Option<Process>,
    name: String,
    days_behind: u32,
    port: Port,
    tls_port: Port,
    dir: TempDir,
}

impl Inn {
    pub fn new(name: &str) -> Self {
        let inn = Self {
            innd: None,
            tls_reader: None,
            name: name.to_owned(),
            days_behind: 0,
            port: Port::reserve(),
            tls_port: Port::reserve(),
            dir: TempDir::new().expect("create INN's directory"),
        };
        let (dir, uid, gid) = (inn.dir.path().display(), getuid().as_raw(), getgid().as_raw());
        let paths = "news db etc filter http incoming log outgoing run spool tmp".split(' ');
        let paths: String = paths.map(|path| format!("path{path}: {dir}\n")).collect();
        inn.write(
            "inn.conf",
            &format!(
                "{paths}patharticles: {dir}/articles\npathoverview: {dir}/overview\npathbin: {}\n\
                 domain: test\npathhost: {name}.test\nbindaddress: 127.0.0.1\nport: {}\n\
                 mta: \"/bin/false %s\"\nhismethod: hisv6\novmethod: tradindexed\nnnrpdloadlimit: 0\nnicekids: 0\n\
                 tlscertfile: {dir}/cert.pem\ntlskeyfile: {dir}/key.pem\n",
                unpacked("lib/news/bin").display(),
                inn.address().port(),
            ),
        );
        inn.write("passwd", &format!("news:x:{uid}:{gid}::{dir}:/bin/false\n"));
        inn.write("group", &format!("news:x:{gid}:\n"));
        inn.write("active", &active_lines(&GROUPS));
        inn.write("storage.conf", "method tradspool {\n newsgroups: *\n class: 0\n}\n");
        inn.write("newsfeeds", "ME:::\n");
        inn.write("history", "");
        inn.feeders("").readers("access: RN");
        for spool in ["articles", "overview", "innfeed"] {
            fs::create_dir(inn.path(spool)).expect("create a spool");
        }
        inn.run("makedbz", &["-i", "-o", "-s", "50000"]);
        inn
    }

    pub fn started(name: &str) -> Self {
        let mut inn = Self::new(name);
        inn.start();
        inn
    }

    /// A server with Debian's own configuration, but for its name, paths, address and limits on load.
    pub fn as_debian_ships_it(name: &str) -> Self {
        let inn = Self::new(name);
        let debians =
            |file| fs::read_to_string(packaged(&format!("etc/news/{file}"))).expect("read Debian's file");
        for file in ["incoming.conf", "readers.conf", "newsfeeds", "innfeed.conf", "storage.conf"] {
            inn.write(file, &inn.with_own_paths(&debians(file)));
        }
        let key = |line: &str| line.split(':').next().map(str::to_owned);
        let own_keys: BTreeSet<_> = inn.read("inn.conf").lines().map(key).collect();
        for line in debians("inn.conf").lines().filter(|line| !own_keys.contains(&key(line))) {
            inn.set(line);
        }
        inn
    }

    /// Turns Debian's paths of programs and configuration into this server's.
    pub fn with_own_paths(&self, text: &str) -> String {
        text.replace("/etc/news", &self.dir.path().to_string_lossy())
            .replace("/usr/lib/news", &unpacked("lib/news").to_string_lossy())
    }

    /// Adds a line to `inn.conf`.
    pub fn set(&self, setting: &str) -> &Self {
        self.append("inn.conf", &format!("{setting}\n"))
    }

    /// Adds to the active file those groups that it lacks, before the first start.
    pub fn carry(&self, groups: &[&str]) -> &Self {
        let new: Vec<_> = groups.iter().copied().filter(|group| !GROUPS.contains(group)).collect();
        self.append("active", &active_lines(&new))
    }

    /// Adds text to one of its configuration files.
    pub fn append(&self, file: &str, text: &str) -> &Self {
        self.write(file, &(self.read(file) + text));
        self
    }

    /// Adds text to the start of one of its configuration files.
    pub fn prepend(&self, file: &str, text: &str) {
        self.write(file, &(text.to_owned() + &self.read(file)));
    }

    /// Adds a line to loopback's block in `incoming.conf`.
    pub fn feeders(&self, setting: &str) -> &Self {
        self.write("incoming.conf", &format!("peer loopback {{\n hostname: 127.0.0.1\n {setting}\n}}\n"));
        self
    }

    /// Adds a line to loopback's access block in `readers.conf`.
    pub fn readers(&self, setting: &str) -> &Self {
        let auth = "auth loopback {\n hosts: 127.0.0.1\n default: reader\n}\n";
        self.write(
            "readers.conf",
            &format!("{auth}access all {{\n users: *\n newsgroups: *\n {setting}\n}}\n"),
        );
        self
    }

    /// Has innfeed send every article to an engine's listener.
    pub fn feed(&self, listener: SocketAddr, password: &str) -> &Self {
        self.feed_site("instep:*:Tm", listener, Some(("home", password)))
    }

    /// Has innfeed serve a site. `entry` is the first three fields of its line in `newsfeeds`.
    pub fn feed_site(&self, entry: &str, address: SocketAddr, login: Option<(&str, &str)>) -> &Self {
        if !self.path("innfeed.conf").exists() {
            let innfeed = unpacked("lib/news/bin/innfeed");
            self.append("newsfeeds", &format!("innfeed!:!*:Tc,Wnm*:{}\n", innfeed.display()));
            self.write("innfeed.conf", IMPATIENT_INNFEED);
        }
        let site = entry.split(['/', ':']).next().expect("a site's name");
        let login = login.map(|(user, password)| format!(" username: {user}\n password: {password}\n"));
        let (ip, port, login) = (address.ip(), address.port(), login.unwrap_or_default());
        self.append(
            "innfeed.conf",
            &format!("peer {site} {{\n ip-name: {ip}\n port-number: {port}\n{login}}}\n"),
        )
        .append("newsfeeds", &format!("{entry}:innfeed!\n"))
    }

    /// The Message-IDs that innd has written for a site whose flags are `Tf,Wm`.
    pub fn written_for(&self, site: &str) -> BTreeSet<String> {
        self.control(&["flush", site]);
        self.read(site).lines().map(str::to_owned).collect()
    }

    pub fn start(&mut self) {
        self.innd = Some(self.daemon("innd", &["-d"], self.address()));
        // It listens before it is ready.
        self.client();
    }

    pub fn stop(&mut self) {
        self.control(&["shutdown", "test"]);
        eventually("innd has stopped", || !self.path("innd.pid").exists());
        self.innd = None;
    }

    /// Starts an nnrpd that speaks TLS as `127.0.0.1`. Returns its address, and the file of its certificate.
    pub fn start_tls(&mut self) -> (SocketAddr, PathBuf) {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
            -subj /CN=news -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        let mut openssl = Command::new("openssl");
        Process::spawn("openssl", openssl.args(request.split_whitespace()).current_dir(&self.dir))
            .wait()
            .success();
        let address = self.tls_port.address();
        let arguments = ["-D", "-f", "-S", "-4", "127.0.0.1", "-p", &address.port().to_string()];
        self.tls_reader = Some(self.daemon("nnrpd", &arguments, address));
        (address, self.path("cert.pem"))
    }

    /// Runs `ctlinnd`.
    pub fn control(&self, arguments: &[&str]) {
        self.run("ctlinnd", arguments);
    }

    /// Runs `expire` as each night does. It keeps every article, and replaces the history.
    pub fn expire(&self) {
        self.write("expire.ctl", "/remember/:11\n*:A:1:90:never\n");
        self.run("expire", &[]);
    }

    /// Makes the articles of `misc.*` impossible to read or store while `work` runs.
    pub fn with_broken_spool(&self, work: impl FnOnce()) {
        let (spool, aside) = (self.path("articles/misc"), self.path("misc.aside"));
        fs::create_dir_all(&spool).expect("create the spool");
        fs::rename(&spool, &aside).expect("move the spool aside");
        self.write("articles/misc", "");
        work();
        fs::remove_file(&spool).expect("remove what stood in the spool's place");
        fs::rename(&aside, &spool).expect("move the spool back");
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn as_peer(&self) -> Peer {
        Peer::new(&self.name, self.address()).set("path_identity", format!("{}.test", self.name))
    }

    /// A connection to innd.
    pub fn client(&self) -> Client {
        Client::connect(self.address())
    }

    /// A connection to nnrpd.
    pub fn reader(&self) -> Client {
        let mut client = self.client();
        client.command("MODE READER");
        client
    }

    #[track_caller]
    pub fn load(&self, articles: &[Article]) {
        for reply in self.client().take_this(articles) {
            reply.expect(239);
        }
    }

    /// Restarts it twice, so that it holds these articles as if they had come `days_ago`.
    pub fn load_in_the_past(&mut self, days_ago: u32, articles: &[Article]) {
        for (days_behind, articles) in [(days_ago, articles), (0, &[])] {
            self.stop();
            self.days_behind = days_behind;
            self.start();
            self.load(articles);
        }
    }

    pub fn holds(&self, articles: &[Article]) -> bool {
        self.reader().missing(articles).is_empty()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name))
            .unwrap_or_else(|error| panic!("cannot read INN's {name}: {error}"))
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).expect("write one of INN's files");
    }

    fn run(&self, program: &str, arguments: &[&str]) {
        Process::spawn(program, self.command(program).args(arguments)).wait().success();
    }

    fn daemon(&self, program: &str, arguments: &[&str], address: SocketAddr) -> Process {
        let mut process = Process::spawn(program, self.command(program).args(arguments));
        process.wait_until_listening(address);
        process
    }

    fn command(&self, program: &str) -> Command {
        let mut command = inn_program(&format!("lib/news/bin/{program}"));
        let mut preloaded = String::from("libnss_wrapper.so");
        if self.days_behind > 0 && program == "innd" {
            preloaded += ":libfaketime.so.1";
            command.env("FAKETIME", format!("-{}d", self.days_behind));
        }
        command.env("INNCONF", self.path("inn.conf")).env("LD_PRELOAD", preloaded);
        command.env("NSS_WRAPPER_PASSWD", self.path("passwd")).env("NSS_WRAPPER_GROUP", self.path("group"));
        command
    }
}
