// A signal ends the command at once, since an unfinished output has no name. These are the exceptions.
#pragma once

// A write past the limit on file sizes fails like any other.
void signals_begin(void);
// For long work that prints as it goes: losing the reader must not lose the work.
void signals_outlast_pipe(void);

// While any thread holds them, a request to stop waits for the last release.
void signals_hold(void);
void signals_release(void);
