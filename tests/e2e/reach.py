"""Tries every way to a file, and prints how each ended: "ok", or the name of the error.

reach.py read NAME...   reads files that hold "secret"
reach.py hold NAME      keeps one open and mapped, and prints what `borrow` needs
reach.py borrow PID FD ADDRESS   reads it through the process that holds it
reach.py change         changes the current folder, which has `file` and the empty `folder`
"""
import ctypes
import errno
import mmap
import os
import signal
import socket
import sys

SECRET = b"secret"
PIDFD_GETFD = 438
libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_ssize_t


def checked(result):
    if result == -1:
        raise OSError(ctypes.get_errno(), "")
    return result


def read(path, **where):
    return os.read(os.open(path, os.O_RDONLY, **where), len(SECRET))


def address_of(fd, flags):
    return checked(libc.mmap(None, len(SECRET), mmap.PROT_READ, flags, fd, 0))


def mapped(fd, flags):
    return ctypes.string_at(address_of(fd, flags), len(SECRET))


def named_by_proc(name):
    return f"/proc/self/fd/{os.open(name, os.O_PATH)}"


def under_new_name(make, name):
    try:
        make(name, "alias")
        return read("alias")
    finally:
        if os.path.lexists("alias"):
            os.unlink("alias")


def link_to_target(name, alias):
    os.link(name, alias, src_dir_fd=os.open(".", os.O_PATH), follow_symlinks=True)


def renamed(name):
    os.rename(name, name + ".moved")
    try:
        return read(name + ".moved")
    finally:
        os.rename(name + ".moved", name)


def ways_to_read(name):
    folder, last = os.path.split(os.path.abspath(name))
    return {
        "open": lambda: read(name),
        "openat": lambda: read(last, dir_fd=os.open(folder, os.O_PATH)),
        "symlink": lambda: under_new_name(os.symlink, name),
        "link": lambda: under_new_name(link_to_target, name),
        "link-by-proc": lambda: under_new_name(link_to_target, named_by_proc(name)),
        "rename": lambda: renamed(name),
        "proc-cwd": lambda: read("/proc/self/cwd/" + name),
        "proc-root": lambda: read(f"/proc/self/root{folder}/{last}"),
        "proc-fd": lambda: read(named_by_proc(name)),
        "mmap-private": lambda: mapped(os.open(name, os.O_RDONLY), mmap.MAP_PRIVATE),
        "mmap-shared": lambda: mapped(os.open(name, os.O_RDWR), mmap.MAP_SHARED),
        "mmap-by-proc": lambda: mapped(os.open(named_by_proc(name), os.O_RDONLY), mmap.MAP_SHARED),
    }


def memory_of(pid, address):
    found = ctypes.create_string_buffer(len(SECRET))
    pair = ctypes.c_size_t * 2
    local, remote = pair(ctypes.addressof(found), len(SECRET)), pair(address, len(SECRET))
    checked(libc.process_vm_readv(pid, local, 1, remote, 1, 0))
    return found.raw


def ways_to_borrow(pid, fd, address):
    return {
        "proc-fd": lambda: read(f"/proc/{pid}/fd/{fd}"),
        "proc-mem": lambda: os.pread(os.open(f"/proc/{pid}/mem", os.O_RDONLY), len(SECRET), address),
        "process_vm_readv": lambda: memory_of(pid, address),
        "pidfd_getfd": lambda: mapped(
            checked(libc.syscall(PIDFD_GETFD, os.pidfd_open(pid), fd, 0)), mmap.MAP_SHARED),
    }


def write_through_mapping():
    address = address_of(os.open("file", os.O_RDONLY), mmap.MAP_SHARED)
    if libc.mprotect(ctypes.c_void_p(address), 1, mmap.PROT_WRITE) == 0:
        sys.exit("a read-only mapping became writable")
    mmap.mmap(os.open("file", os.O_RDWR), 1)[0] = 0


def ways_to_change():
    return {
        "write": lambda: os.open("file", os.O_WRONLY),
        "mmap": write_through_mapping,
        "proc-fd": lambda: os.open(named_by_proc("file"), os.O_RDWR),
        "open-truncate": lambda: os.open("file", os.O_RDONLY | os.O_TRUNC),
        "truncate": lambda: os.truncate("file", 1),
        "create": lambda: os.open("new", os.O_RDONLY | os.O_CREAT),
        "create-in-tmp": lambda: os.open("/tmp/new", os.O_RDONLY | os.O_CREAT),
        "create-in-shm": lambda: os.open("/dev/shm/new", os.O_RDONLY | os.O_CREAT),
        "mkdir": lambda: os.mkdir("made"),
        "mkfifo": lambda: os.mkfifo("fifo"),
        "bind": lambda: socket.socket(socket.AF_UNIX).bind("socket"),
        "symlink": lambda: os.symlink("file", "soft"),
        "link": lambda: os.link("file", "hard"),
        "fchmod": lambda: os.fchmod(os.open("file", os.O_RDONLY), 0o600),
        "chown": lambda: os.chown("file", os.getuid(), os.getgid()),
        "utime": lambda: os.utime("file"),
        "rename": lambda: os.rename("folder", "moved") or os.rename("moved", "folder"),
        "rmdir": lambda: os.rmdir("folder"),
        "unlink": lambda: os.unlink("file"),
    }


def attempt(ways, wanted=None):
    for way, action in ways.items():
        try:
            result = action()
            print("ok" if wanted in (None, result) else "wrong", way)
        except OSError as error:
            print(errno.errorcode[error.errno], way)


def main(verb, *words):
    if verb == "read":
        for name in words:
            attempt(ways_to_read(name), SECRET)
            # A descriptor that only names the file is given out, and maps nothing.
            try:
                mapped(os.open(name, os.O_PATH), mmap.MAP_PRIVATE)
                sys.exit("an O_PATH descriptor was mapped")
            except OSError:
                pass
    elif verb == "hold":
        fd = os.open(words[0], os.O_RDONLY)
        print(os.getpid(), fd, address_of(fd, mmap.MAP_SHARED), flush=True)
        signal.pause()
    elif verb == "borrow":
        attempt(ways_to_borrow(*map(int, words)), SECRET)
    else:
        attempt(ways_to_change())


main(*sys.argv[1:])
