#include "jobs/inspect/summary.h"

static void write_port(json_object *object, const nf_port *port) {
  static const char *const containers[] = {[NF_SEQUENCE] = "sequence", [NF_OPTIONAL] = "optional", [NF_MAP] = "map"};
  static const char *const pictures[] = {
      [NF_PICTURE_GRAY] = "gray", [NF_PICTURE_RGB] = "rgb", [NF_PICTURE_BGR] = "bgr"};
  json_add_text(object, "name", port->name);
  json_add_text(object, "dtype", nf_dtype_name(port->dtype));
  if (port->rank < 0) json_add_text(object, "shape", NULL);
  json_object *shape = port->rank < 0 ? NULL : json_add_array(object, "shape");
  for (int axis = 0; axis < port->rank; axis++) {
    if (port->shape[axis] >= 0) {
      json_add_integer(shape, NULL, port->shape[axis]);
    } else {
      json_add_text(shape, NULL, port->dim_names[axis]);
    }
  }
  if (port->container) {
    json_add_text(object, "container", containers[port->container]);
    write_port(json_add_object(object, "element"), port->element);
  }
  if (port->container == NF_MAP) json_add_text(object, "key", nf_dtype_name(port->key));
  if (port->picture) json_add_text(object, "picture", pictures[port->picture]);
  if (port->is_optional) json_add_flag(object, "optional", true);
  if (port->scale != 0) {
    json_add_real(object, "scale", port->scale);
    json_add_integer(object, "zero_point", port->zero_point);
  }
}

static void write_ports(json_object *array, const nf_port *ports, int count) {
  for (int i = 0; i < count; i++) write_port(json_add_object(array, NULL), &ports[i]);
}

static void write_facts(json_object *object, const nf_fact *facts, int count) {
  for (int i = 0; i < count; i++) json_add_text(object, facts[i].name, facts[i].value);
}

static void write_interface(json_object *object, const nf_model_info *model) {
  json_add_texts(object, "signatures", model->signatures, model->signature_count);
  write_ports(json_add_array(object, "inputs"), model->inputs, model->input_count);
  write_ports(json_add_array(object, "outputs"), model->outputs, model->output_count);
  write_ports(json_add_array(object, "states"), model->states, model->state_count);
  write_ports(json_add_array(object, "training_inputs"), model->training_inputs, model->training_input_count);
  json_object *counts = json_add_object(object, "operators");
  for (int i = 0; i < model->operator_count; i++)
    json_add_integer(counts, model->operators[i].name, model->operators[i].count);
  json_add_texts(object, "unsupported", model->unsupported, model->unsupported_count);
  json_add_texts(object, "labels", model->labels, model->label_count);
}

static void write_layer(json_object *object, const nf_layer *layer) {
  json_add_text(object, "name", layer->name);
  json_add_text(object, "operator", layer->op);
  json_add_integer(object, "depth", layer->depth);
  json_add_text(object, "result", layer->result);
  json_add_integer(object, "parameters", (int64_t)layer->parameters);
  json_add_real(object, "multiply_adds", layer->multiply_adds);
}

void write_summary_json(json_object *object, const void *result) {
  const nf_summary *summary = result;
  json_add_text(object, "format", summary->model->format);
  write_facts(json_add_object(object, "facts"), summary->facts, summary->fact_count);
  write_interface(object, summary->model);
  write_facts(json_add_object(object, "metadata"), summary->metadata, summary->metadata_count);
  json_add_integer(object, "parameters", (int64_t)summary->parameters);
  json_object *weights = json_add_object(object, "weights");
  for (const nf_storage *storage = summary->storage; storage < summary->storage + summary->storage_count; storage++) {
    json_object *item = json_add_object(weights, nf_dtype_name(storage->dtype));
    json_add_integer(item, "tensors", storage->tensors);
    json_add_integer(item, "elements", (int64_t)storage->elements);
    json_add_integer(item, "bytes", (int64_t)storage->bytes);
  }
  json_add_text(object, "quantization", summary->quantization);
  json_add_real(object, "multiply_adds", summary->multiply_adds);
  json_add_real(object, "peak_activation_bytes", summary->peak_activation_bytes);
  json_add_flag(object, "has_free_sizes", summary->has_free_sizes);
  json_object *nodes = summary->layers ? json_add_array(object, "nodes") : NULL;
  for (int i = 0; i < summary->layer_count; i++) write_layer(json_add_object(nodes, NULL), &summary->layers[i]);
}
