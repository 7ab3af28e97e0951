#include "prediction.h"

#include <math.h>
#include <string.h>

#include "terminal.h"

void print_finding(const nf_finding *finding, const char *error_word) {
  print_in(finding->is_error ? RED : YELLOW, finding->is_error ? error_word : "warning");
  print_line(": %s%s%s", finding->place, *finding->place ? ": " : "", finding->message);
}

static void print_outlook(const nf_prediction *prediction, bool is_half) {
  int count = prediction->blocker_count;
  const char *first = count ? prediction->findings[0].place : "";
  print("Prediction for %s: ", prediction->target);
  if (!count) {
    print_in(GREEN, is_half ? "nothing overflows" : "nothing blocks it");
  } else if (is_half) {
    print_in(RED, "it overflows");
    print(", first at %s", first);
  } else {
    print_in(RED, prediction->falls_back ? "not all of it is accelerated" : "it does not run");
    print(" (%d blocker%s)", count, plural(count));
  }
  putchar('\n');
  if (count && !isnan(prediction->share_behind_blockers))
    print_line("  The first blocker is %s. %.3g%% of the work is at or behind a blocker, and stays on the processor.",
               first, 100 * prediction->share_behind_blockers);
  if (prediction->lasting_blocker_count < count) {
    print("  `nnferry convert --target %s` would leave ", prediction->target);
    if (prediction->lasting_blocker_count) {
      print_line("%d.", prediction->lasting_blocker_count);
    } else {
      print_line("none.");
    }
  }
}

void print_prediction(const nf_prediction *prediction) {
  if (!prediction) return;
  bool is_half = strcmp(prediction->target, "fp16") == 0;
  for (int i = 0; i < prediction->count; i++) print_finding(&prediction->findings[i], is_half ? "overflow" : "blocker");
  print_outlook(prediction, is_half);
  if (prediction->oldest_runtime) print_line("  Oldest runtime that loads it: %s", prediction->oldest_runtime);
  for (int i = 0; i < prediction->operator_count; i++)
    print("%s%s", i ? ", " : "  Operators to register: ", prediction->operators[i]);
  if (prediction->operator_count) putchar('\n');
  if (prediction->arena_bytes)
    print_line("  Tensor arena: about %llu bytes", (unsigned long long)prediction->arena_bytes);
}
