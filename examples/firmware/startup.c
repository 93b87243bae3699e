/* Reset and vectors. Text and the exit status reach the host through semihosting. */
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

extern uint32_t data_load[], data_start[], data_end[], bss_start[], end[], stack_top[];
void initialise_monitor_handles(void);
int main(void);

void reset(void)
{
    int status;
    *(volatile uint32_t *)0xe000ed88 |= 0xfu << 20; /* switches the FPU on */
    __asm__ volatile("dsb; isb");
    for (uint32_t *from = data_load, *to = data_start; to < data_end;) *to++ = *from++;
    for (uint32_t *to = bss_start; to < end;) *to++ = 0;
    initialise_monitor_handles();
    status = main();
    fflush(stdout);
    _exit(status);
}

void fault(void) { _exit(99); }
void on_timer(void) __attribute__((weak, alias("fault")));

static const struct { uint32_t *stack; void (*handlers[15])(void); } vectors __attribute__((section(".vectors"), used)) = {
    stack_top, {reset, fault, fault, fault, fault, fault, [14] = on_timer}};
