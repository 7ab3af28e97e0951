// Builds graphs. Each call infers types, folds constants, reuses an equal node, and offers the node to the pass's rule.
#pragma once

#include "base/map.h"
#include "ops/operator.h"

// Returns what replaces the node (a tuple if it has several outputs), or NULL to keep it.
// The nodes that a rule builds are offered to the rule in turn.
typedef Value *(*Rule)(Builder *builder, const Node *node);

// What the builders of a graph and of the graphs inside it have in common.
typedef struct {
  Arena *arena;
  Rule rule; // may be NULL
  // Builds a node of the old graph on its new inputs. NULL stands for build_like().
  Value *(*copy)(Builder *builder, const Node *node, Values inputs);
  const void *context;
  bool folds_everything;        // even where the result takes more room than the operands
  Texts *approximations;        // where a rule says that it changed more than the rounding; may be NULL
  struct FileNodes *file_nodes; // where a reader's nodes are recorded; may be NULL
  int64_t node_count;
} Pass;

struct Builder {
  Pass *pass;
  Arena *arena;
  const Origin *origin; // of the nodes being built
  Map built;
  int depth;
};

Builder *builder_new(Pass *pass);
// For a graph inside the one being built.
Builder *builder_nested(const Builder *outer);

// Uses the request's operator, attributes, inputs, graphs and number of outputs.
Value *build_node(Builder *builder, const Node *request);
// The attributes may be NULL.
Value *build(Builder *builder, Op op, const Attributes *attributes, Values inputs);
// The node again, with other attributes.
Value *build_changed(Builder *builder, const Node *node, const Attributes *attributes, Values inputs);
// The node again, on other inputs.
Value *build_like(Builder *builder, const Node *node, Values inputs);

// The same with one input replaced.
Value *build_with_input(Builder *builder, const Node *node, int index, Value *input);

Value *build_tuple(Builder *builder, Values members);
// The members of a tuple, or else the value alone.
Values tuple_members(Builder *builder, Value *value);
// A copy of that list. The builder hands out the tuple itself again for an equal node.
Values editable_members(Builder *builder, Value *value);

// Builds the graph's nodes on the arguments, and returns its outputs.
Values build_graph(Builder *builder, const Graph *graph, Values arguments);

// Calls body(context). A failure gets the builder's current origin as its place.
void with_origin(Builder *builder, void (*body)(void *), void *context);

// Inputs like these, for a new graph.
Values build_inputs_like(Builder *builder, Values models);
// The graph as the pass makes it, for inputs of the types of `models`.
Graph *rebuild_graph(Pass *pass, const Graph *graph, Values models);
// The same for its own inputs, and a graph that an earlier pass like this one has built. If the rule takes none of the
// nodes, that is the graph itself.
const Graph *apply_pass(Pass *pass, const Graph *graph);

// The node that computes a value, if it has this operator and does not compute on quantised codes.
const Node *producer_of(const Value *value, Op op);
// The same, if nothing else uses the value either, so that absorbing the node saves its work.
const Node *sole_producer(const Value *value, Op op);

// In control.c: the request with its graphs rebuilt for its inputs, or what replaces it.
Value *specialize_control(Builder *builder, Node *request);
