/* The threads that help with batches. A batch can take less time than waking a Python thread does,
 * and OpenMP's pool hangs after fork. These need no GIL, and stay awake briefly for the next. */
#ifndef KINEGEN_POOL_H
#define KINEGEN_POOL_H

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>
#include <time.h>

#define AWAKE_SECONDS 1e-3
#define STACK_BYTES (8 << 20)

typedef void (*pool_task)(void *argument, int seat);

static struct pool {
    pthread_mutex_t lock;
    pthread_cond_t opened;
    atomic_int is_taken, seats, helping;
    int thread_count;
    pool_task task;
    void *argument;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static double pool_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static void *pool_serve(void *unused)
{
    for (;;) {
        const double bedtime = pool_clock() + AWAKE_SECONDS;
        while (pool.seats <= 0 && pool_clock() < bedtime) sched_yield();
        if (pool.seats <= 0) {
            pthread_mutex_lock(&pool.lock);
            if (pool.seats <= 0) pthread_cond_wait(&pool.opened, &pool.lock);
            pthread_mutex_unlock(&pool.lock);
        }
        ++pool.helping; /* Before taking a seat, so that pool_close cannot miss this thread. */
        const int seat = pool.seats > 0 ? pool.seats-- : 0;
        if (seat > 0) pool.task(pool.argument, seat);
        --pool.helping;
    }
    return unused;
}

/* Offers the task to threads, which get the seats 1 to `count`. Some may never come. Returns 0,
 * and offers nothing, if another batch has the pool. */
static int pool_open(pool_task task, void *argument, int count)
{
    if (count <= 0 || atomic_exchange(&pool.is_taken, 1)) return 0;
    if (pool.thread_count < count) {
        pthread_t thread;
        pthread_attr_t options;
        pthread_attr_init(&options);
        pthread_attr_setstacksize(&options, STACK_BYTES);
        pthread_attr_setdetachstate(&options, PTHREAD_CREATE_DETACHED);
        while (pool.thread_count < count && !pthread_create(&thread, &options, pool_serve, NULL)) {
            ++pool.thread_count;
        }
        pthread_attr_destroy(&options);
    }
    pool.task = task;
    pool.argument = argument;
    pthread_mutex_lock(&pool.lock);
    pool.seats = count;
    for (int i = 0; i < count; ++i) pthread_cond_signal(&pool.opened);
    pthread_mutex_unlock(&pool.lock);
    return 1;
}

/* Withdraws the offer, and waits for the threads that took it. */
static void pool_close(void)
{
    pool.seats = 0;
    while (pool.helping) sched_yield();
    pool.is_taken = 0;
}

/* A forked child has none of the threads. */
static void pool_forget(void)
{
    pool = (struct pool){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

/* Adds to a counter that threads share, and returns what it held. */
static inline ptrdiff_t claim(ptrdiff_t *counter, ptrdiff_t count)
{
    return __atomic_fetch_add(counter, count, __ATOMIC_RELAXED);
}

#endif
