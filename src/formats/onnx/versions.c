// In which opsets an operator stays what it is.
#include "formats/onnx/native.h"

// How a version differs from the one before it.
typedef enum {
  ADDS_TYPES,
  EXTENDS, // an older node means what it did, but a newer one may not be valid before it
  CHANGES,
  RETIRES,
} Step;

typedef struct {
  const char *name;
  int since;
  Step step;
  uint32_t added_types; // a bit for each element type's code; bit 0 is for containers
} Version;

// By name and then by opset.
static const Version versions[] = {
#include "onnx_versions.def"
};

static uint32_t types_among(Values values) {
  uint32_t types = 0;
  for (int i = 0; i < values.count; i++) {
    DType dtype = values.at[i]->type.dtype;
    types |= dtype == DTYPE_UNKNOWN ? UINT32_MAX : 1U << dtype_to_onnx(dtype);
  }
  return types;
}

// NULL if the opset has no such operator.
static const Version *version_in(Slice name, int opset) {
  const Version *found = NULL;
  for (const Version *version = versions; version < versions + COUNT_OF(versions); version++) {
    if (version->since <= opset && slice_is(name, version->name)) found = version;
  }
  return found;
}

static bool has_successor(const Version *version) {
  return version + 1 < versions + COUNT_OF(versions) && text_equals(version[1].name, version->name);
}

Texts onnx_standard_operators(Arena *arena) {
  Texts names = {0};
  for (const Version *version = versions; version < versions + COUNT_OF(versions); version++) {
    if (!has_successor(version)) APPEND(arena, names, version->name);
  }
  return names;
}

const char *onnx_absence(Arena *arena, Slice name, int opset) {
  const Version *own = version_in(name, opset);
  if (own)
    return own->step == RETIRES ? format_text(arena, "the operator is deprecated since opset %d", own->since) : NULL;
  if (!version_in(name, NEWEST_OPSET)) return "ONNX has no such operator";
  return format_text(arena, "the operator is newer than the model's opset, %d", opset);
}

Opsets opsets_of_meaning(const SourceNode *source, const Node *node) {
  if (!is_default_domain(get_bytes(source->message, ONNX_NODE__DOMAIN))) return (Opsets){1, NEWEST_OPSET};
  const Version *own = version_in(get_bytes(source->message, ONNX_NODE__OP_TYPE), source->opset);
  if (!own || own->step == RETIRES) {
    return node->op == OP_OPAQUE ? (Opsets){source->opset, source->opset} : (Opsets){1, 0};
  }
  uint32_t types = types_among(node->inputs) | types_among(node->outputs);
  const Version *first = own;
  while (first->step == ADDS_TYPES && !(first->added_types & types)) first--;
  const Version *last = own;
  while (has_successor(last) && last[1].step <= EXTENDS) last++;
  return (Opsets){first->since, has_successor(last) ? last[1].since - 1 : NEWEST_OPSET};
}
