/* Runs an export's self-test on a Cortex-M4F with semihosting, and prints each case's stack use.
 * SELF_TEST names the function, such as arm_self_test. */
#include <stdint.h>
#include <stdio.h>

int SELF_TEST(void (*report)(const char *function, int passed));
void _start(void);

enum { WATCHED_WORDS = 32768 };
static const uint32_t paint = 0xa5c3a5c3;
static volatile uint32_t *top;

static void reset(void)
{
    *(volatile uint32_t *)0xe000ed88 |= 0xf << 20; /* Switch the floating-point unit on. */
    __asm__ volatile("dsb; isb");
    _start();
}

static const struct {
    uintptr_t stack;
    void (*reset)(void);
} vectors __attribute__((section(".vectors"), used)) = {0x20400000, reset};

/* Paints the free stack, and returns where that starts. */
static volatile uint32_t *paint_stack(void)
{
    volatile uint32_t *free;
    __asm__ volatile("mov %0, sp" : "=r"(free));
    for (int i = 1; i <= WATCHED_WORDS; ++i) free[-i] = paint;
    return free;
}

static void report(const char *function, int passed)
{
    const volatile uint32_t *deepest = top - WATCHED_WORDS;
    while (*deepest == paint) ++deepest;
    iprintf("%s %s %d\n", function, passed ? "passed" : "FAILED", (int)(top - deepest) * 4);
    paint_stack();
}

int main(void)
{
    top = paint_stack();
    return SELF_TEST(report);
}
