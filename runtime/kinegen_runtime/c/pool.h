/* The threads that help with batches. A batch can take less time than waking a thread does,
 * and OpenMP's pool hangs after fork. These stay awake briefly for the next, and survive a fork. */
#ifndef KINEGEN_POOL_H
#define KINEGEN_POOL_H

typedef void (*kinegen_task)(void *argument, int seat);

/* In seconds, from no particular moment. */
double kinegen_clock(void);

/* Offers the task to threads, which get the seats 1 to `count`. Some may never come. Returns 0,
 * and offers nothing, if another batch has the pool. */
int kinegen_pool_open(kinegen_task task, void *argument, int count);

/* Withdraws the offer, and calls `meanwhile` until the threads that took it are done. */
void kinegen_pool_close(void (*meanwhile)(void *argument), void *argument);

#endif
