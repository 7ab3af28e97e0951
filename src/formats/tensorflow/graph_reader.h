// Reads a GraphDef, be it a file of its own or a SavedModel's.
#pragma once

#include "formats/tensorflow/tensorflow.h"

// An input or an output.
typedef struct {
  const char *name;   // the user's
  const char *tensor; // as in "node:0"
  const Type *type;   // of an input, if something other than the graph declares it; may be NULL
} Terminal;

typedef LIST(Terminal) Terminals;

typedef struct {
  const char *name;
  Terminals inputs, outputs;
} Signature;

typedef struct {
  const Message *graph; // a GraphDef, with its library
  Registry *registry;
  const Source *source;
  // With none, there is one entry point: the source names its inputs and outputs, or else they are inferred.
  LIST(Signature) signatures;
  Texts init_nodes; // they run once, to fill tables and the variables that have no value
  Map assets;       // from the name of a node to the path of the file that it stands for

  // The value of a variable's node in the top-level graph, as a constant; NULL if it has none. It may itself be NULL.
  Value *(*variable)(void *context, Slice node_name);
  void *context;
} GraphRequest;

// Gives the model its operator counts, and an entry point for each signature. A variable that any of them assigns is a
// state, named after its node, in each one that uses it.
void tf_read_graph(Arena *arena, const GraphRequest *request, Model *model);

// The names of the operators that can be read, as keys.
Map tf_readable_operators(Arena *arena);
