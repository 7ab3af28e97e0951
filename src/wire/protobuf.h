// The binary form of protocol buffers.
#pragma once

#include "wire/message.h"

enum { MAX_PROTOBUF_SIZE = INT32_MAX };

Message *protobuf_read(Arena *arena, const SchemaRow *schema, int type, Slice bytes);
size_t protobuf_size(Message *message);
void protobuf_write(Message *message, OutputFile *file);
Slice protobuf_encode(Arena *arena, Message *message);

// How many fields at the start of the bytes the message type knows; 0 if one contradicts it. Tolerates truncation.
int protobuf_probe(const SchemaRow *schema, int type, Slice bytes);
// The contents of the first delimited field with this number, as far as the bytes go; empty if there is none.
Slice protobuf_peek(Slice bytes, int number);

// Each removes an item from the front of `rest`, or returns false if that ends first.
bool take_varint(Slice *rest, uint64_t *value);
bool take_slice(Slice *rest, uint64_t size, Slice *bytes);
void append_varint(Buffer *buffer, uint64_t value);
