// nnferry info
#include <stdlib.h>
#include <string.h>

#include "describe.h"
#include "loading.h"
#include "terminal.h"

enum { SCREEN_WIDTH = 100, LONGEST_TEXT = 77, MOST_LISTED = 12 };

// Ends the line with the start of the text.
static void print_cut(const char *text, int limit) {
  int size = (int)strnlen(text, (size_t)limit + 1);
  bool is_cut = size > limit;
  while (is_cut && size > 0 && (text[--size] & 0xC0) == 0x80) continue; // not inside a character
  print_line("%.*s%s", size, text, is_cut ? "..." : "");
}

static void print_facts(const nf_fact *facts, int count) {
  enum { NAME_WIDTH = 17 };
  for (int i = 0; i < count; i++) {
    print("  %-*s ", NAME_WIDTH, facts[i].name);
    print_cut(facts[i].value, LONGEST_TEXT);
  }
}

static void print_rest(int count) {
  if (count > MOST_LISTED) print_line("  and %d more; see --json", count - MOST_LISTED);
}

static void print_ports(const char *heading, const nf_port *ports, int count) {
  static const char *const pictures[] = {
      [NF_PICTURE_GRAY] = "grey", [NF_PICTURE_RGB] = "RGB", [NF_PICTURE_BGR] = "BGR"};
  if (count > 0) print_heading(heading);
  for (const nf_port *port = ports; port < ports + count; port++) {
    print("  ");
    print_port(port);
    if (port->scale != 0) printf(", scale %g, zero point %d", port->scale, port->zero_point);
    if (port->picture) printf(", %s pixels from 0 to 255", pictures[port->picture]);
    puts(port->is_optional ? ", optional" : "");
  }
}

static void print_list(const char *heading, const char *const *lines, int count) {
  if (count > 0) print_heading(heading);
  for (int i = 0; i < count && i < MOST_LISTED; i++) print_line("  %s", lines[i]);
  print_rest(count);
}

static int most_used_first(const void *left, const void *right) {
  const nf_operator_count *a = left;
  const nf_operator_count *b = right;
  return a->count != b->count ? b->count - a->count : strcmp(a->name, b->name);
}

static void print_operators(const nf_model_info *model) {
  if (model->operator_count == 0) return;
  size_t size = (size_t)model->operator_count * sizeof *model->operators;
  nf_operator_count *sorted = memcpy(allocated(malloc(size)), model->operators, size);
  qsort(sorted, (size_t)model->operator_count, sizeof *sorted, most_used_first);
  print_heading("Operators");
  for (int i = 0, column = 0; i < model->operator_count; i++) {
    int width = snprintf(NULL, 0, " %d %s,", sorted[i].count, sorted[i].name);
    if (column + width > SCREEN_WIDTH && column) {
      putchar('\n');
      column = 0;
    }
    print("%s %d %s%s", column ? "" : " ", sorted[i].count, sorted[i].name, i + 1 < model->operator_count ? "," : "");
    column += width;
  }
  putchar('\n');
  free(sorted);
}

static void print_layers(const nf_summary *summary) {
  enum { WIDEST_COLUMN = 48 };
  int op_width = (int)strlen("operator");
  int result_width = (int)strlen("result");
  for (const nf_layer *layer = summary->layers; layer < summary->layers + summary->layer_count; layer++) {
    int op_size = 2 * layer->depth + (int)strnlen(layer->op, WIDEST_COLUMN);
    int result_size = (int)strlen(layer->result);
    if (op_size > op_width) op_width = op_size;
    if (result_size > result_width && result_size <= WIDEST_COLUMN) result_width = result_size;
  }
  print_heading("Nodes");
  print_line("  %-*s  %-*s  %10s  %13s  %s", op_width, "operator", result_width, "result", "parameters",
             "multiply-adds", "name");
  for (const nf_layer *layer = summary->layers; layer < summary->layers + summary->layer_count; layer++) {
    char rooms[2][NF_SHORT_TEXT];
    print("  %*s%-*s  %-*s  %10s  %13s  ", 2 * layer->depth, "", op_width - 2 * layer->depth, layer->op, result_width,
          layer->result, layer->parameters ? nf_spell_amount((double)layer->parameters, "", rooms[0]) : "",
          layer->multiply_adds > 0 ? nf_spell_amount(layer->multiply_adds, "", rooms[1]) : "");
    print_cut(layer->name, LONGEST_TEXT);
  }
}

static void print_summary(const nf_summary *summary) {
  const nf_model_info *model = summary->model;
  print_heading("Model");
  print_facts(&(nf_fact){"format", model->format}, 1);
  print_facts(summary->facts, summary->fact_count);
  print_facts(summary->figures, summary->figure_count);
  if (model->signature_count > 1)
    print_list("Signatures, the chosen one first", model->signatures, model->signature_count);
  print_ports("Inputs", model->inputs, model->input_count);
  print_ports("Outputs", model->outputs, model->output_count);
  print_ports("States", model->states, model->state_count < MOST_LISTED ? model->state_count : MOST_LISTED);
  print_rest(model->state_count);
  print_ports("Training inputs", model->training_inputs, model->training_input_count);
  print_operators(model);
  if (summary->metadata_count > 0) print_heading("Metadata");
  print_facts(summary->metadata, summary->metadata_count < MOST_LISTED ? summary->metadata_count : MOST_LISTED);
  print_rest(summary->metadata_count);
  print_list("Unsupported", model->unsupported, model->unsupported_count);
  if (summary->layers) print_layers(summary);
}

void info(const Command *command) {
  nf_model *model = open_model(command, command->operands.at[0]);
  nf_error *error = NULL;
  nf_summary *summary = nf_summarize(model, &command->summary, &error);
  exit_on(error);
  if (command->json) {
    print_result(summary);
  } else {
    print_summary(summary);
  }
  nf_result_free(summary);
  nf_model_close(model);
}
