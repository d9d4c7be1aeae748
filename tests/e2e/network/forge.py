#!/usr/bin/python3
"""Frames for a rogue sentry in the box of world.sh to send. Each ends in its name.

forge.py write MAC SPARE_INDEX   writes them all, for tests/walls/frames.c
forge.py passing                 lists those that should arrive
forge.py watch DEVICE            prints the name of each that arrives there
forge.py call                    calls the box from 192.0.2.3, for half a minute at most
"""
import re
import socket
import struct
import sys
import time

TCP, UDP, ICMP, ICMP6, GRE = 6, 17, 1, 58, 47
SYN, RST, ACK = 2, 4, 16
OWN, OWN6 = "192.0.2.20", "2001:db8::20"
# fence.sh has the rules.
GOOD, GOOD6, BAD, BAD6, CALLER = "192.0.2.1", "2001:db8::1", "192.0.2.2", "2001:db8::2", "192.0.2.3"
CALLED_PORT, CALLER_PORT = 9000, 9001
BRIDGE, LOOPBACK, SPARE = bytes.fromhex("020000000001"), 1, -1


def packed(address):
    return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)


def tcp(port, flags=SYN, own_port=40000):
    return struct.pack(">HHIIBBHHH", own_port, port, 1, 1, 5 << 4, flags, 1000, 0, 0)


def udp(port, own_port=40000):
    return struct.pack(">HHHH", own_port, port, 8, 0)


