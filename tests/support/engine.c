/* A sample engine, built static like Queen's. The publisher writes the version and a tag into the
 * compiled file, so one build serves every release. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

extern char **environ;
char version[] = "@VERSION@@@@@@@@@@@@";
char tag[] = "@TAG@@@@@@@@@@@@@@@@";
static volatile sig_atomic_t stops;

static void count(int number) { stops += number == SIGTERM; }

/* Everything that a process inherits. */
static void report(char **argv) {
    char line[4096];
    printf("pid %d\n", getpid());
    for (char **word = argv + 1; *word; word++) printf("arg %s\n", *word);
    for (char **entry = environ; *entry; entry++) printf("env %s\n", *entry);
    for (int fd = 0; fd < 64; fd++)
        if (fcntl(fd, F_GETFD) != -1) printf("fd %d\n", fd);
    printf("cwd %s\numask %o\n", getcwd(line, sizeof line), umask(0));
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (!strncmp(line, "Name", 4) || !strncmp(line, "SigIgn", 6) || !strncmp(line, "SigBlk", 6))
            fputs(line, stdout);
}

/* Run until SIGTERM, holding the lock file if one is named. */
static int serve(const char *lock) {
    signal(SIGTERM, count);
    alarm(120);
    if (lock && flock(open(lock, O_RDWR), LOCK_EX)) return 1;
    printf("%d\n", getpid());
    fflush(stdout);
    while (!stops) usleep(5000);
    usleep(50000);
    printf("signals %d\n", stops);
    return 7;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    if (!strcmp(mode, "--serve")) return serve(argv[2]);
    if (!strcmp(mode, "--version")) printf("queen-supervisor %s\n", version);
    else if (!strcmp(mode, "--tag")) puts(tag);
    else report(argv);
    return 0;
}
