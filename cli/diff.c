// nnferry diff
#include <math.h>
#include <string.h>

#include "describe.h"
#include "loading.h"
#include "terminal.h"

enum { MOST_REMARKS = 10, LAYERS_OF_CONTEXT = 3 };

// Whatever makes the models differ in their interfaces or definitions is listed in full.
static void print_changes(const nf_difference *difference, const char *aspect, const char *heading,
                          bool is_listed_in_full) {
  int count = 0;
  for (const nf_change *change = difference->changes; change < difference->changes + difference->change_count;
       change++) {
    if (strcmp(change->aspect, aspect) != 0) continue;
    if (count++ == 0 && heading) print_heading(heading);
    if (count > MOST_REMARKS && !is_listed_in_full) continue;
    print("  ");
    if (change->decides && strcmp(aspect, "definitions") == 0) print_in(RED, "breaking: ");
    print_line("%s", change->message);
  }
  if (count > MOST_REMARKS && !is_listed_in_full) print_line("  and %d more; see --json", count - MOST_REMARKS);
}

static void print_deviation(const nf_deviation *deviation) {
  print("  ");
  print_in(deviation->agrees ? GREEN : RED, deviation->agrees ? "agrees " : "differs");
  print("  %.100s", deviation->name);
  if (isinf(deviation->absolute)) {
    print(": in its shape, or in what is finite");
  } else if (deviation->absolute > 0) {
    print(": largest error %.3g, which is %.2g of its peak", deviation->absolute, deviation->relative);
  }
  putchar('\n');
}

static void print_layers(const nf_difference *difference) {
  const nf_deviation *layers = difference->layers;
  int count = difference->layer_count;
  int first = 0;
  while (first < count && layers[first].agrees) first++;
  print_heading("Layers");
  if (first == count) {
    if (count) {
      print_line("  all %d tensors that both have agree", count);
    } else {
      print_line("  they have no tensor in common");
    }
    return;
  }
  for (int i = first > LAYERS_OF_CONTEXT ? first - LAYERS_OF_CONTEXT : 0; i < count && i <= first + LAYERS_OF_CONTEXT;
       i++)
    print_deviation(&layers[i]);
  print_line("  Of %d tensors, the first to diverge is '%.100s', from %s", count, layers[first].name,
             layers[first].place);
}

static void print_difference(const nf_difference *difference, bool shows_layers) {
  print_changes(difference, "definitions", "Definitions", true);
  print_changes(difference, "interface", "Interface", true);
  print_changes(difference, "structure", "Structure", false);
  if (difference->weight_count) {
    print_heading("Weights");
    print_line("  the second has %d of the first's %d", difference->equal_weight_count, difference->weight_count);
    print_changes(difference, "weights", NULL, false);
  }
  if (difference->output_count || difference->reason) print_heading("Outputs");
  for (int i = 0; i < difference->output_count; i++) print_deviation(&difference->outputs[i]);
  print_changes(difference, "outputs", NULL, true);
  if (difference->reason) print_line("  not compared: %s", difference->reason);
  if (shows_layers && difference->output_count) print_layers(difference);
  if (difference->differ) {
    print_in(RED, "They differ");
  } else if (difference->reason) {
    print_in(YELLOW, "No difference was found, but the outputs were not compared");
  } else {
    print_in(GREEN, difference->output_count ? "They agree" : "They are compatible");
  }
  putchar('\n');
}

void diff(const Command *command) {
  nf_model *first = open_model(command, command->operands.at[0]);
  nf_model *second = open_model(command, command->operands.at[1]);
  nf_data *data = load_inputs(command, first);
  nf_diff_options options = command->comparing;
  options.inputs = nf_data_tensors(data, &options.input_count);
  nf_error *error = NULL;
  nf_difference *difference = nf_diff(first, second, &options, &error);
  exit_on(error);
  if (command->json) {
    print_result(difference);
  } else {
    print_difference(difference, options.compares_layers);
  }
  bool differ = difference->differ;
  nf_result_free(difference);
  nf_data_free(data);
  nf_model_close(second);
  nf_model_close(first);
  finish(differ ? EXIT_MISMATCH : EXIT_DONE);
}
