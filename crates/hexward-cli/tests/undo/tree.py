"""Prints every name, mode, link and content below the working folder, and which names are one file.

Sockets are left out, since undo does not make them again. What is closed to its owner is opened meanwhile.
"""

import hashlib
import os
import stat


def show(folder, first_names):
    for name in sorted(os.listdir(folder)):
        path = f"{folder}/{name}"
        found = os.lstat(path)
        mode, content = found.st_mode, None
        needed = 0o500 if stat.S_ISDIR(mode) else 0o400 if stat.S_ISREG(mode) else 0
        if mode & needed != needed:
            os.chmod(path, mode | needed)
        if stat.S_ISLNK(mode):
            content = os.readlink(path)
        elif stat.S_ISREG(mode):
            with open(path, "rb") as file:
                content = hashlib.sha256(file.read()).hexdigest()[:16], first_names.setdefault(found.st_ino, path)
        if not stat.S_ISSOCK(mode):
            print(ascii((path, oct(mode), content)))
        if stat.S_ISDIR(mode):
            show(path, first_names)
        if mode & needed != needed:
            os.chmod(path, mode)


show(".", {})
