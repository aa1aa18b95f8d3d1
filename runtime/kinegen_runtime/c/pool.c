#define _GNU_SOURCE
#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>
#include <time.h>

#define SPIN_SECONDS 1e-3
#define STACK_BYTES (8 << 20)

static struct pool {
    pthread_mutex_t lock;
    pthread_cond_t opened;
    atomic_int is_taken, seats, helping;
    int thread_count;
    kinegen_task task;
    void *argument;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .opened = PTHREAD_COND_INITIALIZER};

/* Helpers run where the caller may, even if that has changed since they were started. */
#ifdef __linux__
static cpu_set_t callers_cpus;

static void note_affinity(void)
{
    sched_getaffinity(0, sizeof callers_cpus, &callers_cpus);
}

static void follow_affinity(void)
{
    static _Thread_local cpu_set_t own;
    if (CPU_EQUAL(&own, &callers_cpus)) return;
    own = callers_cpus;
    sched_setaffinity(0, sizeof own, &own);
}
#else
static void note_affinity(void) {}
static void follow_affinity(void) {}
#endif

double kinegen_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static void *serve(void *unused)
{
    for (;;) {
        const double spin_end = kinegen_clock() + SPIN_SECONDS;
        while (pool.seats <= 0 && kinegen_clock() < spin_end) sched_yield();
        if (pool.seats <= 0) {
            pthread_mutex_lock(&pool.lock);
            if (pool.seats <= 0) pthread_cond_wait(&pool.opened, &pool.lock);
            pthread_mutex_unlock(&pool.lock);
        }
        ++pool.helping; /* Before taking a seat, so that closing cannot miss this thread. */
        const int seat = pool.seats > 0 ? pool.seats-- : 0;
        if (seat > 0) {
            follow_affinity();
            pool.task(pool.argument, seat);
        }
        --pool.helping;
    }
    return unused;
}

/* A forked child has none of the threads. */
static void forget(void)
{
    pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER, .opened = PTHREAD_COND_INITIALIZER};
}

static void forget_in_children(void)
{
    pthread_atfork(NULL, NULL, forget);
}

static void start_threads(int count)
{
    pthread_t thread;
    pthread_attr_t options;
    pthread_attr_init(&options);
    pthread_attr_setstacksize(&options, STACK_BYTES);
    pthread_attr_setdetachstate(&options, PTHREAD_CREATE_DETACHED);
    while (pool.thread_count < count && !pthread_create(&thread, &options, serve, NULL)) {
        ++pool.thread_count;
    }
    pthread_attr_destroy(&options);
}

int kinegen_pool_open(kinegen_task task, void *argument, int count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (count <= 0) return 0;
    pthread_once(&once, forget_in_children);
    if (atomic_exchange(&pool.is_taken, 1)) return 0;
    if (pool.thread_count < count) start_threads(count);
    note_affinity();
    pool.task = task;
    pool.argument = argument;
    pthread_mutex_lock(&pool.lock);
    pool.seats = count;
    for (int i = 0; i < count; ++i) pthread_cond_signal(&pool.opened);
    pthread_mutex_unlock(&pool.lock);
    return 1;
}

void kinegen_pool_close(void (*meanwhile)(void *argument), void *argument)
{
    pool.seats = 0;
    while (pool.helping) {
        meanwhile(argument);
        sched_yield();
    }
    pool.is_taken = 0;
}
