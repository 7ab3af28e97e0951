// The binary form of protocol buffers.
#pragma once

#include "wire/message.h"

enum { MAX_PROTOBUF_SIZE = INT32_MAX };

Message *protobuf_read(Arena *arena, const SchemaRow *schema, int type, Slice bytes);
size_t protobuf_size(Message *message);
void protobuf_write(Message *message, OutputFile *file);

// How many fields at the start of the bytes the message type knows; 0 if one contradicts it. Tolerates truncation.
int protobuf_probe(const SchemaRow *schema, int type, Slice bytes);
