// Carries out steps, and prints "STEP: ok" or "STEP: ERROR" for each. It builds for Linux and for WASI.
// The steps come as one argument in hexadecimal, so that the sandbox meets them and not the rules.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#ifndef __wasi__
#include <arpa/inet.h>
#include <sys/wait.h>
#endif

static int copy(int from, int to) {
    static char buffer[65536];
    for (ssize_t length; (length = read(from, buffer, sizeof buffer)) != 0;) {
        if (length < 0) return -1;
        for (ssize_t done = 0, step; done < length; done += step)
            if ((step = write(to, buffer + done, length - done)) < 0) return -1;
    }
    return 0;
}

static int show(const char *path) {
    int file = open(path, O_RDONLY);
    return file < 0 ? -1 : copy(file, 1);
}

static int append(char *path, const char *text) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path, 0777);
        *slash = '/';
    }
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
    return file < 0 || write(file, text, strlen(text)) < 0 ? -1 : close(file);
}

static int eat(int megabytes) {
    for (int eaten = 0; eaten < megabytes; eaten++) {
        volatile char *block = malloc(1 << 20);
        if (!block) return -1;
        for (int at = 0; at < 1 << 20; at += 4096) block[at] = 1;
    }
    return 0;
}

#ifdef __wasi__
static int fetch(int port) { return errno = ENOSYS, -1; }
static int start_sleepers(int count) { return errno = ENOSYS, -1; }
#else
// Asks a server on the loopback, with $API_TOKEN if that is set, and prints the reply.
static int fetch(int port) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int link = socket(AF_INET, SOCK_STREAM, 0);
    if (link < 0 || connect(link, (struct sockaddr *)&address, sizeof address) < 0) return -1;
    const char *token = getenv("API_TOKEN");
    dprintf(link, "GET / HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nAuthorization: Bearer %s\r\nConnection: close\r\n\r\n",
            port, token ? token : "none");
    return copy(link, 1);
}

// Each leaves its session, as a daemon does, and keeps the streams open for a minute.
static int start_sleepers(int count) {
    while (count--) {
        pid_t child = fork();
        if (child < 0) return -1;
        if (child == 0) setsid(), sleep(60), _exit(0);
    }
    return 0;
}
#endif

static int carry_out(const char *verb, char *first, const char *second) {
#define IS(name) (strcmp(verb, name) == 0)
    if (IS("read")) return show(first);
    if (IS("write")) return append(first, second);
    if (IS("remove")) return remove(first);
    if (IS("rename")) return rename(first, second);
    if (IS("link")) return link(first, second);
    if (IS("symlink")) return symlink(first, second);
    if (IS("env")) return getenv(first) ? puts(getenv(first)) : (errno = ENOENT, -1);
    if (IS("echo")) return copy(0, 1);
    if (IS("warn")) return fprintf(stderr, "%s\n", first);
    if (IS("fetch")) return fetch(atoi(first));
    if (IS("eat")) return eat(atoi(first));
    if (IS("fork")) return start_sleepers(atoi(first));
    if (IS("sleep")) return sleep(atoi(first));
    if (IS("spin")) for (volatile int turns = 0;;) turns = !turns;
    if (IS("exit")) exit(atoi(first));
    return errno = EINVAL, -1;
}

int main(int count, char **words) {
    setvbuf(stdout, NULL, _IONBF, 0);
#ifdef __wasi__
    // WASI has no working folder of its own.
    if (getenv("PWD")) chdir(getenv("PWD"));
#endif
    char *steps = calloc(strlen(words[1]) / 2 + 1, 1);
    for (size_t at = 0; words[1][2 * at]; at++) sscanf(words[1] + 2 * at, "%2hhx", (unsigned char *)steps + at);
    for (char *step = strtok(steps, "\n"); step; step = strtok(NULL, "\n")) {
        char verb[16] = "", first[512] = "", second[512] = "";
        sscanf(step, "%15s %511s %511s", verb, first, second);
        int failed = carry_out(verb, first, second) < 0;
        printf("%s: %s\n", step, failed ? strerror(errno) : "ok");
    }
    return 0;
}
