// What a format tells `info`, `check`, `dump`, `diff`, `view` and `ops` beyond what its reader builds.
#pragma once

#include "formats/format.h"
#include "wire/message.h"

// ---- Facts: names and values, for people to read

typedef struct {
  const char *name, *value;
} Fact;

typedef struct {
  Arena *arena;
  LIST(Fact) list;
} Facts;

// An empty value adds nothing.
void add_fact(Facts *facts, const char *name, const char *format, ...) PRINTF_LIKE(3, 4);
// The field's items on one line, with enums by name and long lists cut short. An absent field adds nothing.
void add_field_fact(Facts *facts, const char *name, const Message *message, int field);
// One for each field that is present, under the schema's name for it. The message may be NULL.
void add_message_facts(Facts *facts, const Message *message);

// ---- Findings: what is wrong with a file, or what differs between two

typedef struct {
  bool is_error;
  const char *place; // such as "node 'conv1' (Conv)"; empty for the file as a whole
  const char *message;
} Finding;

typedef struct {
  Arena *arena;
  LIST(Finding) list;
} Findings;

// An error breaks the format's rules. A warning is what its owner's runtime lets pass, or nnferry alone cannot do.
void report_error(Findings *findings, const char *place, const char *format, ...) PRINTF_LIKE(3, 4);
void report_warning(Findings *findings, const char *place, const char *format, ...) PRINTF_LIKE(3, 4);
// Calls body(context), and reports its failure, if any, as an error. Returns whether it succeeded.
bool report_failure(Findings *findings, const char *place, void (*body)(void *), void *context);

// ---- Nodes and operators

// Every part may be left as it comes.
typedef struct {
  Facts attributes;
  Values inputs;                   // as read_or_give_up() got them; a format adds the weights that were not among them
  Texts input_names, output_names; // of the file's tensors, by position; without them, the values' own names serve
  Texts input_roles;               // such as "weight", by position, where the format names operands
  Texts graph_names;               // of the graphs inside it, in the order in which they were read
  bool is_hidden;                  // it would only be in the way
} NodeDetails;

// One operator of the format. What is read can also be run, unless `is_never_run`.
typedef struct {
  const char *name;
  bool is_read, is_never_run;
  bool is_written;       // a converted model may have it
  const char *gap;       // why it is not read or run, or which of its forms are not; NULL if there is nothing to say
  const char *signature; // lines of text; may be NULL
} OperatorSupport;

typedef LIST(OperatorSupport) OperatorSupports;

// The encodings of one format share an inspector. Only `family` and parse() are required. `file` is what parse() gave.
struct Inspector {
  const char *family; // heads its operators in `nnferry ops`, as in "onnx"

  // The file's own message tree, however little sense it makes as a model.
  const Message *(*parse)(Arena *arena, const Source *source);
  // Versions, the producer and the like, most telling first. It must not touch the weights.
  void (*list_facts)(const Source *source, const Message *file, Facts *facts);
  // The format's own rules. It goes on after each problem. Whatever the reader objects to, and weights that are not
  // finite, are reported without it. `model` is NULL if the file cannot be read.
  void (*check)(const Source *source, const Message *file, const Model *model, Findings *findings);
  // Called for nodes that have an Origin.native.
  void (*describe_node)(Arena *arena, const FileNode *node, NodeDetails *details);
  // Every operator that the format has, in any order. Of the source, only `operator_list` is set.
  void (*list_operators)(Arena *arena, const Source *source, OperatorSupports *supports);

  // A file that is no model, such as a list of operator definitions, has these two, and its Format has no read(),
  // target() or write(). compare() reports each change: as an error if it breaks what worked with `before`.
  void (*compare)(const Message *before, const Message *after, Findings *findings);
  void (*save)(Arena *arena, const Message *file, const WriteOptions *options, OutputFile *output);

  // Reads a file that is one tensor in the format's words, as a constant with a name. NULL if it is no such file.
  const Value *(*read_tensor)(Arena *arena, const Source *source);
};
