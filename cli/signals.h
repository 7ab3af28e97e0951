// While a file is being written, a signal to stop only takes effect once the temporary file is gone.
#pragma once

#include <stdbool.h>

void signals_defer(void);
bool signal_is_pending(void);

// Ends the process by the deferred signal, if there was one.
void signals_deliver(void);
