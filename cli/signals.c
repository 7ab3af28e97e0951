#include "signals.h"

#include <signal.h>

#include "terminal.h"

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t pending_signal;

static void remember(int number) { pending_signal = number; }

void signals_defer(void) {
  for (int i = 0; i < COUNT_OF(stop_signals); i++) {
    bool was_ignored = signal(stop_signals[i], remember) == SIG_IGN; // as under nohup
    if (was_ignored) signal(stop_signals[i], SIG_IGN);
  }
  signal(SIGXFSZ, SIG_IGN); // a file past the size limit then fails like any other write
}

bool signal_is_pending(void) { return pending_signal != 0; }

void signals_deliver(void) {
  if (!pending_signal) return;
  signal(pending_signal, SIG_DFL);
  raise(pending_signal);
}
