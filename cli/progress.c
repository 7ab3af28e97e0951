#include "progress.h"

#include <stdbool.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static const double quiet_seconds = 0.5;
static const double refresh_seconds = 0.1;

static struct {
  bool is_on_terminal, is_shown;
  const char *stage; // as shown
  double refresh_time;
} line;

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void progress_begin(void) {
  line.is_on_terminal = isatty(STDERR_FILENO);
  line.refresh_time = seconds_now() + quiet_seconds;
}

void progress_show(const char *stage, double fraction) {
  if (!line.is_on_terminal) return;
  double now = seconds_now();
  bool is_out_of_date = line.is_shown && stage != line.stage;
  if (now < line.refresh_time && !is_out_of_date) return;
  fprintf(stderr, ERASE_LINE "%3.0f%% %s", 100 * fraction, stage);
  fflush(stderr);
  line.is_shown = true;
  line.stage = stage;
  line.refresh_time = now + refresh_seconds;
}

void progress_end(void) {
  if (!line.is_shown) return;
  fputs(ERASE_LINE, stderr);
  fflush(stderr);
  line.is_shown = false;
}
