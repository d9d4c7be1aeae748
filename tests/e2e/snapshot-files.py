"""Opens one of each kind of descriptor, waits to be restored, and checks that each has kept its
state. Threads that are blocked meanwhile must carry on."""
import concurrent.futures
import ctypes
import fcntl
import os
import select
import signal
import struct
import termios
import time

libc = ctypes.CDLL(None)
pool = concurrent.futures.ThreadPoolExecutor(8)
HELD = {signal.SIGUSR1, signal.SIGIO, signal.SIGINT, signal.SIGHUP, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, HELD)


def readiness(fd):
    poller = select.poll()
    poller.register(fd)
    return dict(poller.poll(0)).get(fd, 0)


def pipes():
    reader, writer = os.pipe2(os.O_NONBLOCK)
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 8192)
    os.write(writer, b"abc")
    os.read(reader, 1)
    os.close(writer)
    copy = os.dup2(reader, 500, inheritable=False)
    yield
    assert readiness(reader) == select.POLLIN | select.POLLHUP
    assert os.read(copy, 9) == b"bc" and fcntl.fcntl(reader, fcntl.F_GETPIPE_SZ) == 8192
    assert not os.get_blocking(reader) and not os.get_inheritable(copy)


def packets():
    reader, writer = os.pipe2(os.O_DIRECT)
    for packet in b"one", b"two", b"three":
        os.write(writer, packet)
    os.read(reader, 9)
    yield
    assert [os.read(reader, 9), os.read(reader, 9)] == [b"two", b"three"]


def fifo():
    os.mkfifo("/tmp/fifo")
    reader = os.open("/tmp/fifo", os.O_RDONLY | os.O_NONBLOCK)
    yield
    assert readiness(reader) == 0
    os.write(os.open("/tmp/fifo", os.O_WRONLY), b"x")
    assert os.read(reader, 9) == b"x"


def blocked_calls():
    reader, writer = os.pipe()
    event = os.eventfd(0)
    calls = [pool.submit(os.read, reader, 9), pool.submit(select.select, [event], [], [])]
    yield
    os.write(writer, b"x")
    os.eventfd_write(event, 1)
    assert [call.result() for call in calls] == [b"x", ([event], [], [])]


def epoll():
    inner, outer = select.epoll(), select.epoll()
    event, spent = os.eventfd(0, os.EFD_SEMAPHORE), os.eventfd(1)
    inner.register(event, select.EPOLLIN)
    inner.register(spent, select.EPOLLIN | select.EPOLLONESHOT)
    inner.poll()
    outer.register(inner, select.EPOLLIN)
    yield
    assert outer.poll(0) == []
    os.eventfd_write(event, 2)
    assert outer.poll() and inner.poll() == [(event, select.EPOLLIN)]
    assert os.eventfd_read(event) == 1


def timer():
    fd = libc.timerfd_create(time.CLOCK_MONOTONIC, 0)
    assert libc.timerfd_settime(fd, 0, struct.pack("4q", 0, 10**7, 0, 1), None) == 0
    yield
    for _ in range(3):
        assert select.select([fd], [], []) and struct.unpack("Q", os.read(fd, 8))[0] > 0


def signals():
    fd = libc.signalfd(-1, struct.pack("Q120x", 1 << signal.SIGUSR1 - 1), 0)
    watcher = select.epoll()
    watcher.register(fd, select.EPOLLIN)
    reader, writer = os.pipe()
    fcntl.fcntl(reader, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGRTMIN)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
    yield
    assert watcher.poll(0) == []
    os.kill(os.getpid(), signal.SIGUSR1)
    assert watcher.poll() and os.read(fd, 128)[0] == signal.SIGUSR1
    os.write(writer, b"x")
    signal.sigwait({signal.SIGRTMIN})


def lease():
    os.close(os.open("/tmp/leased", os.O_CREAT))
    fd = os.open("/tmp/leased", os.O_RDONLY)
    fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    yield
    opening = pool.submit(os.open, "/tmp/leased", os.O_WRONLY)
    signal.sigwait({signal.SIGIO})
    os.close(fd)
    opening.result()


def terminals():
    gone, orphan = os.openpty()
    master, slave = os.openpty()
    os.close(gone)
    fcntl.ioctl(slave, termios.TIOCSCTTY, 0)
    termios.tcsetwinsize(master, (7, 9))
    os.write(master, b"one\ntw")
    name = os.ttyname(slave)
    yield
    os.write(master, b"o\n")
    assert [os.read(slave, 9), os.read(slave, 9)] == [b"one\n", b"two\n"]
    assert os.read(master, 99) == b"one\r\ntwo\r\n"
    assert os.ttyname(slave) == name and termios.tcgetwinsize(slave) == (7, 9)
    assert os.read(orphan, 9) == b""
    os.open("/dev/tty", os.O_RDWR)
    os.write(master, b"\x03")
    signal.sigwait({signal.SIGINT})


def devices():
    zero = os.open("/dev/zero", os.O_RDONLY)
    output = os.open("/dev/stdout", os.O_WRONLY)
    yield
    assert os.read(zero, 2) == bytes(2) and os.readlink(f"/proc/self/fd/{zero}") == "/dev/zero"
    os.write(output, b"all kept\n")


kinds = pipes, packets, fifo, blocked_calls, epoll, timer, signals, lease, terminals, devices
checks = [kind() for kind in kinds]
for check in checks:
    next(check)
open("/tmp/ready", "w").close()
while not os.path.exists("/mnt/go"):
    time.sleep(0.01)
for check in checks:
    next(check, None)
