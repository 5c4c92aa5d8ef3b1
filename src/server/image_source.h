// The string by which a request gives an image, in any dialect: a data URL, base64 or a web URL.
#pragma once

#include "server/image_fetch.h"
#include "server/json_read.h"

// Adds the image to the end of the chat's last message. Errors name the field.
bool image_source_add(const field *source, image_fetcher *fetcher, brisk_chat *chat);
