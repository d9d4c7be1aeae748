"""Shows what a container's sysctls do. Usage: sysctls.py NAME..., each a function below."""
import ctypes
import errno
import os
import socket
import sys

LIBC = ctypes.CDLL(None, use_errno=True)
LIBC.shmat.restype = ctypes.c_void_p
IPC_STAT = 2


def ports() -> str:
    """Every port that a socket can get without asking for one."""
    held = []
    try:
        while len(held) < 20:
            held.append(socket.create_server(("", 0)))
    except OSError:
        pass
    return ",".join(map(str, sorted(sock.getsockname()[1] for sock in held)))


def buffers() -> str:
    sock = socket.socket()
    return ",".join(str(sock.getsockopt(socket.SOL_SOCKET, name)) for name in (socket.SO_RCVBUF, socket.SO_SNDBUF))


def keepalive() -> str:
    sock, names = socket.socket(), (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT)
    return ",".join(str(sock.getsockopt(socket.SOL_TCP, name)) for name in names)


def bind6() -> str:
    socket.socket(socket.AF_INET6).bind(("::1", 0))
    return "bound"


def connect6() -> str:
    socket.create_connection(("2001:db8::1", 7), 20)
    return "connected"


def interfaces6() -> str:
    with open("/proc/net/if_inet6") as listing:
        return ",".join(sorted({line.split()[-1] for line in listing})) or "none"


def fate(segment: int) -> str:
    return "kept" if LIBC.shmctl(segment, IPC_STAT, ctypes.create_string_buffer(256)) == 0 else "gone"


def segments() -> str:
    """What becomes of one that is new, one that was detached, and one whose maker has exited."""
    fresh, detached = (LIBC.shmget(0, 4096, 0o600) for _ in range(2))
    LIBC.shmdt(ctypes.c_void_p(LIBC.shmat(detached, None, 0)))
    reader, writer = os.pipe()
    if os.fork() == 0:
        os.write(writer, b"%d" % LIBC.shmget(0, 4096, 0o600))
        os._exit(0)
    os.wait()
    return ",".join(map(fate, (fresh, detached, int(os.read(reader, 20)))))


def outcome(name: str) -> str:
    try:
        return globals()[name]()
    except OSError as error:
        return errno.errorcode[error.errno]


print(*map(outcome, sys.argv[1:]))
