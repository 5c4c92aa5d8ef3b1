// The routes of embedding models and rerankers.
#pragma once

#include "server/http.h"

bool embeddings_serve_openai(exchange *call, brisk_error *error);
bool embeddings_serve_llama(exchange *call, brisk_error *error);
// /embeddings is both llama-server's and, where a base URL lacks /v1, OpenAI's.
bool embeddings_serve_either(exchange *call, brisk_error *error);
bool embeddings_serve_rerank(exchange *call, brisk_error *error);
