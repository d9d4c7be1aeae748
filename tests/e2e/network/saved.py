"""Sockets in every state that a snapshot must keep. Each case runs to its `yield`; then the
sandbox is saved and restored, /mnt/go appears, and each case checks what it holds."""
import errno
import os
import select
import socket as s
import sys
import time
import traceback


def fails(number, call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return error.errno == number
    return False


def tcp_pair():
    with s.create_server(("127.0.0.1", 0)) as listener:
        return s.create_connection(listener.getsockname()), listener.accept()[0]


def queued_data_and_options():
    client, server = tcp_pair()
    client.setsockopt(s.SOL_TCP, s.TCP_NODELAY, 1)
    client.sendall(b"x" * 100000)
    server.sendall(b"last")
    server.shutdown(s.SHUT_WR)
    watcher = select.epoll()
    watcher.register(server, select.EPOLLIN)
    yield
    assert watcher.poll(0)
    client.sendall(b"y")
    assert server.recv(100001, s.MSG_WAITALL) == b"x" * 100000 + b"y"
    assert (client.recv(9), client.recv(9)) == (b"last", b"")
    assert client.getsockopt(s.SOL_TCP, s.TCP_NODELAY)
    assert client.getsockname() == server.getpeername()


def a_closed_peer():
    client, server = tcp_pair()
    left, right = s.socketpair()
    for leaving in server, right:
        leaving.send(b"bye")
        leaving.close()
    yield
    for staying in client, left:
        assert (staying.recv(9), staying.recv(9)) == (b"bye", b"")
    assert fails(errno.EPIPE, left.send, b"x")


def a_listener_with_a_full_backlog():
    listener = s.create_server(("::1", 0), family=s.AF_INET6, backlog=0)
    first = s.create_connection(listener.getsockname()[:2])
    first.send(b"early")
    second = s.socket(s.AF_INET6)
    second.setblocking(False)
    second.connect_ex(listener.getsockname())
    yield
    assert listener.accept()[0].recv(9) == b"early"
    assert listener.accept()[1] == second.getsockname()
    assert fails(errno.EADDRINUSE, s.socket(s.AF_INET6).bind, listener.getsockname())


def unix_names():
    listeners = {name: s.socket(s.AF_UNIX) for name in ("/tmp/door", "\0door", "/tmp/gone")}
    for name, listener in listeners.items():
        listener.bind(name)
        listener.listen()
    os.unlink("/tmp/gone")
    yield
    for name in "/tmp/door", "\0door":
        client = s.socket(s.AF_UNIX)
        client.connect(name)
        assert int.from_bytes(client.getsockopt(s.SOL_SOCKET, s.SO_PEERCRED, 4), "little") == 1
        listeners[name].accept()


def descriptors_in_flight():
    left, right = s.socketpair(type=s.SOCK_SEQPACKET)
    inner, outer = s.socketpair()
    outer.send(b"inside")
    s.send_fds(left, [b"here"], [inner.fileno(), right.fileno()])
    inner.close()
    yield
    text, fds, _, _ = s.recv_fds(right, 9, 2)
    assert (text, os.read(fds[0], 9)) == (b"here", b"inside")


def datagrams():
    server, client = s.socket(type=s.SOCK_DGRAM), s.socket(type=s.SOCK_DGRAM)
    server.bind(("127.0.0.1", 0))
    client.connect(server.getsockname())
    client.send(b"one")
    client.send(b"tw", s.MSG_MORE)
    netlink = s.socket(s.AF_NETLINK, s.SOCK_RAW)
    netlink.bind((77, 0))
    yield
    client.send(b"o")
    assert (server.recvfrom(9), server.recv(9)) == ((b"one", client.getsockname()), b"two")
    assert netlink.getsockname() == (77, 0)


def the_outside_is_reset():
    connection = s.create_connection((sys.argv[1], int(sys.argv[2])))
    yield
    assert fails(errno.ECONNRESET, connection.recv, 9)
    s.create_connection((sys.argv[1], int(sys.argv[2])))


cases = [case() for case in (queued_data_and_options, a_closed_peer, a_listener_with_a_full_backlog,
                             unix_names, descriptors_in_flight, datagrams, the_outside_is_reset)]
for case in cases:
    next(case)
open("/tmp/ready", "w").close()
while not os.path.exists("/mnt/go"):
    time.sleep(0.02)
for case in cases:
    try:
        next(case, None)
    except (AssertionError, OSError):
        traceback.print_exc(file=sys.stdout)
print("checked", len(cases))
