// nnferry ops
#include <string.h>
#include <strings.h>

#include "command.h"
#include "describe.h"
#include "terminal.h"

static void print_signature(const char *signature) {
  for (const char *line = signature; line && *line;) {
    int size = (int)strcspn(line, "\n");
    print_line("    %.*s", size, line);
    line += size + (line[size] == '\n');
  }
}

static void print_operators(const nf_operators *all, const char *name) {
  int width = 0;
  for (int i = 0; i < all->count; i++) {
    if ((int)strlen(all->operators[i].name) > width) width = (int)strlen(all->operators[i].name);
  }
  for (const nf_operator *row = all->operators; row < all->operators + all->count; row++) {
    if (row == all->operators || strcmp(row->format, row[-1].format) != 0) print_heading(row->format);
    print("  %-*s  %-4s %-3s ", width, row->name, row->is_read ? "read" : "-", row->is_run ? "run" : "-");
    row->gap ? print_line("%-5s  %s", row->is_written ? "write" : "-", row->gap)
             : print_line(row->is_written ? "write" : "-");
    if (name && strcasecmp(name, row->format) != 0) print_signature(row->signature);
  }
}

void ops(const Command *command) {
  const char *name = command->operands.count ? command->operands.at[0] : NULL;
  nf_error *error = NULL;
  nf_operators *all = nf_list_operators(name, command->operator_list, &error);
  exit_on(error);
  if (command->json) {
    print_result(all);
  } else {
    print_operators(all, name);
  }
  nf_result_free(all);
}
