// nnferry info
#include "describe.h"
#include "loading.h"
#include "terminal.h"

static void print_ports(const char *heading, const nf_port *ports, int count) {
  if (count > 0) print_line("%s:", heading);
  for (int i = 0; i < count; i++) {
    const nf_port *port = &ports[i];
    print("  ");
    print_port(port);
    if (port->scale != 0) printf(", scale %g, zero point %d", port->scale, port->zero_point);
    putchar('\n');
  }
}

static void print_list(const char *heading, const char *const *lines, int count) {
  if (count > 0) print_line("%s:", heading);
  for (int i = 0; i < count; i++) print_line("  %s", lines[i]);
}

static void print_info(const nf_model_info *model) {
  print_line("Format: %s", model->format);
  if (model->signature_count > 1) {
    print_list("Signatures, the chosen one first", model->signatures, model->signature_count);
  }
  print_ports("Inputs", model->inputs, model->input_count);
  print_ports("Outputs", model->outputs, model->output_count);
  print_ports("States", model->states, model->state_count);
  if (model->label_count > 0) print_line("Labels: %d", model->label_count);
  if (model->operator_count > 0) print_line("Operators:");
  for (int i = 0; i < model->operator_count; i++) {
    print_line("%7d %s", model->operators[i].count, model->operators[i].name);
  }
  print_list("Unsupported", model->unsupported, model->unsupported_count);
}

static json_object *json_ports(const nf_port *ports, int count) {
  json_object *array = json_object_new_array();
  for (int i = 0; i < count; i++) json_object_array_add(array, json_port(&ports[i]));
  return array;
}

static json_object *json_info(const nf_model_info *model) {
  json_object *operators = json_object_new_object();
  for (int i = 0; i < model->operator_count; i++) {
    json_object_object_add(operators, model->operators[i].name, json_object_new_int(model->operators[i].count));
  }
  json_object *object = json_object_new_object();
  json_object_object_add(object, "format", json_text(model->format));
  json_object_object_add(object, "signatures", json_texts(model->signatures, model->signature_count));
  json_object_object_add(object, "inputs", json_ports(model->inputs, model->input_count));
  json_object_object_add(object, "outputs", json_ports(model->outputs, model->output_count));
  json_object_object_add(object, "states", json_ports(model->states, model->state_count));
  json_object_object_add(object, "operators", operators);
  json_object_object_add(object, "unsupported", json_texts(model->unsupported, model->unsupported_count));
  json_object_object_add(object, "labels", json_texts(model->labels, model->label_count));
  return object;
}

void info(const Command *command) {
  nf_model *model = open_model(command);
  if (command->json) {
    print_json(json_info(nf_model_describe(model)));
  } else {
    print_info(nf_model_describe(model));
  }
  nf_model_close(model);
}
