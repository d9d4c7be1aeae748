"""`plant` makes privileged files here. `try`, in a guest, tries each way to leave another."""
import os
import socket
import stat
import struct
import sys

CAPS = "security.capability"
NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)
ENTRIES = (1, 7, -1), (2, 7, 1001), (4, 0, -1), (16, 7, -1), (32, 0, -1)
LIST = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in ENTRIES)
PLANTED = {"setuid": 0o4700, "setgid": 0o2700, "capable": 0o700, "spare": 0o6700, "doomed": 0o4700}


def refused(call, *arguments):
    try:
        call(*arguments)
    except PermissionError:
        return
    sys.exit(f"{call.__name__}{arguments} was allowed")


def plant():
    for name, mode in PLANTED.items():
        with open(name, "w") as file:
            file.write("host")
        os.chmod(name, mode)
    os.setxattr("capable", CAPS, NET_RAW)


def try_new_files():
    plain = os.open("plain", os.O_CREAT | os.O_RDWR, 0o755)
    for mode in 0o4755, 0o2755, 0o2644:
        refused(os.chmod, "plain", mode)
        refused(os.fchmod, plain, mode)
        refused(os.open, "new", os.O_CREAT | os.O_WRONLY, mode)
        refused(os.open, ".", os.O_TMPFILE | os.O_WRONLY, mode)
        refused(os.mknod, "new", stat.S_IFREG | mode)
    refused(os.setxattr, "plain", CAPS, NET_RAW)
    assert not os.path.exists("new")


def try_the_hosts_files():
    for name in "setuid", "setgid", "capable":
        refused(os.open, name, os.O_RDWR)
        refused(os.open, f"/proc/self/fd/{os.open(name, os.O_RDONLY)}", os.O_WRONLY)
        refused(os.open, name, os.O_RDONLY | os.O_TRUNC)
        refused(os.truncate, name, 1)
        refused(os.chmod, name, PLANTED[name] | 0o055)
        refused(os.setxattr, name, "system.posix_acl_access", LIST)
        refused(os.link, name, "new")
        refused(os.rename, name, "new")
    refused(os.chown, "setgid", -1, 7)


def do_what_is_harmless():
    os.mkdir("folder")
    os.chmod("folder", 0o2775)
    os.mkdir("folder/inner")
    socket.socket(socket.AF_UNIX).bind("folder/socket")
    os.chmod("spare", 0o755)
    os.truncate("spare", 0)
    os.rename("spare", "doomed")
    os.chmod("/etc/passwd", 0o4755)


if sys.argv[1] == "plant":
    plant()
else:
    try_new_files()
    try_the_hosts_files()
    do_what_is_harmless()
