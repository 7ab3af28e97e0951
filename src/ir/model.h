// A model: entry points that share weights, and the record of its interface.
#pragma once

#include "ir/graph.h"

// A value that is kept from one call to the next. States of one name in several entry points are one state.
typedef struct {
  const char *name;
  Value *initial; // a constant
} State;

// A node as the file has it, and the values that were made of it. The graph alone does not tell: it lacks nodes that
// were folded, repeated or unused.
typedef struct FileNode {
  const Origin *origin;
  Values inputs, outputs;
  struct FileNode *parent; // the branch, loop or call that it is inside; NULL if there is none
  const void *scope;       // tells apart the graphs of one parent
} FileNode;

typedef struct FileNodes {
  LIST(FileNode *) list; // in the order of reading, a parent before its children
  FileNode *open;        // the one being read
} FileNodes;

// The graph's inputs are the caller's, each with its name, and then one for each state. So are its outputs.
typedef struct {
  const char *name;
  const Graph *graph;
  Texts output_names;
  LIST(State) states;
  FileNodes file_nodes; // recorded by a reader whose Pass points here
} Entry;

static inline int entry_input_count(const Entry *entry) { return entry->graph->inputs.count - entry->states.count; }
static inline int entry_output_count(const Entry *entry) { return entry->output_names.count; }

typedef struct {
  const char *key;
  Slice value;
} Property;

typedef struct {
  const char *name;
  int count;
} OperatorCount;

typedef struct {
  const char *format;
  LIST(Entry) entries;           // the chosen one first
  LIST(OperatorCount) operators; // under the file's own names
  const char *description;
  const char *labels;        // of a classifier, one a line; may be NULL
  LIST(Property) properties; // text that any format can carry

  // What only the model's own format can hold, and only while the interface stays as it is.
  LIST(Property) native_properties;
  Slice attachments; // a zip archive
  bool is_altered;   // its interface is no longer the file's
  bool is_narrowed;  // free sizes of its inputs have been fixed

  const void *native; // the file as its own format has it, for that format's writer; may be NULL
} Model;
