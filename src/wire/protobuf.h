// The binary form of protocol buffers.
#pragma once

#include "wire/message.h"

Message *protobuf_read(Arena *arena, const SchemaRow *schema, int type, Slice bytes);
void protobuf_write(Message *message, OutputFile *file);

// How many fields at the start of the bytes the message type knows; 0 if one contradicts it. Tolerates truncation.
int protobuf_probe(const SchemaRow *schema, int type, Slice bytes);
