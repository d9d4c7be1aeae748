"""Fuzzes the snapshot loader: mutate.py SNAPSHOT SECONDS SEED FINDINGS [FLAG]...

Changes a few bytes of the state, signs the manifest again as an attacker would, and resumes it
briefly. Being refused is fine, and so is a guest that goes wrong. A sentry that dies or hangs is
a finding, and its state is kept in the folder FINDINGS."""
import hashlib
import pathlib
import random
import re
import struct
import subprocess
import sys
import time

HEADER = len("picket-snapshot 2\n")
DIGEST = 64
# In the manifest's body: a number, two clocks, and then the state's size, stamp and checksum.
STATE_SIZE, STATE_DIGEST = 24, 48
EDGES = [0, 1, 2, 3, 0x7F, 0x80, 0xFF, 0xFFFF, 0x7FFFFFFF, 0xFFFFFFFF, 2**63 - 1, 2**63, 2**64 - 1]


def digest(data):
    return hashlib.sha256(data).hexdigest().encode()


def replace_state(folder, state):
    manifest = (folder / "manifest").read_bytes()
    body = bytearray(manifest[HEADER + DIGEST :])
    assert struct.unpack_from("<Q", body, STATE_SIZE)[0] == len(state)
    body[STATE_DIGEST : STATE_DIGEST + DIGEST] = digest(state)
    next(folder.glob("state.*")).write_bytes(state)
    (folder / "manifest").write_bytes(manifest[:HEADER] + digest(body) + body)


def mutate(original, places, chance):
    state = bytearray(original)
    for _ in range(chance.choice([1, 1, 2, 4])):
        at = max(0, chance.choice(places) + chance.choice([0, 0, 0, -1, 1, -4, 4, -8, 8]))
        if chance.random() < 0.5:
            value = bytes([(state[min(at, len(state) - 1)] + chance.choice([-2, -1, 1, 2])) % 256])
        else:
            value = struct.pack("<Q", chance.choice(EDGES))[: chance.choice([1, 4, 8])]
        state[at : at + len(value)] = value
    return bytes(state[: len(original)])


def resume(folder, flags):
    command = ["oci-run", "--from", str(folder), "--fork", "--timeout", "300ms", *flags]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    return done.stderr.decode(errors="replace")


def main():
    folder, seconds, seed, findings, *flags = sys.argv[1:]
    folder, findings, chance = pathlib.Path(folder), pathlib.Path(findings), random.Random(seed)
    original = next(folder.glob("state.*")).read_bytes()
    # Counts, ids and flags are small numbers; the rest is mostly padding and contents.
    places = [found.start() for found in re.finditer(rb"[^\0](?=\0)", original)]
    rounds, refused, causes = 0, 0, set()
    end = time.monotonic() + float(seconds)
    while time.monotonic() < end:
        state = mutate(original, places, chance)
        replace_state(folder, state)
        try:
            words = resume(folder, flags)
        except subprocess.TimeoutExpired:
            words = "the sentry hangs"
        assert "altered" not in words, words
        rounds += 1
        refused += "cannot restore" in words
        if re.search("the sentry( died| ended| hangs| broke)|picket-sentry:|Sanitizer|runtime error", words):
            cause = re.sub(r"==\d+==|0x[0-9a-f]{9,}|-?\d{4,}", "", words)[:200]
            if cause not in causes:
                findings.mkdir(parents=True, exist_ok=True)
                (findings / f"snapshot-{seed}-{rounds}").write_bytes(state)
                print(f"round {rounds}: {words[:3000]}", flush=True)
            causes.add(cause)
    print(f"{rounds} snapshots, {refused} refused, {len(causes)} findings")
    sys.exit(bool(causes))


if __name__ == "__main__":
    main()
