// What ONNX can say about ports beyond their types: pictures, by its own convention for images, and optional inputs.
#pragma once

#include "formats/onnx/reader.h"

// Whether the file marks its input at this position as one whose initialiser is only a default.
bool is_marked_optional(const Message *file, int position);

// Takes the properties that it understands out of the model's.
void read_port_notes(Reader *reader, const Message *file, Entry *entry);
void write_port_notes(Message *file, const Entry *entry, Texts *changes);
