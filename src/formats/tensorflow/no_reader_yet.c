// Stands in until the graph reader is there.
#include "formats/tensorflow/files.h"

void tf_read_graph(Arena *arena, const GraphRequest *request, Model *model) {
  fail("TensorFlow graphs cannot be read yet");
}

Map tf_readable_operators(Arena *arena) { return (Map){.arena = arena}; }
