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

typedef enum { NO_PICTURE, PICTURE_GRAY, PICTURE_RGB, PICTURE_BGR } PictureKind;

// The sizes that each axis may have. A negative `high` sets no limit.
typedef struct {
  int rank;
  int64_t low[MAX_RANK], high[MAX_RANK];
} ShapeRange;

// What an input or an output declares beyond its type. Formats that cannot say a part of it leave that out.
typedef struct {
  const char *name;
  const char *description; // may be NULL
  PictureKind picture;     // its type is then float32[1,C,H,W], with pixels from 0 to 255
  LIST(ShapeRange) shapes; // for free sizes: one range, or several shapes to choose from, the default first
  Value *fallback;         // a constant for when the caller leaves the input out; NULL if it is required
  // The caller is to make (pixel - mean) / deviation of a picture. All 0 if the file does not say.
  float mean[3], deviation[3];
} PortNote;

// The graph's inputs are the caller's, each with its name, and then one for each state. So are its outputs.
typedef struct {
  const char *name;
  const Graph *graph;
  Texts output_names;
  LIST(State) states;
  FileNodes file_nodes;         // recorded by a reader whose Pass points here
  const struct NoteTree *notes; // only for the ports that have one
} Entry;

// NULL if the port has none.
const PortNote *entry_note(const Entry *entry, const char *name);
// The port's note, new if it had none, for changing anything but its name. Copies of the entry keep the old one.
PortNote *edit_note(Arena *arena, Entry *entry, const char *name);
void put_note(Arena *arena, Entry *entry, PortNote note);

static inline int entry_input_count(const Entry *entry) { return entry->graph->inputs.count - entry->states.count; }
static inline int entry_output_count(const Entry *entry) { return entry->output_names.count; }

// The keys of the properties that some formats have fields for.
#define AUTHOR_KEY "model_author"
#define LICENSE_KEY "model_license"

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
  const char *labels;              // of a classifier, one a line; may be NULL
  LIST(Property) properties;       // text that any format can carry
  Texts omissions;                 // a line for each part of the file that reading has left out
  const struct Training *training; // NULL unless the model says how to train it

  // What only the model's own format can hold, and only while the interface stays as it is.
  LIST(Property) native_properties;
  Slice attachments; // a zip archive
  bool is_altered;   // its interface is no longer the file's
  bool is_narrowed;  // free sizes of its inputs have been fixed
  bool is_retrained; // its weights are no longer those in `native`

  const void *native; // the file as its own format has it, for that format's writer; may be NULL
} Model;
