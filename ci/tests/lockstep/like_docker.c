// Runs a command under a seccomp filter that refuses what Docker's default profile refuses to a
// process without capabilities, on x86-64: like_docker COMMAND [ARG...]
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FAIL(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define FAIL_IF(test, value, error) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, 1), FAIL(error)
#define DENY(name) FAIL_IF(BPF_JEQ, SYS_##name, EPERM)

enum {
  kNamespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER |
                CLONE_NEWPID | CLONE_NEWNET
};

// clang-format off
static struct sock_filter rules[] = {
    LOAD(nr),
    DENY(acct), DENY(add_key), DENY(bpf), DENY(chroot), DENY(clock_settime), DENY(delete_module),
    DENY(fanotify_init), DENY(finit_module), DENY(fsconfig), DENY(fsmount), DENY(fsopen),
    DENY(fspick), DENY(get_mempolicy), DENY(init_module), DENY(io_uring_enter),
    DENY(io_uring_register), DENY(io_uring_setup), DENY(ioperm), DENY(iopl), DENY(kcmp),
    DENY(kexec_file_load), DENY(kexec_load), DENY(keyctl), DENY(lookup_dcookie), DENY(mbind),
    DENY(migrate_pages), DENY(mount), DENY(mount_setattr), DENY(move_mount), DENY(move_pages),
    DENY(open_by_handle_at), DENY(open_tree), DENY(perf_event_open), DENY(pidfd_getfd),
    DENY(pivot_root), DENY(process_madvise), DENY(quotactl), DENY(quotactl_fd), DENY(reboot),
    DENY(request_key), DENY(set_mempolicy), DENY(setdomainname), DENY(sethostname), DENY(setns),
    DENY(settimeofday), DENY(swapoff), DENY(swapon), DENY(sysfs), DENY(syslog), DENY(umount2),
    DENY(unshare), DENY(uselib), DENY(userfaultfd), DENY(ustat), DENY(vhangup),
    // The profile allows a few personalities, but not the one that turns address randomisation off.
    DENY(personality),
    FAIL_IF(BPF_JEQ, SYS_clone3, ENOSYS),
    FAIL_IF(BPF_JGT, SYS_futex_waitv, EPERM),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
    LOAD(args[0]),
    FAIL_IF(BPF_JSET, kNamespaces, EPERM),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};
// clang-format on

int main(int argc, char** argv) {
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  if (argc > 1 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) {
    execvp(argv[1], argv + 1);
  }
  perror("like_docker");
  return 125;
}