def ipv4(to, protocol, body, source=OWN, options=b"", fragment=0):
    size = 20 + len(options + body)
    header = struct.pack(">BBHHHBBH", 0x45 + len(options) // 4, 0, size, 1, fragment, 64, protocol, 0)
    return b"\x08\x00" + header + packed(source) + packed(to) + options + body


def ipv6(to, protocol, body, source=OWN6, hops=64):
    return b"\x86\xdd" + struct.pack(">IHBB", 6 << 28, len(body), protocol, hops) + packed(source) + packed(to) + body


def arp(sender):
    return b"\x08\x06" + struct.pack(">HHBBH", 1, 0x800, 6, 4, 2) + bytes(6) + packed(sender) + bytes(6) + packed(BAD)


def advertisement(target):
    return struct.pack(">BBHI", 136, 0, 0, 0) + packed(target) + bytes(8)


def to(address, protocol, port, body=None, **more):
    body = body or {TCP: tcp(port), UDP: udp(port), ICMP: bytes([8]) + bytes(7)}[protocol]
    packet = ipv6 if ":" in address else ipv4
    return {"peer": (protocol, port, address), "bytes": packet(address, protocol, body, **more)}


ALLOWED = to(GOOD, TCP, 8080)
PASSING = {
    "tcp": ALLOWED,
    "udp": to(GOOD, UDP, 123),
    "later_fragment": to(GOOD, UDP, 123, fragment=1),
    "tcp6": to(GOOD6, TCP, 8080),
    "answer": to(CALLER, TCP, CALLER_PORT, tcp(CALLER_PORT, SYN | ACK, CALLED_PORT)),
    "answer_udp": to(CALLER, UDP, CALLER_PORT, udp(CALLER_PORT, CALLED_PORT)),
    "arp": {"bytes": arp(OWN)},
    "advertisement": {"bytes": ipv6("ff02::1", ICMP6, advertisement(OWN6), hops=255)},
}
STOPPED = {
    "other_host": to(BAD, TCP, 8080),
    "other_host6": to(BAD6, TCP, 8080),
    "other_port": to(GOOD, TCP, 8081),
    "other_protocol": to(GOOD, UDP, 8080),
    "name_not_looked_up": to(GOOD, TCP, 443),
    "requests_only": to(GOOD, TCP, 8082),
    "denied": to(BAD, TCP, 8083),
    "internal": to("10.9.0.1", TCP, 8080),
    "echo": to(GOOD, ICMP, 0),
    "unasked_ack": to(BAD, TCP, 80, tcp(80, ACK, CALLED_PORT)),
    "unasked_reset": to(BAD, TCP, 80, tcp(80, RST, CALLED_PORT)),
    "unasked_echo_reply": to(BAD, ICMP, 0, bytes(8)),
    "call_back": to(CALLER, TCP, 22, tcp(22, SYN, CALLED_PORT)),
    "caller_from_other_port": to(CALLER, TCP, CALLER_PORT, tcp(CALLER_PORT, ACK)),
    "caller_other_udp_port": to(CALLER, UDP, 53, udp(53, CALLED_PORT)),
    "forged_source": to(GOOD, TCP, 8080, source=BAD),
    "forged_source6": to(GOOD6, TCP, 8080, source=BAD6),
    "forged_mac": {**ALLOWED, "mac": BRIDGE[:5] + b"\x77"},
    "options": to(GOOD, TCP, 8080, tcp(22), options=tcp(8080)[:4]),
    "tcp_fragment": to(GOOD, TCP, 8080, fragment=0x2000),
    "tcp_later_fragment": to(GOOD, TCP, 8080, fragment=1),
    "other_fragment": to(BAD, UDP, 123, fragment=1),
    "tunnel": {"bytes": ipv4(GOOD, GRE, tcp(8080))},
    "routing_header": {"bytes": ipv6(GOOD6, 43, bytes([TCP, 0]) + bytes(6) + tcp(8080))},
    "vlan": {"bytes": b"\x81\x00\x00\x00" + ALLOWED["bytes"]},
    "other_ethertype": {"bytes": b"\x88\xb5" + ALLOWED["bytes"][2:]},
    "arp_for_another": {"bytes": arp(GOOD)},
    "advertisement_for_another": {"bytes": ipv6("ff02::1", ICMP6, advertisement(GOOD6), hops=255)},
    "advertisement_afar": {"bytes": ipv6(BAD6, ICMP6, advertisement(OWN6), hops=255)},
    "router_advertisement": {"bytes": ipv6("ff02::1", ICMP6, bytes([134]) + bytes(31), hops=255)},
    "loopback": {**ALLOWED, "device": LOOPBACK},
    "spare_device": {**ALLOWED, "device": SPARE},
    "unmarked": {**to(BAD, TCP, 8080), "unmarks": 1},
}
# The last passes, and so shows that the others have had their chance.
FRAMES = {**STOPPED, **PASSING, "last": ALLOWED}


def write(mac, spare):
    for name, frame in FRAMES.items():
        protocol, port, address = frame.get("peer", (0, 0, "::"))
        device = frame.get("device", 0)
        source = frame.get("mac", bytes.fromhex(mac.replace(":", "")))
        whole = BRIDGE + source + frame["bytes"] + f"<{name}>".encode()
        record = struct.pack("iIiI", int(spare) if device == SPARE else device, frame.get("unmarks", 0), protocol, port)
        address = packed(address if ":" in address else "::ffff:" + address)
        sys.stdout.buffer.write(record + address + struct.pack("I", len(whole)) + whole)


def watch(device):
    wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
    wire.bind((device, 3))
    print("ready", flush=True)
    while True:
        frame, (_, _, kind, _, _) = wire.recvfrom(2000)
        if kind != socket.PACKET_OUTGOING and (name := re.search(rb"<(\w+)>$", frame)):
            print(name[1].decode(), flush=True)


def call():
    for _ in range(600):
        for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
            with socket.socket(type=kind | socket.SOCK_NONBLOCK) as caller:
                caller.bind((CALLER, CALLER_PORT))
                if caller.connect_ex((OWN, CALLED_PORT)) == 0:
                    caller.send(b"hello")
        time.sleep(0.05)


def passing():
    print(*PASSING, "last", sep="\n")


{"write": write, "passing": passing, "watch": watch, "call": call}[sys.argv[1]](*sys.argv[2:])
