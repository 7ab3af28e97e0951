// nnferry check
#include "describe.h"
#include "loading.h"
#include "terminal.h"

static void print_findings(const char *path, const nf_findings *all) {
  for (const nf_finding *finding = all->findings; finding < all->findings + all->count; finding++) {
    print_in(finding->is_error ? RED : YELLOW, finding->is_error ? "error" : "warning");
    print_line(": %s%s%s", finding->place, *finding->place ? ": " : "", finding->message);
  }
  int warnings = all->count - all->error_count;
  print("%s (%s): ", path, all->format);
  if (all->error_count) print("%d ", all->error_count);
  print_in(all->error_count ? RED : GREEN, all->error_count > 1 ? "errors" : all->error_count ? "error" : "valid");
  if (warnings) print(", %d warning%s", warnings, plural(warnings));
  putchar('\n');
}

void check(const Command *command) {
  const char *path = command->operands.at[0];
  nf_error *error = NULL;
  nf_findings *findings = nf_check(path, &(nf_check_options){open_options(command)}, &error);
  exit_on(error);
  command->json ? print_result(findings) : print_findings(path, findings);
  bool is_valid = findings->error_count == 0;
  nf_result_free(findings);
  finish(is_valid ? EXIT_DONE : EXIT_FAILED);
}
