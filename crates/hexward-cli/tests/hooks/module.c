// A hook for WASI. Its first argument says what it does.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char text[1 << 20];
static void *volatile block;

static int tell(int stream, const char *words, int status) {
    write(stream, words, strlen(words));
    return status;
}

static char *all_of(int file) {
    for (ssize_t length = 0, step; (step = read(file, text + length, sizeof text - 1 - length)) > 0;) length += step;
    return text;
}

int main(int count, char **words) {
#define IS(name) (strcmp(words[1], name) == 0)
    int file = -1;
    if (IS("guard")) return strstr(all_of(0), words[2]) ? tell(2, "Use staging.", 2) : 0;
    if (IS("print")) return tell(1, words[2], 0);
    if (IS("payload")) return tell(2, all_of(0), 2);
    if (IS("env")) return tell(2, getenv(words[2]) ? getenv(words[2]) : "unset", 2);
    if (IS("read") && (file = open(words[2], O_RDONLY)) >= 0) return tell(2, all_of(file), 2);
    if (IS("write") && (file = open(words[2], O_WRONLY | O_CREAT, 0666)) >= 0) return tell(file, "noted", 0);
    if (IS("eat")) return (block = malloc((size_t)atoi(words[2]) << 20)) == NULL;
    if (IS("flood")) while (write(1, text, sizeof text) > 0) {}
    if (IS("sleep")) sleep(600);
    if (IS("spin")) for (volatile int turns = 0;;) turns = !turns;
    if (IS("crash")) abort();
    return tell(2, "no luck", 1);
}
