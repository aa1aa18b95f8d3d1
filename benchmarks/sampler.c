/* A sampling profiler for Linux: a timer's signal records where the program counter is. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <ucontext.h>

enum { MOST_SAMPLES = 1 << 16, PERIOD_MICROSECONDS = 97 };
static void *samples[MOST_SAMPLES];
static volatile int count;

static void record(int number, siginfo_t *info, void *context)
{
    const mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
#ifdef __x86_64__
    if (count < MOST_SAMPLES) samples[count++] = (void *)machine->gregs[REG_RIP];
#else
    if (count < MOST_SAMPLES) samples[count++] = (void *)machine->pc;
#endif
}

void start(void)
{
    const struct sigaction action = {.sa_sigaction = record, .sa_flags = SA_SIGINFO | SA_RESTART};
    const struct itimerval timer = {{0, PERIOD_MICROSECONDS}, {0, PERIOD_MICROSECONDS}};
    count = 0;
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &timer, NULL);
}

/* The fraction of the samples that fell in libraries under this folder. */
double stop(const char *folder)
{
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    int inside = 0;
    for (int i = 0; i < count; ++i) {
        Dl_info found;
        inside += dladdr(samples[i], &found) && !strncmp(found.dli_fname, folder, strlen(folder));
    }
    return (double)inside / count;
}
