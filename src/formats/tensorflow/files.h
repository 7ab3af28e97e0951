// TensorFlow's files, around the graph: what format.c describes.
#pragma once

#include "formats/tensorflow/graph_reader.h"

typedef enum { FORM_BINARY, FORM_TEXT, FORM_JSON } Form;

#define DEFAULT_SIGNATURE "serving_default"
#define SERVING_TAG "serve"

// ---- format.c

// A GraphDef, a SavedModel or an OpList, in any form.
Message *tf_parse(Arena *arena, Slice bytes);
void tf_save(Message *file, Form form, OutputFile *output);
// The OpList that the user gave; NULL if there is none.
const Message *given_operator_list(Arena *arena, const Source *source);

// ---- open.c

// The graph for serving; NULL if the file is a GraphDef.
const Message *chosen_meta_graph(Arena *arena, const Message *file);
// The definitions that came with a meta graph, which may be NULL.
const Message *stripped_operator_list(const Message *meta_graph);

void read_graph_def(Arena *arena, const Source *source, Model *model);
void read_saved_model(Arena *arena, const Source *source, Model *model);

// ---- variables.c

typedef struct Variables Variables;

Variables *find_variables(Arena *arena, const Source *source, const Message *meta_graph);
// The node of a variable that has this place in the object graph.
Slice node_of_variable_object(Variables *variables, int64_t id);
// tf_read_graph(), with each variable's value from the checkpoint.
void read_with_variables(Variables *variables, GraphRequest *request, Model *model);

// ---- objects.c

#define SIGNATURE_ADVICE "save it with tf.saved_model.save(model, folder, signatures=...)"

// The meta graph with a signature for one function of its root object: the chosen one, or without that "__call__".
const Message *with_function_as_signature(Arena *arena, const Message *meta_graph, Variables *variables,
                                          const char *chosen);

// ---- record.c: one NoOp holds what a GraphDef has no place for.

#define RECORD_NODE "nnferry_record"

// The ports are the nodes of a GraphDef's one entry point. A SavedModel has signatures, and lists none.
void put_record(Message *graph, const Model *model, Texts inputs, Texts outputs);
// Gives the model its description, labels and properties. Returns the node, or NULL if the graph has none.
const Message *read_record(Arena *arena, const Message *graph, Model *model);
// The states follow the caller's inputs and outputs. Returns how many there are.
int recorded_signature(Arena *arena, const Message *record, Signature *signature);

// ---- counterparts.c, target.c and save.c

Target tf_target(Arena *arena, const Entry *entry, const WriteOptions *options);
Type tf_port_type(const Type *type);
const char *tf_legal_name(Arena *arena, const char *name);
bool tf_writes_operator(const char *name);

void write_graph_def(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output);
void write_saved_model(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output);
