// The text and JSON forms of protocol buffers. Neither has a way to say a field that the schema lacks.
#pragma once

#include "wire/message.h"

// A probe says whether the text starts with a field of the message type.
bool protobuf_text_probe(const SchemaRow *schema, int type, Slice text);
Message *protobuf_text_read(Arena *arena, const SchemaRow *schema, int type, Slice text);
void protobuf_text_write(Message *message, OutputFile *file);

bool protobuf_json_probe(const SchemaRow *schema, int type, Slice text);
Message *protobuf_json_read(Arena *arena, const SchemaRow *schema, int type, Slice text);
void protobuf_json_write(Message *message, OutputFile *file);
