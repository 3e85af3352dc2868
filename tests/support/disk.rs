//! A small ext4 file system on a loop device, which can fill up and lose its power.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, getegid, geteuid, kill_process};
use tempfile::TempDir;

use super::engine::Daemon;
use super::wait::eventually;

const OCTETS: u64 = 128 << 20;

/// Declare it after the owner of its mount point and before the processes that use it.
pub struct Disk {
    mount_point: PathBuf,
    images: TempDir,
}

impl Disk {
    /// Mounts an empty one, which hides what the directory held.
    pub fn at(mount_point: PathBuf) -> Self {
        let disk = Self { mount_point, images: TempDir::new().expect("create a directory for images") };
        fs::create_dir_all(&disk.mount_point).expect("create a mount point");
        File::create(disk.image()).and_then(|image| image.set_len(OCTETS)).expect("create an image");
        let owner = format!("root_owner={}:{}", geteuid().as_raw(), getegid().as_raw());
        // No blocks are kept back for root, so the disk is equally full for every user.
        let options = format!("{owner},lazy_itable_init=0,lazy_journal_init=0");
        run(as_root("mkfs.ext4").args(["-q", "-b", "4096", "-m", "0", "-E", &options]).arg(disk.image()));
        disk.mount();
        disk
    }

    /// Takes all the space but about this much.
    pub fn fill(&self, leaving: u64) {
        let filler = File::create(self.filler()).expect("create a file");
        let mut length = 0;
        for step in [16 << 20, 1 << 20, 4 << 10] {
            let has_room =
                || fs4::available_space(&self.mount_point).expect("ask for the free space") >= leaving + step;
            while has_room() && fs4::FileExt::allocate(&filler, length + step).is_ok() {
                length += step;
            }
        }
    }

    pub fn make_room(&self) {
        fs::remove_file(self.filler()).expect("remove the filler");
    }

    /// Ends the daemon, and leaves the disk with only what had reached the device by then.
    pub fn cut_power(&self, daemon: Daemon) {
        freeze(daemon.id());
        self.cut_power_under(daemon);
    }

    /// The same for a user of the disk that is at rest, and ends when dropped.
    pub fn cut_power_under<T>(&self, user: T) {
        let copy = self.images.path().join("copy");
        let modified =
            || fs::metadata(self.image()).and_then(|image| image.modified()).expect("stat the image");
        // The kernel may still be writing back, and a copy across that is a state that no disk was ever in.
        eventually("the image lies still while it is copied", || {
            let before = modified();
            run(Command::new("cp").arg("--sparse=always").arg(self.image()).arg(&copy));
            modified() == before
        });
        drop(user);
        // A process that another test is just starting may hold one of our files for a moment.
        eventually("the disk is unmounted", || {
            as_root("umount").arg(&self.mount_point).output().is_ok_and(|output| output.status.success())
        });
        fs::rename(copy, self.image()).expect("replace the image");
        self.mount();
    }

    fn mount(&self) {
        // A long commit interval leaves it to the engine alone to get anything onto the device.
        run(as_root("mount").args(["-o", "loop,commit=600"]).arg(self.image()).arg(&self.mount_point));
    }

    fn image(&self) -> PathBuf {
        self.images.path().join("image")
    }

    fn filler(&self) -> PathBuf {
        self.mount_point.join("filler")
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // This fails only if mounting did.
        let _ = as_root("umount").arg("--lazy").arg(&self.mount_point).output();
    }
}

/// Returns once every thread of the process has stopped.
fn freeze(id: u32) {
    kill_process(Pid::from_raw(id.cast_signed()).expect("a process ID"), Signal::STOP).expect("send SIGSTOP");
    let has_stopped =
        |thread: &Path| fs::read_to_string(thread.join("stat")).map_or(true, |stat| stat.contains(") T "));
    eventually("the daemon is frozen", || {
        let threads = fs::read_dir(format!("/proc/{id}/task")).expect("list the daemon's threads");
        threads.flatten().all(|thread| has_stopped(&thread.path()))
    });
}

fn as_root(program: &str) -> Command {
    if geteuid().is_root() {
        return Command::new(program);
    }
    let mut sudo = Command::new("sudo");
    sudo.args(["--non-interactive", program]);
    sudo
}

fn run(command: &mut Command) {
    let complaint = match command.output() {
        Ok(output) if output.status.success() => return,
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(error) => error.to_string(),
    };
    panic!(
        "{command:?} failed: {complaint}\nThis test mounts a disk image. It needs e2fsprogs, loop devices, and root \
         or sudo without a password."
    );
}
