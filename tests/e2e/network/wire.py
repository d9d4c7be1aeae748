"""Both ends of the packet link's tests. `wire.py serve` answers; the other verbs ask, and print
what came of it. Either end may be the guest."""
import errno
import hashlib
import random
import resource
import select
import socket
import sys
import threading
import time

PORT = 9000
CHUNK = 1 << 20
BLOCK = random.Random(1).randbytes(2 * CHUNK)


def chunks(size):
    for offset in range(0, size, CHUNK):
        start = offset // CHUNK * 4099 % CHUNK
        yield BLOCK[start:start + min(CHUNK, size - offset)]


def digest(pieces):
    total = hashlib.sha256()
    for piece in pieces:
        total.update(piece)
    return total.hexdigest().encode()


def incoming(connection):
    return iter(lambda: connection.recv(CHUNK), b"")


def answer(connection):
    with connection:
        verb, size = connection.recv(32, socket.MSG_WAITALL).split()
        if verb == b"download":
            for piece in chunks(int(size)):
                connection.sendall(piece)
        else:
            time.sleep(1 if verb == b"stall" else 0)
            connection.sendall(digest(incoming(connection)))


def echo(udp):
    while True:
        udp.sendto(*udp.recvfrom(65535))


def serve(count=-1):
    threading.stack_size(256 << 10)
    udp = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    udp.bind(("::", PORT))
    threading.Thread(target=echo, args=(udp,), daemon=True).start()
    listener = socket.create_server(("::", PORT), family=socket.AF_INET6, dualstack_ipv6=True,
                                    backlog=4096)
    print("ready", flush=True)
    count = int(count)
    while count:
        threading.Thread(target=answer, args=(listener.accept()[0],)).start()
        count -= 1
    return "served"


def ask(connection, verb, size):
    connection.sendall(f"{verb} {size}".encode().ljust(32))
    return connection


def download(host, size):
    connection = ask(socket.create_connection((host, PORT)), "download", size)
    return "intact" if digest(incoming(connection)) == digest(chunks(int(size))) else "damaged"


def upload(host, size, verb="upload"):
    connection = ask(socket.create_connection((host, PORT)), verb, size)
    for piece in chunks(int(size)):
        connection.sendall(piece)
    connection.shutdown(socket.SHUT_WR)
    return "intact" if b"".join(incoming(connection)) == digest(chunks(int(size))) else "damaged"


def stall(host, size):
    return upload(host, size, "stall")


def crowd(host, count):
    """Opens all the connections before it uses any."""
    connections = [socket.socket() for _ in range(int(count))]
    for connection in connections:
        connection.setblocking(False)
        connection.connect_ex((host, PORT))
    for connection in connections:
        connection.setblocking(True)
        ask(connection, "download", 10000)
    wanted = digest(chunks(10000))
    return sum(digest(incoming(connection)) == wanted for connection in connections)


def datagram(host, size):
    udp = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    data = next(chunks(int(size)))
    udp.connect((host, PORT))
    udp.send(data)
    if not select.select([udp], [], [], 10)[0]:
        return "silent"
    return "intact" if udp.recv(65535) == data else "damaged"


def attempt(action):
    verb, *arguments = action.split()
    try:
        return globals()[verb](*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
print(*map(attempt, sys.argv[1:]))
