#include "signals.h"

#include <signal.h>
#include <stdatomic.h>

#include "terminal.h"

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
static atomic_int holders, pending_signal;

static void stop_unless_held(int number) {
  pending_signal = number;
  if (holders) return;
  signal(number, SIG_DFL);
  raise(number);
}

void signals_begin(void) { signal(SIGXFSZ, SIG_IGN); }
void signals_outlast_pipe(void) { signal(SIGPIPE, SIG_IGN); }

void signals_hold(void) {
  holders++;
  for (int i = 0; i < COUNT_OF(stop_signals); i++) {
    struct sigaction old;
    sigaction(stop_signals[i], NULL, &old);
    if (old.sa_handler == SIG_DFL) signal(stop_signals[i], stop_unless_held); // it is ignored under nohup
  }
}

void signals_release(void) {
  if (--holders == 0 && pending_signal) stop_unless_held(pending_signal);
}
