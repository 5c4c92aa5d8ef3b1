// LoRA adapters, as llama-server, vLLM and llama-cpp-python name them.
#pragma once

#include "cli/option_parser.h"

bool looks_like_scale(const char *argument);
bool looks_like_named_adapter(const char *argument);
// Sets the engine's adapters from the settings' three lists.
bool options_gather_adapters(option_parser *parser, brisk_error *error);
