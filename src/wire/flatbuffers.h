// The binary form of FlatBuffers.
#pragma once

#include "wire/message.h"

bool flatbuffers_has_identifier(Slice bytes, const char *identifier);

// A table that has fields beyond the schema's gets an empty item in `unknown`.
Message *flatbuffers_read(Arena *arena, const SchemaRow *schema, int type, Slice bytes);

// Sets a union and its tag.
void flatbuffers_put_union(Message *message, int field, const Message *member);

// Makes a vector present even if it stays empty: runtimes tell an empty vector from an absent one.
void flatbuffers_put_vector(Message *message, int field);

// Whether a file has the field: a number is left out if it is the default.
bool flatbuffers_stores(const Message *message, int field);

// Dialects of a format have the same rows, but may differ in their names and numbers. This number marks a field or a
// constant that a dialect lacks.
enum { ABSENT_ROW = INT32_MIN };

// A copy of the tree under another dialect's schema. Fails, naming the dialect, if that lacks something in it.
Message *flatbuffers_translate(Arena *arena, const Message *message, const SchemaRow *schema, const char *dialect);

// Reads a file of a dialect, as a tree under a schema that has all that the dialect has.
// `renumbers` says whether any constant has another number in it.
Message *flatbuffers_read_dialect(Arena *arena, const SchemaRow *schema, const SchemaRow *dialect, bool renumbers,
                                  int type, Slice bytes);

enum { MAX_FLATBUFFER_SIZE = INT32_MAX };

// For a small tree without byte vectors.
Slice flatbuffers_encode(const Message *message, const char *identifier);
size_t flatbuffers_size(const Message *message);
// Byte vectors go last, each aligned for use in place.
void flatbuffers_write(const Message *message, const char *identifier, OutputFile *file);
