// Makes one call for each line of its input, and prints one line: what came back, "ok", or the error's name.
// It builds for Linux and for WASI, and does nothing about WASI's lack of a working folder.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static char said[1 << 18];
static int held = AT_FDCWD;

static void say(const char *text) { strcat(said, text); }

static void say_number(unsigned long long number) {
    if (number > 9) say_number(number / 10);
    say((char[]){'0' + number % 10, 0});
}

static const char *error_name(void) {
#define NAME(error) if (errno == error) return #error;
    NAME(EACCES) NAME(ENOENT) NAME(EEXIST) NAME(EISDIR) NAME(ENOTDIR) NAME(ENOTEMPTY)
    NAME(ELOOP) NAME(EXDEV) NAME(EBADF) NAME(EINVAL) NAME(EBUSY) NAME(ENOMEM)
    return "another error";
}

static int get(int file) { return file < 0 || read(file, said, sizeof said - 1) < 0 ? -1 : close(file); }

static int put(const char *path, int flags, const char *text) {
    int file = openat(held, path, O_WRONLY | O_CREAT | flags, 0666);
    return file < 0 || write(file, text, strlen(text)) < 0 ? -1 : close(file);
}

static int by_name(const void *one, const void *other) { return strcmp(*(char **)one, *(char **)other); }

static int list(const char *path) {
    static char *names[8192];
    int count = 0, folder = openat(held, path, O_RDONLY | O_DIRECTORY);
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    if (!listing) return -1;
    for (struct dirent *entry; (entry = readdir(listing));) names[count++] = strdup(entry->d_name);
    qsort(names, count, sizeof *names, by_name);
    for (int at = 0; at < count; at++) say(names[at]), say(" ");
    return closedir(listing);
}

static int describe(const char *path, int flags, int with_time) {
    struct stat found;
    if (fstatat(held, path, &found, flags) < 0) return -1;
    say(S_ISDIR(found.st_mode) ? "folder" : S_ISLNK(found.st_mode) ? "link " : "file ");
    if (!S_ISDIR(found.st_mode)) say_number(with_time ? found.st_mtime : found.st_size);
    return 0;
}

// Works on one open file, at positions.
static int patch(const char *path) {
    int file = openat(held, path, O_RDWR);
    if (file < 0 || pwrite(file, "XY", 2, 1) < 0 || ftruncate(file, 5) < 0 || fsync(file) < 0) return -1;
    if (lseek(file, -2, SEEK_END) != 3 || write(file, "Z", 1) < 0 || lseek(file, 0, SEEK_CUR) != 4) return -1;
    if (fcntl(file, F_SETFL, O_APPEND) < 0 || write(file, "!", 1) < 0) return -1;
    struct pollfd watched = {file, POLLIN};
    return poll(&watched, 1, 1000) != 1 || pread(file, said, 99, 0) < 0 ? -1 : close(file);
}

static int make(const char *verb, const char *a, const char *b) {
#define IS(name) (strcmp(verb, name) == 0)
    const struct timespec long_ago[] = {{1000, 0}, {2000, 0}};
    if (IS("get")) return get(openat(held, a, O_RDONLY));
    if (IS("get-unfollowed")) return get(openat(held, a, O_RDONLY | O_NOFOLLOW));
    if (IS("put")) return put(a, O_TRUNC, b);
    if (IS("add")) return put(a, O_APPEND, b);
    if (IS("new")) return put(a, O_EXCL, b);
    if (IS("patch")) return patch(a);
    if (IS("list")) return list(a);
    if (IS("stat")) return describe(a, 0, 0);
    if (IS("lstat")) return describe(a, AT_SYMLINK_NOFOLLOW, 0);
    if (IS("time")) return describe(a, 0, 1);
    if (IS("age")) return utimensat(held, a, long_ago, 0);
    if (IS("age-reader")) return futimens(openat(held, a, O_RDONLY), long_ago);
    if (IS("cut-reader")) return ftruncate(openat(held, a, O_RDONLY), 0);
    if (IS("mkdir")) return mkdirat(held, a, 0777);
    if (IS("rmdir")) return unlinkat(held, a, AT_REMOVEDIR);
    if (IS("unlink")) return unlinkat(held, a, 0);
    if (IS("rename")) return renameat(held, a, held, b);
    if (IS("link")) return linkat(held, a, held, b, 0);
    if (IS("link-followed")) return linkat(held, a, held, b, AT_SYMLINK_FOLLOW);
    if (IS("symlink")) return symlinkat(a, held, b);
    if (IS("readlink")) return readlinkat(held, a, said, 999);
    if (IS("hold")) return held = open(a, O_RDONLY | O_DIRECTORY);
    if (IS("let-go")) return held = AT_FDCWD, 0;
    if (IS("use-up")) { while (openat(held, a, O_RDONLY) >= 0); return 0; }
    if (IS("eat")) return (a = malloc((size_t)atoi(a) << 20)) ? write(1, a, 0) : -1;
    if (IS("flood")) for (;;) write(1, "y\n", 2);
    if (IS("crash")) abort();
    return errno = EINVAL, -1;
}

int main(void) {
    for (;;) {
        static char words[3][4096];
        memset(words, 0, sizeof words);
        int word = 0, length = 0;
        for (char letter = 0; letter != '\n';) {
            if (read(0, &letter, 1) != 1) return 0;
            if (letter == ' ') word++, length = 0;
            else if (letter != '\n') words[word][length++] = letter;
        }
        memset(said, 0, sizeof said);
        if (make(words[0], words[1], words[2]) < 0) strcpy(said, error_name());
        say(*said ? "\n" : "ok\n");
        write(1, said, strlen(said));
    }
}
