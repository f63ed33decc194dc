"""random_changes.py SEED COUNT: changes what is below the working folder, in ways that depend on the seed alone.

Every change that succeeds is printed.
"""

import ctypes
import mmap
import os
import random
import shutil
import sys

AT_FDCWD, RENAME_EXCHANGE = -100, 2
seed, count = sys.argv[1], int(sys.argv[2])
dice = random.Random(seed)
libc = ctypes.CDLL(None)


def existing():
    found = [f"{top}/{name}" for top, folders, files in os.walk(".") for name in folders + files]
    return dice.choice(sorted(found) or ["./a"])


def anywhere():
    folder = dice.choice([".", os.path.dirname(existing()), existing()])
    return f"{folder}/{dice.choice('abcdefgh')}"


def write(path, how):
    with open(path, how) as file:
        file.write(dice.randbytes(dice.choice([0, 1, 8, 8, 5000])))


def write_through_mapping(path):
    with open(path, "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    mapping[0] ^= 1


def replace(path):
    write(path + ".new", "wb")
    os.rename(path + ".new", path)


def exchange(one, other):
    if libc.renameat2(AT_FDCWD, one.encode(), AT_FDCWD, other.encode(), RENAME_EXCHANGE):
        raise OSError


def change_mode(path):
    os.chmod(path, dice.choice([0o755, 0o700, 0o555] if os.path.isdir(path) else [0o644, 0o755, 0o400, 0o200]))


CHANGES = [
    (6, lambda: write(anywhere(), "wb")),
    (3, lambda: write(existing(), dice.choice(["wb", "ab", "r+b"]))),
    (1, lambda: write_through_mapping(existing())),
    (1, lambda: os.truncate(existing(), dice.choice([0, 3, 100_000]))),
    (2, lambda: replace(existing())),
    (5, lambda: os.mkdir(anywhere())),
    (4, lambda: os.rename(existing(), anywhere())),
    (2, lambda: os.rename(existing(), existing())),
    (2, lambda: exchange(existing(), existing())),
    (3, lambda: os.unlink(existing())),
    (1, lambda: shutil.rmtree(existing())),
    (1, lambda: os.symlink(dice.choice("abcd"), anywhere())),
    (2, lambda: os.link(existing(), anywhere(), follow_symlinks=False)),
    (2, lambda: change_mode(existing())),
]

for number in range(count):
    try:
        dice.choices([change for _, change in CHANGES], [weight for weight, _ in CHANGES])[0]()
        print(number, flush=True)
    except (OSError, ValueError):
        pass
