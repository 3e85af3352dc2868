//! Ways in which a real node is up and still does not work.

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};

use super::node::Node;
use super::process::Process;
use super::tools;
use super::wait::eventually;

const LOCKER: &str = "
import signal, sqlite3, sys
database = sqlite3.connect(sys.argv[1], timeout=60)
database.execute('BEGIN IMMEDIATE')
print('locked', file=sys.stderr, flush=True)
signal.pause()
";

impl Node {
    /// Makes every write to a file fail, as on a full disk, or lets them succeed again.
    pub fn set_writable(&self, is_writable: bool) {
        let limit = Rlimit { current: (!is_writable).then_some(0), maximum: None };
        prlimit(Some(self.pid()), Resource::Fsize, limit).expect("limit a node's files");
    }

    /// Keeps it from writing to its database until the result is dropped.
    pub fn lock_database(&self) -> Process {
        let locker =
            Process::spawn("locker", tools::program("python").args(["-c", LOCKER]).arg(self.database()));
        eventually("the database is locked", || locker.stderr().contains("locked\n"));
        locker
    }

    /// Makes it answer nothing until [`Self::thaw`].
    pub fn freeze(&self) {
        kill_process(self.pid(), Signal::STOP).expect("send SIGSTOP");
    }

    pub fn thaw(&self) {
        kill_process(self.pid(), Signal::CONT).expect("send SIGCONT");
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.id().cast_signed()).expect("a process ID")
    }
}
