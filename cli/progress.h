// A line on standard error about long work. Short work, and a pipe, get none.
#pragma once

double seconds_now(void);

void progress_begin(void);
void progress_show(const char *stage, double fraction);

// Erases the line, if there is one.
void progress_end(void);
