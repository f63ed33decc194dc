// Runs its arguments under a seccomp filter that makes this machine lack something:
//   NO_LISTENER    the filter has the one listener that a process tree may have
//   NO_NAMESPACES  new user namespaces are refused, as in a container
//   ONLY_BWRAP     they are refused to hexward, which calls unshare, and not to bwrap, which calls clone
//   NO_LANDLOCK    the kernel has no Landlock, as that of RHEL before 9.6
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined NO_LISTENER
enum { CALL = -1, OTHER_CALL = -1, FLAGS = SECCOMP_FILTER_FLAG_NEW_LISTENER };
#elif defined ONLY_BWRAP
enum { CALL = SYS_unshare, OTHER_CALL = -1, FLAGS = 0 };
#else
enum { CALL = SYS_unshare, OTHER_CALL = SYS_clone, FLAGS = 0 };
#endif

int main(int count, char **words) {
    struct sock_filter steps[] = {
#ifdef NO_LANDLOCK
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_landlock_create_ruleset, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
#endif
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, CALL, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, OTHER_CALL, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16),
        BPF_JUMP(BPF_JMP | BPF_JSET, CLONE_NEWUSER, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, FLAGS, &filter);
    if (FLAGS) dup(listener);
    return execv(words[1], words + 1);
}
