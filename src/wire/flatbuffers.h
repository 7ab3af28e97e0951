// The binary form of FlatBuffers.
#pragma once

#include "wire/message.h"

bool flatbuffers_has_identifier(Slice bytes, const char *identifier);

Message *flatbuffers_read(Arena *arena, const SchemaRow *schema, int type, Slice bytes);

// The same as get_message(), but an absent union reads as a message of `type` with every default.
const Message *flatbuffers_union(const Message *message, int field, int type);

// Sets a union and its tag.
void flatbuffers_put_union(Message *message, int field, const Message *member);

// Makes a vector present even if it stays empty: runtimes tell an empty vector from an absent one.
void flatbuffers_put_vector(Message *message, int field);

// Byte vectors go last, each aligned for use in place.
void flatbuffers_write(const Message *message, const char *identifier, OutputFile *file);
