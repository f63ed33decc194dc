"""file_calls.py FIRST COUNT: for each seed, makes random file calls in a fresh folder.

Prints each call with its result, and then the tree. The choices depend on the seed alone.
"""

import ctypes
import errno
import fcntl
import os
import random
import resource
import stat
import sys

CALLS = 120
SLOTS = range(100, 104)
AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW = -100, 0x200, 0x400
NAMES = ["a", "b", "c", "d", "e"]
OPEN_FLAGS = {
    os.O_CREAT: 0.6, os.O_TRUNC: 0.3, os.O_EXCL: 0.15, os.O_APPEND: 0.2, os.O_NOFOLLOW: 0.15, os.O_CLOEXEC: 0.5,
    os.O_DIRECTORY: 0.05, os.O_PATH: 0.03, os.O_TMPFILE: 0.07, os.O_SYNC: 0.02, os.O_NOATIME: 0.05, 1 << 30: 0.03,
}
libc = ctypes.CDLL(None, use_errno=True)


def call(name, *arguments):
    result = getattr(libc, name)(*(a.encode() if isinstance(a, str) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def open_into(slot, folder, path, flags, mode):
    """Keeps the file under a fixed number, and writes to it."""
    try:
        waits = stat.S_ISFIFO(os.stat(path, dir_fd=folder).st_mode)
    except OSError:
        waits = False
    file = call("openat", folder, path, flags | (os.O_NONBLOCK if waits else 0), mode)
    seen = oct(fcntl.fcntl(file, fcntl.F_GETFL)), fcntl.fcntl(file, fcntl.F_GETFD), oct(os.fstat(file).st_mode)
    os.dup2(file, slot)
    os.close(file)
    if flags & os.O_ACCMODE and not flags & os.O_PATH:
        os.write(slot, b"%d" % (flags % 97))
    return seen


def open_without_descriptors(folder, path, flags):
    """Only the effect counts: with two faults in one call, either may be reported."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    result = libc.openat(folder, path.encode(), flags | os.O_NONBLOCK, 0o644)
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    return result


def change_mode(path, mode):
    """A folder stays one that can be listed and searched."""
    os.chmod(path, mode | 0o500 if os.path.isdir(path) else mode)


def choose(dice):
    def path():
        if dice.random() < 0.1:
            start = dice.choice(["/proc/self/fd", "/dev/fd", "/proc/thread-self/fd"])
            return f"{start}/{dice.choice(SLOTS)}" + dice.choice(["", "", "", "/a", "/", "/."])
        if dice.random() < 0.02:
            return dice.choice(["", ".", "x" * 300, "d/" + "x" * 300, "/proc/self/cwd/a"])
        way = dice.choices(["", "d/", "a/", "./", "d//", "d/e/", "d/../", "b/../"], [20, 6, 2, 1, 1, 2, 1, 1])[0]
        return way + dice.choice(NAMES) + dice.choices(["", "/", "/.", "//"], [30, 2, 2, 1])[0]

    def entry():
        """No entry of /proc itself, which the sandbox shows read-only."""
        name = path()
        return entry() if name.rstrip("/")[-3:].isdigit() else name

    def folder():
        return dice.choice(SLOTS) if dice.random() < 0.12 else AT_FDCWD

    access = dice.choice([os.O_RDONLY, os.O_WRONLY, os.O_WRONLY, os.O_RDWR])
    flags = access | sum(flag for flag, chance in OPEN_FLAGS.items() if dice.random() < chance and flag != os.O_DIRECTORY)
    flags |= os.O_DIRECTORY if dice.random() < OPEN_FLAGS[os.O_DIRECTORY] else 0
    mode = dice.choice([0o666, 0o644, 0o755, 0o444, 0o200, 0o4755])
    kind = dice.choice([stat.S_IFIFO, stat.S_IFIFO, stat.S_IFREG, 0, stat.S_IFSOCK, stat.S_IFDIR, stat.S_IFLNK])
    weighted = [
        (8, open_into, dice.choice(SLOTS), folder(), path(), flags, mode),
        (1, open_into, dice.choice(SLOTS), AT_FDCWD, path(), os.O_RDONLY, 0),
        (1, open_without_descriptors, folder(), path(), flags),
        (3, call, "mkdirat", folder(), entry(), dice.choice([0o777, 0o700, 0o1755])),
        (1, call, "mknodat", folder(), path(), kind | mode, ctypes.c_ulong(0)),
        (2, call, "symlinkat", path(), folder(), path()),
        (3, call, "linkat", folder(), path(), folder(), path(), dice.choice([0, AT_SYMLINK_FOLLOW] * 9 + [1])),
        (2, call, "rename", entry(), entry()),
        (2, call, "renameat2", folder(), entry(), folder(), entry(), dice.choice([0, 1, 2] * 5 + [3, 8])),
        (4, call, "unlinkat", folder(), entry(), dice.choice([0, 0, AT_REMOVEDIR] * 5 + [1])),
        (1, call, "rmdir", entry()),
        (2, call, "truncate", path(), ctypes.c_long(dice.choice([0, 1, 5, 5, -1]))),
        (1, change_mode, path(), mode),
        (0.3, os.umask, dice.choice([0, 0o22, 0o27, 0o77])),
    ]
    return dice.choices(weighted, [entry[0] for entry in weighted])[0][1:]


def show_tree(folder, first_names):
    for name in sorted(os.listdir(folder)):
        path = f"{folder}/{name}"
        found = os.lstat(path)
        content = os.readlink(path) if stat.S_ISLNK(found.st_mode) else None
        if stat.S_ISREG(found.st_mode):
            os.chmod(path, stat.S_IMODE(found.st_mode) | 0o400)
            with open(path, "rb") as file:
                content = file.read()
        print(path, oct(found.st_mode), found.st_nlink, first_names.setdefault(found.st_ino, path), content)
        if stat.S_ISDIR(found.st_mode):
            show_tree(path, first_names)


def run(seed):
    dice = random.Random(seed)
    os.umask(0o22)
    for slot in SLOTS:
        file = os.open(dice.choice(["a", "b", "d"]), os.O_RDONLY)
        os.dup2(file, slot)
        os.close(file)
    for _ in range(CALLS):
        function, *arguments = choose(dice)
        try:
            result = function(*arguments)
        except OSError as error:
            result = errno.errorcode[error.errno]
        print(seed, function.__name__, arguments, "=", result)
    show_tree(".", {})


first, count = map(int, sys.argv[1:])
top = os.getcwd()
for seed in range(first, first + count):
    # Deep enough that no chain of links and `..` leads out of the seed's own folder.
    os.chdir(f"{top}/{seed}/1/2/3")
    run(seed)
