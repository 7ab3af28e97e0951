// What is kept of an ONNX file beside the IR, so that ONNX gets back what the IR has no words for.
#pragma once

#include "formats/onnx/onnx.h"

// Empty if first > last.
typedef struct {
  int first, last;
} Opsets;

// Origin.native
typedef struct {
  const Message *message; // a NodeProto
  int opset;              // of its domain
  // The default domain's opsets in which it can stand for the composite or opaque node that was made of it.
  Opsets opsets;
} SourceNode;

// Model.native
typedef struct {
  const Message *message; // a ModelProto
  Source source;
} SourceFile;

// How the message tree is encoded.
typedef enum { FORM_BINARY, FORM_TEXT, FORM_JSON, FORM_COUNT } Form;

static inline bool is_default_domain(Slice domain) { return domain.size == 0 || slice_is(domain, "ai.onnx"); }
// The default domain has two spellings, and one key.
static inline Slice domain_key(Slice domain) { return is_default_domain(domain) ? slice_of_text("") : domain; }

// ---- versions.c

// The opsets in which the source node means what it meant in its own, for the types that `node` has.
Opsets opsets_of_meaning(const SourceNode *source, const Node *node);

// The names of the default domain's operators, in any opset.
Texts onnx_standard_operators(Arena *arena);
// Why the opset of the default domain lacks the operator; NULL if it has it.
const char *onnx_absence(Arena *arena, Slice name, int opset);

// ---- write_back.c

// NULL unless the node is a composite or opaque, and has a source node that can stand for it in some opset.
const SourceNode *source_node(const Node *node);
// onnx_target(), which also accepts the nodes that can be written back.
Target onnx_target_with_sources(Arena *arena, const Entry *entry, const WriteOptions *options);
// See Format.
const char *onnx_obstacle(Arena *arena, const Model *model, const WriteOptions *options);
// For a graph that the target accepts.
int onnx_opset_to_write(const Graph *graph, const WriteOptions *options);

// ---- save.c

// Writes a ModelProto, whose tensors it may change. `source` is where its external data is, and may be NULL.
void onnx_save(Message *file, const SourceFile *source, const WriteOptions *options, OutputFile *output);
void onnx_copy(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output);

// ---- format.c

// In whichever form it is.
const Message *onnx_parse(Arena *arena, Slice bytes);
