// Preloaded, it makes the kernel report Landlock of this VERSION, and refuse the scope for signals.
// A seccomp filter could do neither: it returns no result, and reads no argument in memory.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <sys/syscall.h>

enum { ASK_VERSION = 1, SCOPE_SIGNALS = 2 };

long syscall(long call, long a, long b, long c, long d, long e, long f) {
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    if (call == SYS_landlock_create_ruleset && (int)c == ASK_VERSION) return VERSION;
    if (call == SYS_landlock_create_ruleset && ((long *)a)[2] & SCOPE_SIGNALS) {
        errno = EINVAL;
        return -1;
    }
    return real(call, a, b, c, d, e, f);
}
